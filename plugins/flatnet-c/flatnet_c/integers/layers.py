"""A dense layer in whole numbers, and the two tables that hold it in a header."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Wholes = NDArray[np.int64]

MOST_WEIGHT = {8: 2**7 - 1, 16: 2**15 - 1}
TERM_BITS = 29  # A scaled sum and a bias each stay within these, so that nothing overflows when they are added.
INPUTS_IN_A_SUM = 256  # With 8 bits. Even with every weight at its largest, that leaves the inputs 256 levels.


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    bits: int
    weights: Wholes
    """Neurons by inputs."""
    words: Wholes
    """Each neuron's bias, whose last byte is its scale: a factor with 8 bits, and a shift to the right with 16."""
    weight_exponent: int
    """The power of two that a weight stands for, once it is scaled."""
    bias_exponent: int

    @property
    def scales(self) -> Wholes:
        return self.words & 0xFF

    @cached_property
    def halves(self) -> Wholes:
        """The weights as 16-bit numbers, padded to an even number of rows and to whole fours of inputs.

        With 8 bits, each is 256 times one neuron's weight, plus that of the next neuron.
        """
        neurons, inputs = self.weights.shape
        padded = np.pad(self.weights, [(0, -neurons % self.group), (0, -inputs % 4)])
        return padded if self.bits == 16 else 256 * padded[::2] + padded[1::2]

    @property
    def group(self) -> int:
        """How many neurons are computed at once."""
        return 32 // self.bits

    @cached_property
    def levels(self) -> int:
        """How large the rounded inputs may be, so that no sum overflows whatever they are."""
        if self.bits == 16:
            return MOST_WEIGHT[16]
        # Both the sum over whole halves, and that sum less the one over their low bytes, must fit in 32 bits.
        largest = np.sort(np.abs(self.halves) + MOST_WEIGHT[8], axis=1)[:, -INPUTS_IN_A_SUM:]
        return min(MOST_WEIGHT[16], (2**31 - 1) // int(largest.sum(axis=1).max()))

    @cached_property
    def least_shift(self) -> int:
        """How far each sum must go to the right, to stay within its bits once it is scaled."""
        sums = np.abs(self.weights).sum(axis=1) * self.levels
        scaled = sums * self.scales if self.bits == 8 else sums >> self.scales
        return max(0, int(scaled.max()).bit_length() - TERM_BITS)

    def weight_table(self) -> NDArray[np.int16]:
        """A row for each group of neurons. Each pair of inputs has its two halves from each of two rows in turn."""
        rows, inputs = self.halves.shape
        pairs = self.halves.reshape(rows // 2, 2, inputs // 2, 2).transpose(0, 2, 1, 3)
        return pairs.reshape(rows // 2, -1).astype(np.int16)

    def word_table(self) -> NDArray[np.int32]:
        settings = [self.levels, self.least_shift, self.weight_exponent, self.bias_exponent]
        return np.array([*settings, *self.words], np.int32)

    @classmethod
    def from_tables(cls, bits: int, inputs: int, weights: NDArray[Any], words: NDArray[Any]) -> IntegerLayer:
        _, _, weight_exponent, bias_exponent, *own_words = words.tolist()
        padded = inputs + -inputs % 4
        rows = weights.astype(np.int64).reshape(-1, padded // 2, 2, 2).transpose(0, 2, 1, 3).reshape(-1, padded)
        if bits == 8:
            high = (rows + 128) >> 8
            rows = np.stack([high, rows - 256 * high], axis=1).reshape(-1, padded)
        return cls(bits, rows[: len(own_words), :inputs], np.array(own_words), weight_exponent, bias_exponent)
