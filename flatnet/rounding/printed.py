"""How much was lost when numbers were printed."""

import numpy as np

from flatnet.base.arrays import FLOAT64, Array

_FULL = 15  # With this many digits, nothing was lost that matters.


@np.errstate(all="ignore")
def printed_error(values: Array, *, at_most: float = np.inf) -> Array:
    """Half a unit in the last place of each value, judged by the longest of them all.

    Files are written either to so many decimals or to so many significant digits, so both are allowed for.
    """
    values = values.astype(FLOAT64)
    usable = np.isfinite(values) & (values != 0)
    exponents = np.floor(np.log10(np.abs(np.where(usable, values, 1))))
    sample = np.flatnonzero(usable)
    sample = sample[:: max(1, len(sample) // 10_000)]
    numbers, orders = values.ravel()[sample], exponents.ravel()[sample]
    decimals, digits = _fewest_places(numbers), _fewest_places(numbers / 10.0**orders)
    by_decimals = 0.0 if decimals is None else 0.5 * 10.0**-decimals
    by_digits = 0.0 if digits is None else usable * 0.5 * 10.0 ** (exponents - digits)
    error: Array = np.minimum(np.maximum(by_decimals, by_digits), np.full(values.shape, at_most))
    return error


def _fewest_places(numbers: Array) -> int | None:
    for places in range(_FULL):
        scaled = numbers * 10.0**places
        if (np.abs(scaled - np.rint(scaled)) <= 2.0**-50 * np.abs(scaled)).all():
            return places
    return None
