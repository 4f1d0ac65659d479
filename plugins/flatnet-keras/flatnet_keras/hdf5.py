"""Read an HDF5 file so that it can lead nowhere else, hang nothing, and unpack to no more than flatnet's limit."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_keras.weights import Lazy

_READER = Path(__file__).with_name("hdf5_reader.py")


class Hdf5:
    """A file's groups and arrays, by their paths. The root's path is empty."""

    def __init__(self, data: bytes, packed_bytes: int) -> None:
        self._limit = flatnet.limits.unpacked_bytes(packed_bytes)
        self._entries = _read_apart(data, self._limit.most)
        if links := [name for name, (kind, _) in self._entries.items() if kind == "link"]:
            raise flatnet.ModelError(f"Its entry {links[0]!r:.80} is a link, which flatnet does not follow.")

    def attributes(self, group: str = "") -> dict[str, Any]:
        kind, attributes = self._entries[group]
        return attributes if kind == "group" else {}

    def tree(self) -> dict[str, Any]:
        """Return the groups as nested dicts. On Windows, some versions of Keras put backslashes in the paths."""
        top: dict[str, Any] = {}
        for name, (kind, _) in list(self._entries.items())[1:]:
            *parents, last = name.replace("\\", "/").split("/")
            group = top
            for parent in parents:
                group = group.setdefault(parent, {})
            group.setdefault(last, {} if kind == "group" else self.lazy(name))
        return top

    def recorded_names(self) -> list[str]:
        """Return the layers' own names, which Keras 3 records beside their weights."""
        groups = [self.attributes(name) for name in self._entries if name.endswith("/vars")]
        return texts(attributes["name"] for attributes in groups if "name" in attributes)

    def lazy(self, name: str) -> Lazy:
        return partial(self._array, name, *self._entries[name])

    def _array(self, name: str, kind: str, values: NDArray[Any]) -> NDArray[Any]:
        if kind == "elsewhere":
            raise flatnet.ModelError(f"Its array {name!r:.80} lies in another file, which flatnet does not open.")
        if kind == "too large":
            raise self._limit.exceeded("The file")
        if kind != "array":
            raise flatnet.UnsupportedError(f"Its array {name!r:.80} does not hold real numbers.")
        return values


def _read_apart(data: bytes, most_bytes: int) -> dict[str, tuple[str, Any]]:
    """What is unpickled here is the reader's own output, and never part of the file."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-S", "-P", str(_READER), str(most_bytes)]
    done = subprocess.run(command, input=data, capture_output=True, env=environment)
    if done.returncode:
        errors = done.stderr.decode(errors="replace").strip()
        if errors.startswith("Traceback"):
            raise flatnet.PluginError(f"The reader of HDF5 could not run: {errors.splitlines()[-1]:.200}")
        fault = "never finishes reading it" if errors.startswith("Timeout") else "crashes on it"
        raise flatnet.ModelError(f"It is a damaged HDF5 file: the HDF5 library {fault}. Copy or save it again.")
    entries: dict[str, tuple[str, Any]] | str = pickle.loads(done.stdout)
    if isinstance(entries, str):
        raise flatnet.ModelError(f"It is not a readable HDF5 file, or is cut short ({entries:.200}).")
    return entries


def texts(attribute: Any) -> list[str]:
    return [each.decode() if isinstance(each, bytes) else str(each) for each in attribute]
