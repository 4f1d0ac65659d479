"""A list of numbers as people save or print it: find what surrounds the numbers, then read them piece by piece.

The reader of batches cannot serve here. It needs rows of equal length, and asks where a line could be a header.
A flat list may be wrapped anywhere or printed as code, and its count of numbers settles what a table must ask about.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import IO

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.base.text import BOM, NUMBER, count_lines, counts_rows, decode
from flatnet.base.wording import excerpt
from flatnet.formats.json import vector_text
from flatnet.formats.numbers import parse_numbers, tokens, undecorated, with_line_feeds
from flatnet.interfaces.format import Arrays, Format

_SAMPLE, _PIECE = 2**16, 2**22
_LINE_START, _LINE_END = 2**14, 2**10
_FIRST_CELL = rb'(?m)^ *+(?!#|Name: |dtype: )(?:"[^"\n]*"|[^%b\n]*)%b'
_COMMA_NUMBER = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?")
_DATE_OR_TIME = re.compile(r"\d+([-/.])\d+\1\d\d+|\d+:\d\d.*")
_LABEL_ALONE = re.compile(rb'(?m)^"?\w++"?[,;\t]?[ "]*$')
_STARTS_EMPTY = re.compile(r' *("")?[,;\t]\s*[^,;\s]')
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity|na|n/a|#[a-z/0]+[!?]?|null|none|\.\.\.)", re.IGNORECASE)


class TextFormat(Format):
    name = "text"
    description = "Numbers as text: saved, exported or printed"
    suffixes = (".txt", ".csv", ".tsv")
    keeps_dtype = False

    def read(self, path: Path, output: str | None = None) -> Arrays:
        with path.open("rb") as file:
            framing = _find_framing(_line_starts(file))
            file.seek(0)
            values, line, within_line = [np.empty(0)], 1, False
            for piece in _pieces(file):
                skipped = max(0, framing.skipped_lines + 1 - line)
                cells = b"".join(piece.split(b"\n", skipped)[skipped:])
                if framing.index:
                    cells = _without_labels(cells, line + skipped, framing.index, within_line and not skipped)
                values.append(parse_numbers(cells, line + skipped, decimal_comma=framing.decimal_comma))
                line, within_line = line + count_lines(piece), not piece.endswith(b"\n")
        return Arrays({"": np.concatenate(values)}, note=framing.note)

    def write_flat(self, params: Array, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(vector_text(params, b"\n"))
            file.write(b"\n")


def _without_labels(piece: bytes, first_line: int, index: re.Pattern[bytes], within_line: bool) -> bytes:
    start = (piece.find(b"\n") + 1 or len(piece)) if within_line else 0
    if gap := _LABEL_ALONE.search(piece, start):
        line = first_line + piece.count(b"\n", 0, gap.start())
        raise ModelError(f"Line {line} has a row label, but its value is empty.")
    return piece[:start] + index.sub(b"", piece[start:])


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Cut a file after line ends or, within a very long line, between numbers."""
    rest, size = file.read(len(BOM)).removeprefix(BOM), _SAMPLE
    while len(more := file.read(size)) == size:
        data, size = rest + more, _PIECE
        cut = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if not cut and b"#" not in data and not data.lstrip().startswith((b"%", b"//")):
            cut = _between_numbers(data)
        rest = data[cut:]
        limits.ROW_BYTES.check(len(rest), "One token or comment")
        if cut:
            yield with_line_feeds(data[:cut])
    yield with_line_feeds(rest + more)


def _between_numbers(line: bytes) -> int:
    """Find the end of the last separator. A bare comma is the last resort, since it may be a decimal one."""
    marks = (b";", b"\t", b", ", b'",', b" ", b",")
    return next((line.rfind(mark) + len(mark) for mark in marks if mark in line[-_LINE_END:]), 0)


def _line_starts(file: IO[bytes]) -> list[str]:
    """Sample the top of a file. Long lines are cut short, so that a wide header does not hide what is below it."""
    starts, size, within_line = [], 0, False
    for piece in _pieces(file):
        for line in piece.splitlines()[within_line:]:
            start = line if len(line) <= _LINE_START else line[: _between_numbers(line[:_LINE_START])]
            starts.append(start)
            size += 0 if start.startswith(b"#") else len(start)
            if size > _SAMPLE:
                break
        if size > _SAMPLE:
            break
        within_line = not piece.endswith(b"\n")
    return decode(b"\n".join(starts), "The file", ModelError).split("\n")


@dataclass(frozen=True)
class _Framing:
    """What surrounds the numbers."""

    skipped_lines: int = 0
    index: re.Pattern[bytes] | None = None
    """Matches the row label that starts each line."""
    decimal_comma: bool = False
    note: str = ""


