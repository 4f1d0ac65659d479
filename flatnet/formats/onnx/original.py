"""Run an ONNX file as it is, in ONNX Runtime. flatnet's trace says only where the rows go in and come out."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, load_external_data_for_model

from flatnet.core import limits
from flatnet.core.arrays import FLOAT32, Array, DType
from flatnet.core.errors import ModelError, UnsupportedError, UsageError, describe
from flatnet.core.wording import excerpt, listing
from flatnet.formats.onnx.graph import Graph
from flatnet.formats.onnx.outputs import choose_output
from flatnet.formats.onnx.runtime import Session
from flatnet.formats.onnx.tracing import declared_shape, input_dtype
from flatnet.plugin.format import Executable


@dataclass(frozen=True)
class _Ports:
    source: str
    tensor: str
    dtype: DType
    """The narrowest that the graph computes in."""
    folded: tuple[float, ...] = ()
    input_places: Array | None = None
    result_places: Array | None = None
    """Both are None where rows simply go down the first axis."""


def execute(path: Path, output: str | None) -> Executable:
    graph = Graph(path)
    ports = _find_ports(graph, output)
    try:
        session = _load(str(path) if ports.tensor in graph.outputs else _exposing(graph, ports.tensor), graph)
    except Exception as error:
        raise UnsupportedError(f"ONNX Runtime cannot load it. {describe(error)}") from error
    source = graph.inputs[ports.source]
    shape, dtype = declared_shape(source), input_dtype(source)
    unused = [port for port in graph.inputs.values() if port is not source]

    def call(rows: Array) -> Array:
        if ports.input_places is None:
            data = rows.reshape(_filled(shape, *rows.shape))
        else:
            data = rows.ravel()[ports.input_places]
        feeds = {port.name: _zeros(port, len(rows)) for port in unused}
        result = session.run(ports.tensor, feeds | {ports.source: np.asarray(data, dtype, "C")})
        return result.reshape(len(rows), -1) if ports.result_places is None else result.ravel()[ports.result_places]

    @np.errstate(all="ignore")
    def forward(batch: Array) -> Array:
        count, width = batch.shape
        rows = _rows_per_call(source, count, width) if ports.result_places is None else len(ports.result_places)
        padded = np.resize(batch, (-(-count // rows), rows, width))
        return np.concatenate([call(part) for part in padded])[:count]

    return Executable(forward, ports.dtype, ports.folded)


def _load(model: bytes | str, graph: Graph) -> Session:
    if any(node.operator == "DequantizeLinear" for node in graph.producers.values()):
        return Session(model, optimised=False)  # The optimiser would quantise the inputs too, and change the results.
    try:
        return Session(model)
    except Exception:  # Its optimiser fuses some sound float64 nodes into ones that it has no kernel for.
        return Session(model, optimised=False)


def _find_ports(graph: Graph, output: str | None) -> _Ports:
    try:
        _, found = choose_output(graph, output)
    except UnsupportedError:
        return _conventional_ports(graph, output)
    start, results = found.start, found.result_places
    shape, folded = declared_shape(graph.inputs[found.source]), tuple(layer.folded for layer in found.chain.layers)
    in_order = all(np.array_equal(places.ravel(), np.arange(places.size)) for places in (start.places, results))
    if in_order and start.any_rows and None not in shape[1:] and start.rows == len(start.places):
        return _Ports(found.source, found.tensor, found.end.narrowest, folded)
    return _Ports(found.source, found.tensor, found.end.narrowest, folded, start.places, results)


def _conventional_ports(graph: Graph, output: str | None) -> _Ports:
    """For a graph that is no dense chain: rows go down the first axis of the first input that matters."""
    choices: dict[str, tuple[str, _Ports]] = {}
    for name in [output] if output else graph.outputs:
        tensor, _ = graph.scores(name)
        nodes = graph.nodes_behind(tensor)
        used = {tensor, *(operand for node in nodes for operand in node.inputs)}
        if source := next((port for port in graph.inputs if port in used), None):
            narrows = any(node.operator == "Cast" and node.attributes.get("to") == TensorProto.FLOAT for node in nodes)
            dtype = input_dtype(graph.inputs[source])
            choices.setdefault(graph.original(tensor), (name, _Ports(source, tensor, FLOAT32 if narrows else dtype)))
    if not choices:
        raise UnsupportedError("Its output does not depend on any input.")
    if len(choices) > 1:
        names = listing((name for name, _ in choices.values()), 20)
        raise UsageError(f"It has several outputs: {names}. Choose one with --graph-output.")
    return next(iter(choices.values()))[1]


def _rows_per_call(port: ValueInfoProto, count: int, width: int) -> int:
    shape = declared_shape(port)
    if len(shape) > 1 and shape[0] is None:
        rows = max(2, count)  # A Squeeze that names no axes would take away a batch of one.
    else:
        rows = max(1, math.prod(_filled(shape, 1, width)) // width)
    if math.prod(_filled(shape, rows, width)) != rows * width:
        spelled = ", ".join(str(extent or "any") for extent in shape)
        raise ModelError(f"Its input {excerpt(port.name)} has the shape [{spelled}], which rows of {width} do not fit.")
    limits.GRAPH_VALUES.check(rows * width, f"The input {excerpt(port.name)}")
    return rows


def _filled(shape: list[int | None], rows: int, width: int) -> list[int]:
    """Give numbers to the open axes of a shape: the rows to the first, and what is left of the width to the last."""
    filled = [extent or 1 for extent in shape]
    if len(shape) > 1 and shape[-1] is None:
        filled[-1] = max(1, width // math.prod(filled[1:]))
    if shape and shape[0] is None:
        filled[0] = rows if len(shape) > 1 else rows * width
    return filled


def _zeros(port: ValueInfoProto, rows: int) -> Array:
    shape = _filled(declared_shape(port), rows, 1)
    limits.GRAPH_VALUES.check(math.prod(shape), f"The input {excerpt(port.name)}")
    return np.zeros(shape, helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type or TensorProto.FLOAT))


def _exposing(graph: Graph, tensor: str) -> bytes:
    """Serialise the model with one more output, for the scores under a classifier's tail."""
    load_external_data_for_model(graph.model, str(graph.folder))
    graph.model.graph.output.add(name=tensor)
    serialised: bytes = graph.model.SerializeToString()
    return serialised
