"""A list of numbers as people save or print it: find what surrounds the numbers, then read them piece by piece."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.core.errors import ModelError
from flatnet.files.text import BOM, NUMBER, count_lines, decode
from flatnet.formats.json import spelled
from flatnet.formats.numbers import parse_numbers, tokens, undecorated, with_line_feeds
from flatnet.plugin.format import Arrays, Format

_HEAD, _PIECE = 2**16, 2**22
_FIRST_CELL = rb'(?m)^[ \t]*(?:"[^"\n]*"|[^%b\n]*)[%b]'
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?|,")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|na|n/a|#n/a|null|none|\.\.\.)", re.IGNORECASE)


class TextFormat(Format):
    name = "text"
    description = "Numbers as text: saved, exported or printed"
    suffixes = (".txt", ".csv", ".tsv")
    keeps_dtype = False

    def read(self, path: Path, output: str | None = None) -> Arrays:
        with path.open("rb") as file:
            pieces = map(with_line_feeds, _pieces(file))
            head = next(pieces, b"").removeprefix(BOM)
            dialect = _sniff(head)
            body = b"".join(head.splitlines(keepends=True)[dialect.skipped_lines :])
            values, line = [], dialect.skipped_lines + 1
            for piece in chain([body], pieces):
                cells = _without_labels(piece, line, dialect.index) if dialect.index else piece
                values.append(parse_numbers(cells, line, decimal_comma=dialect.decimal_comma))
                line += count_lines(piece)
        return Arrays({"": np.concatenate(values)}, note=dialect.note)

    def write_flat(self, params: Array, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(spelled(params, b"\n"))
            file.write(b"\n")


def _without_labels(piece: bytes, first_line: int, index: re.Pattern[bytes]) -> bytes:
    if gap := re.search(rb'(?m)^"?\w+"?[,;\t][ "]*$', piece):
        line = first_line + piece.count(b"\n", 0, gap.start())
        raise ModelError(f"Line {line} has a row label, but its value is empty.")
    return index.sub(b"", piece)


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Cut a file after line ends or, within a very long line, after the separator before a number."""
    rest, size = b"", _HEAD
    while more := file.read(size):
        data = rest + more
        if len(more) < size:
            yield data
            return
        size = _PIECE
        cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if not cut and b"#" not in data:
            cut = next(filter(None, (data.rfind(mark) + 1 for mark in (b";", b"\t", b", ", b" ", b","))), 0)
        rest = data[cut:]
        limits.ROW_BYTES.check(len(rest), "One token or comment")
        if cut:
            yield data[:cut]
    if rest:
        yield rest


@dataclass(frozen=True)
class _Dialect:
    skipped_lines: int = 0
    index: re.Pattern[bytes] | None = None
    """Matches the row label that starts each line."""
    decimal_comma: bool = False
    note: str = ""


def _sniff(head: bytes) -> _Dialect:
    raw = decode(head, "The file", ModelError).split("\n")
    lines = [(number, line) for number, line in enumerate(undecorated("\n".join(raw)).split("\n")) if tokens(line)]
    titles = next((place for place, (number, line) in enumerate(lines) if not _is_title(raw[number], line)), len(lines))
    if titles == len(lines):
        return _Dialect()
    header = raw[lines[titles - 1][0]] if titles else None
    (first, line), rest = lines[titles], [line for _, line in lines[titles + 1 :]]
    labelled = header is not None and re.match(r'\s*("")?[,;\t]\s*[^,;\s]', header) is not None
    notes = []
    if rest and _is_numbered_header(raw[first], rest):
        labelled, titles = not line.lstrip()[0].isdigit(), titles + 1
        notes.append(f"Line {first + 1} was read as pandas's header; if its numbers are parameters, write 0 as 0.0.")
    body = [raw[number] for number, _ in lines[titles:]]
    index = None
    separator = next((mark for mark in ";\t," if mark in body[0].rstrip(";\t, ")), " ")
    if labelled or _is_counted(body, separator):
        index = re.compile(_FIRST_CELL % (separator.encode(), separator.encode()))
        body = [index.sub(b"", line.encode()).decode() for line in body]
        notes.append("The first column was read as row labels.")
    words = re.split(r"[;\s]+", undecorated("\n".join(body)).strip("; \t\n"))
    decimal_comma = len(words) > 1 and all(map(_COMMA_NUMBER.fullmatch, words)) and any("," in w[1:] for w in words)
    if decimal_comma:
        notes.append("Its commas were read as decimal commas.")
    return _Dialect(lines[titles][0] if titles else 0, index, decimal_comma, " ".join(notes))


def _is_title(raw: str, line: str) -> bool:
    """A line of words, in which any number is outweighed, is a title or a header."""
    cells = tokens(line)
    numbers = sum(NUMBER.match(cell) is not None for cell in cells)
    if any(map(_NOT_FINITE.fullmatch, cells)) and len(cells) < 3:
        return False
    return not numbers or (len(cells) - numbers > numbers and not NUMBER.match(cells[0]) and "(" not in raw[:12])


def _is_numbered_header(raw: str, rest: list[str]) -> bool:
    """pandas names columns 0, 1, 2 and so on, and writes every float with a point or an exponent."""
    names = [name.strip('"') for name in tokens(raw)]
    if names != [str(number) for number in range(len(names))]:
        return False
    if re.match(r'("")?[,;\t]', raw):
        return True
    values = [
        cell
        for line in rest
        for cell in re.split(r"[;\t ]+" if "." not in line and len(names) == 1 else r"[,;\t ]+", line)
    ]
    return all(re.search("[.,eE]", value) for value in values if value)


def _is_counted(body: list[str], separator: str) -> bool:
    """Whether each line is a row number, counting from 0 or 1, and one value."""
    rows = [re.split(f"{separator}+", line.replace('"', "").strip(";\t, ")) for line in body]
    if len(rows) < 3 or any(len(row) != 2 for row in rows):
        return False
    labels = [row[0] for row in rows]
    return any(labels == [str(start + place) for place in range(len(rows))] for start in (0, 1))
