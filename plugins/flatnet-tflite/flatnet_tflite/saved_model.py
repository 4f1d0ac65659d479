"""A TensorFlow SavedModel. TensorFlow converts one of its signatures to TFLite, and flatnet reads that."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.feeding import Feeder
from flatnet_tflite.model import Model
from flatnet_tflite.reading import computes_in_integers, port_names, read_model
from flatnet_tflite.tensorflow_process import TensorFlowError, TensorFlowProcess, leave_idle, take_idle

_PROGRAM = "saved_model.pb"
_DEFAULT = "serving_default"
_KERAS_ALIAS = "serve"  # Keras 3 exports its default signature under this name too.
_GIVE_KERAS = 'If it is a Keras model, give flatnet what model.save("model.keras") writes.'


@dataclass(frozen=True)
class _Converted:
    signature: str
    model: Model
    reading: flatnet.Reading


def read(path: Path, output: str | None) -> flatnet.Reading:
    folder, tensorflow = _folder(path), _started()
    reading = _convert(tensorflow, folder, output).reading
    leave_idle(tensorflow)
    return reading


def execute(path: Path, output: str | None) -> flatnet.Executable:
    """Run the signature itself, which checks the converter as well as flatnet."""
    folder, tensorflow = _folder(path), _started()
    converted = _convert(tensorflow, folder, output)
    model, reading = converted.model, converted.reading
    keys = model.signature_names()
    wanted = next((keys[tensor] for tensor in model.outputs if port_names(model)[tensor] == reading.output), None)
    if reading.is_label or wanted is None:
        raise flatnet.UnsupportedError("Its signature gives labels, and not the scores that they are chosen from.")

    def call(inputs: dict[int, NDArray[Any]]) -> NDArray[Any]:
        named = {keys[tensor]: values for tensor, values in inputs.items()}
        with _reported(flatnet.ModelError, "TensorFlow cannot run it."):
            return np.asarray(tensorflow.ask("run", converted.signature, named, wanted))

    feeder = Feeder(model, reading, call, resizes=True)
    return flatnet.Executable(feeder.forward, np.dtype(np.float32), reading.folded)


def companions(path: Path) -> list[Path]:
    folder = _folder(path)
    parts = ("*.pb", "variables/*", "assets/**", "assets.extra/**")
    return [file for part in parts for file in folder.glob(part)]


def _folder(path: Path) -> Path:
    folder = path.parent if path.name == _PROGRAM else path
    if not (folder / _PROGRAM).is_file():
        raise flatnet.ModelError(f"It is not a SavedModel, which is a folder that holds {_PROGRAM} and variables/.")
    return folder.absolute()


def _started() -> TensorFlowProcess:
    if find_spec("tensorflow") is None:
        raise flatnet.UnsupportedError(
            "It is a TensorFlow SavedModel, which only TensorFlow can load, and that is not installed. "
            'In flatnet\'s repository: pip install . "./plugins/flatnet-tflite[savedmodel]". '
            "Or save the model as .keras or .tflite where it was made, since those need no TensorFlow."
        )
    tensorflow = take_idle() or TensorFlowProcess()
    with _reported(flatnet.PluginError, "TensorFlow is installed, but cannot be imported."):
        tensorflow.ask("start")
    return tensorflow


@contextmanager
def _reported(kind: type[flatnet.FlatnetError], message: str) -> Iterator[None]:
    try:
        yield
    except TensorFlowError as error:
        raise kind(f"{message} {error!s:.300}") from None


def _convert(tensorflow: TensorFlowProcess, folder: Path, asked: str | None) -> _Converted:
    with _reported(flatnet.ModelError, "TensorFlow cannot load it. One of its files may be missing or damaged."):
        signatures: dict[str, dict[str, tuple[str, int | None]]] = tensorflow.ask("load", str(folder))
    signature, output = _choose(signatures, asked)
    for name, (dtype, rank) in signatures[signature].items():
        _check_input(name, dtype, rank)
    model = _as_tflite(tensorflow, signature)
    reading = read_model(model, output, dequantize=False)
    if others := sorted(signatures.keys() - {signature, *([_KERAS_ALIAS] if signature == _DEFAULT else [])}):
        note = f"Read the signature {signature!r}, and not {', '.join(others):.200}. {_how_to_choose(others[0])}"
        reading = replace(reading, notes=(note, *reading.notes))
    return _Converted(signature, model, reading)


def _check_input(name: str, dtype: str, rank: int | None) -> None:
    if dtype != "float32":
        raise flatnet.UnsupportedError(
            f"Its input {name!r:.80} is {dtype}, but flatnet reads a SavedModel only in float32. {_GIVE_KERAS}"
        )
    if rank is None:
        raise flatnet.UnsupportedError(
            f"Its input {name!r:.80} may have any number of axes, so it does not say which one is the batch. "
            "Save it with a signature such as tf.TensorSpec([None, None])."
        )


def _choose(signatures: Collection[str], asked: str | None) -> tuple[str, str | None]:
    """Return the signature and the output. ``asked`` is OUTPUT, SIGNATURE: or SIGNATURE:OUTPUT."""
    name, colon, output = (asked or "").partition(":")
    if colon and name in signatures:
        return name, output or None
    if not signatures:
        raise flatnet.UnsupportedError(
            "It has no signature, so it does not say what to compute. Save it with tf.saved_model.save(model, folder, "
            "signatures=...), or a Keras model with model.export(folder)."
        )
    names = sorted(signatures)
    if (colon and not output) or (len(names) > 1 and _DEFAULT not in names):
        raise flatnet.UsageError(f"Its signatures are {', '.join(names):.200}. {_how_to_choose(names[0])}")
    return _DEFAULT if _DEFAULT in names else names[0], asked


def _how_to_choose(example: str) -> str:
    option = flatnet.option("graph_output", f"{example:.80}:")
    return f"To choose one, give {option}, with any output's name after the colon."


def _as_tflite(tensorflow: TensorFlowProcess, signature: str) -> Model:
    try:
        model = Model(tensorflow.ask("convert", signature))
    except TensorFlowError as error:
        lacking = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
        reason = f"TFLite has no {', '.join(lacking):.200} for these types." if lacking else f"{error!s:.300}"
        raise flatnet.UnsupportedError(
            f"flatnet reads it through TensorFlow's converter to TFLite, which failed. {reason} {_GIVE_KERAS}"
        ) from None
    if computes_in_integers(model):
        raise flatnet.UnsupportedError(
            "It rounds its values to integers, and no float network gives the same outputs. For one that is near, "
            f"convert it to TFLite, and read that with {flatnet.option('format', 'tflite-dequantized')}."
        )
    return model
