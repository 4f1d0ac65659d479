"""Choose a graph output, and find the reading of the input's axes under which it is a dense chain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, ValueInfoProto

from flatnet.core import limits
from flatnet.core.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.core.errors import UnsupportedError, UsageError, unknown_name
from flatnet.core.network import Network
from flatnet.core.wording import excerpt, listing
from flatnet.formats.onnx.chain import Chain, NotAChainError
from flatnet.formats.onnx.evaluation import Refusal, evaluate, find_source
from flatnet.formats.onnx.flow import Flow
from flatnet.formats.onnx.graph import Graph, Node
from flatnet.formats.onnx.plumbing import ReshapeError

_DENSE = ("Gemm", "MatMul", "Conv")
_TRIAL_ROWS = 3
_FLOATS: dict[int, DType] = {TensorProto.FLOAT: FLOAT32, TensorProto.DOUBLE: FLOAT64}


@dataclass(frozen=True)
class Trace:
    """A chain, and where its rows lie in the graph's own input and output."""

    source: str
    tensor: str
    start: Flow
    end: Flow
    result_places: Array
    """For each row and output, its position in the flattened tensor."""
    chain: Chain

    def network(self) -> Network:
        return self.chain.network(self.end.dense_dtype)


def trace(graph: Graph, output: str | None = None) -> Trace:
    if output is not None and output not in graph.outputs:
        raise unknown_name("graph output", output, graph.outputs)
    traces: dict[str, Trace] = {}
    refusals = []
    seen: set[Node | str] = set()
    # Labels come last, so that one is dropped when the numbers behind it are an output too.
    for name in [output] if output else sorted(graph.outputs, key=lambda name: graph.scores(name)[1]):
        tensor, is_label = graph.scores(name)
        nodes = graph.nodes_behind(tensor)
        last_dense = next((node for node in reversed(nodes) if node.operator in _DENSE), None)
        try:
            source = find_source(graph, nodes, tensor)
            if last_dense and source and (last_dense if is_label else _original(graph, tensor)) not in seen:
                traces[name] = _trace_tensor(graph, nodes, source, tensor)
                seen |= {last_dense, _original(graph, tensor)}
        except Refusal as refusal:
            refusals.append(refusal)
    if len(traces) > 1:
        raise UsageError(f"Several outputs are dense chains: {listing(traces, 20)}. Choose one with --graph-output.")
    if not traces:
        raise refusals[0] if refusals else UnsupportedError("It has no dense layer between an input and an output.")
    return next(iter(traces.values()))


def _original(graph: Graph, tensor: str) -> str:
    """Name a tensor by what it is a copy of."""
    while (node := graph.producers.get(tensor)) and node.operator == "Identity":
        tensor = node.inputs[0]
    return tensor


def declared_shape(port: ValueInfoProto) -> list[int | None]:
    tensor = port.type.tensor_type
    return [max(dim.dim_value, 0) or None for dim in tensor.shape.dim] if tensor.HasField("shape") else [None, None]


def _trace_tensor(graph: Graph, nodes: list[Node], source: str, tensor: str) -> Trace:
    port = graph.inputs[source]
    if (dtype := _FLOATS.get(port.type.tensor_type.elem_type)) is None:
        kind = TensorProto.DataType.Name(port.type.tensor_type.elem_type)
        raise Refusal(f"Its input {excerpt(source)} is {kind}, but flatnet computes in float32 or float64.")
    constants = [graph.constant(name) for node in nodes for name in node.inputs]
    widths = next((constant.shape for constant in constants if constant is not None and constant.ndim == 2), ())
    refusals: list[Refusal] = []
    for rows in (_TRIAL_ROWS, 1):
        for places, count in _readings(declared_shape(port), widths, rows):
            start = Flow(places, count, Chain(places.size // count), dtype, dtype)
            try:
                return _finish(graph, source, tensor, start, evaluate(graph, nodes, source, start, tensor), len(nodes))
            except Refusal as refusal:
                refusals.append(refusal)
        if not any(isinstance(refusal.__cause__, ReshapeError) for refusal in refusals[:1]):
            break
    if not refusals:
        raise Refusal(f"Its input {excerpt(source)} has no fixed width.")
    raise max(refusals, key=lambda refusal: refusal.progress)


def _readings(shape: list[int | None], widths: tuple[int, ...], rows: int) -> Iterator[tuple[Array, int]]:
    """Yield the input's places and row count for each way to tell rows from features, the usual one first."""
    axes = list(range(len(shape)))
    choices = [axes[:1], [], *(axes[:count] for count in range(2, len(axes))), axes[-1:]]
    for row_axes in choices[1::-1] if len(axes) == 1 else choices:
        feature_axes = [axis for axis in axes if axis not in row_axes]
        unknown = [axis for axis in feature_axes if shape[axis] is None]
        if unknown and (len(feature_axes) > 1 or (unknown == [0] and row_axes and shape[-1] is not None)):
            continue
        for width in widths if unknown else (1,):
            extents = [extent or (rows if axis in row_axes else width) for axis, extent in enumerate(shape)]
            limits.GRAPH_VALUES.check(math.prod(extents), "The graph's input")
            order = row_axes + feature_axes
            places = np.arange(math.prod(extents)).reshape([extents[axis] for axis in order])
            yield places.transpose(np.argsort(order)), math.prod(extents[axis] for axis in row_axes)


def _finish(graph: Graph, source: str, tensor: str, start: Flow, end: Flow, progress: int) -> Trace:
    flat, rows = end.places.ravel(), end.places // end.chain.width
    positions = np.argsort(rows, axis=None, kind="stable")
    try:
        if not flat.size or flat.size % end.rows or not end.chain.layers:
            raise NotAChainError("leaves out rows, or has no dense layer behind it")
        positions = positions.reshape(end.rows, -1)
        by_column = rows.shape[-1:] == (end.rows,) and (rows == np.arange(end.rows)).all()
        if not by_column and (np.diff(rows.ravel()) < 0).any():
            raise NotAChainError("reorders or mixes the rows of a batch")
        chain = end.chain.select(end.whole_rows(flat[positions])[1])
    except NotAChainError as error:
        title = graph.producers[tensor].title
        raise Refusal(f"It is not a chain of dense layers: the output of the {title} {error}.", progress) from None
    return Trace(source, tensor, start, end, positions, chain)
