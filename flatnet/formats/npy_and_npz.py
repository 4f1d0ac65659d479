"""What NumPy writes: .npy and .npz."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from flatnet.base import limits, npy
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.interfaces.format import Arrays, Format


class NpyFormat(Format):
    name = "npy"
    description = "One NumPy array"
    suffixes = (".npy",)

    def recognises(self, head: bytes) -> bool:
        return head.startswith(npy.MAGIC)

    def read(self, path: Path, output: str | None = None) -> Arrays:
        with path.open("rb") as file:
            header = npy.read_header(file, path.stat().st_size, "The file", ModelError)
            if not npy.holds_numbers(header):
                raise ModelError(f"The array holds {header.dtype}, but real numbers were expected.")
            limits.PARAMETERS.check(header.size, "The array")
            return Arrays({"": npy.read_array(file, header, "The file", ModelError)})

    def write_flat(self, params: Array, path: Path) -> None:
        with path.open("wb") as file:
            npy.write_header(file, params.shape, params.dtype)
            file.write(params.data)


class NpzFormat(Format):
    name = "npz"
    description = "Several NumPy arrays"
    suffixes = (".npz",)

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"PK\x03\x04") and b".npy" in head[30:300]

    def read(self, path: Path, output: str | None = None) -> Arrays:
        named, words = {}, False
        try:
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist():
                    name = member.filename.removesuffix(".npy")
                    with archive.open(member) as file:
                        header = npy.read_header(file, member.file_size, f"Its entry {name}", ModelError)
                        if header.dtype.kind in "SU":
                            words |= "activ" in name.lower()
                        elif npy.holds_numbers(header):
                            named[name] = npy.read_array(file, header, f"Its entry {name}", ModelError)
                        else:
                            raise ModelError(f"Its entry {name} holds {header.dtype}, but real numbers were expected.")
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
            raise ModelError(f"This is not a readable .npz archive: {error}") from None
        return Arrays(named, ordered=True, mentions_activations=words)

    def write_flat(self, params: Array, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive, archive.open("params.npy", "w", force_zip64=True) as file:
            np.lib.format.write_array(file, params)
