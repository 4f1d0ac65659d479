"""What genann_write saves: four counts, then the weights."""

from pathlib import Path

from flatnet.base import limits
from flatnet.formats.builtin_layouts import GENANN
from flatnet.formats.numbers import parse_numbers, whole_numbers
from flatnet.interfaces.format import Arrays, Format
from flatnet.network.sizes import as_sizes


class GenannFormat(Format):
    name = "genann"
    description = "genann's text files"
    suffixes = (".ann",)

    def read(self, path: Path, output: str | None = None) -> Arrays:
        numbers = parse_numbers(path.read_bytes())
        inputs, depth, width, outputs = whole_numbers(numbers, 4, "inputs, hidden layers, hidden width and outputs")
        limits.LAYERS.check(depth, "The network")
        sizes = as_sizes([inputs, *[width] * depth, outputs])
        # The file does not record the activations, which a program may have changed.
        return Arrays({"": numbers[4:]}, sizes=sizes, layout=GENANN.name, usual_activation="sigmoid")
