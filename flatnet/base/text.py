"""Text, and the numbers and JSON in it."""

import json
import re
from collections import Counter
from typing import Any

import numpy as np
import orjson

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import FlatnetError
from flatnet.base.wording import excerpt

BOM = b"\xef\xbb\xbf"
NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_FORTRAN_EXPONENT = re.compile(r"(?<=[0-9.])[dD](?=[-+]?[0-9])")
# Julia always prints a point. Without one, 12f3 is as likely to be hexadecimal or a name.
_JULIA_EXPONENT = re.compile(r"(\.[0-9]+)f(-?[0-9]+)(?![\w.])")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")


def is_text(head: bytes) -> bool:
    return not _CONTROL.search(head)


def refuse_lfs_pointer(head: bytes, name: str, error: type[FlatnetError]) -> None:
    if head.startswith(b"version https://git-lfs.github.com/spec/"):
        raise error(f"{name} is only a Git LFS pointer. Fetch the real file with git lfs pull, or download it.")


def decode(data: bytes, name: str, error: type[FlatnetError], first_line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        line = first_line + data.count(b"\n", 0, cause.start)
        raise error(f"{name} is not UTF-8 text (line {line}). Save it again with the encoding UTF-8.") from None


def plain_notation(text: str) -> str:
    """Rewrite a typeset minus, Fortran's ``1.0D-3`` and Julia's ``1.0f-3`` as Python reads them."""
    text = _FORTRAN_EXPONENT.sub("e", text.replace("\N{MINUS SIGN}", "-"))
    return _JULIA_EXPONENT.sub(r"\1e\2", text) if "f" in text else text


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    return int(np.count_nonzero(codes == ord("\n")) or np.count_nonzero(codes == ord("\r")))


def counts_rows(labels: list[str]) -> bool:
    """Whether the labels are row numbers, from 0 or from 1."""
    return any(labels == [str(start + place) for place in range(len(labels))] for start in (0, 1))


def parse_json(text: str, name: str, error: type[FlatnetError], first_line: int = 1) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        if len(fields) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise error(f"{name} has the field {excerpt(key)} twice. Remove one.")
        return fields

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as cause:
        place = f"line {first_line + cause.lineno - 1}, column {cause.colno}"
        raise error(f"{name}, {place}: this is not valid JSON ({cause.msg}).") from None
    except RecursionError:
        raise limits.JSON_DEPTH.exceeded(name) from None
    except FlatnetError:
        raise
    except ValueError:
        raise error(f"{name} holds an integer with too many digits.") from None


def json_numbers(values: Array) -> bytes:
    """Write an array as JSON, each number as the shortest that reads back exactly. NaN and infinity become null."""
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
