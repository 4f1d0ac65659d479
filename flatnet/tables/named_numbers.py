"""Read a small table that gives each of some names one number, as a saved Series or a table of one row does."""

import math

from flatnet.base.arrays import FLOAT64
from flatnet.base.text import counts_rows, plain_notation
from flatnet.network.names import NamedRow
from flatnet.tables.header import is_index_heading
from flatnet.tables.records import SPACE, find_delimiter, is_missing, is_number, records
from flatnet.tables.table import Request

_BELOW_A_PRINTED_SERIES = ("dtype: ", "Name: ")


def named_numbers(text: str, name: str) -> NamedRow | None:
    """Return None for text that is neither a row of numbers below their names, nor a column of them beside theirs."""
    delimiter = find_delimiter(text, name, Request(FLOAT64, width=2))
    rows = [
        [row.cell(column) for column in range(len(row.cells))]
        for row in records(text, delimiter, name)
        if not row.is_comment(2) and not row.text.startswith(_BELOW_A_PRINTED_SERIES)
    ]
    filled = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    rows = [[row[column] for column in filled if column < len(row)] for row in rows]
    found = _as_row(rows) or (_as_printed_column(rows) if delimiter == SPACE else _as_column(rows))
    if found is None or counts_rows(list(found.headings)):
        return None
    return NamedRow(found.headings, list(map(_number, found.values)))


def _number(cell: str) -> float:
    """A column that holds no number matters only if it is one of the network's."""
    return float(plain_notation(cell).replace(",", ".")) if is_number(cell) else math.nan


def _as_row(rows: list[list[str]]) -> NamedRow | None:
    if len(rows) < 2 or len(rows[-2]) != len(rows[-1]):
        return None
    names, cells = rows[-2:]
    has_index = is_index_heading(names[0])
    if has_index:
        names, cells = names[1:], cells[1:]
    is_header = all(names) and (has_index or not any(map(is_number, names[1:])))
    is_only_row = not any(is_number(cell) for row in rows[:-2] for cell in row[-1:])
    if len(names) < 2 or not (is_header and is_only_row and any(map(is_number, cells))):
        return None
    return NamedRow(tuple(names), cells)


def _as_column(rows: list[list[str]]) -> NamedRow | None:
    """Names may be numbers, such as years, only below a header that leaves their column blank."""
    header = max((place for place, row in enumerate(rows) if len(row) != 2 or not _is_named_value(*row)), default=-1)
    pairs = rows[header + 1 :]
    is_headed = header >= 0 and len(rows[header]) == 2 and not rows[header][0]
    if not pairs or not (is_headed or (len(pairs) > 1 and not all(is_number(label) for label, _ in pairs))):
        return None
    return NamedRow(tuple(label for label, _ in pairs), [cell for _, cell in pairs])


def _as_printed_column(rows: list[list[str]]) -> NamedRow | None:
    """Spaces lie within the names too. A line that starts with no letter is part of a list, or of R's printing."""
    pairs = [[" ".join(row[:-1]), row[-1]] for row in rows if row]
    return _as_column([pair if pair[0][:1].isalpha() else [] for pair in pairs])


def _is_named_value(label: str, cell: str) -> bool:
    return bool(label) and (is_number(cell) or is_missing(cell))
