"""A ``network`` object in a .mat file, from the fields that SciPy gives of it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import FlatnetError, ModelError, UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.formats.matlab import toolbox
from flatnet.importing.graphs.builder import GraphBuilder
from flatnet.interfaces.format import Reading


def read_network(name: str, net: Any) -> Reading:
    graph = GraphBuilder()
    try:
        outputs = _outputs(graph, net)
    except FlatnetError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ModelError(
            f"Its network {name:.80} lacks a field, or has one of another kind ({error!s:.100}). "
            "Write it with genFunction(net, 'name'), and give that file."
        ) from None
    if len(outputs) != 1:
        raise UnsupportedError(f"Its network {name:.80} has {len(outputs)} outputs. Write it with genFunction.")
    return replace(graph.read({name: outputs[0]}), output=None)


def _field(struct: Any, name: str) -> Any:
    return struct[name].item()


def _numbers(struct: Any, name: str) -> Array:
    return np.asarray(_field(struct, name), np.float64)


def _text(value: Any) -> str:
    return str(value.item())


def _outputs(graph: GraphBuilder, net: Any) -> list[str]:
    inputs = []
    for number, port in enumerate(_field(net, "inputs").ravel(), 1):
        graph.title = f"input {number}"
        x = graph.input(f"x{number}", [None, int(_numbers(port, "size").item())], "float64")
        for function, settings in _processing(port):
            x = _applied(graph, x, function, settings)
        inputs.append(x)
    layers: list[str] = []
    for at, layer in enumerate(_field(net, "layers").ravel()):
        graph.title = f"layer {at + 1}"
        _require(_text(_field(layer, "netInputFcn")), ["netsum"], graph)
        terms = _products(graph, net, "input", at, inputs) + _products(graph, net, "layer", at, layers)
        x = terms[0]
        if _numbers(net, "biasConnect").ravel()[at]:
            x = graph.node("Add", x, np.asarray(_field(net, "b").ravel()[at], np.float64).ravel())
        for term in terms[1:]:
            x = graph.node("Add", x, term)
        function = _require(_text(_field(layer, "transferFcn")), toolbox.TRANSFERS, graph)
        layers.append(toolbox.transfer(graph, function, x))
    outputs = []
    for at in np.flatnonzero(_numbers(net, "outputConnect")).tolist():
        graph.title, y = "output", layers[at]
        for function, settings in reversed(_processing(_field(net, "outputs").ravel()[at])):
            y = _reversed(graph, y, function, settings)
        outputs.append(y)
    return outputs


def _products(graph: GraphBuilder, net: Any, kind: str, layer: int, sources: list[str]) -> list[str]:
    """Multiply each input, or each earlier layer, that feeds a layer by its weights."""
    products = []
    for source in np.flatnonzero(_numbers(net, f"{kind}Connect")[layer]):
        link = _field(net, f"{kind}Weights")[layer, source]
        if source >= len(sources) or _numbers(link, "delays").ravel().tolist() != [0]:
            raise UnsupportedError(f"Its {graph.title} takes earlier time steps or later layers, so it is no MLP.")
        _require(_text(_field(link, "weightFcn")), ["dotprod"], graph)
        weights = np.asarray(_field(net, "IW" if kind == "input" else "LW")[layer, source], np.float64)
        products.append(graph.node("MatMul", sources[source], weights.T))
    return products


def _require(function: str, known: Collection[str], graph: GraphBuilder) -> str:
    if function not in known:
        raise UnsupportedError(f"Its {graph.title} uses {excerpt(function)}, but flatnet reads {', '.join(known)}.")
    return function


def _processing(port: Any) -> list[tuple[str, Any]]:
    """List the functions that do anything, each with its settings."""
    pairs = zip(_field(port, "processFcns").ravel(), _field(port, "processSettings").ravel(), strict=True)
    return [(_text(function), settings) for function, settings in pairs if not _numbers(settings, "no_change").any()]


def _applied(graph: GraphBuilder, x: str, function: str, settings: Any) -> str:
    if _require(function, ["mapminmax", "mapstd", "removeconstantrows"], graph) == "removeconstantrows":
        return toolbox.kept_rows(graph, x, _numbers(settings, "keep"))
    offset, gain, target = _mapping(function, settings)
    return graph.node("Add", graph.node("Mul", graph.node("Sub", x, offset), gain), target)


def _reversed(graph: GraphBuilder, y: str, function: str, settings: Any) -> str:
    if _require(function, ["mapminmax", "mapstd", "removeconstantrows"], graph) == "removeconstantrows":
        return toolbox.restored_rows(graph, y, *(_numbers(settings, each) for each in ("keep", "remove", "constants")))
    offset, gain, target = _mapping(function, settings)
    return graph.node("Add", graph.node("Div", graph.node("Sub", y, target), gain), offset)


def _mapping(function: str, settings: Any) -> list[Array]:
    """Both functions compute ``(x - xoffset) * gain``, and then add their own constant."""
    target = "ymin" if function == "mapminmax" else "ymean"
    return [_numbers(settings, field).ravel() for field in ("xoffset", "gain", target)]
