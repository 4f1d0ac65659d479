"""Parse a piece of a delimited file: with pyarrow if it is large and regular, and otherwise cell by cell."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from flatnet.base.arrays import Array, cast
from flatnet.base.errors import DataError
from flatnet.base.option_names import option
from flatnet.base.text import NUMBER, count_lines, decode, plain_notation
from flatnet.base.wording import counted, excerpt
from flatnet.network.encoder import Encoder
from flatnet.network.encoding import Cells, Place, Words
from flatnet.tables.dialect import Dialect
from flatnet.tables.records import BOOLEANS, SPACE, Record, records
from flatnet.tables.table import Block, Request
from flatnet.tables.typed_words import MISSING, as_meant

_SPACE_BEFORE_CELL = re.compile(rb" (?<=[,\r\n] )")
_SPACED_QUOTE = re.compile(rb'"(?<= ")')
_COMMENT = re.compile(rb"#[\s#]")
_MISSING_NUMBERS = frozenset(map(str.upper, MISSING))
_PLAIN = re.compile(r"[-+0-9.eE ]*")
_TO_SPACES = bytes.maketrans(b"\r\n", b"  ")
_ARROW_PAYS = 2**17  # Bytes. Below this, importing pyarrow takes longer than the parsing it would save.


def parse_piece(piece: bytes, line: int, name: str, dialect: Dialect, request: Request) -> Block:
    text = None if piece.isascii() else decode(piece, name, DataError, line + 1)
    pays = len(piece) >= _ARROW_PAYS * (1 + dialect.cells // 300)  # pyarrow also has a cost for each column.
    block = _parse_regular(piece, dialect, request) if pays else None
    block = block or _parse_carefully(piece.decode() if text is None else text, line, name, dialect, request)
    place = f"{name}, in or after row {line + 1},"
    return replace(block, values=cast(block.values, request.dtype, place, DataError))


def _parse_regular(piece: bytes, dialect: Dialect, request: Request) -> Block | None:
    """Return None at the first sign of anything unusual."""
    import pyarrow as pa
    from pyarrow import csv

    from flatnet.tables.arrow import matrix

    selection, encoder = dialect.selection, request.encoder
    features, kept, numeric = (list(map(str, each)) for each in (selection.features, selection.kept, dialect.numeric))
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
                null_values=MISSING if encoder else [""],
                decimal_point="," if dialect.decimal_comma else ".",
            ),
        )

    types = dict.fromkeys(kept, pa.string()) | dict.fromkeys(blank, pa.null())
    types |= dict.fromkeys(features, pa.dictionary(pa.int32(), pa.string())) | dict.fromkeys(numeric, pa.float64())
    types |= dict.fromkeys(map(str, dialect.booleans), pa.bool_())
    try:
        table = read(types)
        texts = read(dict.fromkeys(kept, pa.string())) if set(kept) & set(features) else table
    except pa.ArrowInvalid, KeyError:
        return None
    if not len(table) or (not encoder and any(table[column].null_count for column in features)):
        return None
    if quoted and len(table) < count_lines(piece.rstrip()) + 1:  # pyarrow lets a stray quote swallow rows.
        return None
    if may_be_spaced and any(cell.startswith(" ") for column in kept for cell in texts[column].to_pylist()):
        return None
    columns, kept_columns = [table[column] for column in features], [texts[column] for column in kept]
    if encoder:
        return _encoded_from_arrow(columns, kept_columns, encoder, request)
    values = matrix(columns)
    return None if np.isinf(values).any() else Block(values, kept_columns)


def _encoded_from_arrow(columns: list[Any], kept: list[Any], encoder: Encoder, request: Request) -> Block | None:
    from flatnet.tables.arrow import raw_cells

    cells = raw_cells(columns, encoder)
    if _has_empty_row(cells):  # It may be nothing but separators.
        return None
    try:
        return _encoded(cells, kept, encoder, request, lambda row, column: "")
    except DataError:  # Only the careful way knows on which line a row is.
        return None


def _has_empty_row(cells: list[Cells]) -> bool:
    is_empty: Any = True
    for own in cells:
        if isinstance(own, Words):
            is_empty &= np.array([not (text or "").strip() for text in own.distinct]).take(own.places)
        else:
            is_empty &= np.isnan(own)
        if not is_empty.any():
            return False
    return True


def _encoded(cells: list[Cells], kept: list[Any], encoder: Encoder, request: Request, place: Place) -> Block:
    return Block.encoded(as_meant(encoder, cells, place), kept, encoder, request.dtype, place)


def _has_space_before_cell(piece: bytes) -> bool:
    """A comma and a space within quotes, as in a person's name, counts too."""
    return piece[:1] == b" " or _SPACE_BEFORE_CELL.search(piece) is not None


def _is_aligned(piece: bytes) -> bool:
    """Whether there is any white space but single spaces between cells."""
    rows = piece.rstrip(b"\r\n").replace(b"\r\n", b"\n").translate(_TO_SPACES)
    return b"\t" in rows or b"  " in b" %b " % rows


def _parse_carefully(text: str, line: int, name: str, dialect: Dialect, request: Request) -> Block:
    selection, encoder = dialect.selection, request.encoder
    rows: list[Record] = []
    numbers: list[list[float]] = []
    bare_rows = 0
    for record in records(text, dialect.delimiter, name, line, bare=True, keep_spaces=request.keep_spaces):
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
        rows.append(record)
        numbers.append(_numbers(record, place, dialect, may_be_missing=encoder is not None))
    values: Array = np.array(numbers, float).reshape(len(rows), len(dialect.numeric))
    kept = [[row.cells[column] for row in rows] for column in selection.kept]
    if encoder is None:
        return Block(values, kept, bare_rows)
    by_column = dict(zip(dialect.numeric, values.T, strict=True))
    cells = [by_column[at] if at in by_column else Words.of(row.cells[at] for row in rows) for at in selection.features]
    block = _encoded(cells, kept, encoder, request, selection.place(name, [row.line + 1 for row in rows]))
    return replace(block, bare_rows=bare_rows)


def _numbers(record: Record, place: str, dialect: Dialect, *, may_be_missing: bool) -> list[float]:
    cells = [record.cells[column] for column in dialect.numeric]
    if not dialect.decimal_comma and _PLAIN.fullmatch("".join(cells)):
        with suppress(ValueError):
            if math.isfinite(sum(numbers := list(map(float, cells)))):
                return numbers
    return [
        math.nan if may_be_missing and cell.strip().upper() in _MISSING_NUMBERS else _number(record, at, place, dialect)
        for at, cell in zip(dialect.numeric, cells, strict=True)
    ]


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
