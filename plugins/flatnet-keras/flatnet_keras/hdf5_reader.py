"""A program that turns an HDF5 file on standard input into plain data on standard output.

The HDF5 library trusts a file's structure. One damaged byte can make it crash, or loop where no signal reaches it. So
it runs only in this process, which ends itself as soon as one entry takes too long.
"""

import faulthandler
import io
import pickle
import sys
from typing import Any

import h5py
import numpy as np

_PATIENCE = 3  # Seconds for one entry.
_SLOWEST_BYTES_A_SECOND = 10**7
_ATTRIBUTES = ("model_config", "keras_version", "layer_names", "weight_names", "name")


class _Reader:
    def __init__(self, root: h5py.File, most_bytes: int) -> None:
        self._root, self._bytes_left = root, most_bytes
        self.entries: dict[str, tuple[str, Any]] = {"": ("group", _attributes(root))}
        """For each path: "group" and its attributes, "array" and its values, or why it was not read and None."""

    def add(self, name: str, link: object) -> None:
        _allow(_PATIENCE)
        if not isinstance(link, h5py.HardLink):
            self.entries[name] = "link", None
        elif isinstance(entry := self._root[name], h5py.Dataset):
            self.entries[name] = ("unwanted", None) if name.startswith("optimizer") else self._array(entry)
        else:
            self.entries[name] = "group", _attributes(entry)

    def _array(self, dataset: h5py.Dataset) -> tuple[str, Any]:
        if dataset.external or dataset.is_virtual:
            return "elsewhere", None
        if dataset.dtype.kind not in "iuf" or dataset.size is None:
            return "no numbers", None
        size = dataset.size * max(4, dataset.dtype.itemsize)
        if size > self._bytes_left:
            return "too large", None
        self._bytes_left -= size
        _allow(_PATIENCE + size / _SLOWEST_BYTES_A_SECOND)
        return "array", np.asarray(dataset[()])


def _attributes(group: h5py.Group) -> dict[str, Any]:
    return {name: np.asarray(group.attrs[name]).tolist() for name in _ATTRIBUTES if name in group.attrs}


def _allow(seconds: float) -> None:
    """faulthandler's timer is a thread of its own in C, so it fires while a library holds Python's lock."""
    faulthandler.dump_traceback_later(seconds, exit=True)


def main() -> None:
    data = sys.stdin.buffer.read()
    _allow(_PATIENCE)
    try:
        root = h5py.File(io.BytesIO(data), "r")
        reader = _Reader(root, int(sys.argv[1]))
        root.visititems_links(reader.add)
        result = pickle.dumps(reader.entries)
    except Exception as error:  # h5py has no one error for a damaged file.
        result = pickle.dumps(str(error))
    faulthandler.cancel_dump_traceback_later()
    sys.stdout.buffer.write(result)


if __name__ == "__main__":
    main()
