"""Turn what callers pass into arrays of floats, or say why not."""

import struct
from collections.abc import Callable, Sized
from decimal import Decimal
from functools import lru_cache, partial, reduce
from numbers import Real
from operator import countOf, iadd
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from flatnet.base.errors import DataError, FlatnetError, ModelError, UsageError, describe
from flatnet.base.wording import counted, excerpt

type Array = NDArray[Any]
type DType = np.dtype[Any]

FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_PIECE = 2**13  # Numbers from a list that are packed at once, so that no large temporary is needed.


def as_dtype(dtype: DTypeLike) -> DType:
    try:
        return {"float32": FLOAT32, "float64": FLOAT64}[
            np.dtype(dtype.lower() if isinstance(dtype, str) else dtype).name
        ]
    except KeyError, TypeError, ValueError, SyntaxError:
        raise UsageError(f"The dtype must be float32 or float64, not {excerpt(dtype)}.") from None


def as_floats(values: Any, subject: str, error: type[FlatnetError] = ModelError) -> Array:
    """Keep float32 and float64, widen float16 to float32, and read every other real number as float64."""
    if type(values) is np.ndarray and values.dtype is FLOAT64:
        return values
    if type(values) is list and (packed := _packed(values)) is not None:
        return packed
    if hasattr(values, "detach"):  # A tensor that tracks gradients will not give up its numbers otherwise.
        values = values.detach().cpu()
    if hasattr(values, "filled") and np.ma.is_masked(values):
        raise error(f"{subject} has masked values. Fill them first.")
    if has_dates(values):
        raise error(f"{subject} has a column of dates, times or durations, where numbers were expected.")
    try:
        array = np.asarray(values)
    except ValueError:
        message = f"{subject} must be one array of numbers, but its parts differ in length."
        if error is ModelError:
            message += " Flatten and join them: np.concatenate([np.ravel(part) for part in parts])."
        raise error(message) from None
    except (TypeError, RuntimeError) as cause:
        raise error(f"{subject} cannot be read as numbers. {describe(cause)}") from None
    if array.dtype is FLOAT64 or array.dtype is FLOAT32:
        return array
    if array.dtype.kind in "biu":
        return array.astype(FLOAT64)
    if array.dtype.kind != "f":
        for place, value in np.ndenumerate(np.asarray(values, dtype=object)):
            is_time = array.dtype.kind in "mM" or isinstance(value, np.timedelta64)  # NumPy counts it as an integer.
            if is_time or not isinstance(value, Real | Decimal | np.bool_):
                raise error(f"{subject} holds {excerpt(value)}{_at(place)}, where a number was expected.")
    return cast(array, FLOAT32 if array.dtype.kind == "f" and array.itemsize <= 4 else FLOAT64, subject, error)


def has_dates(frame: Any) -> bool:
    """Beside a column of numbers, polars gives NumPy its dates and durations as counts of days or of ticks."""
    return hasattr(type(frame), "collect_schema") and any(
        kind.is_temporal() for kind in frame.collect_schema().values()
    )


def _packed(values: list[Any]) -> Array | None:
    """Read a list of Python's own numbers, or of equal lists of them, faster than NumPy does."""
    try:
        first = values[0]
        if type(first) in (float, int):
            return np.frombuffer(_pack_numbers(values))
        if type(first) is list and type(first[0]) in (float, int):
            return np.ndarray((len(values), len(first)), FLOAT64, _pack_rows(values, len(first)))
    except IndexError, OverflowError, TypeError, struct.error:
        pass  # NumPy's way finds out what is wrong.
    return None


def _pack_numbers(numbers: list[Any]) -> bytearray:
    if len(numbers) > _PIECE:
        return _in_pieces(_pack_numbers, numbers, _PIECE)
    # Packing would take a complex number or a date from NumPy. One of those changes the type of a sum.
    if type(sum(numbers, 0.0)) is not float:
        raise TypeError("not Python's own numbers")
    return bytearray(_packer(len(numbers))(*numbers))


def _pack_rows(rows: list[list[Any]], width: int) -> bytearray:
    if len(rows) > 1 and len(rows) * width > _PIECE:
        return _in_pieces(partial(_pack_rows, width=width), rows, max(1, _PIECE // width))
    if countOf(map(type, rows), list) != len(rows) or countOf(map(len, rows), width) != len(rows):
        raise TypeError("not lists of one length")
    return _pack_numbers(reduce(iadd, rows, []))  # Joins the rows, sooner than itertools.chain does.


def _in_pieces(pack: Callable[[list[Any]], bytearray], values: list[Any], step: int) -> bytearray:
    data = bytearray()
    for start in range(0, len(values), step):
        data += pack(values[start : start + step])
    return data


@lru_cache(64)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"{count}d").pack


def cast(array: Array, dtype: DType, subject: str, error: type[FlatnetError] = ModelError) -> Array:
    """Change the dtype, refusing to turn a finite number into infinity."""
    if array.dtype == dtype:  # An unpickled dtype is equal to NumPy's own, but is another object.
        return array if array.dtype is dtype else array.view(dtype)
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(dtype)
    except FloatingPointError, OverflowError:
        raise error(f"{subject} holds a number too large for {dtype}.") from None


def require_finite(array: Array, subject: str) -> None:
    finite = np.isfinite(array)
    if np.count_nonzero(finite) != array.size:
        place = np.unravel_index(finite.argmin(), array.shape)
        raise ModelError(f"{subject} holds {array[place]}{_at(place)}, but every value must be finite.")


def read_only(array: Array) -> Array:
    """Freeze an array that nobody else holds. A view of it cannot be made writable again."""
    array.setflags(write=False)
    return array.view()


def as_batch(batch: ArrayLike, width: int | None, dtype: DType, subject: str = "The batch") -> Array:
    """Return rows of ``width`` values as an aligned C-ordered array, which may be the caller's own."""
    try:
        array = as_floats(batch, subject, DataError)
    except DataError:
        _refuse_uneven_row(batch, width, subject)
        raise
    if array.ndim in (1, 2) and len(array) == 0:
        return np.empty((0, width or 0), dtype)
    if array.ndim != 2:
        advice = " Write a single row as [row]." if array.ndim == 1 else ""
        raise DataError(f"{subject} has shape {array.shape}, but must hold one row for each example.{advice}")
    if width not in (None, array.shape[1]):
        raise DataError(f"{subject} has {counted(array.shape[1], 'value')} in each row, but should have {width}.")
    return contiguous(cast(array, dtype, subject, DataError))


def second_class(outputs: Array) -> Array | None:
    """If the rows are a binary classifier's ``[1 - p, p]``, return ``p``, which is what its network computes."""
    is_binary = outputs.shape[1] == 2 and np.allclose(outputs.sum(axis=1), 1, rtol=0, atol=2e-4, equal_nan=True)
    return outputs[:, 1:] if is_binary else None


def contiguous(array: Array) -> Array:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy()


def _refuse_uneven_row(batch: object, width: int | None, subject: str) -> None:
    for number, row in enumerate(batch if isinstance(batch, list | tuple) else (), 1):
        if isinstance(row, Sized) and getattr(row, "shape", None) != ():
            width = width or len(row)
            if len(row) != width:
                raise DataError(f"{subject} has {counted(len(row), 'value')} in row {number}, but should have {width}.")


def _at(place: tuple[Any, ...]) -> str:
    if len(place) == 2:
        return f" in row {place[0] + 1}, column {place[1] + 1}"
    return f" at index {', '.join(map(str, place))}" if place else ""
