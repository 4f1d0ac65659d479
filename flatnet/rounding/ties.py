"""Round outputs so that every backend gives the same rows, even where a value lies next to a tie."""

import math
from functools import cached_property

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.compute.tolerance import estimate
from flatnet.network.network import Network
from flatnet.rounding.decimals import DECIMALS, check_decimals, round_array
from flatnet.rounding.emulation import reference_outputs
from flatnet.rounding.worst_case import worst_error

_UNIT = 2.0**-53
_SAMPLE = 32
_CHEAP_WORK = 500_000  # Multiplications that the reference's results take less time for than one tolerance does.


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
            error = self._worst_error(batch)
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
        extremes = [_row_with_largest(batch), _row_with_largest(outputs)]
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

    def _worst_error(self, batch: Array) -> float:
        network = self._network
        if not network.is_plain or network.has_steps:
            return math.inf
        row_squares = float(np.fmax.reduce(np.einsum("ij,ij->i", batch, batch)))
        return worst_error(network.sizes, network.activations)(self._parameter_squares, row_squares)

    @cached_property
    def _parameter_squares(self) -> float:
        return float(self._network.params.dot(self._network.params))


def _row_with_largest(values: Array) -> int:
    """The row with the finite value that is furthest from zero."""
    place = max(values.argmax(), values.argmin(), key=lambda place: abs(values.flat[place]))
    if not np.isfinite(values.flat[place]):
        place = np.nan_to_num(np.abs(values), posinf=0).argmax()
    return int(place) // int(values.shape[1])


def _rows_with_any(marks: Array) -> Array:
    """Where marks are rare, this is many times faster than ``any`` along short rows."""
    is_marked = np.zeros(len(marks), bool)
    is_marked[np.flatnonzero(marks) // marks.shape[1]] = True
    return np.flatnonzero(is_marked)
