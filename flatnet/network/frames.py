"""Take a network's columns from whatever names them in memory: frames, dicts, Series and named tuples.

pandas, polars and Arrow are known by their attributes, so that none of them is imported.
"""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, cast, has_dates
from flatnet.base.errors import DataError
from flatnet.base.wording import excerpt
from flatnet.network.encoding import is_missing
from flatnet.network.input_rules import missing_names
from flatnet.network.names import are_numbered, match_columns, named_row

_NUMERIC_KINDS = frozenset("biuf")
_PLAIN_NUMBERS = frozenset((float, int, bool))
_NO_NUMBERS = (str, np.datetime64, np.timedelta64, np.complexfloating, np.ndarray)
_UNNAMED_ROWS = frozenset((list, tuple, np.ndarray))
_BY_POSITION = "\nTo go by position, pass an array."


def by_name(batch: Any, names: Sequence[str] | None, subject: str = "The batch", *, needs_names: bool = False) -> Any:
    """Return the named columns of a batch, in that order. A batch that names none is returned as it is.

    Without ``names``, the columns stay in the order of a frame, or of the first row.
    """
    batch = _unwrapped(batch, subject)
    if (headings := headings_of(batch)) is not None:
        if names is None and hasattr(batch, "columns"):
            return batch
        return _from_columns(batch, headings, names, subject, needs_names)
    if isinstance(batch, Sequence) and not hasattr(batch, "_fields"):
        if not _UNNAMED_ROWS.issuperset(map(type, batch)) and any(map(named_row, batch)):
            return _from_rows(batch, names, subject, needs_names)
    elif (row := named_row(batch)) and not are_numbered(row.headings):
        return _from_rows([batch], names, subject, needs_names)
    if needs_names and not (isinstance(batch, list) and not batch):
        raise missing_names(subject, tuple(names or ()))
    return batch


def named_columns(batch: Any, names: Sequence[str] | None, subject: str, *, needs_names: bool) -> list[Any] | None:
    """Like `by_name`, but return each column as it is, or None if the batch is held by rows."""
    batch = _unwrapped(batch, subject)
    if (headings := headings_of(batch)) is None:
        return None
    places = _places(names, list(map(str, headings)), subject, needs_names)
    return _columns(batch, [headings[place] for place in places], subject)


def _unwrapped(batch: Any, subject: str) -> Any:
    if hasattr(type(batch), "collect"):
        raise DataError(f"{subject} is a lazy frame. Call its collect() first.")
    is_polars_structs = hasattr(getattr(batch, "dtype", None), "to_schema")
    return batch.struct.unnest() if is_polars_structs else batch


def headings_of(batch: Any) -> list[Any] | None:
    """Return the headings of a frame, a dict of columns or a structured array, and None for any other batch."""
    if isinstance(batch, np.ndarray):
        return list(batch.dtype.names) if batch.dtype.names and batch.ndim == 1 else None
    if isinstance(batch, Mapping):
        return list(batch) if batch and all(map(_is_column, batch.values())) else None
    # Asked of the type, since pandas would answer with a column of that name.
    if hasattr(type(batch), "column_names"):
        return list(batch.column_names)
    return list(batch.columns) if hasattr(type(batch), "columns") else None


def _is_column(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes) and getattr(value, "shape", None) != ()


def _places(names: Sequence[str] | None, headings: Sequence[str], subject: str, needs_names: bool) -> Sequence[int]:
    if names is None or tuple(headings) == tuple(names):
        return range(len(headings))
    advice = "" if needs_names else _BY_POSITION
    if any(heading == f"_{place}" for place, heading in enumerate(headings)):
        advice = f"\npandas's itertuples renames a column whose name is no identifier. Pass the frame itself.{advice}"
    places = match_columns(names, headings, subject, advice)
    if places is None and needs_names:
        raise missing_names(subject, tuple(names))
    return range(len(headings)) if places is None else places


def _from_rows(rows: Sequence[Any], names: Sequence[str] | None, subject: str, needs_names: bool) -> list[list[Any]]:
    """Each row may list its columns in an order of its own."""
    places_by_headings: dict[tuple[str, ...], Sequence[int]] = {}
    wanted, table = names, []
    for number, given in enumerate(rows, 1):
        if (row := named_row(given)) is None:
            raise DataError(f"{subject} names its columns in some rows, but not in row {number}.")
        wanted = wanted or row.headings
        if row.headings not in places_by_headings:
            place = f"{subject}, in row {number},"
            if names is None and len(row.headings) != len(wanted):
                raise DataError(f"{place} has {len(row.headings)} values, but row 1 has {len(wanted)}.")
            places_by_headings[row.headings] = _places(wanted, row.headings, place, needs_names)
        table.append([row.values[place] for place in places_by_headings[row.headings]])
    return table


def _from_columns(batch: Any, headings: list[Any], names: Sequence[str] | None, subject: str, needs_names: bool) -> Any:
    places = _places(names, list(map(str, headings)), subject, needs_names)
    headings = [headings[place] for place in places]
    if hasattr(batch, "columns"):
        if not isinstance(places, range):
            batch = batch.take(places, axis=1) if hasattr(batch, "iloc") else batch.select(headings)
        if not has_dates(batch) and (values := _as_one_array(batch)) is not None:
            return values
    given = _columns(batch, headings, subject)
    columns = [column_numbers(column, heading, subject) for column, heading in zip(given, headings, strict=True)]
    for heading, column in zip(headings, columns, strict=True):
        if column.ndim > 2 or column.shape[1:] not in ((), (1,)) or len(column) != len(columns[0]):
            raise DataError(
                f"{subject} has the shape {column.shape} in column {excerpt(heading)}, "
                f"but each column needs one value for each of {len(columns[0])} rows."
            )
    return np.column_stack(columns)


def _columns(batch: Any, headings: list[Any], subject: str) -> list[Any]:
    columns = [batch[heading] for heading in headings]
    indexes = [column.index for column in columns if hasattr(column, "iloc") and isinstance(batch, Mapping)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(f"{subject} has Series with different indexes. Align them in a DataFrame first.")
    return columns


def _as_one_array(frame: Any) -> Array | None:
    try:
        values = np.asarray(frame)
    except TypeError:  # Arrow finds no type in common for numbers and dates.
        return None
    return values if values.dtype.kind in _NUMERIC_KINDS else None


def column_numbers(column: Any, heading: object, subject: str, *, may_be_missing: bool = False) -> Any:
    """NumPy sees only objects in a frame that mixes numbers with booleans, or with pandas's nullable types."""
    if hasattr(column, "iloc") and getattr(getattr(column, "dtype", None), "kind", None) in _NUMERIC_KINDS:
        return column.to_numpy(np.float64, na_value=np.nan)
    values = np.asarray(column, object if isinstance(column, list | tuple) else None)
    if values.dtype.kind not in _NUMERIC_KINDS:
        cells = values.ravel().tolist() if values.dtype.kind in "UO" else list(values.ravel())
        for row, cell in enumerate(() if _PLAIN_NUMBERS.issuperset(map(type, cells)) else cells):
            if may_be_missing and is_missing(cell):
                cells[row] = np.nan
            elif not hasattr(type(cell), "__float__") or isinstance(cell, _NO_NUMBERS):
                raise DataError(
                    f"{subject} holds {excerpt(cell)} in row {row + 1}, column {excerpt(heading)}, "
                    f"where a number was expected.{' Text is not turned into one.' * isinstance(cell, str)}"
                )
        values = np.fromiter(cells, object, len(cells)).reshape(values.shape)
    return cast(values, FLOAT64, subject, DataError)
