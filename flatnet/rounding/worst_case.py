"""Bound the gap between any two float64 passes: loosely, but at a cost that does not grow with the rows.

Two numbers go through the network: the largest size that any value can have, and the largest error.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.compute.numpy_operations import activate
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, Residual
from flatnet.network.sizes import Sizes
from flatnet.network.steps import Clip

_Rule: TypeAlias = Callable[[float, float], tuple[float, float]]

_UNIT = 2.0**-53


def worst_error(network: Network) -> Callable[[float], float]:
    """Return a function from the size of the largest input to the bound."""
    rule = _sequence(network.operations, max(network.sizes))

    def bound(largest: float) -> float:
        error = rule(float(largest), 0.0)[1]
        return math.inf if math.isnan(error) else error

    return bound


def flat_worst_error(sizes: Sizes, activations: Sequence[Activation]) -> Callable[[float, float], float]:
    """Return a looser bound, which needs only the sums of squares of a flat list and of a batch.

    Let a row, with a 1 for the bias, have some length. A layer whose parameters' squares add up to s multiplies that
    length, and the length of any error, by at most ``sqrt(1 + s)``. The product is greatest where all layers are equal.
    """
    layers, gain, roundings = len(activations), 1.0, 4.0
    for (inputs, outputs), activation in zip(pairwise(sizes), activations, strict=True):
        roundings += 2 * (inputs + 2)
        if DEFINITIONS[activation.name].error is not None:
            steepest = _steepest(activation) * (1 if activation.is_elementwise else math.sqrt(outputs))
            length_at_zero = float(np.linalg.norm(activate(np.zeros(outputs), activation)))
            gain *= max(1.0, steepest) + length_at_zero
            roundings += (64 + outputs) * (1 + math.sqrt(outputs))
    factor = gain * roundings * _UNIT

    def bound(params: float, batch: float) -> float:
        try:
            return factor * math.pow(1 + params / layers, layers / 2) * math.sqrt(1 + batch)
        except OverflowError:
            return math.inf

    return bound


def _sequence(operations: Iterable[Operation], widest: int) -> _Rule:
    rules = [_RULES[operation.kind](operation, widest) for operation in operations]

    def run(size: float, error: float) -> tuple[float, float]:
        for rule in rules:
            size, error = rule(size, error)
        return size, error

    return run


def _affine(gain: float, offset: float, roundings: float, ceiling: float = math.inf) -> _Rule:
    """For an operation that makes nothing larger than ``gain * size + offset``, nor than the ceiling."""

    def rule(size: float, error: float) -> tuple[float, float]:
        size = gain * size + offset
        return min(size, ceiling), gain * error + roundings * _UNIT * size

    return rule


def _largest(values: Any) -> float:
    return float(np.abs(values).max())


def _dense(layer: Dense, _: int) -> _Rule:
    return _affine(_largest(np.abs(layer.weights).sum(axis=1)), _largest(layer.biases), 2 * (layer.inputs + 2))


def _clip(step: Clip, _: int) -> _Rule:
    return _affine(1, max(0.0, float(step.low.max()), -float(step.high.min())), 0)


def _activation(activation: Activation, widest: int) -> _Rule:
    definition = DEFINITIONS[activation.name]
    ceiling = max(map(abs, definition.bounds))
    if definition.error is None:
        return _affine(_steepest(activation), 0, 0, ceiling)
    # Every activation is near zero at zero, except that log_softmax starts from the log of the width.
    return _affine(max(2.0, _steepest(activation)), 1 + math.log(widest), 32 + widest, ceiling)


@lru_cache
def _steepest(activation: Activation) -> float:
    if not activation.is_elementwise:
        return 2.0
    with np.errstate(all="ignore"):
        anywhere = np.zeros((1, 1)), np.full((1, 1), np.inf)
        return _largest(DEFINITIONS[activation.name].steepest(*anywhere, abs(activation.slope)))


def _residual(block: Residual, widest: int) -> _Rule:
    shortcut, body = _sequence(block.shortcut, widest), _sequence(block.body, widest)

    def rule(size: float, error: float) -> tuple[float, float]:
        size, error = map(sum, zip(shortcut(size, error), body(size, error), strict=True))
        return size, error + 2 * _UNIT * size

    return rule


_RULES: dict[str, Callable[[Any, int], _Rule]] = {
    "dense": _dense,
    "activation": _activation,
    "shift": lambda step, _: _affine(1, _largest(step.values), 2),
    "scale": lambda step, _: _affine(_largest(step.values), 0, 2),
    "clip": _clip,
    "prelu": lambda step, _: _affine(max(1.0, _largest(step.slopes)), 0, 2),
    # Dividing by a statistic that may be next to nothing has no useful bound, so these leave it to the tolerance.
    **dict.fromkeys(("layer_norm", "rms_norm", "l2_norm"), lambda norm, _: _affine(math.inf, 1, 1)),
    "residual": _residual,
}
