"""What an integer header says about itself, and how its model is read back from its text."""

import re
import textwrap
import zlib

import numpy as np

import flatnet
from flatnet_c.integers import fitting
from flatnet_c.integers.layers import IntegerLayer
from flatnet_c.integers.model import ExactModel

_LOSSY = "Its weights are rounded"


def comment(model: ExactModel, loss: str) -> str:
    bits = ", ".join(str(layer.bits) for layer in model.layers)
    sentences = [f"{_LOSSY}, and it computes in integers.", f"Bits in each layer: {bits}.", *loss.splitlines()]
    lines = [line for each in sentences for line in textwrap.wrap(each, 116)]
    return (
        "".join(f"\n * {line}" for line in [*lines, f"Checksum of the source and the tables: {_checksum(model)}."])
        + "\n *"
    )


def is_lossy(text: str) -> bool:
    return f"\n * {_LOSSY}" in text.partition("#ifndef FLATNET_")[0]


def is_for_own_rows(text: str) -> bool:
    return bool(re.search(r"Against the source, on [\d,]+ row", text.partition("#ifndef FLATNET_")[0]))


def read(text: str, network: flatnet.Network) -> ExactModel | None:
    """Return None for a header that has no tables of this kind."""
    checksum = re.search(r"Checksum of the source and the tables: (\w+)", text)
    if not checksum:
        return None
    network = fitting.evened(network)
    tables: dict[str, list[str]] = {}
    pattern = r"static const int\d+_t \w+_layer(\d+_(?:words|from))\d*\[\d+\] \w+ =\s*\{([^}]*)\}"
    for name, numbers in re.findall(pattern, text):
        tables.setdefault(name, []).extend(numbers.replace(",", " ").split())
    bits = re.findall(r"/\* Layer \d+: \d+ to \d+,\s+(8|16) bits", text)
    try:
        layers, is_whole = [], True
        for number, (own_bits, layer) in enumerate(zip(bits, fitting.dense_layers(network), strict=True), 1):
            weights, words = (np.array(tables[f"{number}_{name}"], np.int64) for name in ("from", "words"))
            layers.append(IntegerLayer.from_tables(int(own_bits), layer.inputs, weights, words))
            is_whole &= np.array_equal(layers[-1].word_table(), words)
        if _checksum(model := ExactModel(network, layers)) == checksum[1] and is_whole:
            return model
    except ValueError, KeyError, OverflowError:
        pass  # Its tables have other shapes than this network's layers.
    raise flatnet.ConversionError("It was written from other weights, or its tables were edited.")


def _checksum(model: ExactModel) -> str:
    total = 0
    for source, layer in zip(fitting.dense_layers(model.network), model.layers, strict=True):
        wholes = np.r_[layer.weights.ravel(), layer.word_table()]
        for numbers in (source.weights + 0.0, source.biases + 0.0, wholes):  # Adding zero turns -0.0 into 0.0.
            total = zlib.crc32(numbers.astype("<f8").tobytes(), total)
    return f"{total:08x}"
