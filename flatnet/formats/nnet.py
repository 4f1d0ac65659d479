"""The .nnet format of ACAS Xu and the verification tools around it."""

import re
from pathlib import Path

import numpy as np

from flatnet.base.errors import ModelError
from flatnet.base.text import BOM
from flatnet.formats.numbers import parse_numbers, whole_numbers
from flatnet.interfaces.format import Format
from flatnet.network.network import Network
from flatnet.network.sizes import as_sizes, count_params, with_commas
from flatnet.network.steps import Clip, Scale, Shift


class NnetFormat(Format):
    name = "nnet"
    description = "Stanford's .nnet, with its clipping and scaling"
    suffixes = (".nnet",)

    def recognises(self, head: bytes) -> bool:
        return re.match(rb"//\s*Neural Network File Format", head.removeprefix(BOM)) is not None

    def read(self, path: Path, output: str | None = None) -> Network:
        numbers = parse_numbers(path.read_bytes())
        layers, inputs, outputs, _ = whole_numbers(numbers, 4, "the counts of layers, inputs, outputs and neurons")
        sizes = as_sizes(whole_numbers(numbers[4:], layers + 1, "the layer sizes"))
        if (inputs, outputs) != (sizes[0], sizes[-1]):
            raise ModelError(f"It states {inputs} inputs and {outputs} outputs, but sizes {with_commas(sizes)}.")
        body = numbers[4 + len(sizes) + 1 :]  # An unused flag follows the sizes.
        lengths = [inputs, inputs, inputs + 1, inputs + 1]
        if len(body) != (expected := sum(lengths) + count_params(sizes)):
            raise ModelError(
                f"It has {len(body)} numbers after its flag, but sizes {with_commas(sizes)} need {expected}."
            )
        low, high, means, ranges, params = np.split(body, np.cumsum(lengths))
        if (np.abs(ranges[:-1]) < np.finfo(float).tiny).any():
            raise ModelError("One of its input ranges is zero, and inputs are divided by their range.")
        before = Clip(low, high), Shift(-means[:-1]), Scale(1 / ranges[:-1])
        return Network(sizes, params, None, before, (Scale(ranges[-1]), Shift(means[-1])))
