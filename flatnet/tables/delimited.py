"""CSV, TSV and their kin. pyarrow parses large regular blocks; the rest are read, or refused, cell by cell."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from flatnet.core import limits
from flatnet.core.arrays import Array, DType, cast
from flatnet.core.errors import DataError
from flatnet.core.wording import counted, excerpt
from flatnet.files.text import BOM, NUMBER, count_lines, decode, plain_notation
from flatnet.tables.dialect import Dialect, Record, is_comment, records, sniff
from flatnet.tables.table import Block, Request, Table

_PIECE = 2**21
_SAMPLE = 2**16
_ARROW_PAYS = 2**17  # Bytes. Below this, importing pyarrow takes longer than the parsing it would save.


def read_delimited(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    head = _whole_rows(file, _PIECE, name).removeprefix(BOM)
    lines = head.splitlines(keepends=True)
    sample = lines[: max(12, len(head[:_SAMPLE].splitlines()))]
    dialect = sniff(decode(b"".join(sample), name, DataError), name, request)
    if dialect is None and len(sample) < len(lines):
        dialect = sniff(decode(head, name, DataError), name, request)
    if dialect is None:
        if file.read(1):
            raise DataError(f"{name} starts with megabytes of blank lines.")
        return Table(iter(()), 0)
    row_bytes = len(head) / len(lines)
    size = max(1, min(_PIECE, int(request.block_rows * row_bytes)))
    starts = range(dialect.first_line, len(lines), len(lines) if b'"' in head else request.block_rows)
    first = [b"".join(lines[start : start + starts.step]) for start in starts]

    def blocks() -> Iterator[Callable[[], Block]]:
        line = dialect.first_line
        for piece in chain(first, iter(partial(_whole_rows, file, size, name), b"")):
            yield partial(_parse, piece, line, name, dialect, request.dtype)
            line += count_lines(piece)

    known = length or (len(head) if len(head) < _PIECE - len(BOM) else None)
    return dialect.selection.table(blocks(), None if known is None else round(known / row_bytes))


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
    block = _parse_regular(piece, dialect) if len(piece) >= _ARROW_PAYS else None
    block = block or _parse_carefully(decode(piece, name, DataError, line + 1), line, name, dialect)
    return Block(cast(block.values, dtype, f"{name}, in or after row {line + 1},", DataError), block.kept)


def _parse_regular(piece: bytes, dialect: Dialect) -> Block | None:
    """Return None at the first sign of anything unusual."""
    import pyarrow as pa
    from pyarrow import csv

    from flatnet.tables.arrow import matrix

    features, kept = (
        [str(column) for column in chosen] for chosen in (dialect.selection.features, dialect.selection.kept)
    )
    blank = [str(column) for column in (*dialect.empty, *range(dialect.count, dialect.cells))]
    # pyarrow knows no comments, keeps spaces before a cell, and lets an open quote run to the end of its input.
    if (
        b"#" in piece
        or (kept and dialect.delimiter.encode() + b" " in piece)
        or (b'"' in piece and piece.count(b'"') % 2)
    ):
        return None

    def read(types: dict[str, pa.DataType]) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(piece),
            csv.ReadOptions(
                column_names=list(map(str, range(dialect.cells))),
                use_threads=False,
                block_size=max(2**18, 2**10 * dialect.cells),
            ),
            csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=b'"' in piece),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                decimal_point="," if dialect.decimal_comma else ".",
            ),
        )

    types = dict.fromkeys(kept, pa.string()) | dict.fromkeys(blank, pa.null()) | dict.fromkeys(features, pa.float64())
    try:
        table = read(types)
        texts = read(dict.fromkeys(kept, pa.string())) if set(kept) & set(features) else table
    except (pa.ArrowInvalid, KeyError):
        return None
    if not len(table) or any(table[column].null_count for column in features):
        return None
    values = matrix([table[column] for column in features])
    return None if np.isinf(values).any() else Block(values, [texts[column] for column in kept])


def _parse_carefully(text: str, line: int, name: str, dialect: Dialect) -> Block:
    selection, rows = dialect.selection, []
    kept: list[list[str]] = [[] for _ in selection.kept]
    for record in records(text, dialect.delimiter, name, line):
        if is_comment(record):
            continue
        place = f"{name}, row {record.line + 1}"
        filled = max(record.width, min(len(record.cells), dialect.count))
        if filled != dialect.count:
            raise DataError(f"{place} has {counted(filled, 'cell')}, but {dialect.count} were expected.")
        if any(record.cells[column].strip() for column in dialect.empty):
            raise DataError(f"{place} has a value in a column that was empty above it.")
        rows.append([_number(record, column, place, dialect) for column in selection.features])
        for cells, column in zip(kept, selection.kept, strict=True):
            cells.append(record.cells[column])
    values: Array = np.array(rows, float).reshape(len(rows), len(selection.features))
    columns: list[Sequence[str]] = list(kept)
    return Block(values, columns)


def _number(record: Record, column: int, place: str, dialect: Dialect) -> float:
    text = cell = record.cells[column].strip()
    if dialect.decimal_comma is not False:
        text = "" if dialect.decimal_comma and "." in cell else cell.replace(",", ".")
    if NUMBER.fullmatch(text) or NUMBER.fullmatch(text := plain_notation(text)):
        if math.isfinite(value := float(text)):
            return value
        fault = f"holds {excerpt(cell)}, which is too large for float64"
    elif text.lower().lstrip("+-") in ("nan", "inf", "infinity") and text[1] not in "+-":
        return float(text)
    elif not cell:
        fault = "is empty. Fill it in, or write nan to get NaN for that row"
    else:
        kind = "a number with a decimal comma" if dialect.decimal_comma else "a number"
        header = ". If that row is a header, give --header" if record.line == dialect.first_line else ""
        fault = f"holds {excerpt(cell)}, where {kind} was expected{header}"
    raise DataError(f"{place}, {dialect.selection.title(column)} {fault}.")
