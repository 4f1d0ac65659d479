"""Run an ONNX file as it is, in ONNX Runtime. flatnet's trace says only where the rows go in and come out."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, load_external_data_for_model

from flatnet.core.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.core.errors import UnsupportedError, UsageError, describe
from flatnet.core.wording import listing
from flatnet.formats.onnx.graph import Graph
from flatnet.formats.onnx.runtime import Session
from flatnet.formats.onnx.tracing import declared_shape, trace
from flatnet.plugin.format import Executable


@dataclass(frozen=True)
class _Ports:
    source: str
    tensor: str
    dtype: DType
    rows: int | None
    """The rows in each call, or None for any number."""
    input_places: Array | None = None
    result_places: Array | None = None


def execute(path: Path, output: str | None) -> Executable:
    graph = Graph(path)
    ports = _find_ports(graph, output)
    try:
        session = Session(str(path) if ports.tensor in graph.outputs else _exposing(graph, ports.tensor))
    except Exception as error:
        raise UnsupportedError(f"ONNX Runtime cannot load it. {describe(error)}") from error
    shape = declared_shape(graph.inputs[ports.source])
    inputs = {name: (declared_shape(port), _dtype(port)) for name, port in graph.inputs.items()}

    def call(rows: Array) -> Array:
        if ports.input_places is not None:
            data = rows.ravel()[ports.input_places]
        else:
            data = rows.reshape(_filled(shape, len(rows), rows.shape[1]))
        feeds = {name: np.zeros(_filled(dims, len(rows), 1), dtype) for name, (dims, dtype) in inputs.items()}
        result = session.run(ports.tensor, feeds | {ports.source: data.astype(inputs[ports.source][1])})
        return result.reshape(len(rows), -1) if ports.result_places is None else result.ravel()[ports.result_places]

    @np.errstate(all="ignore")
    def forward(batch: Array) -> Array:
        if ports.rows is None:
            return call(batch)
        padded = np.resize(batch, (-(-len(batch) // ports.rows), ports.rows, batch.shape[1]))
        return np.concatenate([call(rows) for rows in padded])[: len(batch)]

    return Executable(forward, ports.dtype, "ONNX Runtime")


def _find_ports(graph: Graph, output: str | None) -> _Ports:
    try:
        found = trace(graph, output)
    except UnsupportedError:
        return _conventional_ports(graph, output)
    start, results = found.start, found.result_places
    shape = declared_shape(graph.inputs[found.source])
    in_order = all(np.array_equal(places.ravel(), np.arange(places.size)) for places in (start.places, results))
    if in_order and shape[:1] == [None] and None not in shape[1:] and 1 < start.rows == len(start.places):
        return _Ports(found.source, found.tensor, found.end.narrowest, None)
    return _Ports(found.source, found.tensor, found.end.narrowest, start.rows, start.places, results)


def _conventional_ports(graph: Graph, output: str | None) -> _Ports:
    """For a graph that is no dense chain: rows go down the first axis of the first input that matters."""
    tensors = {graph.scores(name)[0] for name in ([output] if output else graph.outputs)}
    if len(tensors) > 1:
        raise UsageError(f"It has several outputs: {listing(graph.outputs, 20)}. Choose one with --graph-output.")
    (tensor,) = tensors
    used = {tensor, *(name for node in graph.nodes_behind(tensor) for name in node.inputs)}
    source = next((name for name in graph.inputs if name in used), None)
    if source is None:
        raise UnsupportedError("Its output does not depend on any input.")
    shape = declared_shape(graph.inputs[source])
    return _Ports(
        source,
        tensor,
        FLOAT64 if _dtype(graph.inputs[source]) == FLOAT64 else FLOAT32,
        shape[0] if len(shape) > 1 else 1,
    )


def _filled(shape: list[int | None], rows: int, width: int) -> list[int]:
    """Give numbers to the open axes of a shape: the rows to the first, and what is left of the width to the last."""
    filled = [extent or 1 for extent in shape]
    if len(shape) > 1 and shape[-1] is None:
        filled[-1] = max(1, width // math.prod(filled[1:]))
    if shape and shape[0] is None:
        filled[0] = rows if len(shape) > 1 else rows * width
    return filled


def _dtype(port: ValueInfoProto) -> DType:
    return helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type or TensorProto.FLOAT)


def _exposing(graph: Graph, tensor: str) -> bytes:
    """Serialise the model with one more output, for the scores under a classifier's tail."""
    load_external_data_for_model(graph.model, str(graph.folder))
    graph.model.graph.output.add(name=tensor)
    serialised: bytes = graph.model.SerializeToString()
    return serialised
