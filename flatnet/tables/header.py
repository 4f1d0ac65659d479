"""Tell the titles and the header at the top of a table from its rows."""

from collections import Counter
from typing import NamedTuple

from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.text import counts_rows
from flatnet.base.wording import excerpt
from flatnet.network.names import places_of
from flatnet.tables.named_header import named_row, refuse_shifted_header
from flatnet.tables.numeric_header import sign_of_header
from flatnet.tables.records import SPACE, Record, is_missing, is_number, is_numberlike
from flatnet.tables.table import Request, is_index_name

_MOST_TITLES = 10


class Top(NamedTuple):
    names: list[str] | None
    data: list[Record]


def split_top(rows: list[Record], delimiter: str, name: str, request: Request) -> Top:
    """Return the names of the columns, if there are any, and the rows of data."""
    width = usual_width([row for row in rows if not row.is_comment(max(2, row.width))] or rows)

    def from_row(start: int) -> list[Record]:
        return [row for row in rows[start:] if not row.is_comment(width)]

    if (place := named_row(rows, width, name, request)) is not None:
        data = from_row(place + 1)
        refuse_shifted_header(rows[place], data, delimiter, name, request)
        return Top(_names(rows[place], data, delimiter, request), data)
    start = _first_data(rows, width)
    data, titles = from_row(start), [row for row in rows[:start] if not row.is_comment(width)]
    if request.header is False:
        return Top(None, [row for row in titles[-1:] if row.width >= width] + data)
    sign = sign_of_header(data[0], data[1:]) if data else None
    # NumPy writes its header as a comment, so the last comment may be one, if nothing else is.
    comment_may_be_header = not sign and not (request.header and _is_numbered(data))
    for row in titles[-1:] + rows[:start][-1:]:
        names = _names(row, data, delimiter, request)
        if names and (comment_may_be_header or not row.is_comment(width)):
            return Top(names, data)
    has_heading = any(row.width >= min(width, 2) for row in titles[-1:])
    if _is_numbered_header(data, name, request) or (request.header and data and (sign or not has_heading)):
        return Top(_names(data[0], data[1:], delimiter, request), data[1:])
    if sign and request.rows is None:
        raise DataError(
            f"{name}, row {data[0].line + 1}: {excerpt(data[0].text.strip())} could be a header or a row of data. "
            f"{sign}. Say which with {option('header', True)} or {option('header', False)}."
        )
    return Top(None, data)


def is_index_heading(title: str) -> bool:
    return not title or is_index_name(title)


def usual_width(rows: list[Record]) -> int:
    """The commonest width, or of several the one that comes last, since titles come first."""
    return Counter(row.width for row in reversed(rows)).most_common(1)[0][0] if rows else 0


def _first_data(rows: list[Record], width: int) -> int:
    """Return the place of the first row that is neither a title nor a header."""
    places = [place for place, row in enumerate(rows) if not row.is_comment(width)]
    last = next((rows[place] for place in reversed(places) if any(map(is_numberlike, rows[place].cells))), None)
    numeric = [column for column, cell in enumerate(last.cells) if is_number(cell)] if last else []

    def is_data(row: Record) -> bool:
        if any(map(is_numberlike, row.cells)) or all(map(is_missing, row.cells)):
            return True
        # A row may have an id, and lack all its numbers.
        return bool(numeric) and len(row.cells) > numeric[-1] and all(is_missing(row.cells[at]) for at in numeric)

    start = next((place for place in places if is_data(rows[place])), None)
    if start is None:  # Whatever is below the first full row is data, to be refused.
        return next((place + 1 for place in places if rows[place].width >= width), len(rows))
    full = [place for place in places if place < start and rows[place].width >= width > 1]
    if len(full) > 1 and rows[full[-2]].line + 1 == rows[full[-1]].line:
        above = rows[full[-2]]
        if not above.is_prose and above.cell(0):  # The lower may be a row with words for its numbers.
            return full[-1]
    if full:
        return start
    # A title may hold a date or a number. A header below it shows it for what it is.
    for place in [place for place in places if place >= start][:_MOST_TITLES]:
        row = rows[place]
        if not is_data(row) and row.width >= max(width - 1, min(width, 2)):
            return place + 1
        if is_number(row.cell(0)) or all(map(is_missing, row.cells)):
            break
        if row.width >= width and any(is_number(row.cell(column)) for column in numeric):
            break
    return start


def _is_numbered(data: list[Record]) -> bool:
    """pandas calls its columns 0, 1, 2 and so on, perhaps after an index or an id."""
    if len(data) < 2:
        return False
    cells = [cell.strip() for cell in data[0].cells[: data[0].width]]
    if cells and (is_index_heading(cells[0]) or cells[0].casefold() == "id" or (cells[0].isalpha() and len(cells) > 2)):
        del cells[0]
    return bool(cells) and cells == [str(number) for number in range(len(cells))]


def _is_numbered_header(data: list[Record], name: str, request: Request) -> bool:
    if not _is_numbered(data):
        return False
    if request.header or (is_index_heading(data[0].cell(0)) and data[1].cell(0)):
        return True
    if (
        data[0].width + 1 == data[1].width
        and data[1].cell(0) == "0"
        and _has_row_names(data[1:], data[1].width, request)
    ):
        return True  # A printed table, whose index has no heading.
    if request.rows is not None:  # The number of rows will tell.
        return False
    raise DataError(
        f"{name}, row {data[0].line + 1}: {excerpt(data[0].text.strip())} could be pandas's header or a row of data. "
        f"Say which with {option('header', True)} or {option('header', False)}."
    )


def _names(row: Record, data: list[Record], delimiter: str, request: Request) -> list[str] | None:
    """Return the names of the columns, or None if the row above the data is only a title."""
    names, count = [cell.strip() for cell in row.cells[: row.width]], usual_width(data)
    if names and names[0].startswith("#") and not (len(names) == count and _starts_with_a_name(names, request)):
        names = names[1:] if delimiter == SPACE and names[0] == "#" else [names[0].lstrip("# "), *names[1:]]
        could_be_row = len(names) > 1 and all(map(is_number, names[1:])) and not request.header
        return names if len(names) == count and not could_be_row else None
    if not data or len(names) == count:
        return names
    if delimiter == "," and row.is_prose and not data[0].is_prose:
        return None
    if len(names) == count - 1 and _has_row_names(data, count, request):
        return ["", *names]  # R's write.table gives its row names no heading.
    # A title may hold a delimiter. Rows that are just what is wanted show that it is no header.
    is_title = len(names) < count == request.width and not request.header
    return None if is_title or delimiter == SPACE or len(names) == 1 else names


def _starts_with_a_name(cells: list[str], request: Request) -> bool:
    """A column may be called ``# of rooms``."""
    return any(places_of(request.names, cells[:1]))


def _has_row_names(data: list[Record], count: int, request: Request) -> bool:
    labels = [row.cell(0) for row in data]
    if all(row.text.startswith(f'"{row.cell(0)}"') and row.text.count('"') < 2 * count for row in data):
        return not any("," in label for label in labels)  # R quotes its row names, but not its numbers.
    if count == request.width:
        # Either an input is missing or the heading is a title. Two rows of two cells count 0, 1 too often by chance.
        return counts_rows(labels) and len(labels) > 1 and count * len(labels) > 4
    are_words = not any(is_numberlike(label) or is_missing(label) for label in labels)
    return are_words or (counts_rows(labels) and (len(labels) > 1 or labels == ["0"] or request.width is not None))
