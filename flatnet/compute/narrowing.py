"""Narrow a network to float32, unless that would spoil its outputs. Every command that narrows does it here.

The derived tolerance cannot tell: it allows for all that float32 loses, even where that is everything.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from flatnet.base.arrays import FLOAT32, FLOAT64, Array, as_dtype
from flatnet.base.errors import ConversionError
from flatnet.base.option_names import command, option
from flatnet.compute.numpy_operations import apply
from flatnet.compute.probes import in_blocks, ordinary_rows
from flatnet.network.network import Network

_SHARE_OF_SPREAD = 0.01
_NEGLIGIBLE = 1e-6  # A saturated output has next to no spread, and float32 cannot be blamed for losing it.


class Narrowing(NamedTuple):
    """What is needed to judge whether float32 would spoil a model."""

    read_rows: Callable[[Network], Array | None]
    atol: float | None


def would_narrow(network: Network, dtype: DTypeLike | None) -> bool:
    return dtype is not None and (network.dtype, as_dtype(dtype)) == (FLOAT64, FLOAT32)


@np.errstate(all="ignore")
def narrowed(network: Network, dtype: DTypeLike | None, inputs: Array | None, atol: float | None = None) -> Network:
    """Judge on these rows, or else on ordinary ones. A network that ``dtype`` would not narrow is returned as it is."""
    if not would_narrow(network, dtype):
        return network
    narrow = network.astype(FLOAT32)
    low, high, moves = _ranges_and_moves(network, narrow, ordinary_rows(network) if inputs is None else inputs)
    spread, size = high - low, np.fmax(np.abs(low), np.abs(high))
    limits = np.maximum(_SHARE_OF_SPREAD * np.where(spread > 0, spread, size), _NEGLIGIBLE * min(1, size.max()))
    excess = np.where(moves > 0, moves / (limits if atol is None else atol), 0)
    if not excess.max() > 1:
        return narrow
    worst = int(excess.argmax())
    limit = f"1% of its spread of {spread[worst]:.3g}" if atol is None else option("atol", atol)
    source = "the inputs" if inputs is not None else "ordinary rows, as no inputs were given"
    enough = float(f"{1.06 * moves.max():.2g}")
    advice = f", or accept that in {command('convert')} with {option('atol', enough)}" if np.isfinite(enough) else ""
    raise ConversionError(
        f"In float32, output {worst + 1} moves by {moves[worst]:.3g}, which is more than {limit} (on {source}).\n"
        f"float32 keeps 7 digits, too few for a value with a large offset, such as a timestamp. Keep float64{advice}."
    )


def _ranges_and_moves(wide: Network, narrow: Network, rows: Array) -> tuple[Array, Array, Array]:
    """For each output: its least and its greatest value, and the most that narrowing moves it."""
    low, high, moves = np.repeat([[np.inf], [-np.inf], [0]], wide.sizes[-1], axis=1)
    for block in in_blocks(rows, wide):
        wanted = apply(block, wide.operations)
        is_finite = np.isfinite(wanted).all(axis=1)
        wanted, got = wanted[is_finite], apply(block[is_finite].astype(FLOAT32), narrow.operations)
        gaps = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
        low = np.minimum(low, wanted.min(axis=0, initial=np.inf))
        high = np.maximum(high, wanted.max(axis=0, initial=-np.inf))
        moves = np.maximum(moves, gaps.max(axis=0, initial=0))
    return low, high, moves
