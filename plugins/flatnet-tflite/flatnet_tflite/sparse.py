"""Weights that are stored without their zeros.

Such a tensor is a tree with a level for each axis. A dense level has every index under each of its parents, and a
sparse one lists those that it has, as CSR does. If the zeros were left out in blocks, the first levels count blocks,
and further ones run within a block.
"""

import math
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

import flatnet


def densified(values: NDArray[Any], shape: list[int], sparsity: Any, title: str) -> NDArray[Any]:
    """Put the zeros back. The caller has held ``shape`` to flatnet's limits."""
    rank, depth = len(shape), sparsity.DimMetadataLength()
    if depth != rank + sparsity.BlockMapLength() or depth != sparsity.TraversalOrderLength() or depth > 2 * rank:
        raise _damaged(title, "its levels do not match its axes")
    blocked = [sparsity.BlockMap(place) for place in range(depth - rank)]
    order = [sparsity.TraversalOrder(place) for place in range(depth)]
    if order != list(range(depth)) or blocked != [axis for axis in range(rank) if axis in blocked]:
        raise flatnet.UnsupportedError(f"{title} is sparse, with its axes in an order that flatnet does not read.")
    levels = [sparsity.DimMetadata(place) for place in range(depth)]
    blocks = {axis: level.DenseSize() for axis, level in zip(blocked, levels[rank:], strict=True)}
    if 0 in shape or any(size < 1 or shape[axis] % size for axis, size in blocks.items()):
        raise _damaged(title, "its blocks do not fill its shape")
    extents = [*(extent // blocks.get(axis, 1) for axis, extent in enumerate(shape)), *blocks.values()]
    places = np.zeros(1, np.int64)
    for level, extent in zip(levels, extents, strict=True):
        places = _children(places, level, extent, title)
    if len(places) != len(values):
        raise _damaged(title, f"it has {len(values):,} values for {len(places):,} places")
    dense: NDArray[Any] = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values
    axes = [*range(rank), *blocked]  # The axis that each level runs along.
    return dense.reshape(extents).transpose(np.argsort(axes, stable=True)).reshape(shape)


def _children(parents: NDArray[Any], level: Any, extent: int, title: str) -> NDArray[Any]:
    """Go down one level. A place is an index in C order among the levels so far."""
    if level.Format() == schema.DimensionType.DENSE and level.DenseSize() == extent:
        return np.ravel(parents[:, None] * extent + np.arange(extent))
    if level.Format() != schema.DimensionType.SPARSE_CSR:
        raise _damaged(title, "a level is of an unknown kind, or of the wrong size")
    starts = _integers(level.ArraySegmentsType(), level.ArraySegments())
    indices = _integers(level.ArrayIndicesType(), level.ArrayIndices())
    counts = np.diff(starts)
    if len(starts) != len(parents) + 1 or starts[0] != 0 or starts[-1] != len(indices) or (counts < 0).any():
        raise _damaged(title, "its segments do not divide its indices")
    places: NDArray[Any] = np.repeat(parents * extent, counts) + indices
    if ((indices < 0) | (indices >= extent)).any() or (np.diff(places) <= 0).any():
        raise _damaged(title, "its indices are out of range or out of order")
    return places


def _integers(kind: int, table: Any) -> NDArray[Any]:
    """Indices have 8, 16 or 32 bits."""
    vector = schema.SparseIndexVectorCreator(kind, table)
    return np.array([] if vector is None or vector.values is None else vector.values, np.int64)


def _damaged(title: str, fault: str) -> flatnet.ModelError:
    return flatnet.ModelError(f"{title} is sparse, and damaged: {fault}. Copy or convert the model again.")
