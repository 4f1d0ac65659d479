"""Batches in JSON Lines. Large regular pieces are parsed whole; the rest are read, or refused, line by line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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


def _has_every_field(text: bytes, table: Any) -> bool:
    """pyarrow gives null for a field that is left out, too. Each name and each text has two quotes, so count those."""
    from pyarrow import types

    texts = (each for each in table.columns if types.is_string(each.type) or types.is_timestamp(each.type))
    wanted = table.num_rows * table.num_columns + sum(len(each) - each.null_count for each in texts)
    return b'\\"' not in text and text.count(b'"') == 2 * wanted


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
        if sum(map(len, lines)) >= _WHOLE_PAYS:
            block = self._regular_objects(lines, first_number) if self.selection.names else self._regular_lists(lines)
            if block is not None and len(block.values) == len(lines) and not np.isinf(block.values).any():
                return replace(block, values=cast(block.values, self.request.dtype, self.name, DataError))
        rows = _rows(lines, first_number, self.name)
        if not rows and not self.request.encoder:
            values = np.empty((0, len(self.selection.features)), self.request.dtype)
            return Block(values, [[] for _ in self.selection.kept])
        return block_of(rows, self.count, self.name, self.selection, self.request)

    def _regular_lists(self, lines: list[bytes]) -> Block | None:
        """Return None unless each line is a list of numbers, with integers to keep."""
        if self.request.encoder:
            return None
        try:
            rows = list(map(orjson.loads, lines))
            values = as_batch(rows, self.count, FLOAT64)
        except orjson.JSONDecodeError, DataError:
            return None
        kept = [[row[column] for row in rows] for column in self.selection.kept]
        if any(set(map(type, cells)) != {int} for cells in kept):  # orjson reads a very long id as a float.
            return None
        return Block(values.take(self.selection.features, axis=1), kept)

    def _regular_objects(self, lines: list[bytes], first_number: int) -> Block | None:
        """Return None unless each line is a flat object, with the usual types in its inputs and kept fields."""
        import pyarrow as pa
        from pyarrow import json

        from flatnet.tables.arrow import matrix, raw_cells

        text, names = b"".join(lines), self.selection.names or ()
        features, kept = ([names[place] for place in each] for each in (self.selection.features, self.selection.kept))
        encoder, types = self.request.encoder, dict.fromkeys(features, pa.float64())
        for title, column in zip(features, encoder.columns if encoder else (), strict=False):
            if column.is_text:
                types[title] = pa.string()
            elif not column.parts:
                del types[title]
        for title in kept:
            kind = {str: pa.string(), int: pa.int64()}.get(type(self.first_row[title]))
            if kind is None or types.setdefault(title, kind) != kind:
                return None
        if not _is_one_flat_object_a_line(text, len(lines)):
            return None
        try:
            text.decode()  # pyarrow does not check that it is UTF-8.
            schema = pa.schema(types)
            table = json.read_json(
                pa.BufferReader(text), json.ReadOptions(False, len(text) + 1), json.ParseOptions(schema)
            )
            has_other_fields = not set(table.column_names) <= set(names)
        except pa.ArrowException, UnicodeError:
            return None
        if (has_other_fields and not self.selection.is_chosen) or not set(features) <= set(table.column_names):
            return None
        columns, kept_cells = [table[title] for title in features], [table[title].to_pylist() for title in kept]
        if any(column.null_count for column in columns) and not (encoder and _has_every_field(text, table)):
            return None
        if not encoder:
            return Block(matrix(columns), kept_cells)
        place = self.selection.place(self.name, range(first_number, first_number + len(lines)))
        return Block.encoded(raw_cells(columns, encoder), kept_cells, encoder, self.request.dtype, place)
