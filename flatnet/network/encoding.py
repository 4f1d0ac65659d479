"""Apply an encoder to raw columns, or say which cell it cannot take."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from flatnet.base.arrays import FLOAT32, FLOAT64, Array, DType
from flatnet.base.errors import DataError
from flatnet.base.wording import excerpt, listing
from flatnet.network.encoder import Code, Column, Encoder, Number, OneHot, Rule, plain


class Words(NamedTuple):
    """A column of text, with each distinct cell listed once."""

    distinct: Sequence[Any]
    places: Array
    """For each row, its cell's place among those."""

    @classmethod
    def of(cls, cells: Iterable[Any]) -> Words:
        seen = defaultdict[Any, int](count().__next__)
        places = np.fromiter(map(seen.__getitem__, cells), np.intp)
        return cls(list(seen), places)


type Cells = Array | Words
"""One raw column. Numbers are float64, with NaN for a missing one."""
type Place = Callable[[int, int], str]
"""Names a row and a column, both given from 0, for a message."""


def _is_marker(values: Array, marker: float) -> Any:
    """A fraction matches as a float32, as it does among categories."""
    return values == marker if marker.is_integer() else values.astype(FLOAT32) == np.float32(marker)


_RULES: dict[str, Callable[..., Any]] = {
    "fill": lambda x, value: np.where(np.isnan(x), value, x),
    "replace": lambda x, marker, value: np.where(_is_marker(x, marker), value, x),
    "is_missing": lambda x: np.isnan(x).astype(x.dtype),
    "equals": lambda x, marker: _is_marker(x, marker).astype(x.dtype),
    "log": np.log,
    "log1p": np.log1p,
    "shift": np.add,
    "scale": np.multiply,
    "clip": np.clip,
}


@np.errstate(all="ignore")
def apply_rules(values: Array, rules: Iterable[Rule]) -> Array:
    for name, *constants in rules:
        values = _RULES[name](values, *constants)
    return values


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell)) or _is_pandas_missing(cell)


def _is_pandas_missing(cell: Any) -> bool:
    return type(cell).__name__ in ("NAType", "NaTType")


def case_of_word(column: Column, cell: Any) -> int:
    """A frame may hold the category "2" as a number, if none of its rows has one such as "3+"."""
    if is_missing(cell):
        return column.missing
    spellings = [cell]
    if isinstance(cell, bool | np.bool_):
        spellings = [str(cell), str(cell).lower(), str(cell).upper()]
    elif isinstance(cell, int | float | np.integer | np.floating) and -(2**63) < cell < 2**63:
        spellings = [str(cell), str(plain(float(cell))), str(float(cell))]
    return next((column.cases[each] for each in spellings if each in column.cases), column.unknown)


@np.errstate(over="ignore")
def cases_of_numbers(column: Column, values: Array) -> Array:
    """A fraction also matches as a float32, since a table's 0.1 and a model's may have had different dtypes."""
    cases = np.where(np.isnan(values), column.missing, column.unknown)
    categories = np.array(column.categories, FLOAT64)
    fractions = np.flatnonzero(categories % 1)
    for listed, dtype in ((fractions, FLOAT32), (np.arange(len(categories)), FLOAT64)):
        if len(listed):
            listed = listed[np.argsort(categories[listed])]
            keys, wanted = categories[listed].astype(dtype), values.astype(dtype, copy=False)
            nearest = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            cases = np.where(keys[nearest] == wanted, listed[nearest], cases)
    return cases


class _Lookup(NamedTuple):
    """A code or a one-hot part, on one batch. Each row has a place in the two tables."""

    inputs: Array
    values: Array
    places: Array


