"""Work out from its first lines how a delimited file is written. Where that is in doubt, ask."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from flatnet.core.errors import DataError
from flatnet.core.wording import excerpt
from flatnet.tables.table import Request, Selection, is_position, select

SPACE = " "
_SAMPLE = 200
_MISSING = re.compile(r"[-+]?(nan?|n/a|#[a-z/0]+[!?]?|null|none|inf|infinity|true|false|[-?.]*)", re.IGNORECASE)
_NUMBERLIKE = re.compile(r"\W{0,3}\d(?!.*[^\W\d_]{2}).*|(np\.)?\w+\([-\d.e]+\)", re.DOTALL)
_COMMA_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?\d+(,\d+)?([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_INDEX_NAMES = ("", "unnamed: 0", "index")


class Record(NamedTuple):
    line: int
    """Where it starts, counting from 0."""
    cells: list[str]

    @property
    def width(self) -> int:
        """The cells up to the last that is filled."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1].strip()), 0)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal_comma: bool | None
    """None where the first lines do not tell, and a comma could be nothing else."""
    first_line: int
    """Where the data starts, counting from 0."""
    count: int
    """The columns, not counting any after trailing separators."""
    cells: int
    """The cells in a typical row, trailing ones too."""
    empty: list[int]
    """Columns that are set aside only because nothing is in them."""
    selection: Selection


def records(text: str, delimiter: str, name: str, first_line: int = 0) -> Iterator[Record]:
    """Split text into rows of cells, leaving out blank rows."""
    lines = io.StringIO(text, newline="")
    source = (line.strip().replace("\t", SPACE) for line in lines) if delimiter == SPACE else lines
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=delimiter in (SPACE, ","))
    start = 0
    try:
        for cells in reader:
            # A lone pair of quotes is how a missing value is written in a table of one column.
            if any(map(str.strip, cells)) or (cells == [""] and '""' in text):
                yield Record(first_line + start, cells)
            start = reader.line_num
    except csv.Error as error:
        raise DataError(f"{name}, row {first_line + start + 1}: {error}. Is a quote left open?") from None


def is_comment(record: Record) -> bool:
    """Whether a row among the data is a remark. ``#N/A`` is not, and nor is a row whose id starts with ``#``."""
    first, *rest = record.cells
    return re.match(r"\s*#(\s|$|#)", first) is not None and not (rest and all(map(_NUMBERLIKE.fullmatch, rest)))


def sniff(text: str, name: str, request: Request) -> Dialect | None:
    """Return None for a file with nothing in it."""
    delimiter = _delimiter(text, request)
    rows = list(islice(records(text, delimiter, name), _SAMPLE))
    if not rows:
        return None
    typical = Counter(row.width for row in reversed(rows) if not is_comment(row)).most_common(1)
    header, data = _split_header(rows, typical[0][0] if typical else 1, name, request)
    if header is None and not data:
        raise DataError(f"{name} has no rows of numbers. It starts with {excerpt(text.strip().splitlines()[0])}.")
    count = Counter(row.width for row in data).most_common(1)[0][0] if data else 0
    names = _names(header, data, count, delimiter, request) if header else None
    if names:
        count = max(len(names), count if len(names) == 1 else 0)
    elif request.width and not (request.columns or request.keep):
        # Rows that have the right width are not the ones to blame, and nor is a row whose last cell is empty.
        fitting = any(row.width <= request.width <= len(row.cells) for row in data)
        count = request.width if fitting else count
    empty = [
        column
        for column in range(count - (request.width or count))
        if not (names and names[column]) and not any("".join(row.cells[column : column + 1]).strip() for row in data)
    ]
    first = next(column for column in range(count + 1) if column not in empty)
    is_index = names and first < count - 1 and names[first].casefold() in _INDEX_NAMES
    is_index = is_index and not (names and names[first].casefold() == "index" and count - first == request.width)
    selection = select(name, request, count, names, [*empty, first] if is_index else empty)
    cells = [row.cells[column].strip() for row in data for column in selection.features if column < len(row.cells)]
    start = data[0].line if data else len(text.splitlines())
    most = len(data[0].cells) if data else count
    return Dialect(delimiter, _decimal_comma(cells, delimiter, name), start, count, most, empty, selection)


