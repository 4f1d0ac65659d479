"""Turn the records of NumPy's arrays and pandas's lists of names back into values, and hold the whole to its limits.

Arrays are made from their bytes. None of a file's state is handed to NumPy's own unpickling code.
"""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array, DType
from flatnet.base.errors import LimitError
from flatnet.importing.pickles.record import Record

_VALUE_BYTES = 64  # About what Python needs for one small object.
_HAS_OBJECTS = 1  # Among the flags of a dtype.


def rebuilt(tree: Any, limit: limits.Limit) -> Any:
    return _Walk(limit).visit(tree, 0).value


class _Visited(NamedTuple):
    value: Any
    size: int
    """Its bytes, with each shared part counted wherever it is referred to. That is the work of going through it."""
    height: int = 0


class _Walk:
    def __init__(self, limit: limits.Limit) -> None:
        self.limit = limit
        self.visited: dict[int, _Visited | None] = {}
        """By identity. None while its parts are being visited."""

    def visit(self, node: Any, depth: int) -> _Visited:
        if not isinstance(node, list | tuple | dict | Record):
            if isinstance(node, int) and node.bit_length() > 1000:  # Too long even to print.
                node = Record("builtins", "int", ())
            return _Visited(node, _VALUE_BYTES + (len(node) if isinstance(node, str | bytes | bytearray) else 0))
        if id(node) not in self.visited:
            limits.PICKLE_DEPTH.check(depth, "The pickle")
            self.visited[id(node)] = None
            self.visited[id(node)] = self._from_parts(node, depth)
        if (found := self.visited[id(node)]) is None:
            raise LimitError("The pickle has an object that holds itself, so its references have no end.")
        limits.PICKLE_DEPTH.check(depth + found.height, "The pickle")
        return found

    def _from_parts(self, node: list[Any] | tuple[Any, ...] | dict[Any, Any] | Record, depth: int) -> _Visited:
        children = [node.arguments, node.state, node.entries] if isinstance(node, Record) else list(node)
        children += node.values() if isinstance(node, dict) else ()
        parts = [self.visit(child, depth + 1) for child in children]
        size = _VALUE_BYTES + sum(part.size for part in parts)
        self.limit.check(size, "The pickle, with its shared references written out,")
        values = [part.value for part in parts]
        value: Any
        if isinstance(node, Record):
            value = _as_value(Record(node.module, node.name, *values))
        elif isinstance(node, dict):
            value = dict(zip(values[: len(node)], values[len(node) :], strict=True))
        else:
            value = type(node)(values)
        return _Visited(value, size, 1 + max((part.height for part in parts), default=0))


def _as_value(record: Record) -> Any:
    if (record.package, record.name) == ("pandas", "NA"):
        return None
    maker = _MAKERS.get((record.package, record.name)) if record.arguments is not None else None
    value = None if maker is None else maker(record, *record.arguments or ())
    return record if value is None else value


def byte_count(dtype: Any, shape: Any) -> int | None:
    """The length of an array's data, or None if it holds objects."""
    code, state = _code(dtype), dtype.state
    if code[0] == "O" or (code[0] == "V" and state[7] & _HAS_OBJECTS):
        return None
    return int(code[1:]) * (4 if code[0] == "U" else 1) * _count(shape)


def _code(dtype: Any) -> str:
    code = dtype.arguments[0] if isinstance(dtype, Record) and dtype.arguments else None
    if not (isinstance(code, str) and re.fullmatch(r"[a-zA-Z][0-9]{1,8}", code)):
        raise ValueError("an array has no dtype")
    return code


def _dtype(record: Any) -> DType | None:
    """None for what no model computes with, such as dates and structures."""
    code, order = _code(record), record.state[1]
    if code[0] == "O":
        return np.dtype(object)
    is_wanted = re.fullmatch(r"b1|[iu][1248]|f[248]|U[1-9]\d*", code) and order in ("<", ">", "|")
    return np.dtype(order + code) if is_wanted else None


def _count(shape: Any) -> int:
    if not (isinstance(shape, tuple) and len(shape) <= 32 and all(type(n) is int and n >= 0 for n in shape)):
        raise ValueError("an array has no shape")
    return math.prod(shape)


