"""Write outputs block by block. `encode` may run on any thread; `write` takes its results in order."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from flatnet.base import npy
from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import DataError, UsageError
from flatnet.base.option_names import option
from flatnet.base.text import json_numbers
from flatnet.base.wording import printable
from flatnet.network.decision import Decision, Label
from flatnet.network.network import Network
from flatnet.tables.cells import plain_cells
from flatnet.tables.classes import labels_of, prediction_headings
from flatnet.tables.table import Block, Table

# What a spreadsheet would run: anything after "=", or after another opener a call, a reference or a command.
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL)


class Outputs(NamedTuple):
    """What each block's values are: a column for each output or, with a decision, the numbers of its classes."""

    headings: Sequence[str]
    dtype: DType
    decision: Decision | None = None
    labels: Sequence[Label] = ()

    @classmethod
    def scores(cls, network: Network, dtype: DType) -> Outputs:
        return cls(network.output_names or [f"output_{number + 1}" for number in range(network.sizes[-1])], dtype)

    @classmethod
    def classes(cls, network: Network) -> Outputs:
        return cls(prediction_headings(network), FLOAT64, network.decision, labels_of(network))


class Writer:
    is_text = True
    fewest_rows = 1
    """How many rows a block should have, however wide it is."""

    def __init__(self, file: IO[bytes], table: Table, outputs: Outputs) -> None:
        self.file, self.table = file, table
        self.decision, self.labels = outputs.decision, outputs.labels
        self.width, self.dtype = len(outputs.headings), outputs.dtype
        self.names = [*table.kept_names, *outputs.headings]
        self.defused = False
        """Whether any cell had to be marked as text."""

    def encode(self, block: Block) -> Any:
        raise NotImplementedError

    def write(self, encoded: Any) -> None:
        self._put(encoded)

    def finish(self) -> None:
        self.file.flush()

    def close(self) -> None:
        """Let go of the file, whether or not the table was finished."""

    def _put(self, data: bytes) -> None:
        # An unbuffered stream, as standard output may be, takes what fits on the disk and fails only on the next write.
        rest = memoryview(data)
        while rest:
            rest = rest[self.file.write(rest) :]

    def _label_columns(self, decision: Decision, classes: Array) -> list[list[Label | None]]:
        columns: list[list[Label | None]] = decision.labelled(classes).reshape(-1, self.width).T.tolist()
        return columns

    def _kept_cells(self, block: Block) -> list[list[Any]]:
        columns = zip_longest(block.kept, self.table.kept_names, self.table.kept_fields)
        return [plain_cells(column, name, field) for column, name, field in columns]


