"""Try every reading of a vector on a row or two, with all choices of activation side by side."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import Array
from flatnet.compute.numpy_operations import activate
from flatnet.network.layouts import Layout
from flatnet.network.sizes import Sizes

_CHUNK_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class Structure:
    """A reading, but for its activations."""

    vector: int
    sizes: Sizes
    layout: Layout
    bias: bool


@dataclass(frozen=True)
class Guess:
    error: float
    structure: Structure
    activations: tuple[Activation, ...]


@dataclass(frozen=True)
class Screen:
    vectors: Sequence[Array]
    inputs: Array
    expected: Array
    hidden: Sequence[Activation]
    last: Sequence[Activation]
    mixed: bool
    """Whether each hidden layer chooses its own activation."""

    @np.errstate(all="ignore")
    def best(self, structures: Sequence[Structure], keep: int, done: Callable[[int], None]) -> list[Guess]:
        """Return the guesses with the least error. The structures must be of one depth."""
        depth = len(structures[0].sizes) - 2
        choices = (
            list(product(self.hidden, repeat=depth))
            if self.mixed or not depth
            else [(each,) * depth for each in self.hidden]
        )
        step = max(1, min(256, _CHUNK_VALUES // (len(choices) * self.expected.size)))
        guesses: list[Guess] = []
        for start in range(0, len(structures), step):
            chunk = structures[start : start + step]
            guesses = heapq.nsmallest(
                keep, [*guesses, *self._guesses(chunk, choices, keep)], key=lambda guess: guess.error
            )
            done(len(chunk))
        return guesses

    def _guesses(self, chunk: Sequence[Structure], choices: list[tuple[Activation, ...]], keep: int) -> Iterator[Guess]:
        logits = np.stack([self._logits(structure) for structure in chunk])
        gaps = [np.abs(activate(logits.copy(), last) - self.expected).max(axis=(2, 3)) for last in self.last]
        errors = np.nan_to_num(np.stack(gaps, axis=2), nan=np.inf, posinf=np.inf)
        for flat in np.argsort(errors, axis=None, kind="stable")[:keep]:
            structure, choice, last = np.unravel_index(flat, errors.shape)
            yield Guess(float(errors.flat[flat]), chunk[structure], (*choices[choice], self.last[last]))

    def _logits(self, structure: Structure) -> Array:
        """The last layer's sums, as ``[choices of activation, rows, outputs]``."""
        values, rows = self.inputs[None], len(self.inputs)
        layers = structure.layout.split(self.vectors[structure.vector], structure.sizes, structure.bias)
        for number, (weights, biases) in enumerate(layers):
            if number == 1 or (number and self.mixed):
                values = np.repeat(values, len(self.hidden), axis=0)
            for place, activation in enumerate(self.hidden if number else ()):
                activate(values[place :: len(self.hidden)], activation)
            values = (values.reshape(-1, weights.shape[1]) @ weights.T + biases).reshape(-1, rows, len(biases))
        return values
