"""Check the frame of a MAT-file of version 5 to 7. SciPy's compiled reader trusts it, and crashes if it is damaged."""

import math
import struct
import zlib
from collections.abc import Iterator

from flatnet.base import limits
from flatnet.base.errors import ModelError

_HEADER = 128
_MATRIX, _COMPRESSED = 14, 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_NUMERIC = range(6, 16)
_COMPLEX = 0x800
# The plain elements that open a matrix of each class: flags, dimensions, name and what the class adds.
_OPENING = {_CELL: 3, _STRUCT: 5, _OBJECT: 6, _CHAR: 4, _SPARSE: 6, _FUNCTION: 3, _OPAQUE: 4}
_OPENING |= dict.fromkeys(_NUMERIC, 4)


def check_structure(data: bytes) -> None:
    if 0 in data[:4]:  # Version 4, which SciPy reads in Python.
        return
    order = "<" if data[_HEADER - 2 : _HEADER] == b"IM" else ">"
    limit, unpacked = limits.unpacked_bytes(len(data)), 0
    try:
        for kind, body in _elements(memoryview(data)[_HEADER:], order, padded=False):
            if kind == _COMPRESSED:
                inflated = zlib.decompressobj().decompress(body, limit.most - unpacked + 1)
                unpacked += len(inflated)
                limit.check(unpacked, "The file")
                kind, body = next(_elements(memoryview(inflated), order), (0, body))
            _require(kind == _MATRIX and len(body) > 0)
            _check_matrix(body, order, 0)
    except struct.error, zlib.error:
        _require(False)


def _require(condition: bool) -> None:
    if not condition:
        raise ModelError("This is not a readable .mat file: it is cut short or damaged.")


def _elements(data: memoryview, order: str, *, padded: bool = True) -> Iterator[tuple[int, memoryview]]:
    start = 0
    while start < len(data):
        kind, length = struct.unpack_from(f"{order}II", data, start)
        if kind >> 16:  # Up to four bytes fit within the tag itself.
            _require(kind >> 16 <= 4 and kind & 0xFFFF in _PLAIN_TYPES)
            yield kind & 0xFFFF, data[start + 4 : start + 4 + (kind >> 16)]
            start += 8
        else:
            _require(start + 8 + length <= len(data))
            yield kind, data[start + 8 : start + 8 + length]
            start += 8 + length + (-length % 8 if padded else 0)


def _check_matrix(body: memoryview, order: str, depth: int) -> None:
    limits.JSON_DEPTH.check(depth, "The file")
    elements = list(_elements(body, order))
    if not elements:
        return
    flags, _ = struct.unpack(f"{order}II", elements[0][1])
    kind = flags & 0xFF
    _require(kind in _OPENING)
    opening = _OPENING[kind] + bool(flags & _COMPLEX and (kind in _NUMERIC or kind == _SPARSE))
    plain, inner = elements[:opening], elements[opening:]
    _require(len(plain) == opening and all(each in _PLAIN_TYPES for each, _ in plain))
    _require(len(inner) == _inner_count(kind, [part for _, part in plain], len(body), order))
    for each, part in inner:
        _require(each == _MATRIX)
        _check_matrix(part, order, depth + 1)


def _inner_count(kind: int, plain: list[memoryview], length: int, order: str) -> int:
    """How many matrices a matrix of ``length`` bytes says that it holds."""
    if kind in (_FUNCTION, _OPAQUE):
        return 1
    _require(8 <= len(plain[1]) <= 4 * 32)
    size = math.prod(extent for (extent,) in struct.iter_unpack(f"{order}I", plain[1]))
    _require(size <= length or kind == _SPARSE)
    if kind in (_STRUCT, _OBJECT):
        (name_length,) = struct.unpack(f"{order}I", plain[-2])
        return int(size * (len(plain[-1]) // max(1, name_length)))
    return int(size) if kind == _CELL else 0
