"""Tell a model file's format or, if no installed format reads it, say what it seems to be and how to get it in."""

import re
from pathlib import Path
from typing import NamedTuple

from flatnet.base.errors import FileError, ModelError, UnsupportedError, UsageError
from flatnet.base.files import label
from flatnet.base.option_names import option
from flatnet.base.text import is_text
from flatnet.interfaces.format import Format
from flatnet.registry.catalogues import installed, registry

_LOOSE_SUFFIXES = ("text", "raw", "mat", "python", "js", "c-source")
"""The formats whose suffixes, such as .txt, .bin and .py, are given to all kinds of files."""
_SAVED_MODEL = "saved_model.pb"
_UTF16_START = rb"\xff\xfe([\t-~]\0){3}|\xfe\xff(\0[\t-~]){3}"
_ONNX_START = rb"\x08[\x01-\x1f][\x12\x1a\x3a]"


class _Stranger(NamedTuple):
    """A kind of file that flatnet knows by sight."""

    what: str
    start: bytes
    """A pattern for its first bytes."""
    suffixes: tuple[str, ...]
    advice: str

    def refusal(self, path: Path) -> UnsupportedError:
        return UnsupportedError(f"{label(path)} seems to be {self.what}. {self.advice}")


def how_to_install(plugin: str) -> str:
    return f"In flatnet's repository: pip install . ./plugins/{plugin}"


def _needs_plugin(plugin: str) -> str:
    return f"That needs the plugin {plugin}. {how_to_install(plugin)}"


_PLUGIN_FORMATS = {
    **dict.fromkeys(("keras", "tfjs"), "flatnet-keras"),
    **dict.fromkeys(("tflite", "tflite-dequantized", "savedmodel"), "flatnet-tflite"),
    **dict.fromkeys(("torch", "sb3", "torchscript", "torch-export"), "flatnet-torch"),
}
# The built-in JSON format would take this file for loose lists of numbers.
_TFJS = _Stranger(
    "a TF.js model", rb'.{0,3}\s*\{.*"(modelTopology|weightsManifest)"\s*:', (), _needs_plugin("flatnet-keras")
)
_STRANGERS = (
    _Stranger(
        "a PyTorch file",
        rb"PK\x03\x04.{26,400}(/data\.pkl|FB.\0ZZ)|\x80\x02\x8a\nl\xfc",
        (".pt", ".pth", ".ckpt", ".pt2"),
        _needs_plugin("flatnet-torch"),
    ),
    _Stranger(
        "a Keras or HDF5 file",
        rb"\x89HDF\r\n|PK\x03\x04.{26}(metadata|config)\.json",
        (".h5", ".hdf5", ".keras"),
        _needs_plugin("flatnet-keras"),
    ),
    _Stranger("a TFLite model", rb".{4}TFL3", (".tflite",), _needs_plugin("flatnet-tflite")),
    _Stranger("a Stable-Baselines3 model", rb"PK\x03\x04.{22}\x04\0..data", (), _needs_plugin("flatnet-torch")),
    _Stranger("a zip archive", rb"PK\x03\x04", (".zip",), "Unpack it, and give the model file that it holds."),
    _Stranger(
        "compressed or an archive",
        rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar",
        (".gz", ".bz2", ".xz", ".zst", ".7z", ".tar"),
        "Unpack it first.",
    ),
    _Stranger("a Parquet table", rb"PAR1\x15", (".parquet",), "Give the model first, and the table after it."),
)


def named_format(name: str) -> Format:
    formats, plugin = installed(Format), _PLUGIN_FORMATS.get(str(name).strip().lower())
    try:
        return formats.get(name)
    except UsageError:
        if plugin is None:
            raise
        advice = f"The format {name} is not installed. {_needs_plugin(plugin)}"
        raise UsageError("\n".join([advice, *registry().problems])) from None


def folder_format(path: Path, name: str | None) -> Format:
    if name and (named := named_format(name)).reads_folders:
        return named
    if (path / _SAVED_MODEL).is_file():
        raise _saved_model_refusal(path)
    raise FileError(f"Cannot read {path}: it is a folder. Give the model file in it.")


def _saved_model_refusal(folder: Path) -> UnsupportedError:
    return UnsupportedError(
        f"The folder {folder} is a TensorFlow SavedModel. That is a program, and loading it could run any code. "
        f"If you trust it, give the folder with {option('format', 'savedmodel')}, which needs TensorFlow."
    )


def is_known_by_sight(head: bytes) -> bool:
    """Whether a file's first bytes show what it is, even if no installed format reads it."""
    starts = (_ONNX_START, *(each.start for each in _STRANGERS))
    return any(re.match(start, head, re.DOTALL) for start in starts) or any(
        each.recognises(head) for each in installed(Format)
    )


def identify(path: Path, head: bytes) -> Format:
    """Go by the contents where they prove a format, then by the suffix, then by whether the file is text."""
    formats, suffix = installed(Format), path.suffix.lower()
    if suffix == ".skops" and head.startswith(b"PK"):
        raise UnsupportedError(
            f"{label(path)} is a skops file, which flatnet does not read. "
            'Load it with skops.io.load, and save it with joblib.dump(model, "model.joblib").'
        )
    if path.name in (_SAVED_MODEL, "keras_metadata.pb"):
        raise _saved_model_refusal(path.parent)
    if proven := [each for each in formats if each.recognises(head)]:
        # Many formats are JSON of some kind, so any other claim is the more telling.
        if telling := next((each for each in proven if each.name != "json"), None):
            return telling
        if re.match(_TFJS.start, head, re.DOTALL):
            raise _TFJS.refusal(path)
        return proven[0]
    by_suffix = next((each for each in formats if suffix in each.suffixes), None)
    strangers = [each for each in _STRANGERS if re.match(each.start, head, re.DOTALL)]
    is_misnamed = bool(strangers) and by_suffix is formats.get("pickle")  # As when torch.save writes model.pkl.
    if by_suffix and by_suffix.name not in _LOOSE_SUFFIXES and not is_misnamed:
        return by_suffix
    strangers += [each for each in _STRANGERS if suffix in each.suffixes]
    if strangers:
        raise strangers[0].refusal(path)
    if re.match(_UTF16_START, head):
        raise ModelError(f"{label(path)} is UTF-16 text. Save it again with the encoding UTF-8.")
    # A few floats can be free of control codes by chance, but are then very rarely UTF-8.
    if is_text(head) and (len(head) > 256 or "\ufffd" not in head.decode(errors="replace")):
        return formats.get("text")
    if by_suffix and by_suffix.name != "text":
        return by_suffix
    if not by_suffix and re.match(_ONNX_START, head):
        return formats.get("onnx")
    raise ModelError(
        f"{label(path)} is not UTF-8 text, nor any binary format that flatnet knows. "
        f"If it holds nothing but headerless floats, give {option('format', 'raw')}."
    )
