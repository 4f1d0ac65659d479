"""A TF.js layers model: a Keras config in model.json, with a manifest of the files that hold its weights."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_keras.config import as_damage, major_version, parse
from flatnet_keras.ml5 import meta_file, with_meta
from flatnet_keras.models import read_model
from flatnet_keras.weights import ByName, Lazy

_STORED = {"float32": "<f4", "float16": "<f2", "int32": "<i4", "uint16": "<u2", "uint8": "u1"}


def read(path: Path, output: str | None) -> flatnet.Reading:
    document = parse(path.read_bytes())
    with as_damage("manifest"):
        topology = document["modelTopology"]
        if document.get("format") == "graph-model" or "node" in topology:
            raise flatnet.UnsupportedError(
                "It is a TF.js graph model, but flatnet reads layers models. Give the Keras file that it was made from."
            )
        if not document.get("weightsManifest"):
            raise flatnet.ModelError("It has no weightsManifest, so it holds no weights.")
        groups = document["weightsManifest"]
        weights = ByName({name: array for group in groups for name, array in _arrays(group, path.parent)})
        config = topology.get("model_config", topology)
        # TF.js computes as Keras 2 does. A model from Keras 3 was trained in one way, and would run in another.
        version = None if major_version(topology.get("keras_version")) == 3 else 2
    reading = read_model(config, weights, version, output)
    return with_meta(reading, meta) if (meta := meta_file(path)) else reading


def companions(path: Path) -> list[Path]:
    document = parse(path.read_bytes())
    with as_damage("manifest"):
        weights = [path.parent / name for group in document.get("weightsManifest") or () for name in group["paths"]]
    return [*weights, *filter(None, [meta_file(path)])]


def _arrays(group: dict[str, Any], folder: Path) -> Iterator[tuple[str, Lazy]]:
    """A group's arrays lie one after another, and may run on from one file into the next."""
    files = [_within(folder, name) for name in group["paths"]]
    entries = [(entry, np.dtype(_STORED[entry.get("quantization", entry)["dtype"]])) for entry in group["weights"]]
    lengths = [math.prod(map(_extent, entry["shape"])) * dtype.itemsize for entry, dtype in entries]
    held = sum(file.stat().st_size for file in files)
    if held != sum(lengths) or len(set(files)) < len(files):
        raise flatnet.ModelError(
            f"Its manifest needs {sum(lengths):,} bytes of weights in distinct files, but they hold {held:,}. "
            "One is cut short, or belongs to another model."
        )
    flatnet.limits.FILE_BYTES.check(held, "The model")
    data, start = memoryview(b"".join(file.read_bytes() for file in files)), 0
    for (entry, dtype), length in zip(entries, lengths, strict=True):
        yield entry["name"], partial(_decoded, data[start : start + length], entry, dtype)
        start += length


def _extent(extent: object) -> int:
    if type(extent) is not int or extent < 0:
        raise flatnet.ModelError(f"Its manifest has {extent!r:.40} in a shape.")
    return extent


def _within(folder: Path, name: str) -> Path:
    file = (folder / name).resolve()
    if not file.is_relative_to(folder.resolve()):
        raise flatnet.ModelError(f"Its weights file {name!r:.80} lies outside the model's folder.")
    if not file.is_file():
        raise flatnet.ModelError(f"Its weights file {name!r:.80} is missing. Keep it beside the model.")
    return file


def _decoded(data: memoryview, entry: dict[str, Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """TF.js widens quantised weights as it loads them, and computes in float32."""
    values = np.frombuffer(data, dtype).reshape(entry["shape"])
    if dtype.kind == "u":
        values = values * float(entry["quantization"]["scale"]) + float(entry["quantization"]["min"])
    return values
