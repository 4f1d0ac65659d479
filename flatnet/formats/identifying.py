"""Tell a model file's format or, if no installed format reads it, say what it seems to be and how to get it in."""

import re
from pathlib import Path
from typing import NamedTuple

from flatnet.core.errors import ModelError, UnsupportedError
from flatnet.files.access import label
from flatnet.files.text import is_text
from flatnet.plugin.format import Format
from flatnet.plugin.registry import registry

_LOOSE_SUFFIXES = ("text", "raw", "mat")
"""The formats whose suffixes, such as .txt, .bin and .dat, are given to all kinds of files."""
_UTF16_START = rb"\xff\xfe([\t-~]\0){3}|\xfe\xff(\0[\t-~]){3}"
_ONNX_START = rb"\x08[\x01-\x1f][\x12\x1a\x3a]"


class _Stranger(NamedTuple):
    """A kind of file that flatnet knows by sight."""

    what: str
    start: bytes
    """A pattern for its first bytes."""
    suffixes: tuple[str, ...]
    advice: str


_EXPORT = "Export the model to ONNX, or save its weights as docs/producers.md shows."
_STRANGERS = (
    _Stranger(
        "a PyTorch file",
        rb"PK\x03\x04.{26,400}/data\.pkl|\x80\x02\x8a\nl\xfc",
        (".pt", ".pth", ".ckpt"),
        "That needs the plugin flatnet-torch. In flatnet's repository: pip install ./plugins/flatnet-torch",
    ),
    _Stranger(
        "a pickle or a joblib file",
        rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c\]}(]",
        (".pkl", ".pickle", ".joblib"),
        "flatnet never unpickles. Load it in Python where you trust it. For a scikit-learn model, "
        'flatnet.save(flatnet.from_sklearn(model), "model.json") then keeps its scaling and activations too. '
        "For other tools, see docs/producers.md.",
    ),
    _Stranger(
        "a Keras or HDF5 file", rb"\x89HDF\r\n|PK\x03\x04.{26}metadata\.json", (".h5", ".hdf5", ".keras"), _EXPORT
    ),
    _Stranger("a TFLite model", rb".{4}TFL3", (".tflite",), _EXPORT),
    _Stranger("a Stable-Baselines3 model", rb'PK\x03\x04.{26}data\{\s*"policy_class"', (), "Export it to ONNX."),
    _Stranger("a zip archive", rb"PK\x03\x04", (".zip",), "Unpack it, and give the model file that it holds."),
    _Stranger(
        "compressed or an archive",
        rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|.{257}ustar",
        (".gz", ".bz2", ".xz", ".zst", ".7z", ".tar"),
        "Unpack it first.",
    ),
    _Stranger("a Parquet table", rb"PAR1\x15", (".parquet",), "Give the model first, and the table after it."),
)


def identify(path: Path, head: bytes) -> Format:
    """Go by the contents where they prove a format, then by the suffix, then by whether the file is text."""
    formats, suffix = registry().formats, path.suffix.lower()
    if proven := next((each for each in formats if each.recognises(head)), None):
        return proven
    by_suffix = next((each for each in formats if suffix in each.suffixes), None)
    if by_suffix and by_suffix.name not in _LOOSE_SUFFIXES:
        return by_suffix
    strangers = [each for each in _STRANGERS if re.match(each.start, head, re.DOTALL)]
    strangers += [each for each in _STRANGERS if suffix in each.suffixes]
    if strangers:
        raise UnsupportedError(f"{label(path)} seems to be {strangers[0].what}. {strangers[0].advice}")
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
        "If it holds nothing but headerless floats, give --format raw."
    )
