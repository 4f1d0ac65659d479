"""The formats ``keras`` and ``tfjs``. Nothing in a file is executed, and nothing is imported until one is read."""

import re
from collections.abc import Iterable
from pathlib import Path

import flatnet

__all__ = ["KerasFormat", "TfjsFormat"]


class KerasFormat(flatnet.Format):
    name = "keras"
    description = "Models and weights that Keras 2 or 3 saved"
    suffixes = (".keras", ".h5", ".hdf5")
    has_outputs = True

    def recognises(self, head: bytes) -> bool:
        model, shards = rb"\x89HDF\r\n|PK\x03\x04.{26}(metadata|config)\.json", rb'\{.*"weight_map".*\.weights\.h5"'
        return re.match(model + b"|" + shards, head, re.DOTALL) is not None

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading | flatnet.Arrays:
        from flatnet_keras import files

        return files.read(path, output)


class TfjsFormat(flatnet.Format):
    name = "tfjs"
    description = "The model.json of a TF.js layers model, with its weights beside it"
    has_outputs = True

    def recognises(self, head: bytes) -> bool:
        return re.match(rb'.{0,3}\s*\{.*"(modelTopology|weightsManifest)"\s*:', head, re.DOTALL) is not None

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_keras import tfjs

        return tfjs.read(path, output)

    def companions(self, path: Path) -> Iterable[Path]:
        from flatnet_keras import tfjs

        return tfjs.companions(path)


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [KerasFormat(), TfjsFormat()]
