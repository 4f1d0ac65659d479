"""Open a batch of any kind."""

import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from flatnet.base import npy
from flatnet.base.arrays import Array
from flatnet.base.errors import DataError
from flatnet.base.files import label, reported
from flatnet.base.text import BOM, is_text, refuse_lfs_pointer
from flatnet.network.encoding import as_table
from flatnet.tables.binary import read_npy, read_parquet
from flatnet.tables.compressed import reading_table
from flatnet.tables.delimited import read_delimited
from flatnet.tables.json_lines import read_json_lines
from flatnet.tables.json_rows import read_json
from flatnet.tables.table import Block, Request, Table

Kind = Literal["npy", "parquet", "json", "json lines", "delimited"]

HEAD = 2**16
_READERS: dict[Kind, Callable[[IO[bytes], int | None, str, Request], Table]] = {
    "npy": read_npy,
    "parquet": read_parquet,
    "json": read_json,
    "json lines": read_json_lines,
    "delimited": read_delimited,
}


@contextmanager
def open_table(path: Path, request: Request) -> Iterator[Table]:
    with reading_table(path) as file, table_in(file, path, request) as table:
        yield table


@contextmanager
def table_in(file: IO[bytes], path: Path, request: Request) -> Iterator[Table]:
    with ExitStack() as stack:
        head = file.read(HEAD)
        kind = kind_of(head, path)
        length = _length(file, len(head))
        if length is not None:
            file.seek(0)
        elif kind == "parquet" or (kind == "npy" and (len(head) < HEAD or b"'fortran_order': True" in head[:256])):
            file = stack.enter_context(_copied(head, file, path))  # These readers need to seek.
            length = file.tell()
            file.seek(0)
        else:
            file = io.BufferedReader(_Rejoined(head, file))
        table = _READERS[kind](file, length, label(path), request)
        yield replace(table, blocks=_naming_errors(path, table.blocks))


def _naming_errors(path: Path, blocks: Iterator[Callable[[], Block]]) -> Iterator[Callable[[], Block]]:
    """Name the input where it fails, before the error reaches code that would put it down to an output."""
    with reported("read", path):
        yield from blocks


def _copied(head: bytes, rest: IO[bytes], path: Path) -> IO[bytes]:
    with reported("make a temporary copy of", path), ExitStack() as on_failure:
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        copy.write(head)
        shutil.copyfileobj(rest, copy)
        copy.flush()
        on_failure.pop_all()
        return copy


def read_rows(path: Path, request: Request) -> Array:
    with open_table(path, request) as table:
        return all_rows(table, request)


def all_rows(table: Table, request: Request) -> Array:
    """With an encoder, return the raw columns that it accepted."""
    parsed = (parse() for parse in table.blocks)
    blocks = [as_table(request.encoder, each.cells) if request.encoder else each.values for each in parsed]
    return np.concatenate(blocks) if blocks else np.empty((0, request.width or 0), request.dtype)


def kind_of(head: bytes, path: Path) -> Kind:
    refuse_lfs_pointer(head, label(path), DataError)
    if head.startswith(npy.MAGIC):
        return "npy"
    if head.startswith(b"PAR1") and not is_text(head):
        return "parquet"
    if not is_text(head[:1024]):
        kind = "a spreadsheet or an archive" if head.startswith(b"PK") else "not UTF-8 text, .npy or Parquet"
        if head.startswith(b"\x1f\x8b\x08"):
            raise DataError(f"{label(path)} is compressed. Unpack it, or give a file whose name ends in .gz.")
        raise DataError(f"{label(path)} is {kind}. Save it as CSV with the encoding UTF-8.")
    text, suffix = head.removeprefix(BOM).lstrip(), Path(path.name.lower().removesuffix(".gz")).suffix
    is_named_so = suffix in (".jsonl", ".ndjson") and not re.match(rb"\[\s*[\[{]", text)
    if is_named_so or re.match(rb"(\[[^\[\n]*\]|\{[^\n]*\})[ \t\r]*\n\s*[\[{]", text):
        return "json lines"
    return "json" if text and (suffix == ".json" or re.match(rb'\{\s*"|\[\s*[-\d\[\]{]', text)) else "delimited"


def _length(file: IO[bytes], position: int) -> int | None:
    """The size of a regular file that was opened at its start, or None for a stream."""
    if isinstance(file, io.BytesIO):
        return len(file.getvalue())
    try:
        status = os.fstat(file.fileno())
    except io.UnsupportedOperation:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) and file.tell() == position else None


class _Rejoined(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back in front."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest, self._position = io.BytesIO(head), rest, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[attr-defined]
        self._position += count
        return count

    def tell(self) -> int:
        return self._position
