"""Read what ``torch.save`` wrote as data, without PyTorch: a pickle, and the bytes of each tensor's storage."""

import io
import math
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import flatnet

_MAGIC = 0x1950A86A20F9469CFC6C
"""The first pickle in a file from before PyTorch 1.6."""
_STORAGES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Bool": "bool",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
}
_LATER_DTYPES = ("uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
_TENSORS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3")
_PARAMETERS = ("_rebuild_parameter", "_rebuild_parameter_with_state")


class SavedFile(NamedTuple):
    contents: Any
    """Plain values, and a `flatnet.Record` for each tensor and any other object."""
    storage: Callable[[str], bytes]
    limit: flatnet.limits.Limit

    def array(self, record: flatnet.Record) -> NDArray[Any] | None:
        """Return a dense tensor's values, or None for any other record. Floats of under 32 bits become float32."""
        if record.module != "torch._utils" or not record.arguments:
            return None
        if record.name in _PARAMETERS:
            return self.array(record.arguments[0])
        if record.name not in _TENSORS:
            return None
        storage, offset, shape, strides, *others = record.arguments
        kind, key, is_view = _storage_of(storage)
        dtype = _dtype(others[2].name if record.name.endswith("v3") else _STORAGES.get(kind, kind))
        if is_view or any(isinstance(each, dict) and any(each.values()) for each in others[2:]):
            raise flatnet.UnsupportedError("It has a negated tensor, or a view as PyTorch saved one before 0.4.")
        # A stride of 0 lets a few bytes stand for any number of values. NumPy checks that all lie within the storage.
        self.limit.check(math.prod(map(int, shape)) * dtype.itemsize, "A tensor")
        steps = [int(stride) * dtype.itemsize for stride in strides]
        values = np.ndarray(shape, dtype, self.storage(key), int(offset) * dtype.itemsize, steps)
        return values.astype(np.float32) if "float" in dtype.name and dtype.itemsize < 4 else values


def _storage_of(reference: flatnet.Record) -> tuple[str, str, bool]:
    """Return the kind of a storage, its key, and whether it is only part of what that key holds."""
    ((_, kind, key, _, _, *view),) = reference.arguments or ()
    return kind.name.removesuffix("Storage"), str(key), any(view)


def _dtype(name: str) -> np.dtype[Any]:
    if name not in (*_STORAGES.values(), *_LATER_DTYPES):
        raise flatnet.UnsupportedError(f"It has a tensor of the type {name:.40}, but flatnet reads real numbers.")
    return np.dtype(getattr(ml_dtypes, name, name))


def read_saved(data: bytes) -> SavedFile:
    limit = flatnet.limits.unpacked_bytes(len(data))
    return SavedFile(*(_from_archive(data) if data.startswith(b"PK") else _from_stream(io.BytesIO(data))), limit)


def _from_archive(data: bytes) -> tuple[Any, Callable[[str], bytes]]:
    """flatnet has already held the archive to its limit."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    entries = {name.partition("/")[2]: name for name in archive.namelist()}

    @cache
    def entry(name: str) -> bytes:
        try:
            return archive.read(entries[name])
        except (zlib.error, EOFError, OSError, RuntimeError) as error:
            raise zipfile.BadZipFile(str(error)) from None

    if "byteorder" in entries and entry("byteorder") != b"little":
        raise flatnet.UnsupportedError("It was saved on a big-endian machine. Load it in PyTorch, and save it again.")
    return flatnet.read_pickle(entry("data.pkl")), lambda key: entry(f"data/{key}")


def _from_stream(stream: io.BytesIO) -> tuple[Any, Callable[[str], bytes]]:
    """Five pickles, of which the last lists the storages. Each of those follows, after its number of values."""
    if flatnet.read_pickle(stream) != _MAGIC:
        raise flatnet.ModelError("It is a plain pickle, and no PyTorch file.")
    _, _, contents, keys = (flatnet.read_pickle(stream) for _ in range(4))
    kinds = {key: kind for kind, key, _ in map(_storage_of, _references(contents))}
    storages = {}
    for key in map(str, keys):
        count = int.from_bytes(stream.read(8), "little")
        storages[key] = stream.read(count * _dtype(_STORAGES.get(kinds[key], kinds[key])).itemsize)
    return contents, storages.__getitem__


def _references(node: Any) -> list[flatnet.Record]:
    if isinstance(node, flatnet.Record):
        is_storage = node.name == "persistent_id" and (node.arguments or ())[0][0] == "storage"
        return [node] if is_storage else _references([node.arguments, node.state, node.entries])
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list | tuple) else ()
    return [each for child in children for each in _references(child)]
