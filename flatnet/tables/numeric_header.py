"""Signs that a first row of numbers, such as years or wavelengths, names the columns."""

import re
from itertools import pairwise

from flatnet.base.text import NUMBER, counts_rows
from flatnet.tables.records import Record
from flatnet.tables.table import is_index_name

_YEAR = re.compile(r"(18|19|20)\d\d|2100")
_FEWEST_ROWS = 3  # Among fewer, any row may look unlike the others.


def sign_of_header(first: Record, below: list[Record]) -> str | None:
    """Say how the first row differs from those below it, if it does so as a header would."""
    columns = [column for column in range(first.width) if NUMBER.fullmatch(first.cell(column))]
    heads = [first.cell(column) for column in columns]
    rows = [[row.cell(column).replace(",", ".") for column in columns] for row in below]
    if not heads or not rows:
        return None
    are_quoted = all(f'"{head}"' in first.text for head in heads) and not _has_bare_digits(first)
    if are_quoted and not _has_decimal_comma(first) and all(map(_has_bare_digits, below)):
        return "Only that row has its numbers in quotes"
    if is_index_name(first.cell(0)) or first.cell(0) in ("id", "Id", "ID") or _lacks_only_a_label(first, below):
        return "It starts as the heading of an index or an id does"
    cells = [cell for row in rows for cell in row if NUMBER.fullmatch(cell)]
    if not cells:
        return None
    values = list(map(float, heads))
    steps = {after - before for before, after in pairwise(values)}
    is_rising = len(values) > 2 and min(steps) > 0
    is_series = steps == {1} or (is_rising and len(steps) == 1)
    is_alone_in_whole_numbers = all(map(str.isdigit, heads)) and all("." in cell for cell in cells)
    dwarfs_the_rest = min(values) > 10 * max(abs(float(cell)) for cell in cells)
    are_years = all(map(_YEAR.fullmatch, heads)) and not any(all(map(_YEAR.fullmatch, row)) for row in rows)
    if are_years and (is_series or steps == {-1} or is_alone_in_whole_numbers or dwarfs_the_rest):
        return "Only that row looks like years"
    if len(rows) >= _FEWEST_ROWS and is_series and is_alone_in_whole_numbers:
        return "It counts in whole numbers, and the rows below have decimals"
    if len(rows) >= _FEWEST_ROWS and is_rising and dwarfs_the_rest:
        return "It rises from left to right, far above the rows below"
    return None


def _lacks_only_a_label(first: Record, below: list[Record]) -> bool:
    return not first.cell(0) and counts_rows([row.cell(0) for row in below])


def _has_bare_digits(row: Record) -> bool:
    return re.search(r"\d", re.sub(r'"[^"]*("|$)', "", row.text)) is not None


def _has_decimal_comma(row: Record) -> bool:
    """Such a number needs its quotes, so they tell nothing."""
    return re.search(r'"[-+]?\d+,\d+([eE][-+]?\d+)?"', row.text) is not None
