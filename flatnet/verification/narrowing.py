"""How far a network's outputs move when it is narrowed to float32.

The derived tolerance cannot tell: it allows for all that float32 loses, even where that is everything.
"""

import numpy as np

from flatnet.core.arrays import FLOAT32, Array
from flatnet.core.network import Network
from flatnet.core.spelling import option
from flatnet.running.prepared import Prepared
from flatnet.verification.comparison import Tally
from flatnet.verification.probes import ordinary_rows

_SHARE_OF_SPREAD = 0.01
_NEGLIGIBLE = 1e-6  # A saturated output has next to no spread, and float32 cannot be blamed for losing it.


@np.errstate(all="ignore")
def narrowing_fault(wide: Network, inputs: Array | None, atol: float | None) -> str | None:
    """Say how float32 would spoil the outputs on these rows, or on ordinary ones, if it would."""
    rows = ordinary_rows(wide) if inputs is None else inputs
    wanted = Prepared(wide, "numpy", None)(rows)
    got = Prepared(wide.astype(FLOAT32), "numpy", None)(rows.astype(FLOAT32))
    finite = wanted[np.isfinite(wanted).all(axis=1)]
    if not len(finite):
        return None
    spread, size = np.ptp(finite, axis=0), np.abs(finite).max(axis=0)
    limits = np.maximum(_SHARE_OF_SPREAD * np.where(spread > 0, spread, size), _NEGLIGIBLE * min(1, size.max()))
    tally = Tally()
    tally.add(got, wanted, np.broadcast_to(limits if atol is None else atol, wanted.shape), rows, np.arange(len(rows)))
    if tally.worst is None or not tally.failed:
        return None
    output, largest = tally.worst.output, np.abs(got - wanted).max(initial=0, where=np.isfinite(wanted))
    limit = f"1% of its spread of {spread[output - 1]:.3g}" if atol is None else option("atol", atol)
    source = f"ordinary rows; {option('inputs')} judges on your own" if inputs is None else "the inputs"
    enough = float(f"{1.06 * largest:.2g}")
    advice = f", or accept that with {option('atol', enough)}" if np.isfinite(largest) else ""
    return (
        f"In float32, output {output} moves by {tally.worst.error:.3g}, which is more than {limit} (on {source}).\n"
        f"float32 keeps 7 digits, too few for a value with a large offset, such as a timestamp. Keep float64{advice}."
    )
