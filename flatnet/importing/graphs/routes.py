"""Find the arrangement of the input's axes under which one tensor of a graph is a dense chain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.wording import excerpt, listing
from flatnet.importing.chains.chain import Chain, Link, MixingError, NotAChainError, PartsError, ShapeError
from flatnet.importing.chains.folding import as_operations, products, tidied
from flatnet.importing.graphs.evaluation import Refusal, evaluate, refusal
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.graph import Graph, Node
from flatnet.network.network import Network

_TRIAL_ROWS = 3
_MOST_AXES = 32
"""NumPy broadcasts no more."""


class _Arrangement(NamedTuple):
    """One way to tell rows from features in the graph's inputs."""

    places: list[Array]
    """For each input, where each of its numbers lies in the batch."""
    rows: int
    rows_may_vary: bool


@dataclass(frozen=True)
class Route:
    """A chain, and where its rows lie in the graph's own input and output."""

    starts: dict[str, Flow]
    """The graph's inputs that matter, whose features make up a row in this order."""
    tensor: str
    end: Flow
    result_places: Array
    """For each row and output, its position in the flattened tensor."""
    chain: Chain

    @cached_property
    @np.errstate(all="ignore")
    def links(self) -> list[Link]:
        return tidied(self.chain.links_since(None), fold=not self.end.is_literal)

    @property
    def folded(self) -> tuple[float, ...]:
        return tuple(layer.folded for layer in products(self.links))

    def network(self) -> Network:
        return Network.from_operations(as_operations(self.links, self.end.widest))


def find_route(graph: Graph, nodes: list[Node], sources: list[str], tensor: str) -> Route:
    dtypes = [graph.inputs[source].dtype for source in sources]
    shapes = [graph.inputs[source].shape for source in sources]
    for source, shape in zip(sources, shapes, strict=True):
        if len(shape) > _MOST_AXES:
            raise Refusal(f"Its input {excerpt(source)} has {len(shape):,} axes, but flatnet follows {_MOST_AXES}.")
    widths = _likely_widths(graph, nodes)

    def attempt(rows: int) -> Route:
        refusals = []
        choices = _arrangements(shapes[0], widths, rows) if len(sources) == 1 else _side_by_side(sources, shapes, rows)
        for parts, count, is_open in choices:
            size = sum(places.size for places in parts)
            graph.visit(size)
            chain = Chain(size // count)
            starts = {
                source: Flow(places, count, is_open and rows > 1, chain, dtype, dtype, is_literal=graph.is_literal)
                for source, places, dtype in zip(sources, parts, dtypes, strict=True)
            }
            try:
                return _finish(graph, starts, tensor, evaluate(graph, nodes, starts, tensor), len(nodes))
            except Refusal as error:
                refusals.append(error)
        no_width = Refusal(f"Its input {excerpt(sources[0])} has no fixed width.")
        furthest = max(refusals, key=lambda error: error.progress, default=no_width)
        if isinstance(furthest.__cause__, MixingError) and isinstance(refusals[0].__cause__, PartsError):
            raise Refusal(
                f"{refusals[0]} A layer that is shared among the positions of a sequence can be read only if no later "
                "node takes the positions together, as one after a Flatten does."
            )
        raise furthest

    try:
        return attempt(_TRIAL_ROWS)
    except Refusal as error:
        if None not in shapes[0] or not isinstance(error.__cause__, ShapeError):
            raise
    return attempt(1)


def _likely_widths(graph: Graph, nodes: list[Node]) -> tuple[int, ...]:
    """For an input that does not declare its width: the extents of the first matrix that the graph holds."""
    constants = (graph.constant(name) for node in nodes for name in node.inputs)
    return next((each.shape for each in constants if each is not None and each.ndim == 2 and each.size), ())


def _arrangements(shape: list[int | None], widths: tuple[int, ...], rows: int) -> Iterator[_Arrangement]:
    """Yield each way to tell rows from features, the usual one first."""
    axes = list(range(len(shape)))
    if len(axes) == 1:
        choices = [[], axes]  # One row, or else one value for each row.
    else:
        choices = [axes[:1], [], *(axes[:count] for count in range(2, len(axes))), axes[-1:]]
    for row_axes in choices:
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
            yield _Arrangement([places.transpose(np.argsort(order).tolist())], count, is_open)


def _side_by_side(sources: list[str], shapes: list[list[int | None]], rows: int) -> Iterator[_Arrangement]:
    """Several inputs all have their rows on the first axis. A row holds the features of one after another."""
    if not all(shape and shape[0] == shapes[0][0] and None not in shape[1:] for shape in shapes):
        raise Refusal(f"Its inputs {listing(map(excerpt, sources))} need one batch size, and a fixed width each.")
    count, widths = shapes[0][0] or rows, [math.prod(filter(None, shape[1:])) for shape in shapes]
    limits.GRAPH_VALUES.check(count * sum(widths), "The graph's input")
    parts = np.split(np.arange(count * sum(widths)).reshape(count, -1), np.cumsum(widths)[:-1], axis=1)
    shaped = [part.reshape(count, *filter(None, shape[1:])) for part, shape in zip(parts, shapes, strict=True)]
    yield _Arrangement(shaped, count, shapes[0][0] is None)


def _finish(graph: Graph, starts: dict[str, Flow], tensor: str, end: Flow, progress: int) -> Route:
    flat, rows = end.places.ravel(), end.places // end.chain.width
    positions: Array = np.argsort(rows, axis=None, kind="stable")
    try:
        if not flat.size or flat.size % end.rows or not end.chain.has_layer:
            raise NotAChainError("leaves out rows, or has no dense layer behind it")
        positions = positions.reshape(end.rows, -1)
        by_column = rows.shape[-1:] == (end.rows,) and (rows == np.arange(end.rows)).all()
        if not by_column and (np.diff(rows.ravel()) < 0).any():
            raise NotAChainError("reorders or mixes the rows of a batch")
        chain = end.chain.select(end.whole_rows(flat[positions])[1])
    except NotAChainError as error:
        raise refusal(f"output of the {graph.producers[tensor].title}", str(error), progress) from None
    return Route(starts, tensor, end, positions, chain)
