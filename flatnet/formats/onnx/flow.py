"""A tensor that depends on the graph's input, as a trace sees it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flatnet.core import limits
from flatnet.core.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.formats.onnx.chain import Chain, NotAChainError, ShapeError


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

    def moved(self, places: Array) -> Self:
        return replace(self, places=places)

    def then(self, chain: Chain) -> Self:
        return replace(self, chain=chain)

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
            raise NotAChainError("mixes the rows of a batch")
        if len(flat) != self.rows or len(np.unique(rows[..., 0])) != self.rows or (flat != flat[0]).any():
            raise NotAChainError("acts on parts of a row separately, or on only some of the rows")
        return rows[..., :1], flat[0]

    def dense(self, vectors: Array, weights: Array) -> Self:
        """Apply ``weights``, outputs x inputs, to each vector along the last axis."""
        if weights.ndim != 2 or weights.shape[1] != vectors.shape[-1] or not weights.size:
            raise ShapeError(f"has weights of shape {weights.shape} for inputs of width {vectors.shape[-1]}")
        rows, features = self.whole_rows(vectors)
        if not np.array_equal(features, np.arange(self.chain.width)):
            limits.GRAPH_VALUES.check(len(weights) * self.chain.width, "A layer that takes part of its input")
            given, weights = weights, np.zeros((len(weights), self.chain.width), weights.dtype)
            weights[:, features] = given
        return self.rebuilt(rows, self.chain.dense(weights))

    def rebuilt(self, rows: Array, chain: Chain) -> Self:
        """Return the chain's features, in order, along the last axis of each of ``rows``."""
        limits.GRAPH_VALUES.check(rows.size * chain.width, "A layer's output for the whole batch")
        return replace(self, places=rows * chain.width + np.arange(chain.width), chain=chain)
