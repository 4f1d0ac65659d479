"""Take a network's columns from a pandas or polars DataFrame, or from an Arrow table, without importing any of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flatnet.core.errors import DataError
from flatnet.core.names import match_columns
from flatnet.core.wording import excerpt

_NUMERIC_KINDS = frozenset("biuf")


def headings_of(batch: Any) -> list[Any] | None:
    """Return the headings of a frame, and None for any other batch."""
    if not hasattr(batch, "columns"):
        return None
    # Asked of the type, since pandas would answer with a column of that name.
    return list(batch.column_names if hasattr(type(batch), "column_names") else batch.columns)


def by_name(batch: Any, names: Sequence[str] | None, subject: str = "The batch") -> Any:
    """Return the named columns of a frame, in that order. Without names on both sides, return the batch as it is."""
    if names is None or (headings := headings_of(batch)) is None:
        return batch
    if tuple(headings) != tuple(names):
        advice = "\nTo go by position, pass an array."
        if (places := match_columns(names, list(map(str, headings)), subject, advice)) is None:
            return batch
        headings = [headings[place] for place in places]
        batch = batch.take(places, axis=1) if hasattr(batch, "iloc") else batch.select(headings)
    values = np.asarray(batch)
    if values.dtype.kind in _NUMERIC_KINDS:
        return values
    return np.column_stack([_numbers(batch[heading], heading, subject) for heading in headings])


def _numbers(column: Any, heading: object, subject: str) -> Any:
    """NumPy sees only objects in a frame that mixes numbers with booleans, or with pandas's nullable types."""
    if getattr(getattr(column, "dtype", None), "kind", None) in _NUMERIC_KINDS:
        return column.to_numpy(np.float64, na_value=np.nan)
    values = np.asarray(column)
    if values.dtype.kind not in _NUMERIC_KINDS:
        for row, cell in enumerate(values.tolist() if values.dtype.kind == "U" else values, 1):
            if not hasattr(type(cell), "__float__") or isinstance(cell, str | np.datetime64 | np.timedelta64):
                raise DataError(
                    f"{subject} holds {excerpt(cell)} in row {row}, column {excerpt(heading)}, "
                    "where a number was expected."
                )
    return values.astype(np.float64)
