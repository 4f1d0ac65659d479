"""MATLAB's binary files, up to version 7."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError, UsageError, describe, unknown_name
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.formats.matlab.mat_structure import check_structure
from flatnet.interfaces.format import Arrays, Format, Reading


class MatFormat(Format):
    name = "mat"
    description = "MATLAB or Octave, binary (needs scipy)"
    suffixes = (".mat",)
    has_outputs = True

    def recognises(self, head: bytes) -> bool:
        return head.startswith(b"MATLAB ") and b"MAT-file" in head[:32]

    def read(self, path: Path, output: str | None = None) -> Arrays | Reading:
        try:
            from scipy.io import loadmat
        except ImportError:
            raise UnsupportedError("Reading a .mat file needs scipy: pip install scipy") from None
        data = path.read_bytes()
        if data.startswith((b"MATLAB 7.3", b"\x89HDF", b"Octave-1")) or data[124:128] == b"\0\2IM":
            raise UnsupportedError("This is an HDF5 or Octave binary file. Save it again with save -v7.")
        check_structure(data)
        try:
            with warnings.catch_warnings(action="error"), path.open("rb") as file:
                variables = loadmat(file)
        except Exception as error:  # scipy has no one error for a damaged file.
            raise ModelError(f"This is not a readable .mat file. {describe(error)}") from None
        values = [pair for name, value in variables.items() if name[:2] != "__" for pair in _within(name, value, 0)]
        networks = {name: each for name, each in values if _is_network(each)}
        if networks or output is not None:
            return _network(networks, output)
        matrices = {name: np.asarray(each) for name, each in values if each.dtype.kind not in "SU" and each.size}
        return Arrays(matrices, flatten="F")


def _is_network(value: Any) -> bool:
    return getattr(value, "classname", "") == "network"


def _network(networks: dict[str, Any], name: str | None) -> Reading:
    from flatnet.formats.matlab.network_object import read_network

    if not networks:
        raise UsageError(f"It holds no network object, so {option('graph_output')} has nothing to choose.")
    if name is None and len(networks) > 1:
        raise UsageError(f"It holds the networks {listing(networks, 20)}. Choose one with {option('graph_output')}.")
    name = next(iter(networks)) if name is None else name
    if name not in networks:
        raise unknown_name("network", name, networks)
    return read_network(name, networks[name])


def _within(name: str, value: Any, depth: int) -> Iterator[tuple[str, Array]]:
    """Yield the matrices and the networks in a variable, within its structs and cell arrays too."""
    limits.JSON_DEPTH.check(depth, f"The variable {name.partition('.')[0]}")
    if not isinstance(value, np.ndarray):
        raise UnsupportedError(f"The variable {name} is sparse or an object. Save it with full().")
    if (value.dtype.names or value.dtype.hasobject) and not _is_network(value):
        for number, element in enumerate(value.ravel("F"), 1):
            place = f"{name}.{number}" if value.size > 1 else name
            for field in value.dtype.names or [None]:
                yield from _within(
                    f"{place}.{field}" if field else place, element[field] if field else element, depth + 1
                )
    else:
        yield name, value
