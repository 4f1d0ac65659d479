"""Kept cells as plain values that CSV and JSON can hold without loss.

Arrow's own conversion needs pandas for nanoseconds, and gives a float32 more digits than it had.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import DataError
from flatnet.base.wording import excerpt

_DECIMALS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def plain_cells(column: Any, name: str, field: Any = None) -> list[Any]:
    """Take a list, a NumPy array, or an Arrow column with its field. Return text, numbers, None, lists and dicts."""
    if isinstance(column, list):
        return column
    try:
        if isinstance(column, np.ndarray):
            return _from_numpy(column)
        return [cell for chunk in column.chunks for cell in _from_arrow(chunk, field)]
    except UnicodeDecodeError:
        fault = "bytes that are not UTF-8"
    except OverflowError:
        fault = "a date outside the years 1 to 9999"
    except _NotText as error:
        fault = str(error)
    raise DataError(
        f"The kept column {excerpt(name)} holds {fault}, which flatnet cannot write as text. "
        "Write Parquet, with -o FILE.parquet."
    )


class _NotText(Exception):
    """Its message says what the column holds."""


def _from_numpy(values: Array) -> list[Any]:
    if values.dtype.kind == "f" and values.itemsize > 8:
        return list(map(str, values))
    if values.dtype.kind == "f" and values.itemsize < 8:
        return list(map(float, values.astype(str).tolist()))  # The fewest digits that give each value back.
    return list(values.tolist())


def _from_arrow(array: Any, field: Any) -> list[Any]:
    import pyarrow as pa
    from pyarrow import types

    kind = array.type
    if extension := _extension(kind, field):
        stored = getattr(array, "storage", array)
        if extension not in ("arrow.uuid", "arrow.json"):
            raise _NotText(f"values of the type {extension}")
        return _each(lambda cell: str(UUID(bytes=cell)) if extension == "arrow.uuid" else cell, stored)
    if types.is_dictionary(kind):
        return _from_arrow(array.dictionary_decode(), None)
    if types.is_nested(kind):
        return _nested(array)
    if types.is_float32(kind) or types.is_float16(kind):
        bits = array.view(pa.type_for_alias(f"uint{kind.bit_width}")).to_pylist()
        values = np.array([each or 0 for each in bits], f"u{kind.byte_width}").view(f"f{kind.byte_width}")
        return [None if each is None else value for each, value in zip(bits, _from_numpy(values), strict=True)]
    if types.is_timestamp(kind) or types.is_time(kind) or types.is_duration(kind):
        return _each(_clock_formatter(kind), array.view(pa.type_for_alias(f"int{kind.bit_width}")))
    if types.is_date(kind):
        return _each(str, array)
    if types.is_decimal(kind):
        return _each("{:f}".format, array)
    return [cell.decode() if isinstance(cell, bytes) else cell for cell in array.to_pylist()]


def _extension(kind: Any, field: Any) -> str:
    """Name an extension type. One that nobody has registered, such as pandas's periods, shows only in its field."""
    metadata = getattr(field, "metadata", None) or {}
    return str(getattr(kind, "extension_name", metadata.get(b"ARROW:extension:name", b"").decode()))


def _each(as_text: Callable[[Any], Any], array: Any) -> list[Any]:
    return [None if cell is None else as_text(cell) for cell in array.to_pylist()]


def _nested(array: Any) -> list[Any]:
    from pyarrow import types

    kind, cells = array.type, list[Any]()
    if types.is_struct(kind):
        names = [field.name for field in kind]
        if len(set(names)) < len(names):
            raise _NotText("several fields of one name")
        children = map(_from_arrow, array.flatten(), kind, strict=True)
        cells = [dict(zip(names, row, strict=True)) for row in zip(*children, strict=True)]
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_map(kind) or types.is_fixed_size_list(kind):
        if types.is_fixed_size_list(kind):
            offsets = [(array.offset + row) * kind.list_size for row in range(len(array) + 1)]
        else:
            offsets = array.offsets.to_pylist()
        first = offsets[0]
        items = _from_arrow(array.values[first : offsets[-1]], kind.field(0))
        cells = [items[start - first : stop - first] for start, stop in pairwise(offsets)]
    else:
        raise _NotText(f"values of the type {kind}")
    return [cell if is_valid else None for cell, is_valid in zip(cells, array.is_valid().to_pylist(), strict=True)]


def _clock_formatter(kind: Any) -> Callable[[int], str]:
    """Return a function from a count of ticks to a timestamp, a time of day or a duration in ISO 8601."""
    import pyarrow as pa

    decimals = _DECIMALS[kind.unit]
    if pa.types.is_duration(kind):
        return lambda ticks: _duration(ticks, decimals)
    zone = None
    if getattr(kind, "tz", None):
        try:
            zone = pa.lib.string_to_tzinfo(kind.tz)
        except pa.ArrowException, KeyError, ValueError, ImportError:
            raise _NotText(f"times in a zone that this machine does not know, {excerpt(kind.tz)}") from None
    start = len("1970-01-01 ") if pa.types.is_time(kind) else 0

    def as_text(ticks: int) -> str:
        seconds, nanoseconds = divmod(ticks * 10 ** (9 - decimals), 10**9)
        moment = _EPOCH + timedelta(seconds=seconds)
        text = str(moment.astimezone(zone) if zone else moment.replace(tzinfo=None))
        fraction = f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
        end = len("1970-01-01 00:00:00")
        return text[start:end] + fraction + text[end:]

    return as_text


def _duration(ticks: int, decimals: int) -> str:
    seconds = Decimal(abs(ticks)).scaleb(-decimals).normalize()
    return f"-PT{seconds:f}S" if ticks < 0 else f"PT{seconds:f}S"
