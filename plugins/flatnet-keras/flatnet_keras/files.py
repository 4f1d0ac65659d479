"""The files that Keras saves: a .keras archive, a whole model in HDF5, or its weights alone."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_keras.bare import bare_weights, legacy_layers, one_shard
from flatnet_keras.config import KerasLayer, as_damage, parse
from flatnet_keras.hdf5 import Hdf5
from flatnet_keras.models import read_model
from flatnet_keras.weights import ByName, ByTurn, in_order

_CONFIG, _WEIGHTS = "config.json", "model.weights.h5"


def read(path: Path, output: str | None) -> flatnet.Reading | flatnet.Arrays:
    """Go by the contents, since some files called .keras are HDF5."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(2)
    if start.startswith(b"{"):
        raise one_shard()
    with as_damage("HDF5 structure"):
        if start == b"PK":
            config, weights = _unpacked(path)
            return read_model(parse(config), ByTurn(Hdf5(weights, size).tree()), output)
        store = Hdf5(path.read_bytes(), size)
        if "model_config" in store.attributes():
            return read_model(parse(store.attributes()["model_config"]), _LegacyWeights(store), output)
        if output is not None:
            raise flatnet.UsageError(
                f"It holds weights alone, so {flatnet.option('graph_output')} has nothing to choose."
            )
        return bare_weights(store, path)


def _unpacked(path: Path) -> tuple[bytes, bytes]:
    """flatnet has already held the archive to its limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            if missing := [name for name in (_CONFIG, _WEIGHTS) if name not in archive.namelist()]:
                raise flatnet.ModelError(f"It is a zip archive, but not a Keras model: it has no {missing[0]}.")
            return archive.read(_CONFIG), archive.read(_WEIGHTS)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise flatnet.ModelError(f"It is a damaged archive, or is cut short ({error!s:.200}).") from None


class _LegacyWeights:
    """In an .h5 file, each of the outermost model's layers has a group, which lists its weights in order."""

    def __init__(self, store: Hdf5) -> None:
        self._layers = legacy_layers(store, "model_weights/")
        self._nested = {name: ByName(weights) for name, weights in self._layers.items()}

    def __call__(self, layer: KerasLayer, roles: Sequence[str]) -> list[NDArray[Any]]:
        outermost = layer.path[0].name
        if len(layer.path) > 1:
            return self._nested[outermost](layer, roles)
        return in_order(list(self._layers.get(outermost, {}).values()), layer, roles)
