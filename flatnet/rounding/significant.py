"""Rounding to significant digits, for outputs that four decimals would wipe out."""

from fractions import Fraction
from functools import cache

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.compute.tolerance import estimate
from flatnet.network.network import Network
from flatnet.network.steps import Shift
from flatnet.rounding.decimals import DECIMALS, round_array
from flatnet.rounding.emulation import reference_outputs

_DIGITS = 4
_MOST_PLACES = 280  # Beyond this, the lower part of a power of ten would underflow.
_SAMPLE = 32


class SignificantRounder:
    """Gives some columns of a network's outputs four significant digits, unless they are only rounding noise."""

    def __init__(self, network: Network, columns: Array) -> None:
        self._network, self._columns = network, columns
        # These functions never reach zero, however they are scaled, so a tiny output is not rounding noise.
        is_shifted = any(isinstance(step, Shift) for step in network.output_steps)
        self._are_never_zero = network.output_activation.name in ("sigmoid", "softmax") and not is_shifted

    @np.errstate(all="ignore")
    def refine(self, batch: Array, outputs: Array, rounded: Array) -> Array:
        """Return a copy of ``rounded``, which holds the outputs at four decimals, with the further digits."""
        values = outputs[:, self._columns].astype(FLOAT64)
        finer = _round_significant(values)
        is_float64 = self._network.dtype == FLOAT64
        if len(batch) and (is_float64 or not self._are_never_zero):
            # Only float64 promises the same digits from every backend. In float32, ties fall as they may.
            margins = _margins(values, finer) if is_float64 else np.abs(values)
            doubtful = margins <= self._likely_errors(batch, values)
            if not self._are_never_zero:
                doubtful &= values != 0
            rows, step = np.flatnonzero(doubtful.any(axis=1)), max(64, 2**17 // max(self._network.sizes))
            for start in range(0, len(rows), step):
                some = rows[start : start + step]
                finer[some] = self._settled(batch[some], finer[some], rounded[some][:, self._columns])
        refined = rounded.copy()
        refined[:, self._columns] = finer
        return refined

    def _likely_errors(self, batch: Array, values: Array) -> Array:
        """For each column, allow a hundred times the tolerance of a sample and of the largest rows."""
        largest_input = np.nan_to_num(np.abs(batch), posinf=0).argmax() // batch.shape[1]
        largest_outputs = np.nan_to_num(np.abs(values), posinf=0).argmax(axis=0)
        sample = np.unique([largest_input, *largest_outputs, *range(0, len(batch), len(batch) // _SAMPLE + 1)])
        tolerance = estimate(self._network, batch[sample], self._network.dtype).tolerance[:, self._columns]
        errors: Array = 100 * np.nan_to_num(tolerance, posinf=0).max(axis=0)
        return errors

    def _settled(self, batch: Array, finer: Array, coarse: Array) -> Array:
        """Decide doubtful rows by a pass that is the same whichever backend ran."""
        found = estimate(self._network, batch, self._network.dtype)
        values = found.outputs[:, self._columns]
        errors = np.nan_to_num(found.tolerance[:, self._columns], posinf=0)
        if self._are_never_zero:
            errors = np.minimum(errors, 1e-9 * np.abs(values))
        is_noise = np.abs(values) <= errors
        if self._network.dtype == FLOAT64:
            finer = _round_significant(values)
            ties = ((_margins(values, finer) < errors) & ~is_noise).any(axis=1)
            if ties.any():
                exact = reference_outputs(self._network, batch[ties])
                finer[ties] = _round_significant(exact[:, self._columns])
        return np.where(is_noise, coarse, finer)


def _places(values: Array) -> Array:
    """The decimals that give four significant digits, and never fewer than four."""
    exponents = np.nan_to_num(np.floor(np.log10(np.abs(values))), posinf=0, neginf=0)
    places: Array = np.maximum(_DIGITS - 1 - exponents.astype(int), DECIMALS)
    return places


def _margins(values: Array, rounded: Array) -> Array:
    """How far each value can move and still round as it does."""
    margins = 0.5 * 10.0 ** -_places(values) - np.abs(values - rounded)
    # Just below a power of ten, the ties lie ten times as close.
    return np.asarray(np.where(values == 0, 0, margins / 10))


def _round_significant(values: Array) -> Array:
    """Equal ``round(value, places)`` bit for bit, so that each result prints with no more digits than it keeps."""
    places = _places(values)
    upper, lower = _powers_of_ten()[:, np.minimum(places, _MOST_PLACES)]
    scaled = values / (upper + lower)
    digits = np.rint(scaled)
    is_finer = places > DECIMALS
    rounded = np.where(is_finer, digits * upper + digits * lower, round_array(values, DECIMALS))
    doubtful = is_finer & ((np.abs(scaled - digits) > 0.5 - 1e-9) | (places > _MOST_PLACES))
    rounded[doubtful] = list(map(round, values[doubtful].tolist(), places[doubtful].tolist(), strict=True))
    return rounded


@cache
def _powers_of_ten() -> Array:
    """Each ``10**-places`` as a sum of two floats. The upper has so few bits that four digits multiply it exactly."""
    exact = [Fraction(1, 10**places) for places in range(_MOST_PLACES + 1)]
    mantissas, exponents = np.frexp(np.array(exact, FLOAT64))
    upper = np.ldexp(np.rint(mantissas * 2**38), exponents - 38).tolist()
    return np.array([upper, [float(power - Fraction(part)) for power, part in zip(exact, upper, strict=True)]])
