"""The formats ``tflite``, ``tflite-dequantized`` and ``savedmodel``. LiteRT is not imported until a file is read."""

from collections.abc import Iterable
from pathlib import Path

import flatnet

__all__ = ["DequantizedFormat", "SavedModelFormat", "TfliteFormat"]


class TfliteFormat(flatnet.Format):
    name = "tflite"
    description = "TFLite and LiteRT models that compute in float32"
    suffixes = (".tflite", ".lite")

    def recognises(self, head: bytes) -> bool:
        return head[4:8] == b"TFL3"

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_tflite import reading

        return reading.read(path, output, dequantize=False)

    def execute(self, path: Path, output: str | None = None) -> flatnet.Executable:
        from flatnet_tflite import running

        return running.execute(path, output)


class DequantizedFormat(flatnet.Format):
    name = "tflite-dequantized"
    description = "The float network nearest to a TFLite model that computes in integers"
    has_outputs = True

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_tflite import reading

        return reading.read(path, output, dequantize=True)


class SavedModelFormat(flatnet.Format):
    """A SavedModel is a program, so this format claims no file: the user must name it."""

    name = "savedmodel"
    description = "A TensorFlow SavedModel folder that you trust. It needs TensorFlow"
    reads_folders = True

    def read(self, path: Path, output: str | None = None) -> flatnet.Reading:
        from flatnet_tflite import saved_model

        return saved_model.read(path, output)

    def execute(self, path: Path, output: str | None = None) -> flatnet.Executable:
        from flatnet_tflite import saved_model

        return saved_model.execute(path, output)

    def companions(self, path: Path) -> Iterable[Path]:
        from flatnet_tflite import saved_model

        return saved_model.companions(path)


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [TfliteFormat(), DequantizedFormat(), SavedModelFormat()]
