"""``flatnet inspect``"""

from typing import Any

import numpy as np

from flatnet.cli.console import show, show_json, warn_about_plugins
from flatnet.cli.options import AsJson, Model
from flatnet.core.arrays import FLOAT64, Array
from flatnet.core.layouts import NATIVE, Layout, as_layout
from flatnet.core.operations import Dense, dense_layers
from flatnet.core.wording import aligned, counted, listing
from flatnet.formats.json_operations import describe, describe_plain
from flatnet.formats.opening import open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import interpret
from flatnet.plugin.format import Arrays, Reading
from flatnet.verification.files import remarks

_FIGURES = ("min", "max", "mean", "std", "zeros")


def inspect(model: Model, options: ModelOptions, as_json: AsJson = False) -> None:
    """Show a model's layers, index ranges and weights.

    \b
    Examples:
      flatnet inspect model.onnx
      flatnet inspect params.txt --sizes 4,8,3 --json
    """
    warn_about_plugins()
    with open_model(model, options.format, options.graph_output) as file:
        contents = file.read()
        reading = interpret(file, contents, options)
    network = reading.network
    facts: dict[str, Any] = {"format": file.format.name, "dtype": network.dtype.name, "sizes": list(network.sizes)}
    layers = [_layer(layer, options.bias) for layer in dense_layers(network.operations)]
    if network.is_plain:
        layout = as_layout(contents.layout or options.layout) if isinstance(contents, Arrays) else NATIVE
        facts |= {"layout": layout.name, **describe_plain(network)}
        _add_plain_facts(layers, reading, layout, options.bias)
    facts |= {"operations": list(map(describe, network.operations)), "layers": layers}
    facts |= {"parameters": sum(layer["parameters"] for layer in layers)}
    names = {"input": network.input_names, "output": network.output_names}
    facts |= {f"{side}_names": listed and list(listed) for side, listed in names.items()}
    facts |= {"graph_output": reading.output, "notes": remarks(reading)}
    if as_json:
        show_json(facts)
    else:
        lines = _plain_lines(facts) if network.is_plain else _operation_lines(facts)
        named = [f"{side.capitalize()}s: {', '.join(map(repr, listed))}" for side, listed in names.items() if listed]
        show("\n".join([f"{file.name} ({file.format.name}): {network}", *facts["notes"], *named, *lines]))


def _layer(layer: Dense, bias: bool) -> dict[str, Any]:
    return {
        "inputs": layer.inputs,
        "outputs": layer.outputs,
        "parameters": layer.weights.size + (layer.outputs if bias else 0),
        "weights": {"range": None, **_statistics(layer.weights)},
        "biases": {"range": None, **_statistics(layer.biases)},
        "tensors": [],
    }


def _add_plain_facts(layers: list[dict[str, Any]], reading: Reading, layout: Layout, bias: bool) -> None:
    for layer, activation in zip(layers, reading.network.activations, strict=True):
        layer["activation"] = activation
    for layer, tensors in zip(layers, reading.tensors, strict=False):
        layer["tensors"] = list(tensors)
    start = 0
    for block in layout.blocks(reading.network.sizes, bias):
        stop = start + int(np.prod(block.shape))
        for part in ("weights", "biases") if block.holds == "both" else (block.holds,):
            layers[block.layer][part]["range"] = [start, stop]
        start = stop


def _statistics(values: Array) -> dict[str, float]:
    scale = float(np.abs(values).max()) or 1.0  # Squares of the values themselves could overflow.
    scaled = np.divide(values, scale, dtype=FLOAT64)
    return {
        "min": float(values.min()),
        "max": float(values.max()),
        "mean": scale * float(scaled.mean()),
        "std": scale * float(scaled.std()),
        "zeros": int(values.size - np.count_nonzero(values)),
    }


def _figures(layer: dict[str, Any]) -> list[str]:
    return [*(f"{layer['weights'][name]:.3g}" for name in _FIGURES[:-1]), str(layer["weights"]["zeros"])]


def _plain_lines(facts: dict[str, Any]) -> list[str]:
    rows = [["layer", "shape", "activation", "parameters", "weights at", "biases at", *_FIGURES]]
    for number, layer in enumerate(facts["layers"], 1):
        spans = ("{}:{}".format(*span) if (span := layer[part]["range"]) else "-" for part in ("weights", "biases"))
        shape = f"{layer['inputs']} -> {layer['outputs']}"
        rows.append([str(number), shape, layer["activation"], str(layer["parameters"]), *spans, *_figures(layer)])
    if any(layer["tensors"] for layer in facts["layers"]):
        names = ["tensors", *(", ".join(layer["tensors"]) for layer in facts["layers"])]
        rows = [[*row, name] for row, name in zip(rows, names, strict=True)]
    return [
        f"{counted(facts['parameters'], 'parameter')}. Places are start:stop in the {facts['layout']} layout; "
        "statistics are of the weights.",
        "",
        *(f"before: {_phrase(step)}" for step in facts["input_steps"]),
        aligned(rows, right=(3, 6, 7, 8, 9, 10)),
        *(f"after: {_phrase(step)}" for step in facts["output_steps"]),
    ]


def _operation_lines(facts: dict[str, Any]) -> list[str]:
    rows = [["layer", "operation", "parameters", *_FIGURES]]
    layers = enumerate(facts["layers"], 1)

    def add_line(text: str) -> None:
        rows.append(["", text, "", *("" for _ in _FIGURES)])

    def add(operations: list[dict[str, Any]], indent: str) -> None:
        for operation in operations:
            if operation["kind"] == "dense":
                number, layer = next(layers)
                shape = f"{indent}dense {layer['inputs']} -> {layer['outputs']}"
                rows.append([str(number), shape, str(layer["parameters"]), *_figures(layer)])
            elif operation["kind"] == "residual":
                add_line(f"{indent}residual: {'the sum of' if operation['shortcut'] else 'its input plus'}")
                add(operation["shortcut"], indent + "  ")
                if operation["shortcut"]:
                    add_line(f"{indent}and")
                add(operation["body"], indent + "  ")
            else:
                add_line(indent + _phrase(operation, most=2))

    add(facts["operations"], "")
    summary = f"{counted(facts['parameters'], 'parameter')} in dense layers. Statistics are of the weights."
    return [summary, "", aligned(rows, right=range(2, 8))]


def _phrase(operation: dict[str, Any], most: int = 6) -> str:
    def values(name: str) -> str:
        return listing(("open" if value is None else f"{value:.6g}" for value in operation[name]), most)

    match operation["kind"]:
        case "activation":
            return str(operation["name"])
        case "clip":
            return f"clip from {values('low')} to {values('high')}"
        case "prelu":
            return f"prelu with slopes {values('slopes')}"
        case "shift" | "scale" as kind:
            return f"{kind} by {values('values')}"
        case kind:
            return f"{kind} with epsilon {operation['epsilon']:g}"