class Encoded:
    """A batch that an encoder has accepted. One-hot inputs can be many, so they are written out only on demand."""

    def __init__(self, encoder: Encoder, cells: Sequence[Cells], dtype: DType, place: Place) -> None:
        self.width, self.dtype = encoder.width, dtype
        self.count = _length(cells[0])
        self._numbers: list[tuple[int, Array]] = []
        self._lookups: list[_Lookup] = []
        for number, (column, own) in enumerate(zip(encoder.columns, cells, strict=True)):
            try:
                self._add(column, own)
            except _Refused as refused:
                row, fault = refused.args
                raise DataError(f"{place(row, number)} {fault}.") from None

    def _add(self, column: Column, cells: Cells) -> None:
        if column.numbers and not isinstance(cells, Words):
            self._numbers += [(part.input, _computed(part, cells, self.dtype)) for part in column.numbers]
        if column.lookups:
            cases, places = _cases(column, cells)
            self._lookups += [_Lookup(*_tables(part, cases, self.dtype), places) for part in column.lookups]

    def rows(self, start: int = 0, stop: int | None = None) -> Array:
        """Return the network's inputs for these rows."""
        chosen = slice(start, stop)
        rows = np.zeros((len(range(self.count)[chosen]), self.width), self.dtype)
        for place, values in self._numbers:
            rows[:, place] = values[chosen]
        flat, starts = rows.reshape(-1), np.arange(0, rows.size, self.width)
        for inputs, values, places in self._lookups:
            flat[starts + inputs.take(places[chosen])] = values.take(places[chosen])
        return rows


def _length(cells: Cells) -> int:
    return len(cells.places if isinstance(cells, Words) else cells)


class _Refused(Exception):
    """Its arguments are a row, and what is wrong with its cell."""


def _computed(part: Number, cells: Array, dtype: DType) -> Array:
    values, most = apply_rules(cells, part.rules), np.finfo(dtype).max
    if not len(values) or -most <= values.min() <= values.max() <= most:
        return values
    row = int((np.abs(values) <= most).argmin())
    if np.isnan(cells[row]):
        raise _Refused(row, "is missing, and the model has no value to fill it with")
    logarithm = next((name for name, *_ in part.rules if name.startswith("log")), None)
    is_for_logarithm = logarithm and np.isfinite(cells[row]) and not np.isfinite(values[row])
    fault = f"has no finite {logarithm}" if is_for_logarithm else f"is too large for {dtype}"
    raise _Refused(row, f"holds {plain(float(cells[row]))}, which {fault}")


def _cases(column: Column, cells: Cells) -> tuple[Array, Array]:
    """Return some cases, and each row's place among them."""
    if isinstance(cells, Words):
        cases, places = np.array([case_of_word(column, cell) for cell in cells.distinct], np.intp), cells.places
    else:
        cases, places = np.arange(column.missing + 1), cases_of_numbers(column, cells)
    is_refused = ~np.array(column.is_accepted)[cases]
    if not is_refused.any() or not (rows := np.flatnonzero(is_refused.take(places))).size:
        return cases, places
    row = int(rows[0])
    accepted = (category for category, is_one in zip(column.categories, column.is_accepted, strict=False) if is_one)
    known = listing((excerpt(plain(category)) for category in accepted), 20)
    if cases[places[row]] == column.missing:
        raise _Refused(row, f"is missing, and the model has no value to fill it with. Its categories are {known}")
    cell = cells.distinct[places[row]] if isinstance(cells, Words) else plain(float(cells[row]))
    raise _Refused(row, f"holds {excerpt(cell)}, which is none of its categories: {known}")


def _tables(part: Code | OneHot, cases: Array, dtype: DType) -> tuple[Array, Array]:
    settings = part.settings
    chosen = [settings[case] or (0, 0.0) for case in cases.tolist()]  # No row has a case that is refused.
    return np.array([each for each, _ in chosen], np.intp), np.array([value for _, value in chosen], dtype)


def as_table(encoder: Encoder, cells: Sequence[Cells]) -> Array:
    """Put raw columns side by side as objects: text, which is empty if missing, and floats."""
    columns = []
    for column, own in zip(encoder.columns, cells, strict=True):
        if not column.parts:
            own = np.zeros(_length(own))
        elif isinstance(own, Words):
            texts = {**dict(enumerate(column.categories)), column.missing: ""}
            own = np.array([texts.get(case_of_word(column, cell), str(cell)) for cell in own.distinct], object)[
                own.places
            ]
        columns.append(own.astype(object))
    return np.stack(columns, axis=1)
