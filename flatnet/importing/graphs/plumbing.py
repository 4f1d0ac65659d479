"""Operators that only move values about. Each serves alike for constants and for the places of a `Flow`."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.wording import counted
from flatnet.importing.chains.chain import NotAChainError, ShapeError

Ints = Sequence[int] | Array | None


def either(operand: Ints, attribute: Ints) -> list[int] | None:
    """Later opsets moved many attributes to inputs."""
    given = attribute if operand is None else operand
    return None if given is None else [int(value) for value in np.ravel(given)]


def reduced_axes(
    rank: int, operand: Ints = None, *, axes: Ints = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> tuple[int, ...]:
    """The axes that a Reduce operator takes, in order and counted from 0."""
    chosen = either(operand, axes) or ([] if noop_with_empty_axes else range(rank))
    return tuple(sorted({range(rank)[axis] for axis in chosen}))


def flatten(data: Array, *, axis: int = 1) -> Array:
    if abs(axis) > data.ndim:
        raise NotAChainError(f"has the axis {axis}, but its input has the shape {data.shape}")
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def _reshape(data: Array, shape: Array, *, allowzero: int = 0) -> Array:
    extents = [
        data.shape[axis] if extent == 0 and not allowzero else extent for axis, extent in enumerate(shape.tolist())
    ]
    try:
        return data.reshape(extents)
    except ValueError:
        raise ShapeError(f"cannot reshape {data.shape} to {tuple(extents)}") from None


def _squeeze(data: Array, operand: Ints = None, *, axes: Ints = None) -> Array:
    chosen = either(operand, axes)
    if any(data.shape[axis] != 1 for axis in chosen or ()):
        raise ShapeError(f"cannot drop the axes {chosen} of the shape {data.shape}")
    return data.squeeze(tuple(chosen) if chosen else None)


def _expand(data: Array, shape: Array) -> Array:
    """PyTorch's distributions expand their mean to the shape that it already has."""
    expanded = np.broadcast_shapes(data.shape, tuple(shape.tolist()))
    if math.prod(expanded) != data.size:
        raise NotAChainError(f"repeats values, from the shape {data.shape} to {expanded}")
    return data.reshape(expanded)


def _unsqueeze(data: Array, operand: Ints = None, *, axes: Ints = None) -> Array:
    return np.expand_dims(data, tuple(either(operand, axes) or ()))


def _transpose(data: Array, *, perm: Sequence[int] | None = None) -> Array:
    return data.transpose(perm)


def _concat(*parts: Array, axis: int = 1) -> Array:
    limits.GRAPH_VALUES.check(sum(part.size for part in parts), "A Concat")
    return np.concatenate(parts, axis)


def _gather(data: Array, indices: Array, *, axis: int = 0) -> Array:
    limits.GRAPH_VALUES.check(indices.size * data.size // max(1, data.shape[axis]), "A Gather")
    return data.take(indices, axis)


def _slice(data: Array, *operands: Array | None, starts: Ints = None, ends: Ints = None, axes: Ints = None) -> Array:
    first, last, along, strides = map(
        either, (*operands, None, None, None, None), (starts, ends, axes, None), strict=False
    )
    if first is None or last is None:
        raise NotAChainError("has no starts or no ends")
    window = [slice(None)] * data.ndim
    for axis, start, stop, step in zip(
        along or range(len(first)), first, last, strides or [1] * len(first), strict=True
    ):
        # ONNX clamps a start before the first element to that element, even when stepping backwards.
        window[axis] = slice(max(start, -data.shape[axis]), stop, step)
    return data[tuple(window)]


def split(
    count: int, data: Array, operand: Ints = None, *, axis: int = 0, split: Ints = None, num_outputs: int | None = None
) -> list[Array]:
    extent = data.shape[axis]
    lengths = either(operand, split)
    if num_outputs not in (None, count) or (lengths and len(lengths) != count):
        raise NotAChainError(f"has {counted(count, 'output')}, but declares another number of parts")
    if lengths and (sum(lengths) != extent or min(lengths) < 0):
        raise NotAChainError(f"splits {extent} values into {lengths}")
    return np.split(data, np.cumsum((lengths or [-(-extent // count)] * count)[:-1], dtype=int), axis)


def shape(data: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(data.shape[start:end], np.int64)


MOVES: dict[str, Callable[..., Array]] = {
    "Identity": lambda data: data,
    "Flatten": flatten,
    "Reshape": _reshape,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Expand": _expand,
    "Transpose": _transpose,
    "Concat": _concat,
    "Gather": _gather,
    "Slice": _slice,
}