class CsvWriter(Writer):
    delimiter = ","
    _started = False

    def encode(self, block: Block) -> bytes:
        if not len(block.values):
            return b""
        if self.decision and self.decision.has_parts:
            ends = [self.delimiter.join(row) + "\n" for row in self._label_cells[block.values].tolist()]
        elif self.decision:
            ends = self._label_lines[block.values].tolist()
        elif block.kept:
            ends = self._number_lines(block.values).decode().splitlines(keepends=True)
        else:
            return self._number_lines(block.values)
        kept = list(map(self._cells, self._kept_cells(block)))
        rows = map(self.delimiter.join, zip(*kept, ends, strict=True)) if kept else ends
        return "".join(rows).encode(errors="backslashreplace")

    def _number_lines(self, values: Array) -> bytes:
        # Writing the values as one list and turning every so many commas into line ends beats any CSV writer.
        codes = np.frombuffer(_array_text(values.ravel(), {"NaN": "nan", "Infinity": "inf"}), np.uint8)[1:].copy()
        codes[np.flatnonzero(codes == ord(","))[self.width - 1 :: self.width]] = codes[-1] = ord("\n")
        lines = codes.tobytes()
        return lines if self.delimiter == "," else lines.replace(b",", self.delimiter.encode())

    @cached_property
    def _label_cells(self) -> Array:
        """One for each class, and a last for no class. Readers would skip a row of empty cells."""
        missing = "nan" if self.width > 1 else '""'
        return np.array([*(self._cell(label) or '""' for label in self.labels), missing], object)

    @cached_property
    def _label_lines(self) -> Array:
        return self._label_cells + "\n"

    def write(self, encoded: bytes) -> None:
        if self.table.kept_names and self.table.has_names and not self._started:
            self._put(f"{self.delimiter.join(map(self._cell, self.names))}\n".encode(errors="backslashreplace"))
        self._started = True
        self._put(encoded)

    def finish(self) -> None:
        self.write(b"")
        super().finish()

    def _cells(self, values: list[Any]) -> Iterable[str]:
        """Most columns hold nothing to quote or defuse, which one search through all their text shows."""
        if set(map(type, values)) <= {str, int, float}:
            texts = list(map(str, values))
            joined = "".join(texts)
            if joined.isprintable() and not any(mark in joined for mark in '",;=(|!'):
                return texts
        return map(self._cell, values)

    def _cell(self, value: object) -> str:
        if isinstance(value, (list, dict)):
            value = json.dumps(value, ensure_ascii=False)
        text = "" if value is None else str(value)
        if text.isalnum():
            return text
        if _FORMULA.match(text):
            text, self.defused = f"'{text}", True
        if not text.isprintable() and self.file.isatty():
            text = printable(text)
        return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


class TsvWriter(CsvWriter):
    delimiter = "\t"


class JsonLinesWriter(Writer):
    def encode(self, block: Block) -> bytes:
        return b"".join(row + b"\n" for row in self._rows(block))

    def _rows(self, block: Block) -> list[bytes]:
        if self.decision:
            outputs: list[list[Any]] = self._label_columns(self.decision, block.values)
            if not block.kept and self.decision.has_parts:
                return [json.dumps(row, separators=(",", ":")).encode() for row in zip(*outputs, strict=True)]
            if not block.kept:
                texts = {label: json.dumps(label).encode() for label in (*self.labels, None)}
                return [texts[label] for label in outputs[0]]
        elif block.kept:
            outputs = block.values.T.tolist()
        else:
            return _array_text(block.values, {})[1:-1].replace(b"],[", b"]\n[").splitlines()
        rows = zip(*self._kept_cells(block), *outputs, strict=True)
        return [json.dumps(dict(zip(self._keys, row, strict=True))).encode() for row in rows]

    @cached_property
    def _keys(self) -> list[str]:
        return _distinct(self.names)


class JsonWriter(JsonLinesWriter):
    _opener = b"[\n"

    def encode(self, block: Block) -> bytes:
        return b",\n".join(self._rows(block))

    def write(self, encoded: bytes) -> None:
        if encoded:
            self._put(self._opener + encoded)
            self._opener = b",\n"

    def finish(self) -> None:
        self._put(b"\n]\n" if self._opener == b",\n" else b"[]\n")
        super().finish()


class NpyWriter(Writer):
    is_text = False

    def __init__(self, file: IO[bytes], table: Table, outputs: Outputs) -> None:
        if table.kept_names:
            raise UsageError(
                f"A .npy file holds only numbers, so it cannot take {option('keep')}. Write CSV or Parquet."
            )
        super().__init__(file, table, outputs)
        self._rows, self._label_values = 0, None
        if self.decision:
            # Without pickle there is no None, so no class is NaN among numbers and an empty text among names.
            are_floats = not any(isinstance(label, str) or float(label) != label for label in self.labels)
            self._label_values = np.array([*self.labels, np.nan if are_floats else ""])
            self.dtype = self._label_values.dtype
        self._write_header()

    def _write_header(self) -> None:
        is_flat = self.decision and not self.decision.has_parts
        npy.write_header(self.file, (self._rows,) if is_flat else (self._rows, self.width), self.dtype)

    def encode(self, block: Block) -> Array:
        values = block.values if self._label_values is None else self._label_values[block.values]
        return np.ascontiguousarray(values, self.dtype)

    def write(self, encoded: Array) -> None:
        self.file.write(encoded.data)
        self._rows += len(encoded)

    def finish(self) -> None:
        self.file.seek(0)
        self._write_header()
        super().finish()


