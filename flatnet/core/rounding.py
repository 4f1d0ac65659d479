"""Rounding as Python's `round` does it, with the same rows from every backend."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral

import numpy as np

from flatnet.core.arrays import FLOAT64, Array
from flatnet.core.errors import UsageError
from flatnet.core.network import Network
from flatnet.core.reference import Reference
from flatnet.core.tolerance import estimate
from flatnet.core.wording import excerpt
from flatnet.core.worst_case import worst_error

DECIMALS = 4
_MOST_DECIMALS = 22  # The last power of ten that float64 holds exactly.
_UNIT = 2.0**-53
_SAMPLE = 32


def check_decimals(decimals: int) -> int:
    if not (type(decimals) is int or isinstance(decimals, Integral)) or not 0 <= decimals <= _MOST_DECIMALS:
        raise UsageError(f"Decimals must be an integer from 0 to {_MOST_DECIMALS}, not {excerpt(decimals)}.")
    return int(decimals)


def round_rows(rows: list[list[float]], decimals: int) -> list[list[float]]:
    return [[round(value, decimals) + 0.0 for value in row] for row in rows]


@np.errstate(all="ignore")
def round_array(values: Array, decimals: int) -> Array:
    """Return float64 values that equal ``round(value, decimals)`` bit for bit, and are never ``-0.0``."""
    scaled = np.multiply(values, 10.0**decimals, dtype=FLOAT64)
    rounded: Array = np.rint(scaled)
    # The product is itself rounded, which can mislead only where it lands on a half or has no fraction left.
    doubtful = (np.abs(scaled - rounded) == 0.5) | (np.abs(scaled) >= 2.0**52)
    rounded /= 10.0**decimals
    if doubtful.any():
        rounded[doubtful] = [round(value, decimals) for value in values[doubtful].tolist()]
    rounded += 0.0
    return rounded


class Rounder:
    """Rounds one network's outputs. Float64 rows too close to a tie to call are left to the reference."""

    def __init__(self, network: Network, decimals: int) -> None:
        self._network, self._decimals = network, check_decimals(decimals)

    @np.errstate(all="ignore")
    def __call__(self, batch: Array, outputs: Array) -> Array:
        rounded = round_array(outputs, self._decimals)
        if self._network.dtype == FLOAT64 and self._decimals <= DECIMALS and len(batch):
            margins = 0.5 / 10.0**self._decimals - np.abs(outputs - rounded) - 4 * _UNIT * np.abs(outputs)
            largest = max(np.fmax.reduce(batch, axis=None), -np.fmin.reduce(batch, axis=None))
            near = margins <= self._worst_error(largest)
            if np.count_nonzero(near) > 4 * _SAMPLE:
                near &= margins <= self._likely_error(batch, outputs)
            if near.any():
                self._settle(np.flatnonzero(near.any(axis=1)), batch, margins, rounded)
        return rounded

    def _settle(self, rows: Array, batch: Array, margins: Array, rounded: Array) -> None:
        block = max(64, 2**20 // max(self._network.sizes))
        for start in range(0, len(rows), block):
            some = rows[start : start + block]
            some = some[(margins[some] <= estimate(self._network, batch[some], FLOAT64).tolerance).any(axis=1)]
            if len(some):
                rounded[some] = round_rows(self._reference.forward(batch[some].tolist()), self._decimals)

    def _likely_error(self, batch: Array, outputs: Array) -> float:
        """The worst case is useless at depth. Allow a thousand times the tolerance of a sample and the largest rows."""
        extremes = [np.nan_to_num(np.abs(each), posinf=0).argmax() // each.shape[1] for each in (batch, outputs)]
        sample = batch[[*extremes, *range(0, len(batch), len(batch) // _SAMPLE + 1)]]
        tolerance = estimate(self._network, sample, FLOAT64).tolerance
        return max(1e-8, 1000 * float(tolerance[np.isfinite(tolerance)].max(initial=0)))

    @cached_property
    def _worst_error(self) -> Callable[[float], float]:
        return worst_error(self._network)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self._network)
