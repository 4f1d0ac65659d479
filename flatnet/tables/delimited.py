"""CSV, TSV and their kin. pyarrow parses large regular blocks; the rest are read, or refused, cell by cell."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array, DType, cast
from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.text import BOM, NUMBER, count_lines, decode, plain_notation
from flatnet.base.wording import counted, excerpt
from flatnet.tables.dialect import Dialect, sniff
from flatnet.tables.records import BOOLEANS, SPACE, Record, records
from flatnet.tables.table import Block, Request, Table

_PIECE = 2**21
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 250
_SPACE_BEFORE_CELL = re.compile(rb" (?<=[,\r\n] )")
_SPACED_QUOTE = re.compile(rb'"(?<= ")')
_COMMENT = re.compile(rb"#[\s#]")
_PLAIN = re.compile(r"[-+0-9.eE ]*")
_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
_ARROW_PAYS = 2**17  # Bytes. Below this, importing pyarrow takes longer than the parsing it would save.


def read_delimited(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    head = _whole_rows(file, _PIECE, name).removeprefix(BOM)
    lines = head.splitlines(keepends=True)
    dialect = _sniff_top(lines, name, request)
    if dialect is None or dialect.first_line is None:
        if file.read(1):
            raise DataError(f"{name} has no rows of numbers in its first megabytes.")
        return dialect.selection.table(iter(()), 0) if dialect else Table(iter(()), 0)
    row_bytes = len(head) / len(lines)
    size = max(1, min(_PIECE, int(request.block_rows * row_bytes)))
    top = dialect.first_line
    while top and lines[top - 1].strip(f"{dialect.delimiter} \r\n".encode()) == b"":
        top -= 1  # Rows of bare separators just above the data are counted like any others.
    starts = range(top, len(lines), len(lines) if b'"' in head else request.block_rows)
    first = [b"".join(lines[start : start + starts.step]) for start in starts]

    def blocks() -> Iterator[Callable[[], Block]]:
        line = starts.start
        for piece in chain(first, iter(partial(_whole_rows, file, size, name), b"")):
            yield partial(_parse, piece, line, name, dialect, request.dtype)
            line += count_lines(piece)

    known = length or (len(head) if len(head) < _PIECE - len(BOM) else None)
    return dialect.selection.table(blocks(), None if known is None else round(known / row_bytes))


def _sniff_top(lines: list[bytes], name: str, request: Request) -> Dialect | None:
    """Look at as few lines as will show some rows of data, however many comments or blank lines come first."""
    count = min(_SAMPLE_LINES, max(12, _SAMPLE_BYTES * len(lines) // max(1, sum(map(len, lines)))))
    while True:
        whole = count >= len(lines)
        dialect = sniff(decode(b"".join(lines[:count]), name, DataError), name, request, whole=whole)
        if whole or (dialect and dialect.first_line is not None and 2 * dialect.first_line < count):
            return dialect
        count *= 4


def _whole_rows(file: IO[bytes], size: int, name: str) -> bytes:
    """Read about ``size`` bytes, on to the end of a row."""
    parts = [file.read(size)]
    quotes, total = parts[0].count(b'"') if b'"' in parts[0] else 0, 0
    old_mac = b"\n" not in parts[0] and b"\r" in parts[0][:-1]
    # Within quotes a line end is part of a cell. A stray quote must not swallow the file, though.
    while parts[-1] and (not parts[-1].endswith(b"\r" if old_mac else b"\n") or (quotes % 2 and total < _PIECE)):
        parts.append(file.read(1) if old_mac else file.readline(_PIECE))
        quotes, total = quotes + parts[-1].count(b'"'), total + len(parts[-1])
        limits.ROW_BYTES.check(total, f"A row of {name}")
    return b"".join(parts)


def _parse(piece: bytes, line: int, name: str, dialect: Dialect, dtype: DType) -> Block:
    text = None if piece.isascii() else decode(piece, name, DataError, line + 1)
    pays = len(piece) >= _ARROW_PAYS * (1 + dialect.cells // 300)  # pyarrow also has a cost for each column.
    block = _parse_regular(piece, dialect) if pays else None
    block = block or _parse_carefully(piece.decode() if text is None else text, line, name, dialect)
    return replace(block, values=cast(block.values, dtype, f"{name}, in or after row {line + 1},", DataError))


def _parse_regular(piece: bytes, dialect: Dialect) -> Block | None:
    """Return None at the first sign of anything unusual."""
    import pyarrow as pa
    from pyarrow import csv

    from flatnet.tables.arrow import matrix

    features, kept = (
        [str(column) for column in chosen] for chosen in (dialect.selection.features, dialect.selection.kept)
    )
    blank = [str(column) for column in (*dialect.empty, *range(dialect.count, dialect.cells))]
    quoted = b'"' in piece
    if b"#" in piece and _COMMENT.search(piece):
        return None
    if dialect.delimiter == SPACE and _is_aligned(piece):
        if quoted:
            return None
        piece = b"\n".join(b" ".join(filter(None, row.split(b" "))) for row in piece.replace(b"\t", b" ").splitlines())
    # pyarrow keeps the spaces at the start of a cell, and sees no quote after them.
    may_be_spaced = dialect.delimiter == "," and bool(kept or quoted) and _has_space_before_cell(piece)
    if may_be_spaced and quoted and _SPACED_QUOTE.search(piece):
        return None

    def read(types: dict[str, pa.DataType]) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(piece),
            csv.ReadOptions(
                column_names=list(map(str, range(dialect.cells))),
                use_threads=False,
                block_size=len(piece) + 1,
            ),
            csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=quoted),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                decimal_point="," if dialect.decimal_comma else ".",
            ),
        )

    types = dict.fromkeys(kept, pa.string()) | dict.fromkeys(blank, pa.null()) | dict.fromkeys(features, pa.float64())
    types |= dict.fromkeys(map(str, dialect.booleans), pa.bool_())
    try:
        table = read(types)
        texts = read(dict.fromkeys(kept, pa.string())) if set(kept) & set(features) else table
    except (pa.ArrowInvalid, KeyError):
        return None
    if not len(table) or any(table[column].null_count for column in features):
        return None
    if quoted and len(table) < count_lines(piece.rstrip()) + 1:  # pyarrow lets a stray quote swallow rows.
        return None
    if may_be_spaced and any(cell.startswith(" ") for column in kept for cell in texts[column].to_pylist()):
        return None
    values = matrix([table[column] for column in features])
    return None if np.isinf(values).any() else Block(values, [texts[column] for column in kept])


def _has_space_before_cell(piece: bytes) -> bool:
    """A comma and a space within quotes, as in a person's name, counts too."""
    return piece[:1] == b" " or _SPACE_BEFORE_CELL.search(piece) is not None


