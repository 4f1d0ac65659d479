"""A file that is kept as an array of bytes in C or C++, which is how Arduino projects ship a TFLite model."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from flatnet.base.errors import ModelError
from flatnet.base.wording import excerpt

_HEAD = 512
_PIECE = 2**18

# A string may hold what looks like a comment, and the other way round, so one pattern finds both.
_COMMENT_OR_STRING = re.compile(r'//(?:\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*+"?', re.DOTALL)
_SWITCHED_OFF = re.compile(
    r"^[ \t]*+#[ \t]*+if[ \t]++0[ \t\r]*+(?:\n(?![ \t]*+#[ \t]*+(?:if|el|endif))[^\n]*+)*+", re.M
)
# Attributes such as PROGMEM or __attribute__((section(".rodata"))) may come before the name, or after it.
_ATTRIBUTES = r'[\w\s(),"]{0,200}'
_DECLARATION = re.compile(
    r"\b(?:char|u?int8_t|byte)\b(?:"
    rf"{_ATTRIBUTES}?\b(?P<name>\w++)\s*+(?:alignas\(\w++\)\s*+)?\[(?P<size>[^\]\[;]{{0,80}})\]"
    r"|\s*+,\s*+(?P<array_size>\w++)\s*+>\s*+(?P<array_name>\w++)"  # The end of a std::array's type.
    rf")(?:{_ATTRIBUTES}+=)?\s*+\{{(?:\s*+\{{)?"
)
_LENGTH = re.compile(r"\b(\w+?)_(?:len|length|size)\b\s*+=?\s*+([1-9][0-9]{0,11})[uUlL]*+(?=\s*+[;\n])", re.IGNORECASE)
_INTEGER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]{1,8})|(0[0-7]{0,8})|([1-9][0-9]{0,8}))[uU]?")


class ByteArray(NamedTuple):
    name: str
    line: int
    body: str
    """The text between its braces."""
    lengths: set[int]
    """All that the file says of how long it is."""

    def head(self) -> bytes:
        """Its first bytes, as far as they can be read."""
        values = (_byte(cell.strip()) for cell in self.body.split(",", _HEAD)[:_HEAD])
        return bytes(value or 0 for value in takewhile(lambda value: value is not None, values))

    def contents(self) -> bytes:
        contents, body = bytearray(), self.body.rstrip().removesuffix(",") + ","
        start = 0
        while start < len(body):  # A list of all the cells at once would take many times the file's size.
            stop = body.index(",", min(start + _PIECE, len(body) - 1))
            cells = body[start:stop].split(",")
            values = {cell: value for cell in set(cells) if (value := _byte(cell.strip())) is not None}
            if len(values) < len(set(cells)):
                place = next(place for place, cell in enumerate(cells) if cell not in values)
                before = body[:start] + ",".join(cells[: place + 1]).removesuffix(cells[place].lstrip())
                raise ModelError(
                    f"Line {self.line + before.count('\n')} has {excerpt(cells[place].strip())} in the array "
                    f"{self.name:.80}, where one byte was expected, such as 0x1c or 28."
                )
            contents.extend(map(values.__getitem__, cells))
            start = stop + 1
        if wrong := self.lengths - {len(contents)}:
            raise ModelError(
                f"The array {self.name:.80} has {len(contents):,} bytes, but the file gives its length as "
                f"{min(wrong):,}. Write it again from the model, as with xxd -i."
            )
        return bytes(contents)


def byte_arrays(data: bytes) -> Iterator[ByteArray]:
    """Only comments can be other than ASCII, so their encoding does not matter."""
    text = _COMMENT_OR_STRING.sub(_blanked, data.decode(errors="replace"))
    text = _SWITCHED_OFF.sub(_blanked, text)
    lengths = {name.lower(): int(length) for name, length in _LENGTH.findall(re.sub(r"\{[^{}]*+\}", "", text) + "\n")}
    line, place = 1, 0
    while found := _DECLARATION.search(text, place):
        name, size = found["name"] or found["array_name"], (found["size"] or found["array_size"] or "").strip()
        end = text.find("}", found.end())
        line += text.count("\n", place, found.end())
        if end < 0:
            raise ModelError(f"The array {name:.80} on line {line} never ends: the file is cut short.")
        stated = {lengths.get(name.lower()), int(size) if re.fullmatch("[1-9][0-9]*", size) else None}
        yield ByteArray(name, line, text[found.end() : end], set(filter(None, stated)))
        line, place = line + text.count("\n", found.end(), end), end


def _blanked(found: re.Match[str]) -> str:
    return ('""' if found[0].startswith('"') else " ") + "\n" * found[0].count("\n")


def _byte(text: str) -> int | None:
    if not (found := _INTEGER.fullmatch(text)):
        return None
    sign, hexadecimal, octal, decimal = found.groups()
    value = (int(hexadecimal, 16) if hexadecimal else int(octal, 8) if octal else int(decimal)) * (-1 if sign else 1)
    return value % 256 if -128 <= value < 256 else None
