"""What was found about one runner, and the result that follows from it."""

from dataclasses import dataclass, field

import numpy as np

from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.verification.locating import first_differing_layer
from flatnet.verification.report import Result
from flatnet.verification.runners import Absence, Runner
from flatnet.verification.tally import Tally, Worst


@dataclass
class Findings:
    absence: Absence | None = None
    """Set from the start, or as soon as the runner raises an error. It is then given no more rows."""
    tally: Tally = field(default_factory=Tally)
    """How the whole network's outputs compare."""
    part_faults: list[Worst] = field(default_factory=list)
    failing_layers: list[int] = field(default_factory=list)
    """Those that differ when run alone, from 1."""
    same_class: int | None = None


def result_of(runner: Runner, findings: Findings, network: Network) -> Result:
    tally, worst = findings.tally, findings.tally.worst
    if findings.absence and not tally.failed:
        return Result(runner.name, runner.kind, findings.absence.status, reason=findings.absence.reason)
    # A fixed tolerance was chosen for the whole network's outputs, and means nothing for a layer's probes.
    if findings.part_faults and not tally.failed and runner.fixed is None:
        worst = findings.part_faults[0]
    if worst is None:
        return Result(runner.name, runner.kind, "skipped", reason=f"every row overflows {runner.precision.dtype}")
    if worst.error <= worst.allowed:
        return Result(runner.name, runner.kind, "passed", tally.rows, worst, None, findings.same_class)
    failing_row = None if worst.layer_alone else as_inputs(np.array([worst.input], object), network).astype(float)
    layer = first_differing_layer(network, runner, findings.failing_layers, failing_row)
    return Result(runner.name, runner.kind, "failed", tally.rows, worst, layer, findings.same_class)