def _delimiter(text: str, request: Request) -> str:
    unquoted = re.sub(r'"[^"]*"', "q", text)
    lines = [line for line in unquoted.splitlines()[:_SAMPLE] if line.strip() and not line.startswith("# ")]
    numeric = [
        line for line in lines if re.search(r"(?<![^\W\d])\d", line) and not re.fullmatch(r"[^,;\t|]*[a-z]{2}.*", line)
    ]
    lines = (numeric or lines)[-20:]
    for mark in ("\t", ";", "|"):
        if 2 * sum(mark in line.strip(" ") for line in lines) > len(lines):
            aligned = mark == "\t" and all(re.search(r"\d,\t|\d +[-\d]", line) for line in lines)
            if not (aligned and numeric):
                return mark
    words = [line.split() for line in numeric]
    if words and all(_COMMA_NUMBER.fullmatch(word) for row in words for word in row):
        if any(len(row) > 1 for row in words):
            return SPACE
        titles = [line for line in unquoted.splitlines()[:_SAMPLE] if line not in numeric]
        if request.width == 1 and not (request.columns or request.keep) and "," not in "".join(titles[-1:]):
            return "\t"  # One column, whose commas can only be decimal commas.
    if any("," in line for line in lines) or not any(len(line.split()) > 1 for line in numeric or lines[-1:]):
        return ","
    return SPACE


def _is_data(record: Record) -> bool:
    cells = [cell.strip() for cell in record.cells]
    return not is_comment(record) and (any(map(_NUMBERLIKE.fullmatch, cells)) or all(map(_MISSING.fullmatch, cells)))


def _split_header(rows: list[Record], width: int, name: str, request: Request) -> tuple[Record | None, list[Record]]:
    """Return the row above the data, which is a header or a title, and the data."""

    def below(place: int) -> list[Record]:
        return [row for row in rows[place:] if not is_comment(row)]

    wanted = {key.strip().casefold() for key in (*request.columns, *request.keep) if not is_position(key)}
    if wanted and request.header is not False:
        for place, row in enumerate(rows):
            if wanted <= {cell.strip(" #").casefold() for cell in row.cells}:
                return row, below(place + 1)
    start = next((place for place, row in enumerate(rows) if _is_data(row)), len(rows))
    # A title may hold a date or a number. A header below it shows it for what it is.
    for place in range(start, min(start + 10, len(rows))):
        if not _is_data(rows[place]) and not is_comment(rows[place]) and rows[place].width >= max(2, width - 1):
            start = place + 1
            break
        if _is_data(rows[place]) and (
            rows[place].width >= width > 1 or not re.search(r"[^\W\d]{2}", rows[place].cells[0])
        ):
            break
    above, data = (rows[start - 1] if start else None), below(start)
    if request.header is False:
        return None, below(start - 1) if above and above.width >= width and not is_comment(above) else data
    if above and above.width >= max(width - 1, min(width, 2)) and not (request.header and is_comment(above)):
        return above, data
    if data and (request.header or _is_numbered_header(data, name, request)):
        return data[0], data[1:]
    return above, data


def _is_numbered_header(data: list[Record], name: str, request: Request) -> bool:
    """pandas calls its columns 0, 1, 2 and so on, which could as well be a row of data."""
    first = [cell.strip() for cell in data[0].cells[: data[0].width]]
    numbers = [str(number) for number in range(len(first))]
    if len(first) > 1 and first[1:] == numbers[:-1] and first[0].casefold() in _INDEX_NAMES:
        return len(data) > 1
    if len(data) == 1 or not (
        first == numbers or (len(first) > 2 and first[1:] == numbers[:-1] and first[0].isalpha())
    ):
        return False
    if request.rows is not None:
        return False
    raise DataError(
        f"{name}, row {data[0].line + 1}: {excerpt(','.join(first))} could be pandas's header or a row of data. "
        "Say which with --header or --no-header."
    )


def _names(header: Record, data: list[Record], count: int, delimiter: str, request: Request) -> list[str] | None:
    """Return the names of the columns, or None if the row above the data is only a title."""
    names = [cell.strip() for cell in header.cells[: header.width]]
    if names and names[0].startswith("#"):
        names = [names[0].lstrip("# "), *names[1:]] if delimiter != SPACE or names[0] != "#" else names[1:]
        return names if len(names) == count else None
    if not data:
        return names
    labels = [row.cells[0].strip() for row in data]
    counts = any(labels == [str(start + place) for place in range(len(labels))] for start in (0, 1))
    if len(names) == count - 1 and count != request.width and (counts or not any(map(_NUMBERLIKE.fullmatch, labels))):
        return ["", *names]  # R's write.table gives its row names no heading.
    if len(names) < count and (len(names) == 1 or count == request.width) and not request.header:
        return None
    return None if delimiter == SPACE and len(names) != count else names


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
