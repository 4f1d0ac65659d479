"""What fann_save writes, where it is a fully connected chain with exact activations."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.text import BOM
from flatnet.formats.builtin_layouts import FANN
from flatnet.formats.numbers import parse_numbers, whole_numbers
from flatnet.interfaces.format import Format
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation
from flatnet.network.sizes import Sizes, as_sizes, count_params
from flatnet.network.steps import Clip, Scale, Shift, Step

# FANN's enumeration, in order.
_FUNCTIONS = """LINEAR THRESHOLD THRESHOLD_SYMMETRIC SIGMOID SIGMOID_STEPWISE SIGMOID_SYMMETRIC
SIGMOID_SYMMETRIC_STEPWISE GAUSSIAN GAUSSIAN_SYMMETRIC GAUSSIAN_STEPWISE ELLIOT ELLIOT_SYMMETRIC LINEAR_PIECE
LINEAR_PIECE_SYMMETRIC SIN_SYMMETRIC COS_SYMMETRIC SIN COS LINEAR_PIECE_RECT
LINEAR_PIECE_RECT_LEAKY""".split()  # noqa: SIM905
# The activation that each is, and the factor on the sum besides the steepness.
_EXACT = {
    "LINEAR": ("identity", 1),
    "SIGMOID": ("sigmoid", 2),
    "SIGMOID_SYMMETRIC": ("tanh", 1),
    "LINEAR_PIECE_RECT": ("relu", 1),
    "LINEAR_PIECE_RECT_LEAKY": ("leaky_relu", 1),
}
_LEAK = 0.01  # The slope of FANN's leaky ReLU, and of ours by default.
_LARGEST_SUM = 150  # fann_run holds each steepened sum within this, divided by the steepness.
_STEEPEST = 20  # Up to this steepness, holding the sum moves neither sigmoid by as much as 1e-6.


class FannFormat(Format):
    name = "fann"
    description = "FANN's floating-point .net files"
    suffixes = (".net",)
    layout = FANN.name

    def recognises(self, head: bytes) -> bool:
        return head.removeprefix(BOM).lstrip().startswith((b"FANN_FLO_", b"FANN_FIX_"))

    @np.errstate(all="ignore")
    def read(self, path: Path, output: str | None = None) -> Network:
        fields = _Fields(path.read_bytes())
        if fields["network_type"].any():
            raise UnsupportedError("This is a shortcut network, whose connections skip layers.")
        counts = fields["layer_sizes"]
        sizes = as_sizes([count - 1 for count in whole_numbers(counts, len(counts), "layer_sizes")])
        neurons = fields.table("neurons", sum(sizes) + len(sizes), 3)
        starts = np.cumsum([0, *counts[:-1]]).astype(int)
        layers = [neurons[start : start + width] for start, width in zip(starts[1:], sizes[1:], strict=True)]
        if any((layer[:, 0] != inputs + 1).any() for layer, inputs in zip(layers, sizes, strict=False)):
            raise UnsupportedError("This is a sparse network: some neurons lack a connection to the layer before.")
        weights = _ordered_weights(fields.table("connections", count_params(sizes), 2), sizes, starts)
        before, after = _scaling(fields, sizes)
        operations: list[Operation | str] = [*before]
        for number, (layer, (matrix, biases)) in enumerate(zip(layers, FANN.split(weights, sizes), strict=True), 1):
            activation, factor = _activation(layer[:, 1], number)
            _check_steepness(layer[:, 2], number)
            steepness = factor * layer[:, 2]
            operations += [Dense(matrix * steepness[:, None], biases * steepness), activation]
            operations += _bounds(activation, layer[:, 2])
        return Network.from_operations([*operations, *after])


class _Fields:
    """The file's ``name=numbers`` lines."""

    def __init__(self, data: bytes) -> None:
        lines = data.removeprefix(BOM).splitlines()
        version = next((line.strip() for line in lines if line.strip()), b"")
        if version.startswith(b"FANN_FIX"):
            raise UnsupportedError(
                "This is a fixed-point FANN network. Save it with fann_save, not fann_save_to_fixed."
            )
        if not version.startswith(b"FANN_FLO_2"):
            raise ModelError("Its first line is not FANN_FLO_2.1 or FANN_FLO_2.0.")
        self.lines = {
            re.split(rb"[ (=]", line.strip(), maxsplit=1)[0].decode("latin-1"): (number, line.partition(b"=")[2])
            for number, line in enumerate(lines, 1)
        }

    def __getitem__(self, name: str) -> Array:
        if name not in self.lines:
            raise ModelError(f"It has no line for {name}.")
        number, text = self.lines[name]
        return parse_numbers(text.translate(bytes.maketrans(b"()", b"  ")), number)

    def table(self, name: str, rows: int, columns: int) -> Array:
        numbers = self[name]
        if len(numbers) != rows * columns:
            raise ModelError(f"Its line of {name} has {len(numbers)} numbers, but its sizes need {rows * columns}.")
        return numbers.reshape(rows, columns)


