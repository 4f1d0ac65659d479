"""How far rounding alone can move each output, derived beside a float64 pass.

Two estimates travel with every value. The *spread* is the standard deviation of roundings that are independent. The
*drift* is one signed path of roundings that all line up, as they do with constant or low-rank weights.
docs/verification.md gives the reasoning.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from flatnet.core.arithmetic import activate, apply_steps
from flatnet.core.arrays import FLOAT64, Array, DType
from flatnet.core.errors import UsageError
from flatnet.core.network import Layer, Network
from flatnet.core.steps import Clip, Scale, Step
from flatnet.core.wording import excerpt

_DEVIATIONS = 8


@dataclass(frozen=True)
class Estimate:
    outputs: Array
    """The float64 results."""
    tolerance: Array
    """For each output. Infinite in rows that overflow the dtype, where no result is wrong."""
    seen_on: Array
    """For each hidden neuron, whether any row took its sum above zero."""
    seen_off: Array


def check_tolerance(option: str, value: float | None) -> None:
    if value is not None and not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
        raise UsageError(f"{option} must be a finite number, zero or more, not {excerpt(value)}.")


@np.errstate(all="ignore")
def estimate(
    network: Network, batch: Array, dtype: DType, *, narrowed: bool = False, folded: Sequence[float] = ()
) -> Estimate:
    """Run ``batch`` in float64, and bound the error of running it in ``dtype``.

    ``narrowed`` says that the inputs and the steps' constants may have been rounded to ``dtype`` as well.
    ``folded`` gives, for each layer, the size of further terms in its sums that cancel each other.
    """
    signal = _Signal(batch, dtype, narrowed)
    on, off = [], []
    for step in network.input_steps:
        signal.step(step)
    for layer, cancelling in zip(network.layers, chain(folded, repeat(0.0)), strict=False):
        signal.weigh(layer, cancelling)
        on.append((signal.values > 0).any(axis=0))
        off.append((signal.values <= 0).any(axis=0))
        signal.activate(layer)
    for step in network.output_steps:
        signal.step(step)
    tolerance = signal.bound() * (2 if dtype == FLOAT64 else 1)  # In float64 this pass errs as much as any other.
    tolerance[signal.overflowed | ~np.isfinite(tolerance).all(axis=1)] = np.inf
    tolerance[np.isnan(batch).any(axis=1)] = 0  # Such a row must give NaN, however large the rest of it is.
    hidden = sum(network.sizes[1:-1])
    return Estimate(signal.values, tolerance, np.concatenate(on)[:hidden], np.concatenate(off)[:hidden])


class _Signal:
    """The values at one point in the network, and their possible error."""

    def __init__(self, batch: Array, dtype: DType, narrowed: bool) -> None:
        info = np.finfo(dtype)
        self.unit, self.tiny, self.largest = float(info.eps) / 2, float(info.tiny), float(info.max)
        self.narrowing = self.unit if narrowed else 0.0
        self.values = batch.astype(FLOAT64)
        self.spread, self.drift = np.zeros_like(self.values), np.zeros_like(self.values)
        self.overflowed = np.zeros(len(batch), bool)
        if narrowed:
            self._watch(np.abs(self.values))
            self._add(self.unit * np.abs(self.values))

    def bound(self) -> Array:
        bound: Array = _DEVIATIONS * self.spread + np.abs(self.drift)
        return bound

    def weigh(self, layer: Layer, cancelling: float) -> None:
        weights, biases = layer.weights.T.astype(FLOAT64), layer.biases.astype(FLOAT64)
        terms, unit, magnitudes = len(weights) + 1, self.unit, np.abs(self.values)
        sums = self.values @ weights + biases
        mass = magnitudes @ np.abs(weights) + np.abs(biases) + cancelling
        self._watch(mass)
        independent = (mass + np.abs(sums)) * (unit / 2 * np.sqrt((terms + 1) / 3))
        underflow = self.tiny * (terms + unit * magnitudes.sum(axis=1, keepdims=True))
        aligned = terms * unit / 2 * np.abs(sums) + independent + underflow
        self.spread = _hypot(_root_sum_squares(self.spread, weights), independent)
        self.drift = self.drift @ weights
        self.drift += np.copysign(aligned, np.where(self.drift == 0, sums, self.drift))
        self.values = sums

    def activate(self, layer: Layer) -> None:
        if layer.activation == "identity":
            return
        sums, bound = self.values, self.bound()
        self.values = activate(sums.copy(), layer.activation)
        gain, own_error = _RESPONSES[layer.activation.name](sums, bound, self.values, abs(layer.activation.slope))
        self._watch(np.abs(self.values))
        self._amplify(gain)
        if own_error is not None:
            self._add(self.unit * own_error)

    def step(self, step: Step) -> None:
        before, bound = self.values, self.bound()
        self.values = apply_steps(before, [step])
        if isinstance(step, Clip):
            self._amplify((before + bound >= step.low) & (before - bound <= step.high))
            self._add(self.narrowing * np.abs(self.values))
            return
        self._watch(np.abs(self.values))
        if isinstance(step, Scale):
            self._amplify(step.values)
        constant = self.values if isinstance(step, Scale) else step.values
        self._add(2 * self.unit * np.abs(self.values) + self.narrowing * np.abs(constant))

    def _amplify(self, gain: Array) -> None:
        self.spread = self.spread * np.abs(gain)
        self.drift = self.drift * gain

    def _add(self, error: Array) -> None:
        """Take in an error of at most this size, which may be independent between features or the same in all."""
        self.spread = _hypot(self.spread, error / 4)
        self.drift = self.drift + np.copysign(error + self.tiny, self.drift)

    def _watch(self, magnitudes: Array) -> None:
        self.overflowed |= ~(magnitudes.max(axis=1) < self.largest / 2)


def _hypot(a: Array, b: Array) -> Array:
    """For values that are not negative; several times faster than `np.hypot`."""
    larger = np.maximum(a, b)
    ratio = np.minimum(a, b) / (larger + np.finfo(FLOAT64).tiny)
    result: Array = larger * np.sqrt(1 + ratio * ratio)
    return result


def _root_sum_squares(spread: Array, weights: Array) -> Array:
    """``sqrt(spread**2 @ weights**2)``, scaled so that the squares stay in range."""
    rows, columns = spread.max(axis=1, keepdims=True), np.abs(weights).max(axis=0)
    if not rows.any():
        return np.zeros((len(spread), len(columns)))
    squares = np.square(spread / np.where(rows, rows, 1)) @ np.square(weights / np.where(columns, columns, 1))
    result: Array = np.sqrt(squares) * rows * columns
    return result


# For sums z known to within t, and outputs y: the largest slope within reach, and f's own error in roundoffs.
_Response = tuple[Array, Array | None]


def _two_sided(z: Array, t: Array, negative_slope: Array | float) -> Array:
    return np.maximum(z + t >= 0, np.where(z - t < 0, negative_slope, 0))


def _sigmoid_slope(distance: Array) -> Array:
    decayed = np.exp(-np.maximum(distance, 0))
    slope: Array = decayed / np.square(1 + decayed)
    return slope


def _silu(z: Array, t: Array, y: Array, _: float) -> _Response:
    highest = np.minimum(z + t, -2)
    return np.where(z + t > -2, 1.1, -highest * np.exp(highest)), 6 * np.abs(z)


def _softmax(z: Array, t: Array, y: Array, _: float) -> _Response:
    reach = t + t.max(axis=1, keepdims=True)
    moved = np.exp(np.minimum(z - z.max(axis=1, keepdims=True) + reach, 0)) * reach
    # Shares sum to one, so none moves further than all the others together. The top one is left out of the sum exactly.
    top = z == z.max(axis=1, keepdims=True)
    top &= top.sum(axis=1, keepdims=True) == 1
    moved = np.where(top, np.minimum(moved, np.where(top, 0, moved).sum(axis=1, keepdims=True)), moved)
    return np.minimum(moved, 1) / t, 6 + z.shape[1] / 2 * y


_RESPONSES: dict[str, Callable[[Array, Array, Array, float], _Response]] = {
    "relu": lambda z, t, y, _: (z + t >= 0, None),
    "leaky_relu": lambda z, t, y, slope: (_two_sided(z, t, slope), 3 * np.abs(y)),
    "elu": lambda z, t, y, slope: (_two_sided(z, t, slope * np.exp(np.minimum(z + t, 0))), 6.0 * slope * (z - t < 0)),
    "silu": _silu,
    "sigmoid": lambda z, t, y, _: (_sigmoid_slope(np.abs(z) - t), np.full_like(z, 4)),
    "tanh": lambda z, t, y, _: (4 * _sigmoid_slope(2 * (np.abs(z) - t)), np.full_like(z, 8)),
    "softmax": _softmax,
    "log_softmax": lambda z, t, y, _: (1 + t.max(axis=1, keepdims=True) / t, 6 + z.shape[1] / 2 + 3 * np.abs(y)),
}
