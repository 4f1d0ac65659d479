"""Split delimited text into rows of cells, and find the delimiter that does it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.text import NUMBER, counts_rows, plain_notation
from flatnet.base.wording import excerpt
from flatnet.network.names import places_of
from flatnet.tables.table import Request, is_index_name, is_position

SPACE = " "
BOOLEANS = {"false": 0.0, "true": 1.0}
_LINES, _LINE_LENGTH = 20, 2000  # Enough to tell a delimiter by.
# More than numbers: also dates, prices and measures, which are never the names of columns.
_NUMBERLIKE = re.compile(r"\W{0,3}\d(?!.*[^\W\d_]{2}).*|-?\d+[.,]\d+ ?\w{2,3}|(np\.)?\w+\([-\d.e]+\)", re.DOTALL)
_REMARK = re.compile(r"# (?!\d+[,;|\t]\S)")
_MISSING = re.compile(r"[-+]?(nan?|n/a|#[a-z/0]+[!?]?|null|none|inf|infinity|true|false|[-?.]*)", re.IGNORECASE)


class Record(NamedTuple):
    line: int
    """Where it starts, counting from 0."""
    cells: list[str]
    text: str
    """Its first line, as written."""

    @property
    def width(self) -> int:
        """The cells up to the last that is filled."""
        return next((count for count in range(len(self.cells), 0, -1) if self.cells[count - 1].strip()), 0)

    @property
    def is_bare(self) -> bool:
        """Whether it is nothing but separators."""
        return len(self.cells) > 1 and not self.width

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""

    @property
    def is_prose(self) -> bool:
        """Whether its commas have a space after them, as programs seldom write."""
        return ", " in self.text

    @property
    def is_spaced_out(self) -> bool:
        """Whether a comma and a space end its first cell. Unlike `is_prose`, it ignores commas within cells."""
        return self.text.lstrip(" ").startswith((f"{self.cells[0]}, ", f'"{self.cells[0]}", '))

    def is_comment(self, count: int) -> bool:
        """Whether this looks like a remark among rows of ``count`` cells, and not ``#N/A`` or the id ``# 7``.

        A cell in quotes is never one. `Dialect.is_comment` has the last word, since it knows the inputs' columns.
        """
        if "#" not in self.cells[0] or not re.match(r" *#([ #]|$)", self.text.rstrip(",;\t\r\n")):
            return False
        if any("\n" in cell or "\r" in cell for cell in self.cells):  # A quote in it has swallowed other lines.
            return False
        if self.cells[0] == "#" or len(self.cells) < count or self.is_spaced_out:
            return True
        if count == 1:  # A spreadsheet fills a cell with hashes where its number does not fit.
            return bool(self.cell(0).strip("#"))
        return not any(cell and (is_numberlike(cell) or is_missing(cell)) for cell in map(str.strip, self.cells[1:]))


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    text = plain_notation(cell.strip())
    return NUMBER.fullmatch(text.replace(",", ".")) is not None and text == text.strip(",")


def is_numberlike(cell: str) -> bool:
    return _NUMBERLIKE.fullmatch(cell.strip()) is not None and not is_index_name(cell)


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or holds a word that stands in for a number."""
    return _MISSING.fullmatch(cell.strip()) is not None


def records(
    text: str,
    delimiter: str,
    name: str,
    first_line: int = 0,
    *,
    whole: bool = True,
    bare: bool = False,
    keep_spaces: bool = False,
) -> Iterator[Record]:
    """Leave out blank rows. ``bare`` keeps those with separators. Text that is not ``whole`` may end within quotes."""
    lines = io.StringIO(text, newline="").readlines()
    if delimiter == SPACE:
        lines = [line.strip().replace("\t", SPACE) + "\n" for line in lines]
    spaced = delimiter == SPACE or (delimiter == "," and not keep_spaces)
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced), 0
    try:
        for cells in reader:
            # A stray quote would swallow the rows below it.
            if reader.line_num > start + 1 and (whole or reader.line_num < len(lines)):
                next(csv.reader(lines[start : reader.line_num], reader.dialect, strict=True))
            # A lone pair of quotes is how a missing value is written in a table of one column.
            if any(map(str.strip, cells)) or lines[start].strip() == '""' or (bare and len(cells) > 1):
                yield Record(first_line + start, cells, lines[start])
            start = reader.line_num
    except csv.Error as error:
        raise DataError(f"{name}, row {first_line + start + 1}: {error}. Is a quote left open?") from None