def _array(contents: Any, dtype_record: Any, shape: Any, *, by_column: bool = False) -> Array | None:
    dtype, count = _dtype(dtype_record), _count(shape)
    if dtype is None or (not count and sum(shape) > 2**16):  # An empty array's extents cost a file nothing.
        return None
    if dtype.hasobject:  # NumPy lists these row by row, whatever their order in memory.
        return np.fromiter(list.copy(contents), object).reshape(shape)
    data = contents.encode("latin-1") if isinstance(contents, str) else contents  # Python 2 has no other bytes.
    if len(data) != count * dtype.itemsize:
        raise ValueError(f"an array has {len(data):,} bytes, but needs {count * dtype.itemsize:,}")
    if dtype.kind == "U" and np.frombuffer(data, dtype.str[0] + "u4").max(initial=0) > 0x10FFFF:
        raise ValueError("an array's text is not Unicode")
    values = np.frombuffer(data, dtype).reshape(shape, order="F" if by_column else "C")
    return values if dtype.isnative else values.astype(dtype.newbyteorder("="))


def _from_state(record: Record, *_: Any) -> Array | None:
    *_, shape, dtype, by_column, contents = record.state
    return _array(contents, dtype, shape, by_column=by_column is True)


def _from_buffer(_: Record, data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Array | None:
    array = _array(data, dtype, shape, by_column=order == "F")
    return array if array is None or axes is None else array.transpose(axes)


def _from_joblib(wrapper: Record) -> Any:
    contents, dtype, shape, order = (wrapper.state[key] for key in ("contents", "dtype", "shape", "order"))
    return _array(contents, dtype, shape, by_column=order == "F") if isinstance(contents, bytes) else contents


def _scalar(_: Record, dtype: Any, data: Any) -> Any:
    if _code(dtype) == "U0":
        return ""
    array = _array(data, dtype, ())
    return None if array is None else array.item()


def _bytes(_: Record, given: Any = b"", encoding: Any = None) -> bytes | None:
    """Protocols 0 to 2 spell bytes as text to be encoded."""
    if isinstance(given, str) and encoding in ("latin1", "latin-1"):
        return given.encode("latin-1")
    return bytes(given) if isinstance(given, bytes | bytearray) else None


def _index(_: Record, kind: Any, fields: Any) -> Array | None:
    data = dict(fields).get("data")
    return data if isinstance(data, np.ndarray) else None


def _arrow_strings(record: Record) -> Array | None:
    """pandas 3 keeps text as Arrow does: all the bytes in one buffer, and where each cell starts in another."""
    array = dict(record.state).get("_pa_array")
    if not (isinstance(array, Record) and array.name == "_restore_array" and array.arguments):
        return None
    kind, length, nulls, first, (_, offsets, data), *_ = array.arguments[0]
    if nulls or not isinstance(kind, Record) or kind.arguments != ("large_string",) or not isinstance(data, bytes):
        return None
    starts = np.frombuffer(offsets, "<i8")[first : first + length + 1]
    if len(starts) != length + 1 or (np.diff(starts, prepend=0) < 0).any():
        raise ValueError("a list of names is out of order")
    return np.array([data[start:stop].decode() for start, stop in pairwise(starts)], object)


_MAKERS: dict[tuple[str, str], Callable[..., Any]] = {
    ("numpy", "_reconstruct"): _from_state,
    ("numpy", "_frombuffer"): _from_buffer,
    ("numpy", "scalar"): _scalar,
    ("joblib", "NumpyArrayWrapper"): _from_joblib,
    ("sklearn", "NumpyArrayWrapper"): _from_joblib,  # It once shipped joblib.
    ("_codecs", "encode"): _bytes,
    **{(module, name): _bytes for module in ("builtins", "__builtin__") for name in ("bytes", "bytearray")},
    **{("collections", name): lambda record, *_: record.entries for name in ("OrderedDict", "defaultdict")},
    ("pandas", "_new_Index"): _index,
    ("pandas", "__pyx_unpickle_NDArrayBacked"): lambda record, *_: record.state[1] if _holds_text(record) else None,
    ("pandas", "ArrowStringArray"): _arrow_strings,
    ("pyarrow", "py_buffer"): _bytes,
}


def _holds_text(record: Record) -> bool:
    return any(isinstance(each, Record) and each.name == "StringArray" for each in record.arguments or ())
