"""Decide, on all the rows, whether a promising reading fits."""

from collections.abc import Mapping

import numpy as np

from flatnet.base.arrays import FLOAT32, Array
from flatnet.compute.nudging import NUDGE_DEVIATION, nudged
from flatnet.compute.numpy_operations import apply
from flatnet.compute.tolerance import estimate
from flatnet.detection.result import Candidate
from flatnet.detection.screening import Guess
from flatnet.detection.space import SearchSpace
from flatnet.network.layouts import NATIVE, Layout
from flatnet.network.network import Network
from flatnet.rounding.printed import printed_error

_MOST_ROWS = 256
_TRIALS = 12


class Scorer:
    def __init__(self, vectors: Mapping[str | None, Array], inputs: Array, expected: Array, space: SearchSpace) -> None:
        self.keys, self.vectors, self.space = list(vectors), list(vectors.values()), space
        self.inputs, self.expected = inputs, expected
        self.printed = printed_error(expected, at_most=5e-5)
        self.sample = np.linspace(0, len(inputs) - 1, min(len(inputs), _MOST_ROWS)).astype(int)

    @np.errstate(all="ignore")
    def finalists(self, guesses: list[Guess]) -> list[Candidate]:
        """Run the best guesses on more rows, and the ones that survive on all of them."""
        close = 10 * guesses[0].error + 1e-4 * float(np.abs(self.expected).max())
        few = [guess for place, guess in enumerate(guesses) if place < 8 or guess.error <= close]
        return [self._candidate(guess) for guess in few]

    def _candidate(self, guess: Guess) -> Candidate:
        structure = guess.structure
        vector = self.vectors[structure.vector]

        def ordered(layout: Layout, values: Array) -> Array:
            return NATIVE.join(layout.split(values, structure.sizes, structure.bias))

        network = Network(structure.sizes, ordered(structure.layout, vector), guess.activations, copy=False)
        network = self.space.scaling.around(network)
        errors = np.abs(apply(self.inputs[self.sample], network.operations) - self.expected[self.sample])
        error, fits = float(np.nan_to_num(errors.max(), nan=np.inf)), False
        if error <= max(self.space.atol or 0, 0.1 * float(np.abs(self.expected).max()), 1e-4):
            error, fits = self._fit(network, np.abs(ordered(structure.layout, _blur(vector))))
        same = [
            each.name for each in self.space.layouts if fits and np.array_equal(ordered(each, vector), network.params)
        ]
        name = same[0] if same else structure.layout.name
        key = self.keys[structure.vector]
        scaling = tuple((each.keyword, each.as_text()) for each in self.space.scaling.given)
        return Candidate(network, name, structure.bias, error, fits, key, tuple(same[1:]), scaling)

    def _fit(self, network: Network, blur: Array) -> tuple[float, bool]:
        """Allow for a producer in float32, and for the digits lost in printing the outputs and the parameters."""
        error, fits = 0.0, True
        for start in range(0, len(self.inputs), _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            found = estimate(network, self.inputs[rows], FLOAT32, narrowed=True)
            errors = np.abs(found.outputs - self.expected[rows])
            error = max(error, float(np.nan_to_num(errors.max(), nan=np.inf)))
            if self.space.atol is not None:
                fits &= bool((errors <= self.space.atol).all())
            elif fits:
                allowed = found.tolerance + self.printed[rows]
                if blur.any() and (errors > allowed).any():
                    allowed += 5 * _deviations(network, blur, self.inputs[rows], found.outputs)
                fits = bool((errors <= np.nan_to_num(allowed, posinf=0)).all())
        return error, fits


def _deviations(network: Network, blur: Array, rows: Array, outputs: Array) -> Array:
    """The standard deviation of each output, if each parameter were off by its ``blur`` in either direction."""
    random, parts = np.random.default_rng(0), (network.activations, network.input_steps, network.output_steps)
    squares = np.zeros_like(outputs)
    for _ in range(_TRIALS):
        variant = Network(network.sizes, nudged(network.params, blur, random), *parts, copy=False)
        squares += np.square(apply(rows, variant.operations) - outputs)
    deviations: Array = np.sqrt(squares / _TRIALS) / NUDGE_DEVIATION
    return deviations


def _blur(vector: Array) -> Array:
    """What printing may have cost each parameter. Values with at most one decimal were chosen, not cut short."""
    is_round = np.array_equal(vector.round(1), vector)
    return np.zeros(len(vector)) if is_round else printed_error(vector)
