"""Hold a producer's labels against the classes that the network gives."""

import numpy as np

from flatnet.base.arrays import FLOAT32, Array
from flatnet.base.wording import counted, excerpt
from flatnet.compute.probes import in_blocks
from flatnet.network.decision import NO_CLASS, Decision
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.tables.classes import labels_of
from flatnet.verification.report import Result
from flatnet.verification.runners import Precision
from flatnet.verification.tally import FixedTolerance, within_one_percent


def compare_labels(network: Network, rows: Array, expected: Array, fixed: FixedTolerance | None) -> Result:
    """Another class than the network's passes only where rounding could have given it."""
    expected = expected.reshape(len(rows), -1)
    blocks = zip(in_blocks(rows, network), in_blocks(expected, network), strict=True)
    compared = [_compare(network, *block, fixed) for block in blocks]
    ours, is_same, passes = (np.concatenate(parts) for parts in zip(*compared, strict=True))
    same = int(is_same.sum())
    reason = f"labels: same class in {same} of {len(rows)}"
    if passes.all():
        ties = f", and {counted(len(rows) - same, 'tie')}" if same < len(rows) else ""
        return Result("expected", "expected", "passed", len(rows), same_class=same, reason=reason + ties)
    row, labels = int(passes.argmin()), [*map(excerpt, labels_of(network)), "no class"]
    theirs, given = (",".join(labels[number] for number in classes[row]) for classes in (expected, ours))
    reason += f"; row {row + 1} has {theirs}, but the network gives {given}"
    return Result("expected", "expected", "failed", len(rows), same_class=same, reason=reason)


@np.errstate(all="ignore")
def _compare(network: Network, rows: Array, expected: Array, fixed: FixedTolerance | None) -> tuple[Array, ...]:
    """Return the network's classes, and for each row whether the expected ones are the same, and whether as good."""
    found = Precision(FLOAT32, narrowed=True).estimate(network, rows, as_inputs(rows, network))
    decision = network.decision
    scores, ours = found.outputs, decision.classes(found.outputs).reshape(expected.shape)
    allowed = within_one_percent(found.tolerance, scores) if fixed is None else fixed.around(scores)
    allowed = np.where(np.isfinite(allowed), allowed, 0)
    is_same = decision.labelled(ours) == decision.labelled(expected)  # Several classes may have one label.
    is_tie = _could_be_given(decision, expected, scores, allowed) & (expected != NO_CLASS)
    return ours, is_same.all(axis=1), (is_same | is_tie).all(axis=1)


def _could_be_given(decision: Decision, expected: Array, scores: Array, allowed: Array) -> Array:
    if decision.kind in ("threshold", "multi_label"):
        is_near: Array = np.abs(scores - decision.threshold) <= allowed
        return is_near[:, -expected.shape[1] :]
    highest, lowest, parts = scores + allowed, scores - allowed, []
    for group, classes in zip(decision.group_slices(scores.shape[1]), expected.T, strict=True):
        is_in_group = classes < group.stop - group.start
        best_case = highest[:, group][np.arange(len(scores)), classes * is_in_group]
        parts.append(is_in_group & (best_case >= lowest[:, group].max(axis=1)))
    return np.stack(parts, axis=1)
