"""Hold a producer's labels against the classes that the network gives."""

import numpy as np

from flatnet.core.arrays import FLOAT32, Array
from flatnet.core.classes import NO_CLASS, labels_of, top_classes
from flatnet.core.network import Network
from flatnet.core.tolerance import estimate
from flatnet.core.wording import counted, excerpt
from flatnet.verification.comparison import FixedTolerance, within_one_percent
from flatnet.verification.report import Result

_BLOCK_VALUES = 2**18


def compare_labels(network: Network, rows: Array, expected: Array, fixed: FixedTolerance | None) -> Result:
    """Another class than the network's passes only where rounding could have put it on top."""
    size = max(1, _BLOCK_VALUES // max(network.sizes))
    blocks = [
        _compare(network, rows[start : start + size], expected[start : start + size], fixed)
        for start in range(0, len(rows), size)
    ]
    ours, passes = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    same = int((ours == expected).sum())
    reason = f"labels: same class in {same} of {len(rows)}"
    if passes.all():
        ties = f", and {counted(len(rows) - same, 'tie')}" if same < len(rows) else ""
        return Result("expected", "expected", "passed", len(rows), same_class=same, reason=reason + ties)
    row, labels = int(passes.argmin()), [*map(excerpt, labels_of(network)), "no class"]
    reason += f"; row {row + 1} has {labels[expected[row]]}, but the network gives {labels[ours[row]]}"
    return Result("expected", "expected", "failed", len(rows), same_class=same, reason=reason)


@np.errstate(all="ignore")
def _compare(network: Network, rows: Array, expected: Array, fixed: FixedTolerance | None) -> tuple[Array, Array]:
    """Return the network's classes, and for each row whether the expected one is as good."""
    found = estimate(network, rows, FLOAT32, narrowed=True)
    scores, ours = found.outputs, top_classes(found.outputs)
    allowed = within_one_percent(found.tolerance, scores) if fixed is None else fixed.around(scores)
    allowed = np.where(np.isfinite(allowed), allowed, 0)
    if scores.shape[1] == 1:
        is_tie = np.abs(scores[:, 0] - 0.5) <= allowed[:, 0]
    else:
        is_tie = (scores + allowed)[np.arange(len(rows)), expected] >= (scores - allowed).max(axis=1)
    return ours, (ours == expected) | (is_tie & (expected != NO_CLASS))
