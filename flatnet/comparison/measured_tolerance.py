"""Measure what rounding a network's constants could do to its outputs, by nudging them and running it again.

The derived tolerance is a bound for any row of any network. On one row of a deep network it can be far too wide, and
on the rare row where rounding is amplified it can be too narrow. This measurement settles both.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.compute.nudging import nudged, with_constants_moved
from flatnet.compute.numpy_operations import apply
from flatnet.network.network import Network

_UNITS = 16  # Rounding is taken to move a constant by up to this many units in its last place.
_FLOAT64_UNITS = 256  # In float64 it must also stand for the rounding of the sums themselves.
# Each trial nudges by a fraction of that, and its effect is scaled up again. Large nudges find the thresholds that
# rounding may cross. Small ones leave a margin where the network is chaotic, so that any nudge has the same effect.
_FRACTIONS = (1 / 2, 1 / 8) * 16
_DECISIVE = 400  # Rows times trials. Many rows that a few trials cannot explain are no rare accident.
_CHAOS = 4  # Times the largest output of the row.


@np.errstate(all="ignore")
def widened_by_nudging(
    allowed: Array, rows: Array, outputs: tuple[Array, Array], networks: Sequence[Network], dtype: DType
) -> Array:
    """Widen ``allowed`` to what rounding could do, on each row until that covers the gap between the two ``outputs``.

    They are those of the two networks, or of one network and a runtime.
    """
    gaps = np.abs(outputs[0] - outputs[1])
    suspects = np.flatnonzero((gaps > allowed).any(axis=1))
    if not len(suspects):
        return allowed
    # Input steps that two networks share are rounded alike in both, so they explain no difference.
    is_shared = len(networks) == 2 and networks[0].input_steps == networks[1].input_steps
    shared = networks[0].input_steps if is_shared else ()
    rows = apply(rows[suspects], shared)
    sequences = [network.astype(FLOAT64).operations[len(shared) :] for network in networks]
    exact = np.array([each[suspects] for each in outputs[: len(networks)]])
    allowed, random = allowed.copy(), np.random.default_rng(0)
    for trial, fraction in enumerate(_FRACTIONS, 1):
        move = partial(_as_if_rounded, dtype=dtype, fraction=fraction, random=random)
        moved = np.array([apply(rows, with_constants_moved(operations, move)) for operations in sequences])
        moves = np.abs(moved - exact) / fraction
        # Where rounding decides even the first digit, or causes an overflow, no finite result is wrong.
        is_chaotic = ~(moves.max(axis=2) <= _CHAOS * np.abs(exact).max(axis=2))
        moves[is_chaotic] = np.finfo(FLOAT64).max
        allowed[suspects] = np.maximum(allowed[suspects], moves.max(axis=0))
        is_open = (gaps[suspects] > allowed[suspects]).any(axis=1)
        suspects, rows, exact = suspects[is_open], rows[is_open], exact[:, is_open]
        if not len(suspects) or (trial > 1 and len(suspects) * trial >= _DECISIVE):
            break
    return allowed


def _as_if_rounded(values: Array, dtype: DType, fraction: float, random: np.random.Generator) -> Array:
    info, units = np.finfo(dtype), _FLOAT64_UNITS if dtype == FLOAT64 else _UNITS
    reach = fraction * units * float(info.eps) * values + float(info.smallest_subnormal) * np.sign(values)
    return nudged(values, reach, random)
