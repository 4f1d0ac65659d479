"""Batches in JSON Lines. Large regular pieces are parsed whole; the rest are read, or refused, line by line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import orjson

from flatnet.base.arrays import FLOAT64, as_batch, cast
from flatnet.base.errors import DataError
from flatnet.base.text import decode, parse_json
from flatnet.tables.json_rows import Row, block_of, columns_of
from flatnet.tables.table import Block, Request, Selection, Table

_PIECE = 2**21
_WHOLE_PAYS = 2**18  # Bytes. Below this, importing pyarrow takes longer than the parsing it would save.


def read_json_lines(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    for number, line in enumerate(file, 1):
        if rows := _rows([line], number, name):
            parser = _Parser(name, request, rows[0][1], *columns_of(rows[0][1], name, request))
            return parser.selection.table(parser.blocks(line, number, file), length and length // len(line))
    return Table(iter(()), 0)


def _rows(lines: list[bytes], first_number: int, name: str) -> list[Row]:
    texts = ((number, decode(line, name, DataError, number).strip()) for number, line in enumerate(lines, first_number))
    return [(number, parse_json(text, name, DataError, number)) for number, text in texts if text]


def _is_one_flat_object_a_line(text: bytes, lines: int) -> bool:
    """pyarrow would also take two objects on a line, or one over two lines."""
    characters = np.frombuffer(text, np.uint8)
    braces = np.flatnonzero(characters == ord("{"))
    return b"[" not in text and len(braces) == lines and bool((characters[braces[1:] - 1] == ord("\n")).all())


@dataclass(frozen=True)
class _Parser:
    name: str
    request: Request
    first_row: Any
    count: int
    selection: Selection

    def blocks(self, first_line: bytes, number: int, file: IO[bytes]) -> Iterator[Callable[[], Block]]:
        for piece in chain([[first_line, *file.readlines(_PIECE)]], iter(partial(file.readlines, _PIECE), [])):
            for start in range(0, len(piece), self.request.block_rows):
                lines = piece[start : start + self.request.block_rows]
                yield partial(self._parse, lines, number)
                number += len(lines)

    def _parse(self, lines: list[bytes], first_number: int) -> Block:
        if sum(map(len, lines)) >= _WHOLE_PAYS and not self.request.encoder:
            block = self._regular_objects(lines) if self.selection.names else self._regular_lists(lines)
            if block is not None and len(block.values) == len(lines) and not np.isinf(block.values).any():
                return Block(cast(block.values, self.request.dtype, self.name, DataError), block.kept)
        rows = _rows(lines, first_number, self.name)
        if not rows and not self.request.encoder:
            values = np.empty((0, len(self.selection.features)), self.request.dtype)
            return Block(values, [[] for _ in self.selection.kept])
        return block_of(rows, self.count, self.name, self.selection, self.request)

    def _regular_lists(self, lines: list[bytes]) -> Block | None:
        """Return None unless each line is a list of numbers, with integers to keep."""
        try:
            rows = list(map(orjson.loads, lines))
            values = as_batch(rows, self.count, FLOAT64)
        except orjson.JSONDecodeError, DataError:
            return None
        kept = [[row[column] for row in rows] for column in self.selection.kept]
        if any(set(map(type, cells)) != {int} for cells in kept):  # orjson reads a very long id as a float.
            return None
        return Block(values.take(self.selection.features, axis=1), kept)

    def _regular_objects(self, lines: list[bytes]) -> Block | None:
        """Return None unless each line is a flat object, with numbers for inputs and text or integers to keep."""
        import pyarrow as pa
        from pyarrow import json

        from flatnet.tables.arrow import matrix

        text, names = b"".join(lines), self.selection.names or ()
        features, kept = ([names[place] for place in each] for each in (self.selection.features, self.selection.kept))
        kinds = {str: pa.string(), int: pa.int64()}
        kept_types = {title: kinds.get(type(self.first_row[title])) for title in kept}
        if (
            not _is_one_flat_object_a_line(text, len(lines))
            or None in kept_types.values()
            or kept_types.keys() & features
        ):
            return None
        try:
            text.decode()  # pyarrow does not check that it is UTF-8.
            schema = pa.schema(dict.fromkeys(features, pa.float64()) | kept_types)
            table = json.read_json(
                pa.BufferReader(text), json.ReadOptions(False, len(text) + 1), json.ParseOptions(schema)
            )
            has_other_fields = not set(table.column_names) <= set(names)
        except pa.ArrowException, UnicodeError:
            return None
        if (has_other_fields and not self.selection.is_chosen) or any(table[title].null_count for title in features):
            return None
        return Block(matrix([table[title] for title in features]), [table[title].to_pylist() for title in kept])