def _find_framing(raw: list[str]) -> _Framing:
    plain = undecorated("\n".join(raw)).split("\n")
    filled = [number for number, line in enumerate(plain) if tokens(line)]
    titles = list(takewhile(lambda number: _is_title(raw[number], plain[number]), filled))
    body = [raw[number] for number in filled[len(titles) :]]
    if not body:
        return _Framing()
    skipped, header = filled[len(titles)], raw[titles[-1]] if titles else ""
    notes = [f"The numbers were read from line {skipped + 1} on, below a title or header."] if titles else []
    if not _lacks_first_value(header, body) and _is_numbered_header(body):
        notes.append(f"Line {skipped + 1} was read as pandas's header; if its numbers are parameters, write 0 as 0.0.")
        skipped, header = skipped + 1, body.pop(0)
    if _lacks_first_value(header, body):
        raise ModelError(f"Line {skipped + 1} has a row label, but its value is empty.")
    if index := _index(header, body):
        body = [index.sub(b"", line.encode()).decode() for line in body]
        notes.append("The first column was read as row labels.")
    if decimal_comma := _has_decimal_commas("" if index else header, "\n".join(body)):
        notes.append("Its commas were read as decimal commas.")
    return _Framing(skipped, index, decimal_comma, " ".join(notes))


def _is_value(token: str) -> bool:
    """Whether a token is meant as a number, even if it is a damaged one."""
    return NUMBER.match(token) is not None and not _DATE_OR_TIME.fullmatch(token)


def _is_title(raw: str, plain: str) -> bool:
    """A line of words, in which any number is outweighed, is a title or a header."""
    cells = tokens(plain)
    values = sum(map(_is_value, cells))
    if (any if len(cells) < 3 else all)(map(_NOT_FINITE.fullmatch, cells)):
        return False
    is_call = "(" in raw[:12]
    return not values or (len(cells) > 2 * values and not _is_value(cells[0]) and not is_call)


def _lacks_first_value(header: str, body: list[str]) -> bool:
    """Whether the header has two columns, but the first row ends after its number. That is pandas's NaN."""
    row = re.fullmatch(r"[01]([,;\t]) *", body[0])
    if not row:
        return False
    names = header.split(row[1])
    return len(names) == 2 and names[1].strip() != "" and not names[1].startswith(" ")


def _is_numbered_header(lines: list[str]) -> bool:
    """pandas names columns 0, 1, 2 and so on, and writes every float with a point or an exponent."""
    header, *rows = lines
    names = [name.strip('"') for name in tokens(header) if name != '""']
    if not rows or names != [str(number) for number in range(len(names))]:
        return False
    if _STARTS_EMPTY.match(header):
        return not _STARTS_EMPTY.match(rows[0])
    has_decimal_commas = not any("." in row for row in rows) and (len(names) == 1 or re.search("[;\t]", header))
    cells = re.split(r"[;\s]+" if has_decimal_commas else r"[,;\s]+", "\n".join(rows))
    return all(re.search("[.,eE]", cell) for cell in cells if cell)


def _index(header: str, body: list[str]) -> re.Pattern[bytes] | None:
    """Return a pattern for the first cell of each line, if it holds a row label or is an empty margin."""
    separator = next((mark for mark in ";\t," if mark in body[0].rstrip(";\t, ")), " ")
    is_margin = len(body) > 1 and all(line.startswith(separator) for line in body) and separator in ",;"
    if is_margin and not _STARTS_EMPTY.match(header):
        return re.compile(rb"(?m)^" + separator.encode())
    if (separator != " " and _STARTS_EMPTY.match(header)) or _is_counted(header, body, separator):
        return re.compile(_FIRST_CELL % (separator.encode(), separator.encode()))
    return None


def _is_counted(header: str, body: list[str], separator: str) -> bool:
    """Whether each line is a row number and one value."""
    rows = [re.split(f"{separator}+", line.replace('"', "").strip(";\t, ")) for line in body]
    if len(rows) < 3 or any(len(row) != 2 for row in rows) or not counts_rows([row[0] for row in rows]):
        return False
    if separator != "," or not all(_COMMA_NUMBER.fullmatch(line.strip()) for line in body):
        return True
    if not header:
        raise ModelError(
            f"Lines such as {excerpt(body[1].strip())} could be a row number and a value, or a decimal comma. "
            "Save the values alone, with decimal points."
        )
    return "," in header


def _has_decimal_commas(header: str, text: str) -> bool:
    """Whether every comma is between digits, and no number has two. Programs print lists with points."""
    if re.fullmatch(r"[^,;\t]+,[^,;\s][^,;\t]*", header) and not re.search(r"[;\t]", text):
        return False  # It names two columns.
    words = undecorated(text).replace(";", " ").split()
    is_list = re.search(r"(?m)^[^#\n]*?(\[(?!\d+\] )|[({])", text) is not None
    has_commas = any("," in word for word in words)
    return len(words) > 1 and has_commas and not is_list and all(map(_COMMA_NUMBER.fullmatch, words))
