"""Bound the gap between any two float64 passes through a plain chain of layers: loosely, but cheaply."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.compute.numpy_operations import activate
from flatnet.network.sizes import Sizes

_UNIT = 2.0**-53


@lru_cache(256)
def worst_error(sizes: Sizes, activations: tuple[Activation, ...]) -> Callable[[float, float], float]:
    """Return the bound, as a function of the sums of squares of the flat list and of the longest row.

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


@lru_cache
def _steepest(activation: Activation) -> float:
    if not activation.is_elementwise:
        return 2.0
    with np.errstate(all="ignore"):
        anywhere = np.zeros((1, 1)), np.full((1, 1), np.inf)
        return float(np.abs(DEFINITIONS[activation.name].steepest(*anywhere, abs(activation.slope))).max())
