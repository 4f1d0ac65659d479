"""The one strict reader of numbers in text. It blanks out what printing adds, and refuses whatever else is left."""

import io
import re

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.base.text import NUMBER, decode, plain_notation
from flatnet.base.wording import excerpt

_PLAIN = b"0123456789+-.eE,; \t\r\n"
_TO_LINES = bytes.maketrans(b",; \t\r", b"\n" * 5)
_ARROW_PAYS = 2**18  # Bytes. Below this, importing pyarrow takes longer than the parsing it would save.

_DECORATION = re.compile(
    r"""
      \#(?!N/A|[A-Z/0]+[!?]).*                                     # a comment, but not a spreadsheet's #N/A or #REF!
    | ^[ \t]*(?:%|//).*
    | ^[ \t]*\[\d+,?\](?=[ \t]+[-\d])                              # R's [1]
    | (?:,[ \t]*)?\b(?:dtype|device|grad_fn|requires_grad|shape|weak_type)=(?:<\w+>|\([\d, ]*\)|[\w.:'"<>]+)
    | \b(?:(?:np|numpy|torch|tf|jnp)\.)?(?:[aA]rray|[tT]ensor|float(?:16|32|64)|int(?:32|64)|c)\(
    | ^[A-Za-z_][\w.$]*[ \t]*(?:=|<-)                              # weights =
    | Parameter\ containing:
    | ^(?:Name:\ .*,\ )?dtype:\ \w+$                              # below a printed pandas Series
    | ^\d+-element\ Vector\{\w+\}:$ | \bFloat(?:16|32|64)(?=\[)      # Julia
    """,
    re.VERBOSE | re.MULTILINE,
)
_TO_SPACES = str.maketrans(dict.fromkeys("[]{}\"'\N{NO-BREAK SPACE}\x0c", " "))
# Accountants write a negative number as (0.5), so those brackets stay, to be refused.
_BRACKET = re.compile(r"(\(\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?\))|[()]")
# In a file of commas, a spreadsheet quotes the numbers that have a decimal comma.
_QUOTED_COMMA = re.compile(r'"([-+\N{MINUS SIGN}]?\d+),(\d+(?:[eE][-+]?\d+)?)"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_GAP = re.compile(r"(?:^|[,;])[ \t]*[,;][ \t]*[-+.\d]", re.MULTILINE)


def with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def undecorated(text: str) -> str:
    """Leave numbers, separators and anything that is not understood, each on the line where it was."""
    text = _QUOTED_COMMA.sub(r"\1.\2", _DECORATION.sub(" ", text))
    return plain_notation(_BRACKET.sub(lambda mark: mark[1] or " ", text).translate(_TO_SPACES))


def tokens(line: str) -> list[str]:
    return [token for token in re.split(r"[,; \t]+", line) if token]


def parse_numbers(data: bytes, first_line: int = 1, *, decimal_comma: bool = False) -> Array:
    """Read every number in a piece of text that begins on ``first_line`` of its file."""
    data = with_line_feeds(data)
    if decimal_comma or data.translate(None, _PLAIN):
        text = undecorated(decode(data, "The file", ModelError, first_line))
        if decimal_comma:
            _refuse(re.search(r"\d{0,20}\.\d+", text), text, first_line, "has a decimal point, among decimal commas")
            text = _DECIMAL_COMMA.sub(".", text)
        data = text.encode()
        if data.translate(None, _PLAIN):
            raise _first_bad_token(data, first_line)
    _check_separators(data, first_line)
    try:
        values = _convert(data.translate(_TO_LINES))
    except ValueError:
        raise _first_bad_token(data, first_line) from None
    if not np.isfinite(values).all():
        raise _first_bad_token(data, first_line)
    return values


def _convert(lines: bytes) -> Array:
    if len(lines) < _ARROW_PAYS:
        return np.array([float(token) for token in lines.split()])
    import pyarrow as pa
    from pyarrow import csv

    table = csv.read_csv(
        io.BytesIO(lines),
        csv.ReadOptions(column_names=["value"], use_threads=False, block_size=len(lines) + 1),
        csv.ParseOptions(quote_char=False),
        csv.ConvertOptions(column_types={"value": pa.float64()}, null_values=[]),
    )
    return np.concatenate([np.empty(0), *(np.from_dlpack(chunk) for chunk in table[0].chunks if len(chunk))])


def _check_separators(data: bytes, first_line: int) -> None:
    if b"," not in data and b";" not in data:
        return
    codes = np.frombuffer(b"\n" + data.translate(bytes.maketrans(b";", b","), b" \t"), np.uint8)
    commas = codes == ord(",")
    if (commas[1:] & (commas[:-1] | (codes[:-1] == ord("\n")))).any():
        text = data.decode()
        _refuse(_GAP.search(text), text, first_line, "has an empty cell before a number")
    if b"," in data and b";" in data and b"." in data:
        text = data.decode()
        mixed = re.search(r"(?:^|;)[ \t]*-?\d+,\d+[ \t]*(?:;|$)", text, re.MULTILINE)
        _refuse(mixed, text, first_line, "has a decimal comma, among decimal points")


def _refuse(match: re.Match[str] | None, text: str, first_line: int, fault: str) -> None:
    if match:
        line = first_line + text.count("\n", 0, match.end() - 1)
        raise ModelError(f"Line {line} {fault} (at {excerpt(match[0].strip())}).")


def _first_bad_token(data: bytes, first_line: int) -> ModelError:
    for line, content in enumerate(data.splitlines(), first_line):
        for token in tokens(content.decode()):
            if any(mark in token for mark in ("...", "\N{HORIZONTAL ELLIPSIS}", "\N{VERTICAL ELLIPSIS}")):
                return ModelError(
                    f"Line {line} has '...': the list was cut short when it was printed, and the values are gone. "
                    "Save it whole, for example with np.savetxt(path, values) or np.save(path, values)."
                )
            if token.lower().lstrip("+-") in ("nan", "inf", "infinity") or (
                NUMBER.fullmatch(token) and not np.isfinite(float(token))
            ):
                return ModelError(f"Line {line} has {excerpt(token)}, but every parameter must be finite.")
            if not NUMBER.fullmatch(token):
                return ModelError(f"Line {line} has {excerpt(token)}, where a number was expected.")
    return ModelError(f"Line {first_line} or one soon after cannot be read as numbers.")


def whole_numbers(numbers: Array, count: int, meaning: str) -> list[int]:
    """Take the counts that open a file's header."""
    head = numbers[:count]
    if len(head) != count or (head < 0).any() or (head % 1).any():
        raise ModelError(f"Expected {count} whole numbers for {meaning}, but found {excerpt(head[:12].tolist(), 80)}.")
    return [int(number) for number in head]
