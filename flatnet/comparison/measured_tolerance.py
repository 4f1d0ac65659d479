"""Measure what rounding a network's constants could do to its outputs, by nudging them and running it again.

The derived tolerance is a bound for any row of any network. On one row of a deep network it can be far too wide, and
on the rare row where rounding is amplified it can be too narrow. This measurement settles both.
"""

from collections.abc import Sequence

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.compute.numpy_operations import apply
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, PRelu, Residual
from flatnet.network.steps import Scale, Shift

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
        nudger = _Nudger(random, fraction, dtype)
        nudged = np.array([apply(rows, map(nudger.operation, operations)) for operations in sequences])
        moves = np.abs(nudged - exact) / fraction
        # Where rounding decides even the first digit, or causes an overflow, no finite result is wrong.
        is_chaotic = ~(moves.max(axis=2) <= _CHAOS * np.abs(exact).max(axis=2))
        moves[is_chaotic] = np.finfo(FLOAT64).max
        allowed[suspects] = np.maximum(allowed[suspects], moves.max(axis=0))
        is_open = (gaps[suspects] > allowed[suspects]).any(axis=1)
        suspects, rows, exact = suspects[is_open], rows[is_open], exact[:, is_open]
        if not len(suspects) or (trial > 1 and len(suspects) * trial >= _DECISIVE):
            break
    return allowed


class _Nudger:
    def __init__(self, random: np.random.Generator, fraction: float, dtype: DType) -> None:
        self._random = random
        self._reach = fraction * (_FLOAT64_UNITS if dtype == FLOAT64 else _UNITS) * float(np.finfo(dtype).eps)
        self._underflow = float(np.finfo(dtype).smallest_subnormal)

    def operation(self, operation: Operation) -> Operation:
        if isinstance(operation, Residual):
            return Residual(map(self.operation, operation.body), map(self.operation, operation.shortcut))
        if isinstance(operation, Dense):
            return Dense(self._values(operation.weights), self._values(operation.biases))
        if isinstance(operation, Shift | Scale | PRelu):
            return type(operation)(self._values(operation.operands[0]))
        return operation

    def _values(self, values: Array) -> Array:
        """Half of the nudge is a value's own. The other half is the same for equal values, which round alike."""
        own = self._random.uniform(-1, 1, values.shape)
        mantissas = np.frexp(values)[0]
        shared = 2 * (mantissas * self._random.uniform(1e3, 1e4) % 1) - 1
        nudges = (own + shared) / 2 * (self._reach * values + self._underflow * np.sign(values))
        return np.nan_to_num(values + nudges)
