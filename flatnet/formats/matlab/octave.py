"""Octave's default text files, which are often named .mat."""

import math
import re
from pathlib import Path

from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.text import count_lines
from flatnet.formats.numbers import parse_numbers
from flatnet.interfaces.format import Arrays, Format

_VARIABLE = re.compile(rb"^# name: *(\S+)\s+# type: *+(.*\S)", re.MULTILINE)
_ROWS_AND_COLUMNS = re.compile(rb"\s*# rows: *(\d{1,12})\s+# columns: *(\d{1,12})")
_DIMENSIONS = re.compile(rb"\s*# ndims: *\d+[ \r]*\n((?: +\d{1,12}){1,32})")


class OctaveFormat(Format):
    name = "octave"
    description = "Octave's text files"

    def recognises(self, head: bytes) -> bool:
        return _VARIABLE.search(head) is not None

    def read(self, path: Path, output: str | None = None) -> Arrays:
        preamble, *parts = _VARIABLE.split(path.read_bytes())
        named, line = {}, count_lines(preamble) + 2
        for label, kind, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            name, first_line, line = label.decode(errors="replace"), line, line + count_lines(body) + 1
            if kind.endswith(b"string"):
                continue
            if not re.fullmatch(rb"(global )?(float |u?int\d+ )?(matrix|scalar)|bool", kind):
                raise UnsupportedError(f"The variable {name} is a {kind.decode(errors='replace')}. Save it with -v7.")
            shape: tuple[int, ...] = ()
            if listed := _DIMENSIONS.match(body):  # This form lists its values column by column.
                shape, body, first_line = tuple(map(int, listed[1].split())), body[listed.end() :], first_line + 2
            elif stated := _ROWS_AND_COLUMNS.match(body):
                shape = int(stated[1]), int(stated[2])
            values = parse_numbers(body, first_line)
            if shape and values.size != math.prod(shape):
                raise ModelError(f"The variable {name} has shape {shape}, but holds {values.size} numbers.")
            if values.size:
                named[name] = values.reshape(shape or -1, order="F" if listed else "C")
        return Arrays(named, flatten="F")
