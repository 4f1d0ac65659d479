"""Hugging Face's safetensors."""

from pathlib import Path

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.interfaces.format import Arrays, Format

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class SafetensorsFormat(Format):
    name = "safetensors"
    description = "Named tensors, or one flat tensor"
    suffixes = (".safetensors",)

    def recognises(self, head: bytes) -> bool:
        return head[4:10] == b'\0\0\0\0{"'

    def read(self, path: Path, output: str | None = None) -> Arrays:
        from safetensors import SafetensorError, deserialize

        try:
            tensors = deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
        except SafetensorError as error:
            raise ModelError(f"This is not a readable safetensors file: {error}") from None
        named = {name: _values(name, tensor["dtype"], tensor["data"]) for name, tensor in tensors}
        return Arrays(
            {name: named[name].reshape(tensor["shape"]) for name, tensor in sorted(tensors) if named[name].size}
        )

    def write_flat(self, params: Array, path: Path) -> None:
        from safetensors.numpy import save

        path.write_bytes(save({"params": params}))


def _values(name: str, dtype: str, data: bytes) -> Array:
    if dtype == "BF16":  # NumPy has no such type, but it is the upper half of a float32.
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if dtype not in _DTYPES:
        raise ModelError(f"The tensor {name} holds {dtype}, which flatnet does not read. Save it as float32.")
    return np.frombuffer(data, _DTYPES[dtype])