class ParquetWriter(Writer):
    is_text = False
    fewest_rows = 256  # Each block becomes a row group, which costs time and space for every column.
    _sink: Any = None

    def encode(self, block: Block) -> Any:
        import pyarrow as pa

        from flatnet.tables.arrow import arrow_column, columns

        try:
            kept = [arrow_column(cells) for cells in block.kept]
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise DataError(f"A kept column cannot go into Parquet, which needs one type for each: {error}") from None
        if self.decision is None:
            arrays = [*kept, *columns(block.values.astype(self.dtype, copy=False))]
        else:
            kind = pa.scalar(self.labels[0]).type
            arrays = [*kept, *(pa.array(cells, kind) for cells in self._label_columns(self.decision, block.values))]
        fields = [pa.field(name, array.type) for name, array in zip(_distinct(self.names), arrays, strict=True)]
        for place, field in enumerate(self.table.kept_fields):  # It may name a type, such as pandas's periods.
            fields[place] = fields[place].with_metadata(field.metadata or {})
        return pa.Table.from_arrays(arrays, schema=pa.schema(fields))

    def write(self, encoded: Any) -> None:
        import pyarrow as pa
        from pyarrow import parquet

        try:
            if self._sink is None:
                repeating = list(self.table.kept_names) if self.decision is None else self.names
                self._sink = parquet.ParquetWriter(self.file, encoded.schema, use_dictionary=repeating)
            if not encoded.schema.equals(self._sink.schema):
                raise DataError("A kept column changes its type part-way, and Parquet needs one type for each.")
            self._sink.write_table(encoded)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(f"A kept column cannot go into Parquet: {error}") from None

    def finish(self) -> None:
        import pyarrow as pa

        if self._sink is None:
            kept = [pa.nulls(0, field.type) for field in self.table.kept_fields] or [[] for _ in self.table.kept_names]
            values = np.empty((0, self.width), int if self.decision else float)
            self.write(self.encode(Block(values, kept)))
        self._sink.close()
        super().finish()

    def close(self) -> None:
        # Left open after a failure, pyarrow would later write its footer to a closed file, and print a traceback.
        if self._sink is not None:
            with suppress(OSError):
                self._sink.close()
            self._sink.is_open = False


_WRITERS: dict[str, type[Writer]] = {
    **dict.fromkeys(("", ".csv", ".txt", ".out", ".dat"), CsvWriter),
    ".tsv": TsvWriter,
    ".json": JsonWriter,
    ".jsonl": JsonLinesWriter,
    ".ndjson": JsonLinesWriter,
    ".npy": NpyWriter,
    ".parquet": ParquetWriter,
    ".pq": ParquetWriter,
}


def writer_for(path: Path) -> type[Writer]:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(
            f"The name {path} does not say what to write. End it in .csv, .tsv, .json, .jsonl, .npy or .parquet."
        )
    return _WRITERS[path.suffix.lower()]


def _array_text(values: Array, renamed: dict[str, str]) -> bytes:
    """Write an array as compact JSON, with NaN and Infinity under those names unless ``renamed``."""
    text = json_numbers(values)
    odd = values[~np.isfinite(values)].tolist()
    if not odd:
        return text
    words = [
        re.sub("[A-Za-z]+", lambda word: renamed.get(word[0], word[0]), json.dumps(value)).encode() for value in odd
    ]
    return b"".join(part + word for part, word in zip(text.split(b"null"), [*words, b""], strict=True))


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise UsageError("Two columns of the output would have one name. Keep fewer, or write CSV.")
    return names
