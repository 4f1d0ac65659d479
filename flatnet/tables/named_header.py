"""Find the header by the names that the network or the user gave, and refuse one that could shift the columns."""

import re

from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.text import counts_rows
from flatnet.base.wording import excerpt
from flatnet.network.names import mentions_several, places_of
from flatnet.tables.records import SPACE, Record, is_number
from flatnet.tables.table import Request, is_id_name, is_index_name, is_position


def named_row(rows: list[Record], width: int, name: str, request: Request) -> int | None:
    """Find the row with all the names, unless data comes first and would be lost."""
    wanted = {key.strip().casefold() for key in (*request.columns, *request.keep) if not is_position(key)}
    if request.header is False or not (wanted or request.names):
        return None
    for place, row in enumerate(rows):
        cells = [cell.strip(" #") for cell in row.cells]
        if wanted and wanted <= {cell.casefold() for cell in cells}:
            return place
        held = max(sum(map(bool, places_of(request.names, each))) for each in (row.cells, cells))
        numbers = sum(map(is_number, row.cells))
        is_all_numbers = numbers == row.width
        if request.names and held == len(request.names):
            could_be_data = is_all_numbers and all(map(_is_one_digit, row.cells[: row.width]))
            return place if not could_be_data or _is_said_to_be_a_header(row, name, request) else None
        if is_all_numbers and held >= max(2, len(request.names) / 2):
            return place if _is_said_to_be_a_header(row, name, request) else None
        if (is_all_numbers and row.width >= width > 1) or (request.names and numbers >= max(2, len(request.names))):
            break
    return None


def _is_one_digit(cell: str) -> bool:
    return re.fullmatch(r"\s*[0-9](\.0*)?\s*", cell) is not None


def _is_said_to_be_a_header(row: Record, name: str, request: Request) -> bool:
    if request.header or request.rows is not None:  # For outputs, the number of rows will tell.
        return bool(request.header)
    raise DataError(
        f"{name}, row {row.line + 1}: {excerpt(row.text.strip())} could be the inputs' names or a row of data. "
        f"Say which with {option('header', True)} or {option('header', False)}."
    )


def refuse_shifted_header(header: Record, data: list[Record], delimiter: str, name: str, request: Request) -> None:
    """Row names with no heading put every column one further right. An empty last column would hide that."""
    headings = [cell.strip() for cell in header.cells]
    wanted = [*request.names, *(key for key in request.columns if not is_position(key))]
    if not (wanted and data) or not headings[0] or is_index_name(headings[0]) or is_id_name(headings[0]):
        return
    labels = [row.cell(0) for row in data]
    if delimiter == SPACE:  # There, a heading with a space in it makes up the count.
        could_be_shifted = len(labels) > 1 and counts_rows(labels) and len(wanted) < header.width == data[0].width
    else:
        has_spare_cell = all(len(row.cells) == len(headings) + 1 > row.width for row in data)
        last_may_be_empty = not any(places_of(wanted, headings[-1:]))
        could_be_shifted = has_spare_cell and last_may_be_empty and (counts_rows(labels) or not is_number(labels[0]))
    if could_be_shifted:
        raise DataError(
            f"{name}: the first column could be {excerpt(headings[0])}, or row names with no heading. "
            f"Give each column one heading, or list the columns by number with {option('columns')}."
        )


def refuse_unused_header(above: list[Record], name: str, request: Request) -> None:
    """Going by position below a line that names the network's inputs could put them in another order than it does."""
    for row in above if request.header is not False else ():
        if mentions_several(row.text, request.names):
            raise DataError(
                f"{name}, row {row.line + 1}: {excerpt(row.text.strip())} has the network's names, but not one cell "
                f"for each column below it. Mend that line or, if it is only a title, give {option('header', False)}."
            )
