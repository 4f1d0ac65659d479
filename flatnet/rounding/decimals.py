"""Rounding as Python's `round` does it, with the same rows from every backend."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import UsageError
from flatnet.base.wording import excerpt
from flatnet.compute.tolerance import estimate
from flatnet.network.network import Network
from flatnet.rounding.emulation import reference_outputs
from flatnet.rounding.worst_case import worst_error

DECIMALS = 4
_MOST_DECIMALS = 22  # The last power of ten that float64 holds exactly.
_UNIT = 2.0**-53
_SAMPLE = 32
# On a few values, NumPy takes longer to convert a Python float than to compute with it.
_FACTORS, _ZERO = [np.array(10.0**decimals) for decimals in range(_MOST_DECIMALS + 1)], np.array(0.0)
_CHEAP_WORK = 500_000  # Multiplications that the reference's results take less time for than one tolerance does.


def check_decimals(decimals: int) -> int:
    if not (type(decimals) is int or isinstance(decimals, Integral)) or not 0 <= decimals <= _MOST_DECIMALS:
        raise UsageError(f"Decimals must be an integer from 0 to {_MOST_DECIMALS}, not {excerpt(decimals)}.")
    return int(decimals)


@np.errstate(all="ignore")
def round_array(values: Array, decimals: int) -> Array:
    """Return float64 values that equal ``round(value, decimals)`` bit for bit, and are never ``-0.0``."""
    scaled = np.multiply(values, 10.0**decimals, dtype=FLOAT64)
    rounded: Array = np.rint(scaled)
    # The product is itself rounded, which can mislead only where it lands on a half or has no fraction left.
    doubtful = (np.abs(scaled - rounded) == 0.5) | (np.abs(scaled) >= 2.0**52)
    rounded /= 10.0**decimals
    if np.count_nonzero(doubtful):
        rounded[doubtful] = [round(value, decimals) for value in values[doubtful].tolist()]
    rounded += 0.0
    return rounded


def round_if_clear(values: Array, decimals: int, error: float) -> Array | None:
    """Do as `round_array`, in fewer steps, unless a value is within ``error`` of a tie or is not finite.

    ``error`` must be at least a few units in the last place of the largest value.
    """
    factor = _FACTORS[decimals]
    scaled = values * factor
    whole = np.rint(scaled)
    moves = abs(scaled - whole)
    if not moves.item(moves.argmax()) < 0.5 - error * factor.item():
        return None
    rounded: Array = whole / factor + _ZERO
    return rounded


class Rounder:
    """Rounds one network's outputs. A float64 row that is too close to a tie to call gets the reference's result."""

    def __init__(self, network: Network, decimals: int) -> None:
        self._network, self._decimals = network, check_decimals(decimals)

    @np.errstate(all="ignore")
    def __call__(self, batch: Array, outputs: Array, error: float | None = None) -> Array:
        """``error`` bounds the gap between the outputs and the reference's, if the caller knows a bound."""
        rounded = round_array(outputs, self._decimals)
        if self._network.dtype != FLOAT64 or self._decimals > DECIMALS or not len(batch):
            return rounded
        if error is None:
            error = self._worst_error(max(np.fmax.reduce(batch, axis=None), -np.fmin.reduce(batch, axis=None)))
        margins = 0.5 / 10.0**self._decimals - np.abs(outputs - rounded) - 4 * _UNIT * np.abs(outputs)
        rows = _rows_with_any(margins <= error)
        if not self._is_cheap(rows) and len(rows) > 4 * _SAMPLE:
            rows = _rows_with_any(margins <= min(error, self._likely_error(batch, outputs)))
        if not self._is_cheap(rows):
            rows = self._within_tolerance(rows, batch, margins)
        if len(rows):
            rounded[rows] = round_array(reference_outputs(self._network, batch[rows]), self._decimals)
        return rounded

    def _is_cheap(self, rows: Array) -> bool:
        return len(rows) * self._network.param_count <= _CHEAP_WORK

    def _likely_error(self, batch: Array, outputs: Array) -> float:
        """The worst case is useless at depth. Allow a thousand times the tolerance of a sample and the largest rows."""
        extremes = [np.nan_to_num(np.abs(each), posinf=0).argmax() // each.shape[1] for each in (batch, outputs)]
        sample = batch[[*extremes, *range(0, len(batch), len(batch) // _SAMPLE + 1)]]
        tolerance = estimate(self._network, sample, FLOAT64).tolerance
        return max(1e-8, 1000 * float(tolerance[np.isfinite(tolerance)].max(initial=0)))

    def _within_tolerance(self, rows: Array, batch: Array, margins: Array) -> Array:
        """Drop the rows that their own tolerance clears, for as long as that drops enough of them to pay."""
        block = max(64, 2**14 // max(self._network.sizes))
        kept = []
        for some in np.split(rows, range(_SAMPLE, len(rows), block)):
            tolerance = estimate(self._network, batch[some], FLOAT64).tolerance
            kept.append(some[(margins[some] <= tolerance).any(axis=1)])
            if 2 * len(kept[-1]) > len(some):
                kept.append(rows[rows > some[-1]])
                break
        return np.concatenate(kept)

    @cached_property
    def _worst_error(self) -> Callable[[float], float]:
        return worst_error(self._network)


def _rows_with_any(marks: Array) -> Array:
    """Where marks are rare, this is many times faster than ``any`` along short rows."""
    is_marked = np.zeros(len(marks), bool)
    is_marked[np.flatnonzero(marks) // marks.shape[1]] = True
    return np.flatnonzero(is_marked)
