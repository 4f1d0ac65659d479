"""Work out from its first lines how a delimited file is written. Where that is in doubt, ask."""

import re
from dataclasses import dataclass, replace
from itertools import takewhile

from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt
from flatnet.tables.header import is_index_heading, split_top, usual_width
from flatnet.tables.named_header import refuse_unused_header
from flatnet.tables.records import BOOLEANS, Record, find_delimiter, is_missing, is_number, records
from flatnet.tables.table import Request, Selection, select

_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal_comma: bool | None
    """None where the first lines do not tell, and a comma could be nothing else."""
    first_line: int | None
    """Where the data starts, counting from 0, or None if the text holds only a header."""
    count: int
    """The columns, not counting any after trailing separators."""
    cells: int
    """The cells in a typical row, trailing ones too."""
    empty: list[int]
    """Columns that are set aside only because nothing is in them."""
    numeric: list[int]
    """The features that hold numbers, which are all of them unless the model has an encoder."""
    booleans: list[int]
    """The features that hold True and False."""
    selection: Selection
    is_compact: bool
    """Whether the rows have no space after their commas, so that a line with one is prose."""

    def is_comment(self, row: Record) -> bool:
        """Where the first column may hold text, a line that is a row in every other way is one, whatever its start."""
        if not row.is_comment(self.count):
            return False
        features = self.numeric
        if 0 in features or 0 in self.empty or (self.is_compact and row.is_spaced_out):
            return True
        if not row.width <= self.count <= len(row.cells):
            return True
        return not all(is_number(row.cells[column]) or is_missing(row.cells[column]) for column in features)


def sniff(text: str, name: str, request: Request, *, whole: bool) -> Dialect | None:
    """Return None for text that holds nothing but blank rows and comments."""
    delimiter = find_delimiter(text, name, request)
    rows = list(records(text, delimiter, name, whole=whole))
    names, data = split_top(rows, delimiter, name, request) if rows else (None, [])
    if not names and not data:
        could_have_ids = bool(request.keep or request.columns)
        if all(row.is_comment(1) for row in rows) and not (whole and rows and could_have_ids):
            return None
        raise DataError(f"{name} has no rows of numbers. It starts with {excerpt(rows[0].text.strip())}.")
    if names and request.header is None and _takes_only_nameless_text(request):
        raise DataError(
            f"{name}: {excerpt(delimiter.join(names))} could be a header or a row of categories. "
            f"Say which with {option('header', True)} or {option('header', False)}."
        )
    if not names:
        refuse_unused_header([row for row in rows if row.line < data[0].line], name, request)
    count = len(names) if names else _count(data, request)
    empty = _empty_columns(data, count, names, request)
    selection = select(name, request, count, names, _unnamed_index(names or [], empty), empty)
    empty = [] if selection.is_chosen else sorted(set(empty) - set(selection.kept))
    numeric = selection.numeric(request.encoder)
    decimal_comma = _decimal_comma([row.cell(at) for row in data for at in numeric], delimiter, name)
    cells = max(count, len(data[0].cells)) if data else count
    is_compact = bool(data) and not any(row.is_spaced_out for row in data)
    booleans = [at for at in numeric if next(filter(None, (row.cell(at).lower() for row in data)), "") in BOOLEANS]
    dialect = Dialect(delimiter, decimal_comma, None, count, cells, empty, numeric, booleans, selection, is_compact)
    return replace(dialect, first_line=_first_line(rows, data, dialect))


def _takes_only_nameless_text(request: Request) -> bool:
    """Neither numbers nor names then tell a header from a row."""
    if request.encoder is None or request.names or request.columns:
        return False
    return not any(column.is_numeric for column in request.encoder.columns)


def _first_line(rows: list[Record], data: list[Record], dialect: Dialect) -> int | None:
    """Take back any rows just above the data that passed for comments while the columns were unknown."""
    first_line = data[0].line if data else None
    above = [row for row in rows if first_line is None or row.line < first_line]
    for row in takewhile(lambda row: row.is_comment(dialect.count), reversed(above)):
        if not dialect.is_comment(row):
            first_line = row.line
    return first_line


def _count(data: list[Record], request: Request) -> int:
    """Count the columns of a table that has no header."""
    if request.width and not (request.columns or request.keep):
        # Rows that have the right width are not the ones to blame, and nor is a row whose last cell is empty.
        fitting = any(row.width <= request.width <= len(row.cells) for row in data)
        return request.width if fitting else usual_width(data)
    is_regular = len({len(row.cells) for row in data}) == 1
    return max(row.width for row in data) if is_regular else usual_width(data)


def _empty_columns(data: list[Record], count: int, names: list[str] | None, request: Request) -> list[int]:
    """Find the margins and spacers of a spreadsheet: columns with no name and no values, beyond those wanted."""
    if request.columns or (request.width is None and len(data) < 2):
        return []
    unnamed = (column for column in range(count) if not (names and names[column]))
    empty = [column for column in unnamed if not any(row.cell(column) for row in data)]
    return empty if count - len(empty) >= (request.width or 1) else []


def _unnamed_index(names: list[str], empty: list[int]) -> list[int]:
    """Find the index at the left, which is there several times if a table was saved, read and saved again."""
    filled = sorted(set(range(len(names))) - set(empty))
    index = takewhile(lambda column: is_index_heading(names[column]), filled[:-1])
    return [column for column in index if not names[column]]


def _decimal_comma(cells: list[str], delimiter: str, name: str) -> bool | None:
    commas = [cell for cell in cells if "," in cell]
    if any("." in cell and "," not in cell for cell in cells) and not (commas and delimiter == ";"):
        return False
    if not commas:
        return None if delimiter == ";" else False
    if delimiter != ";" and all(map(_THOUSANDS.fullmatch, commas)):
        raise DataError(
            f"{name}: the comma in {excerpt(commas[0])} could mark decimals or thousands. "
            "Save the numbers with a decimal point, and without separators for thousands."
        )
    return True