def _ordered_weights(connections: Array, sizes: Sizes, starts: Array) -> Array:
    """Sort each neuron's weights by the neuron they come from, which must cover the layer before."""
    ordered, position = [], 0
    for start, (inputs, outputs) in zip(starts, pairwise(sizes), strict=False):
        layer = connections[position : position + outputs * (inputs + 1)].reshape(outputs, inputs + 1, 2)
        layer = np.take_along_axis(layer, layer[:, :, :1].argsort(axis=1), axis=1)
        if (layer[:, :, 0] != start + np.arange(inputs + 1)).any():
            raise UnsupportedError("This is a sparse or shortcut network: its connections are not layer to layer.")
        ordered.append(layer[:, :, 1].ravel())
        position += outputs * (inputs + 1)
    return np.concatenate(ordered)


def _activation(codes: Array, layer: int) -> tuple[str, int]:
    names = sorted({dict(enumerate(_FUNCTIONS)).get(code, f"function {code:g}") for code in set(codes.tolist())})
    if len(names) > 1:
        raise UnsupportedError(f"Layer {layer} mixes the activations {' and '.join(names)}.")
    if names[0] not in _EXACT:
        stepwise = " The stepwise functions only approximate the smooth ones." if "STEPWISE" in names[0] else ""
        raise UnsupportedError(f"Layer {layer} uses {names[0]}, but only {', '.join(_EXACT)} are exact here.{stepwise}")
    return _EXACT[names[0]]


def _check_steepness(steepness: Array, layer: int) -> None:
    if np.signbit(steepness).any():
        raise UnsupportedError(
            f"Layer {layer} has a negative steepness, with which FANN turns any activation into a step."
        )


def _bounds(activation: str, steepness: Array) -> list[Step]:
    """Restate FANN's limit on a layer's sums as a limit on its outputs, which is the same as no activation falls."""
    limit = _LARGEST_SUM / steepness
    if activation == "identity":
        return [Clip(-limit, limit)]
    if activation == "relu":
        return [Clip(high=limit)]
    if activation == "leaky_relu":
        return [Clip(-_LEAK * limit, limit)]
    if steepness.max() <= _STEEPEST:
        return []
    top = np.tanh(limit)
    if activation == "tanh":
        return [Clip(-top, top)]
    return [Clip((1 - top) / 2, (1 + top) / 2)]  # FANN's sigmoid is (1 + tanh) / 2.


def _scaling(fields: _Fields, sizes: Sizes) -> tuple[list[Step], list[Step]]:
    """Follow fann_scale_input and fann_descale_output."""
    if "scale_included" not in fields.lines or not fields["scale_included"].any():
        return [], []
    mean, deviation, low, factor = _scaling_columns(fields, "in", sizes[0])
    before: list[Step] = [Shift(-mean), Scale(factor / deviation), Shift(factor + low)]
    mean, deviation, low, factor = _scaling_columns(fields, "out", sizes[-1])
    return before, [Shift(-low - factor), Scale(deviation / factor), Shift(mean)]


def _scaling_columns(fields: _Fields, side: str, width: int) -> list[Array]:
    """Return the means, deviations, new minimums and factors. FANN leaves a column alone if its deviation is 0."""
    unscaled = {"mean": 0.0, "deviation": 1.0, "new_min": -1.0, "factor": 1.0}
    saved = {part: fields.table(f"scale_{part}_{side}", width, 1)[:, 0] for part in unscaled}
    is_constant = saved["deviation"] == 0
    return [np.where(is_constant, unscaled[part], saved[part]) for part in unscaled]
