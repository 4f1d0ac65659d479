"""The formats ``tflite`` and ``tflite-dequantized``. LiteRT is not imported until a file is read."""

from pathlib import Path

import flatnet

__all__ = ["DequantizedFormat", "TfliteFormat"]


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


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [TfliteFormat(), DequantizedFormat()]
