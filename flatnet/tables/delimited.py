"""CSV, TSV and their kin. The file is cut into pieces of whole rows, which `pieces` parses."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO

from flatnet.base import limits
from flatnet.base.errors import DataError
from flatnet.base.text import BOM, count_lines, decode
from flatnet.tables.dialect import Dialect, sniff
from flatnet.tables.pieces import parse_piece
from flatnet.tables.table import Block, Request, Table

_PIECE = 2**21
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 250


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
    first = list(_in_pieces(lines[top:], request.block_rows))

    def blocks() -> Iterator[Callable[[], Block]]:
        line = top
        for piece in chain(first, iter(partial(_whole_rows, file, size, name), b"")):
            yield partial(parse_piece, piece, line, name, dialect, request)
            line += count_lines(piece)

    known = length or (len(head) if len(head) < _PIECE - len(BOM) else None)
    return dialect.selection.table(blocks(), None if known is None else round(known / row_bytes))


def _in_pieces(lines: list[bytes], count: int) -> Iterator[bytes]:
    """Join ``count`` lines at a time, or more where a piece would end within quotes."""
    start = quotes = 0
    for stop in range(count, len(lines), count):
        quotes += b"".join(lines[stop - count : stop]).count(b'"')
        if quotes % 2 == 0:
            yield b"".join(lines[start:stop])
            start = stop
    yield b"".join(lines[start:])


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
