"""Rounding as Python's `round` does it, for whole arrays."""

from numbers import Integral

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import UsageError
from flatnet.base.wording import excerpt

DECIMALS = 4
_MOST_DECIMALS = 22  # The last power of ten that float64 holds exactly.
# On a few values, NumPy takes longer to convert a Python float than to compute with it.
_FACTORS, _ZERO = [np.array(10.0**decimals) for decimals in range(_MOST_DECIMALS + 1)], np.array(0.0)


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
