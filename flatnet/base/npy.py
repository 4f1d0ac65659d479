"""NumPy's .npy layout, read without trusting its header and without unpickling."""

import math
import tokenize
import warnings
from typing import IO, NamedTuple

import numpy as np

from flatnet.base.arrays import Array, DType
from flatnet.base.errors import FlatnetError

MAGIC = b"\x93NUMPY"
_PIECE = 2**24


class Header(NamedTuple):
    shape: tuple[int, ...]
    by_column: bool
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def read_header(file: IO[bytes], length: int | None, name: str, error: type[FlatnetError]) -> Header:
    """Read the header of a file of ``length`` bytes, if that is known, and check that the file can keep its promise."""
    formats = np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            read = (
                formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
            )
            header = Header(*read(file))
    except (ValueError, TypeError, SyntaxError, IndexError, RecursionError, tokenize.TokenError) as cause:
        raise error(f"{name} is not a readable .npy file: {str(cause)[:200]}") from None
    if header.dtype.hasobject:
        raise error(f"{name} holds pickled objects, which flatnet never loads. Save plain numeric arrays instead.")
    if any(isinstance(extent, bool) or not 0 <= extent < 2**56 for extent in header.shape) or len(header.shape) > 32:
        raise error(f"{name} is not a readable .npy file: its shape is impossible.")
    if length is not None and header.size * header.dtype.itemsize != length - file.tell():
        raise error(
            f"{name} promises {header.size * header.dtype.itemsize:,} bytes of data for shape {header.shape}, "
            f"but holds {length - file.tell():,}. It is cut short or damaged, or holds more than one array."
        )
    return header


def holds_numbers(header: Header) -> bool:
    return header.dtype.kind in "biuf" and not header.dtype.shape


def read_values(file: IO[bytes], count: int, dtype: DType, name: str, error: type[FlatnetError]) -> Array:
    values = np.empty(count, dtype)
    space = values.view(np.uint8)
    for start in range(0, len(space), _PIECE):
        piece = space[start : start + _PIECE]
        if file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
            raise error(f"{name} ends before all the data that its header promises.")
    return values


def read_array(file: IO[bytes], header: Header, name: str, error: type[FlatnetError]) -> Array:
    values = read_values(file, header.size, header.dtype, name, error)
    return values.reshape(header.shape, order="F" if header.by_column else "C") if header.size else values


def write_header(file: IO[bytes], shape: tuple[int, ...], dtype: DType) -> None:
    """NumPy pads the header, so that one with more rows can later take its place."""
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
