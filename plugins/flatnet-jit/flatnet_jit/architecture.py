"""All that a network's compiled code depends on, and the memory that it needs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from flatnet_jit.dense import GROUP, WORD
from flatnet_jit.machine import Machine
from flatnet_jit.packing import Place, packed_size
from flatnet_jit.passes import Arrangement, Pass

_SPLIT_BYTES = 2**17  # A layer smaller than this is done before a second thread could help with it.


@dataclass(frozen=True)
class Architecture:
    """Weights, slopes and every other constant are data."""

    machine: Machine
    arrangement: Arrangement
    passes: tuple[Pass, ...]
    places: tuple[Place, ...] = ()
    """If each row is a member of a population, with a flat list of its own: where each layer lies in that list."""
    spacing: int = 0
    """The length of such a list."""
    is_for_one_row: bool = False
    """Then the kernels for several rows need not be compiled."""

    @cached_property
    def layers(self) -> list[tuple[int, int]]:
        """The inputs and the outputs of each dense layer."""
        return [(each.sources[0].width, each.target.width) for each in self.passes if each.kernel == "dense"]

    @cached_property
    def layer_offsets(self) -> list[int]:
        """Where each layer's packed parameters start, then where they all end."""
        if self.arrangement == "columns":
            return [0, *accumulate((inputs + 1) * outputs for inputs, outputs in self.layers)]
        return [0, *accumulate(packed_size(self.machine, *layer) for layer in self.layers)]

    @cached_property
    def height(self) -> int:
        """The rows that one stride covers."""
        return self.machine.tile if self.arrangement == "columns" else 1

    @cached_property
    def widest(self) -> int:
        """The most values that a row takes in a buffer."""
        return max(each.target.stride for each in self.passes) // self.height

    @cached_property
    def buffers(self) -> int:
        return 1 + max(each.target.buffer for each in self.passes)

    def buffer_bytes(self, rows: int) -> int:
        values = (rows + -rows % self.height) * self.widest + self.machine.lanes
        return -(-values * self.machine.dtype.itemsize // 64) * 64

    def scratch_bytes(self, rows: int) -> int:
        """The buffers, and then the masks or the lists of the inputs that are not zero."""
        most = max(inputs for inputs, _ in self.layers)
        words = most + 1 if self.arrangement == "columns" else -(-most // WORD)
        return self.buffers * self.buffer_bytes(rows) + -(-rows // self.height) * words * (WORD // 8)

    def is_worth_splitting(self, inputs: int, outputs: int) -> bool:
        return inputs * outputs * self.machine.dtype.itemsize >= _SPLIT_BYTES and outputs > GROUP * self.machine.lanes