def find_delimiter(text: str, name: str, request: Request) -> str:
    """Let each row vote for the mark that splits it into most numbers. The comma, which may be decimal, loses a tie."""
    if request.encoder and (mark := _mark_between_names(text, request)):
        return mark
    if request.words:  # Each counts as a number, whatever marks it holds.
        words = "|".join(map(re.escape, sorted(request.words, key=len, reverse=True)))
        text = re.sub(rf"(?<![^\s,;|\"])({words})(?![^\s,;|\"])", "0.0", text, flags=re.IGNORECASE)
    unquoted = re.sub(r'"([^"]*)"', lambda quoted: "0.0" if is_number(quoted[1]) else "q", text)
    lines = [line.strip(" ") for line in re.split(r"[\r\n]+", unquoted) if line.strip() and not _REMARK.match(line)]
    rows = [line for line in lines if re.search(r"\d", line)] or lines
    rows = [row if len(row) < _LINE_LENGTH else row[:_LINE_LENGTH].rstrip(",eE+-") for row in rows[-_LINES:]]
    if request.words and rows and NUMBER.fullmatch(rows[-1]):
        return "\t"  # There is one column, and any other mark may be part of a word.
    marks = [mark for mark in "\t;|" if any(mark in row for row in rows)]
    if rows and _is_spaced(rows[-1]):
        marks.append(SPACE)
    if SPACE not in marks and _is_one_column([line.strip("\t;| ") for line in lines], name, request):
        return [*marks, "\t"][0]  # Anything but the comma.

    votes: Counter[str] = Counter()
    for row in reversed(rows):  # Titles come first, so the last row has the casting vote.
        numbers = {mark: sum(map(is_number, row.split(None if mark == SPACE else mark))) for mark in (*marks, ",")}
        if any(numbers.values()):
            votes[max(numbers, key=numbers.__getitem__)] += 1
    return votes.most_common(1)[0][0] if votes else [*marks, ","][0]


def _mark_between_names(text: str, request: Request) -> str | None:
    """A table of categories may have few numbers to go by, but its header shows the delimiter."""
    lines = text.splitlines()[:_LINES] if len(request.names) > 1 else []
    for line, mark in product(lines, ",\t;|"):
        if all(places_of(request.names, [cell.strip(' "') for cell in line.split(mark)])):
            return mark
    return None


def _is_spaced(row: str) -> bool:
    """Whether the spaces in a row could be between its cells, and not within them."""
    words = row.split()
    if len(words) < 2 or ";" in row or "|" in row or not all(is_number(word) for word in words if "," in word):
        return False
    return not re.search("[,\t]", row) or re.search(r"\d +[-+\N{MINUS SIGN}.]*\d", row) is not None


def _is_one_column(lines: list[str], name: str, request: Request) -> bool:
    """Whether lines such as ``1,5`` are one number each, and not two whole ones."""
    start = next((place for place, line in enumerate(lines) if is_number(line)), len(lines))
    heading, rows = lines[start - 1] if start else "", lines[start:]
    if (
        "," in heading
        or not any("," in row for row in rows)
        or any(map(is_position, (*request.columns, *request.keep)))
    ):
        return False
    if not all(is_number(row) or "," not in row for row in rows):
        return False
    if request.width == 1 and request.rows is None and not heading and _could_be_indexed(rows):
        raise DataError(
            f"{name}: {excerpt(rows[0])} could be an index and a value, or one number with a decimal comma. "
            f"Give {option('columns', '2')} for the first. For the second, put the column's name on a line above it."
        )
    if request.width is not None:
        return request.width == 1
    # Two columns would have two names and two cells in each row, and hardly -0,5 or 1,05 or 0,4878.
    return len(heading.split()) == 1 or any("," not in row or re.search(r"^-0,|,0\d|^0,\d{4}", row) for row in rows)


def _could_be_indexed(rows: list[str]) -> bool:
    pairs = [row.split(",") for row in rows]
    return len(rows) > 2 and all(len(pair) == 2 for pair in pairs) and counts_rows([pair[0] for pair in pairs])
