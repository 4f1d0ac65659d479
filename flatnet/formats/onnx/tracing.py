"""Find the reading of the input's axes under which one tensor of a graph is a dense chain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, ValueInfoProto

from flatnet.core import limits
from flatnet.core.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.core.network import Network
from flatnet.core.wording import excerpt
from flatnet.formats.onnx.chain import Chain, NotAChainError, ShapeError
from flatnet.formats.onnx.evaluation import Refusal, evaluate, refusal
from flatnet.formats.onnx.flow import Flow
from flatnet.formats.onnx.graph import Graph, Node

_TRIAL_ROWS = 3
_MOST_AXES = 32
"""NumPy broadcasts no more."""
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
        return self.chain.network(self.end.widest)


def declared_shape(port: ValueInfoProto) -> list[int | None]:
    tensor = port.type.tensor_type
    return [max(dim.dim_value, 0) or None for dim in tensor.shape.dim] if tensor.HasField("shape") else [None, None]


def input_dtype(port: ValueInfoProto) -> DType:
    element = port.type.tensor_type.elem_type
    if element not in _FLOATS:
        kind = TensorProto.DataType.Name(element) if element in TensorProto.DataType.values()[1:] else "no tensor"
        raise Refusal(f"Its input {excerpt(port.name)} is {kind}, but flatnet computes in float32 or float64.")
    return _FLOATS[element]


def trace(graph: Graph, nodes: list[Node], source: str, tensor: str) -> Trace:
    dtype, shape = input_dtype(graph.inputs[source]), declared_shape(graph.inputs[source])
    if len(shape) > _MOST_AXES:
        raise Refusal(f"Its input {excerpt(source)} has {len(shape):,} axes, but flatnet follows {_MOST_AXES}.")
    widths = _likely_widths(graph, nodes)

    def attempt(rows: int) -> Trace:
        refusals = []
        for places, count, is_open in _readings(shape, widths, rows):
            graph.visit(places.size)
            start = Flow(places, count, is_open and rows > 1, Chain(places.size // count), dtype, dtype)
            try:
                return _finish(graph, source, tensor, start, evaluate(graph, nodes, source, start, tensor), len(nodes))
            except Refusal as error:
                refusals.append(error)
        no_width = Refusal(f"Its input {excerpt(source)} has no fixed width.")
        raise max(refusals, key=lambda error: error.progress, default=no_width)

    try:
        return attempt(_TRIAL_ROWS)
    except Refusal as error:
        if None not in shape or not isinstance(error.__cause__, ShapeError):
            raise
    return attempt(1)


def _likely_widths(graph: Graph, nodes: list[Node]) -> tuple[int, ...]:
    """For an input that does not declare its width: the extents of the first matrix that the graph holds."""
    constants = (graph.constant(name) for node in nodes for name in node.inputs)
    return next((each.shape for each in constants if each is not None and each.ndim == 2 and each.size), ())


def _readings(shape: list[int | None], widths: tuple[int, ...], rows: int) -> Iterator[tuple[Array, int, bool]]:
    """Yield each way to tell rows from features, the usual one first: places, rows, and whether those may vary."""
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
            count, is_open = math.prod(extents[axis] for axis in row_axes), None in (shape[axis] for axis in row_axes)
            yield places.transpose(np.argsort(order)), count, is_open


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
        raise refusal(f"output of the {graph.producers[tensor].title}", str(error), progress) from None
    return Trace(source, tensor, start, end, positions, chain)
