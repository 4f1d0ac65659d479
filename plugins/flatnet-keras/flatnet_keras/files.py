"""The files that Keras saves: a .keras archive, a whole model in HDF5, or its weights alone."""

import zipfile
import zlib
from pathlib import Path

import flatnet
from flatnet_keras.bare import bare_weights, legacy_layers, one_shard
from flatnet_keras.config import as_damage, major_version, parse
from flatnet_keras.hdf5 import Hdf5
from flatnet_keras.legacy import LegacyWeights
from flatnet_keras.models import read_model
from flatnet_keras.weights import ByTurn

_CONFIG, _WEIGHTS, _METADATA = "config.json", "model.weights.h5", "metadata.json"


def read(path: Path, output: str | None) -> flatnet.Reading | flatnet.Arrays:
    """Go by the contents, since some files called .keras are HDF5."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(2)
    if start.startswith(b"{"):
        raise one_shard()
    with as_damage("HDF5 structure"):
        if start == b"PK":
            text, weights, metadata = _unpacked(path)
            version = major_version(parse(metadata).get("keras_version"))
            return read_model(parse(text), ByTurn(Hdf5(weights, size).tree()), version, output)
        store = Hdf5(path.read_bytes(), size)
        if "model_config" in store.attributes():
            config = parse(store.attributes()["model_config"])
            version = major_version(store.attributes().get("keras_version"))
            return read_model(config, LegacyWeights(config, legacy_layers(store, "model_weights/")), version, output)
        if output is not None:
            raise flatnet.UsageError(
                f"It holds weights alone, so {flatnet.option('graph_output')} has nothing to choose."
            )
        return bare_weights(store, path)


def _unpacked(path: Path) -> tuple[bytes, bytes, bytes]:
    """flatnet has already held the archive to its limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            if missing := [name for name in (_CONFIG, _WEIGHTS) if name not in archive.namelist()]:
                raise flatnet.ModelError(f"It is a zip archive, but not a Keras model: it has no {missing[0]}.")
            metadata = archive.read(_METADATA) if _METADATA in archive.namelist() else b"{}"
            return archive.read(_CONFIG), archive.read(_WEIGHTS), metadata
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise flatnet.ModelError(f"It is a damaged archive, or is cut short ({error!s:.200}).") from None
