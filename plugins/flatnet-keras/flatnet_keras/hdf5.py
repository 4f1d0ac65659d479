"""Open an HDF5 file so that it can lead nowhere else, and can unpack to no more than flatnet's limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import h5py
import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_keras.config import as_damage
from flatnet_keras.weights import Lazy


class Hdf5:
    def __init__(self, root: h5py.File, packed_bytes: int) -> None:
        self.root = root
        self._most_bytes, self._bytes_read = flatnet.limits.unpacked_bytes(packed_bytes), 0
        links: dict[str, object] = {}
        root.visititems_links(links.__setitem__)
        if leading_away := [name for name, link in links.items() if not isinstance(link, h5py.HardLink)]:
            raise flatnet.ModelError(f"Its entry {leading_away[0]!r:.80} is a link, which flatnet does not follow.")
        self._names = list(links)

    def tree(self) -> dict[str, Any]:
        """Return the groups as nested dicts. On Windows, some versions of Keras put backslashes in the paths."""
        top: dict[str, Any] = {}
        for name in self._names:
            *parents, last = name.replace("\\", "/").split("/")
            group = top
            for parent in parents:
                group = group.setdefault(parent, {})
            entry = self.root[name]
            group.setdefault(last, self.lazy(entry) if isinstance(entry, h5py.Dataset) else {})
        return top

    def recorded_names(self) -> list[str]:
        """Return the layers' own names, which Keras 3 records beside their weights."""
        groups = [self.root[name] for name in self._names if name.endswith("/vars")]
        return texts(group.attrs["name"] for group in groups if "name" in group.attrs)

    def lazy(self, dataset: h5py.Dataset) -> Lazy:
        return partial(self._read, dataset)

    def _read(self, dataset: h5py.Dataset) -> NDArray[Any]:
        if dataset.external or dataset.is_virtual:
            raise flatnet.ModelError(
                f"Its array {dataset.name!r:.80} lies in another file, which flatnet does not open."
            )
        if dataset.dtype.kind not in "iuf":
            raise flatnet.UnsupportedError(f"Its array {dataset.name!r:.80} does not hold real numbers.")
        self._bytes_read += dataset.size * max(4, dataset.dtype.itemsize)
        self._most_bytes.check(self._bytes_read, "The file")
        return np.asarray(dataset[()])


@contextmanager
def opened(file: IO[bytes], packed_bytes: int) -> Iterator[Hdf5]:
    try:
        with as_damage("HDF5 structure"), h5py.File(file, "r") as root:
            yield Hdf5(root, packed_bytes)
    except (OSError, RuntimeError) as error:
        raise flatnet.ModelError(f"It is not a readable HDF5 file, or is cut short ({error!s:.200}).") from None


def texts(attribute: Any) -> list[str]:
    return [each.decode() if isinstance(each, bytes) else str(each) for each in attribute]
