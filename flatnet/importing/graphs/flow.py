"""A tensor that depends on the graph's input. It holds, in place of each number, which row and feature that is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.importing.chains.chain import Chain, Link, MixingError, NotAChainError, PartsError, Product, ShapeError
from flatnet.importing.chains.merging import side_by_side


@dataclass(frozen=True)
class Flow:
    """The tensor's shape, with ``row * width + feature`` in place of each number.

    Reshaping, transposing and slicing act on these places just as they would on numbers. That shows, with no rule for
    any one pattern, whether a later operator keeps rows apart and in which order it meets the features.
    """

    places: Array
    rows: int
    any_rows: bool
    """Whether `rows` is only a trial, for a batch that may have any size."""
    chain: Chain
    dtype: DType
    narrowest: DType
    """The narrowest dtype that the numbers have had."""
    widest: DType = FLOAT32
    """The widest dtype that anything has been computed in."""
    is_literal: bool = False
    """Whether flatnet wrote the graph, so that it is to be read back operation for operation."""
    fault: Exception | None = None
    """Why the numbers are not the chain's. The shape is still right, and later nodes may complete a known function."""

    def moved(self, places: Array) -> Self:
        return replace(self, places=places)

    def then(self, *links: Link) -> Self:
        """Add links that act on each feature by itself."""
        return replace(self, chain=self.chain.then(*links))

    def per_feature(self, constant: Array, neutral: float) -> tuple[Self, Array]:
        """Broadcast a constant against this tensor, and return one value for each feature."""
        shape = np.broadcast_shapes(self.places.shape, constant.shape)
        if np.prod(shape) != self.places.size:
            raise NotAChainError(f"broadcasts its input from shape {self.places.shape} to {shape}")
        places = self.places.reshape(shape)
        features, values = places % self.chain.width, np.full(self.chain.width, neutral, FLOAT64)
        values[features] = constant
        if not np.array_equal(values[features], np.broadcast_to(constant, shape), equal_nan=True):
            raise NotAChainError("applies different constants to different rows")
        return self.moved(places), values

    def cast(self, dtype: DType) -> Self:
        return replace(self, dtype=dtype, narrowest=min(dtype, self.narrowest))

    def stand_in(self, endless: bool = False) -> Array:
        """An array of this shape and dtype that takes no memory. If ``endless``, an open batch is as long as any."""
        shape = self.places.shape
        if endless and self.any_rows:
            rows = self.places // self.chain.width
            along = [np.diff(rows, axis=axis).any() for axis in range(rows.ndim)]
            # Exporters write "to the end" as 10**9 or more, and NumPy counts an array's bytes in 63 bits.
            shape = tuple(np.where(along, 2 ** min(29, 32 // max(1, sum(along))), shape).tolist())
        return np.broadcast_to(self.dtype.type(0), shape)

    def whole_rows(self, vectors: Array) -> tuple[Array, Array]:
        """Check that each vector along the last axis is all that is left of one row. Return rows and features."""
        if not vectors.size:
            raise NotAChainError("is left with no values")
        rows, features = np.divmod(vectors, self.chain.width)
        flat = features.reshape(-1, features.shape[-1])
        if (rows != rows[..., :1]).any():
            raise MixingError
        if len(flat) != self.rows or len(np.unique(rows[..., 0])) != self.rows or (flat != flat[0]).any():
            raise PartsError
        return rows[..., :1], flat[0]

    def dense(self, vectors: Array, weights: Array) -> Self:
        """Apply ``weights``, outputs x inputs, to each vector along the last axis."""
        if weights.ndim != 2 or weights.shape[1] != vectors.shape[-1] or not weights.size:
            raise ShapeError(f"has weights of shape {weights.shape} for inputs of width {vectors.shape[-1]}")
        rows, features = self.whole_rows(vectors)
        return self.rebuilt(rows, self.chain.select(features).then(Product(weights)))

    def along(self, axes: Sequence[int], change: Callable[[Chain], Chain]) -> Self:
        """Change the chain for an operator that takes the values along these axes as a whole."""
        ends = range(-len(axes), 0)
        gathered = np.moveaxis(self.places, axes, ends)
        outer = gathered.shape[: gathered.ndim - len(axes)]
        rows, features = self.whole_rows(gathered.reshape(*outer, -1))
        flow = self.rebuilt(rows, change(self.chain.select(features)))
        # If the width has changed, it lies along the last of the axes.
        shape = gathered.shape if flow.places.size == gathered.size else (*outer, *[1] * (len(axes) - 1), -1)
        return flow.moved(np.moveaxis(flow.places.reshape(shape), ends, axes))

    def then_along(self, axes: Sequence[int], link: Link) -> Self:
        return self.along(axes, lambda chain: chain.then(link))

    def plus(self, other: Flow) -> Self:
        limits.GRAPH_VALUES.check(math.prod(np.broadcast_shapes(self.places.shape, other.places.shape)), "A sum")
        rows, ours = np.divmod(self.places, self.chain.width)
        their_rows, theirs = np.divmod(other.places, other.chain.width)
        if (rows != their_rows).any():
            raise MixingError
        pairs = ours * other.chain.width + theirs
        distinct, features = np.unique(pairs, return_inverse=True)
        ours, theirs = np.divmod(distinct, other.chain.width)
        chain = self.chain.select(ours).plus(other.chain.select(theirs), keep_order=self.is_literal)
        return self._joined([other], rows * chain.width + features.reshape(pairs.shape), chain)

    def beside(self, others: Sequence[Flow], axis: int) -> Self:
        flows: list[Flow] = [self, *others]
        limits.GRAPH_VALUES.check(sum(flow.places.size for flow in flows), "A Concat")
        if all(flow.chain is self.chain for flow in others):
            return self._joined(others, np.concatenate([flow.places for flow in flows], axis), self.chain)
        used = [np.unique(flow.places % flow.chain.width) for flow in flows]
        chain = side_by_side([flow.chain.select(features) for flow, features in zip(flows, used, strict=True)])
        parts, start = [], 0
        for flow, features in zip(flows, used, strict=True):
            rows, own = np.divmod(flow.places, flow.chain.width)
            parts.append(rows * chain.width + start + np.searchsorted(features, own))
            start += len(features)
        return self._joined(others, np.concatenate(parts, axis), chain)

    def _joined(self, others: Sequence[Flow], places: Array, chain: Chain) -> Self:
        narrowest = min(self.narrowest, *(flow.narrowest for flow in others))
        widest = max(self.widest, *(flow.widest for flow in others))
        return replace(self, places=places, chain=chain, narrowest=narrowest, widest=widest)

    def rebuilt(self, rows: Array, chain: Chain) -> Self:
        """Return the chain's features, in order, along the last axis of each of ``rows``."""
        limits.GRAPH_VALUES.check(rows.size * chain.width, "A layer's output for the whole batch")
        return replace(self, places=rows * chain.width + np.arange(chain.width), chain=chain)
