"""How many digits outputs get in text: four decimals, and more in a column that is small throughout its first rows."""

from collections.abc import Iterator

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import UnsupportedError
from flatnet.base.option_names import option
from flatnet.compute.tolerance import estimate
from flatnet.interfaces.backend import Backend, Forward, may_round
from flatnet.network.network import Network
from flatnet.rounding.decimals import DECIMALS, round_array
from flatnet.rounding.ties import Rounder

_SMALL = 0.01
_DECIDING_ROWS = 1024


def for_text(backend: Backend, network: Network, forward: Forward, batches: Iterator[Array]) -> Forward:
    """Add rounding to ``forward``. ``batches`` gives the table's rows from the top, and is read as far as needed."""
    rounder = Rounder(network, DECIMALS)

    def plain(batch: Array) -> Array:
        return round_array(forward(batch), DECIMALS) if may_round(backend) else rounder(batch, forward(batch))

    is_small, seen = np.ones(network.sizes[-1], bool), []
    for batch in _deciding_rows(batches):
        # Rounded outputs are the same on every backend, so the choice of columns is too.
        sizes = np.abs(plain(batch))
        is_small &= ~(np.isfinite(sizes) & (sizes >= _SMALL)).any(axis=0)
        if not is_small.any():
            return plain
        seen.append(batch)

    from flatnet.rounding.significant import SignificantRounder

    small = SignificantRounder(network, np.flatnonzero(is_small))

    def refined(batch: Array) -> Array:
        outputs = forward(batch)
        return small.refine(batch, outputs, rounder(batch, outputs))

    if not may_round(backend):
        return refined
    for batch in seen:
        outputs = estimate(network, batch, network.dtype).outputs
        rounded = round_array(outputs, DECIMALS)
        if not np.array_equal(small.refine(batch, outputs, rounded), rounded, equal_nan=True):
            raise rounding_refusal(backend, f"outputs below {_SMALL} need more")
    return plain


def rounding_refusal(backend: Backend, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"The backend {backend.name} has only network_forward, which may round to {DECIMALS} decimals, and {reason}. "
        f"Choose another backend, or accept the rounding with {option('decimals', DECIMALS)}."
    )


def _deciding_rows(batches: Iterator[Array]) -> Iterator[Array]:
    """Yield the first rows in growing pieces. They are run twice, and a few are enough for most tables."""
    taken = 0
    for batch in batches:
        while len(batch):
            piece = batch[: min(4 + 2 * taken, _DECIDING_ROWS - taken)]
            yield piece
            batch, taken = batch[len(piece) :], taken + len(piece)
            if taken == _DECIDING_ROWS:
                return
