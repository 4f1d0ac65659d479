"""What genann_write saves: four counts, then the weights."""

from pathlib import Path

from flatnet.core import limits
from flatnet.core.network import Network
from flatnet.formats.layouts import GENANN
from flatnet.formats.numbers import parse_numbers, whole_numbers
from flatnet.plugin.format import Format


class GenannFormat(Format):
    name = "genann"
    description = "genann's text files"
    suffixes = (".ann",)
    layout = GENANN.name

    def read(self, path: Path, output: str | None = None) -> Network:
        numbers = parse_numbers(path.read_bytes())
        inputs, depth, width, outputs = whole_numbers(numbers, 4, "inputs, hidden layers, hidden width and outputs")
        limits.LAYERS.check(depth, "The network")
        sizes = [inputs, *[width] * depth, outputs]
        return Network.from_flat(sizes, numbers[4:], GENANN, activation="sigmoid", output_activation="sigmoid")
