"""How far rounding alone can move each output, derived beside a float64 pass.

Two estimates travel with every value. The *spread* is the standard deviation of roundings that are independent. The
*drift* is one signed path of roundings that all line up, as they do with constant or low-rank weights.
docs/verification.md gives the reasoning.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt
from flatnet.compute.numpy_operations import apply
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Normalize, Operation, PRelu, Residual, dense_layers
from flatnet.network.steps import Clip, Scale, Shift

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


def check_tolerance(keyword: str, value: float | None) -> None:
    if value is not None and not (isinstance(value, int | float | np.number) and 0 <= value < np.inf):
        raise UsageError(f"{option(keyword)} must be a finite number, zero or more, not {excerpt(value)}.")


@np.errstate(all="ignore")
def estimate(
    network: Network,
    batch: Array,
    dtype: DType,
    *,
    narrowed: bool = False,
    folded: Sequence[float] = (),
    input_errors: Array | float = 0.0,
) -> Estimate:
    """Run ``batch`` in float64, and bound the error of running it in ``dtype``.

    ``narrowed`` says that the inputs and the steps' constants may have been rounded to ``dtype`` as well.
    ``folded`` gives, for each layer, the size of further terms in its sums that cancel each other.
    ``input_errors`` is how far narrowed inputs may be off besides, because an encoder computed them.
    """
    run = _Run(len(batch), dtype, narrowed, folded)
    signal = run.sequence(run.start(batch, input_errors), network.operations)
    tolerance = signal.bound() * (2 if dtype == FLOAT64 else 1)  # In float64 this pass errs as much as any other.
    tolerance[run.overflowed | ~np.isfinite(tolerance).all(axis=1)] = np.inf
    tolerance[np.isnan(batch).any(axis=1)] = 0  # Such a row must give NaN, however large the rest of it is.
    seen = np.concatenate([np.empty((2, 0), bool), *run.seen[:-1]], axis=1)
    return Estimate(signal.values, tolerance, *seen)


class _Signal(NamedTuple):
    """The values at one point in the network, and their possible error."""

    values: Array
    spread: Array
    drift: Array

    def bound(self) -> Array:
        bound: Array = _DEVIATIONS * self.spread + np.abs(self.drift)
        return bound

    def then(self, values: Array, gain: Array | float) -> _Signal:
        """New values, each of which moves by ``gain`` times as much as the old one."""
        return _Signal(values, self.spread * np.abs(gain), self.drift * gain)


class _Run:
    """One batch's way through a network. Each kind of operation has one method, from a signal to a signal."""

    def __init__(self, rows: int, dtype: DType, narrowed: bool, folded: Sequence[float]) -> None:
        info = np.finfo(dtype)
        self.unit, self.tiny, self.largest = float(info.eps) / 2, float(info.tiny), float(info.max)
        self.narrowing = self.unit if narrowed else 0.0
        self.cancelling = chain(folded, repeat(0.0))
        self.overflowed = np.zeros(rows, bool)
        self.seen: list[Array] = []
        """For each dense layer, which neurons were on and which were off."""

    def start(self, batch: Array, errors: Array | float) -> _Signal:
        values = batch.astype(FLOAT64)
        signal = _Signal(values, np.zeros_like(values), np.zeros_like(values))
        if not self.narrowing:
            return signal
        self._watch(np.abs(values))
        return self._with_error(signal, self.unit * np.abs(values) + errors)

    def sequence(self, signal: _Signal, operations: Iterable[Operation]) -> _Signal:
        for operation in operations:
            signal = _METHODS[operation.kind](self, signal, operation)
        return signal

    def dense(self, signal: _Signal, layer: Dense) -> _Signal:
        weights, biases = layer.weights.T.astype(FLOAT64), layer.biases.astype(FLOAT64)
        terms, unit, magnitudes = len(weights) + 1, self.unit, np.abs(signal.values)
        sums = signal.values @ weights + biases
        mass = magnitudes @ np.abs(weights) + np.abs(biases) + next(self.cancelling)
        self._watch(mass)
        self.seen.append(np.stack([(sums > 0).any(axis=0), (sums <= 0).any(axis=0)]))
        independent = (mass + np.abs(sums)) * (unit / 2 * np.sqrt((terms + 1) / 3))
        underflow = self.tiny * (terms + unit * magnitudes.sum(axis=1, keepdims=True))
        aligned = terms * unit / 2 * np.abs(sums) + independent + underflow
        drift = signal.drift @ weights
        drift += np.copysign(aligned, np.where(drift == 0, sums, drift))
        return _Signal(sums, _hypot(_root_sum_squares(signal.spread, weights), independent), drift)

    def activation(self, signal: _Signal, activation: Activation) -> _Signal:
        return self._activated(signal, apply(signal.values, [activation]), activation.name, abs(activation.slope))

    def prelu(self, signal: _Signal, step: PRelu) -> _Signal:
        return self._activated(signal, apply(signal.values, [step]), "leaky_relu", np.abs(step.slopes))

    def _activated(self, signal: _Signal, values: Array, name: str, slope: Any) -> _Signal:
        definition, sums, bound = DEFINITIONS[name], signal.values, signal.bound()
        self._watch(np.abs(values))
        result = signal.then(values, definition.steepest(sums, bound, slope))
        if definition.error is None:
            return result
        # A sum that is only just above zero here may be below it there, where the function is computed another way.
        sums = np.where((sums >= 0) & (sums < bound), -sums - self.tiny, sums)
        return self._with_error(result, self.unit * definition.error(sums, values, slope))

    def clip(self, signal: _Signal, step: Clip) -> _Signal:
        before, bound, values = signal.values, signal.bound(), apply(signal.values, [step])
        may_be_within = (before + bound >= step.low) & (before - bound <= step.high)
        return self._with_error(signal.then(values, may_be_within), self.narrowing * np.abs(values))

    def shift_or_scale(self, signal: _Signal, step: Shift | Scale) -> _Signal:
        values = apply(signal.values, [step])
        self._watch(np.abs(values))
        gain, constant = (step.values, values) if isinstance(step, Scale) else (1.0, step.values)
        error = 2 * self.unit * np.abs(values) + self.narrowing * np.abs(constant)
        return self._with_error(signal.then(values, gain), error)

    def residual(self, signal: _Signal, block: Residual) -> _Signal:
        shortcut, body = self.sequence(signal, block.shortcut), self.sequence(signal, block.body)
        values = shortcut.values + body.values
        self._watch(np.abs(values))
        # A dense layer mixes the errors that both branches were given. Without one, they are the same errors.
        spread = _hypot(shortcut.spread, body.spread) if dense_layers([block]) else shortcut.spread + body.spread
        return self._with_error(_Signal(values, spread, shortcut.drift + body.drift), self.unit * np.abs(values))

    def normalize(self, signal: _Signal, norm: Normalize) -> _Signal:
        x, count, values = signal.values, signal.values.shape[1], apply(signal.values, [norm])
        self._watch(np.square(x) * count)
        mean_error: Array | float = 0.0
        if norm.kind == "layer_norm":
            mean_error = self.unit * (count / 2 * np.abs(_mean(x)) + (2 + np.sqrt(count)) * _mean(np.abs(x)))
            x = x - _mean(x)
        # The least that the divisor could be, if every value were as much nearer to zero as it may be.
        size = np.maximum(np.sqrt(_mean(x * x)) - np.sqrt(_mean(np.square(signal.bound() + mean_error))), 0)
        if norm.kind == "l2_norm":
            divisor, weights = np.maximum(size * np.sqrt(count), norm.epsilon), values
        else:
            divisor, weights = np.sqrt(size * size + norm.epsilon), values / count
        # Each value's error passes straight through, and also reaches all the others by way of the statistics.
        spread = np.abs(values) * _length(weights * signal.spread)
        drift = np.abs(values * (weights * signal.drift).sum(axis=1, keepdims=True))
        if norm.kind == "layer_norm":
            spread, drift = _hypot(spread, _length(signal.spread) / count), drift + np.abs(_mean(signal.drift))
        result = _Signal(
            values, _hypot(signal.spread, spread) / divisor, (signal.drift + np.copysign(drift, signal.drift)) / divisor
        )
        relative = self.unit * (count / 4 + 6) + count * self.tiny / np.square(divisor)
        return self._with_error(result, mean_error * (1 + np.abs(values)) / divisor + relative * np.abs(values))

    def _with_error(self, signal: _Signal, error: Array | float) -> _Signal:
        """Take in an error of at most this size, which may be independent between features or the same in all."""
        spread = _hypot(signal.spread, np.divide(error, 4))
        return _Signal(signal.values, spread, signal.drift + np.copysign(error + self.tiny, signal.drift))

    def _watch(self, magnitudes: Array) -> None:
        self.overflowed |= ~(magnitudes.max(axis=1) < self.largest / 2)


_METHODS: dict[str, Callable[[_Run, _Signal, Any], _Signal]] = {
    "dense": _Run.dense,
    "activation": _Run.activation,
    "shift": _Run.shift_or_scale,
    "scale": _Run.shift_or_scale,
    "clip": _Run.clip,
    "prelu": _Run.prelu,
    **dict.fromkeys(("layer_norm", "rms_norm", "l2_norm"), _Run.normalize),
    "residual": _Run.residual,
}


def _mean(values: Array) -> Array:
    means: Array = values.mean(axis=1, keepdims=True)
    return means


def _length(values: Array) -> Array:
    lengths: Array = np.linalg.norm(values, axis=1, keepdims=True)
    return lengths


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