def _is_aligned(piece: bytes) -> bool:
    """Whether there is any white space but single spaces between cells."""
    rows = piece.rstrip(b"\r\n").replace(b"\r\n", b"\n").translate(_TO_SPACES)
    return b"\t" in rows or b"  " in b" %b " % rows


def _parse_carefully(text: str, line: int, name: str, dialect: Dialect) -> Block:
    selection, rows = dialect.selection, []
    kept: list[list[str]] = [[] for _ in selection.kept]
    bare_rows = 0
    for record in records(text, dialect.delimiter, name, line, bare=True):
        if record.is_bare:
            bare_rows += 1
            continue
        if dialect.is_comment(record):
            continue
        place = f"{name}, row {record.line + 1}"
        filled = max(record.width, min(len(record.cells), dialect.count))
        if filled != dialect.count:
            raise DataError(f"{place} has {counted(filled, 'cell')}, but should have {dialect.count}.")
        if any(record.cells[column].strip() for column in dialect.empty):
            raise DataError(f"{place} has a value in a column that was empty above it.")
        rows.append(_numbers(record, place, dialect))
        for cells, column in zip(kept, selection.kept, strict=True):
            cells.append(record.cells[column])
    values: Array = np.array(rows, float).reshape(len(rows), len(selection.features))
    columns: list[Sequence[str]] = list(kept)
    return Block(values, columns, bare_rows)


def _numbers(record: Record, place: str, dialect: Dialect) -> list[float]:
    cells = [record.cells[column] for column in dialect.selection.features]
    if not dialect.decimal_comma and _PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):
            if math.isfinite(sum(numbers := list(map(float, cells)))):
                return numbers
    return [_number(record, column, place, dialect) for column in dialect.selection.features]


def _number(record: Record, column: int, place: str, dialect: Dialect) -> float:
    text = cell = record.cells[column].strip()
    if dialect.decimal_comma is not False:
        text = "" if dialect.decimal_comma and "." in cell else cell.replace(",", ".")
    if NUMBER.fullmatch(text) or NUMBER.fullmatch(text := plain_notation(text)):
        if math.isfinite(value := float(text)):
            return value
        fault = f"holds {excerpt(cell)}, which is too large for float64"
    elif re.fullmatch("[-+]?(nan|inf|infinity)", text.lower()):
        return float(text)
    elif cell.lower() in BOOLEANS:
        return BOOLEANS[cell.lower()]
    elif not cell:
        fault = "is empty. Fill it in, or write nan to get NaN for that row"
    else:
        kind = "a number with a decimal comma" if dialect.decimal_comma else "a number"
        is_top = record.line == dialect.first_line and not dialect.selection.names
        header = f". If that row is a header, give {option('header', True)}" if is_top else ""
        fault = f"holds {excerpt(cell)}, where {kind} was expected{header}"
    raise DataError(f"{place}, {dialect.selection.title(column)} {fault}.")
