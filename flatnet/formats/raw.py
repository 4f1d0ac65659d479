"""The headerless bytes that NumPy's `tofile` and C's `fwrite` leave."""

from pathlib import Path

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, FLOAT64, Array, DType, cast
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.option_names import option
from flatnet.interfaces.format import Arrays, Format

_BY_SUFFIX = {".f32": FLOAT32, ".f64": FLOAT64}
_SAMPLE, _FEWEST_SAMPLES = 4096, 8


class RawFormat(Format):
    name = "raw"
    description = "Headerless little-endian float32 or float64"
    suffixes = (".bin", ".raw", ".f32", ".f64", ".dat")

    def read(self, path: Path, output: str | None = None) -> Arrays:
        length = path.stat().st_size
        if length % 4:
            raise ModelError(f"Its {length:,} bytes are no whole number of float32 or float64 values.")
        limits.PARAMETERS.check(length // 8, "The file")
        data = np.fromfile(path, np.uint8)
        dtypes = [FLOAT32] if length % 8 else _possible_dtypes(data, _BY_SUFFIX.get(path.suffix.lower()))
        # Where both readings are offered, the count that the sizes need chooses between them.
        readings = {dtype.name: data.view(dtype.newbyteorder("<")) for dtype in dtypes}
        return Arrays(readings, note=f"Its {length:,} bytes were read as headerless {' or '.join(readings)}.")

    def write_flat(self, params: Array, path: Path) -> None:
        stored = cast(params, _BY_SUFFIX.get(path.suffix.lower(), params.dtype), "The parameter list")
        if not np.array_equal(stored, params):
            raise UnsupportedError(
                f"A {path.suffix} file holds float32, which would round this float64 network. "
                f"Give {option('dtype', 'float32')}, or end the name in .f64."
            )
        path.write_bytes(stored.astype(stored.dtype.newbyteorder("<"), copy=False).data)


@np.errstate(all="ignore")
def _possible_dtypes(data: Array, by_suffix: DType | None) -> list[DType]:
    """Rule out a dtype that the bytes speak against, lest twice or half the right count of numbers pass for it.

    The first half of a float64 holds its last digits. As a float32, that has any size at all, which weights do not.
    """
    first_halves = np.abs(np.unique(data.view("<f4")[:_SAMPLE:2]))
    first_halves = first_halves[first_halves != 0]
    if len(first_halves) < _FEWEST_SAMPLES:
        return [FLOAT32, FLOAT64]
    is_moderate = first_halves < 1e12
    if (is_moderate & (first_halves > 1e-12)).all() and by_suffix is not FLOAT64:
        return [FLOAT32]
    if is_moderate.mean() < 0.9 and by_suffix is not FLOAT32:
        return [FLOAT64]
    return [FLOAT32, FLOAT64]
