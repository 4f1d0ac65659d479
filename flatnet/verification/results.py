"""Turn what was gathered about one party into its result."""

import numpy as np

from flatnet.core.network import Network
from flatnet.verification.locating import first_differing_layer
from flatnet.verification.parties import Party
from flatnet.verification.report import Result


def result_of(party: Party, network: Network) -> Result:
    tally, worst, reason = party.tally, party.tally.worst, ""
    if party.out and not tally.failed:
        return Result(party.name, party.kind, party.out[0], reason=party.out[1])
    # A fixed tolerance was chosen for the whole network's outputs, and means nothing for a layer's probes.
    if party.probe_faults and not tally.failed and party.fixed is None:
        if party.counterpart and _may_compensate(network, party.counterpart, party):
            reason = "other weights, same outputs"
        else:
            worst = party.probe_faults[0]
    if worst is None:
        return Result(party.name, party.kind, "skipped", reason=f"every row overflows {party.dtype}")
    if worst.error <= worst.allowed:
        return Result(party.name, party.kind, "passed", tally.rows, worst, None, party.same_class, reason)
    layer = first_differing_layer(network, party, None if worst.layer_alone else np.array([worst.input]))
    return Result(party.name, party.kind, "failed", tally.rows, worst, layer, party.same_class)


def _may_compensate(ours: Network, theirs: Network, party: Party) -> bool:
    """Another file may reorder or rescale neurons, or fold steps in. That changes neighbouring parts together."""
    ours, theirs, changed = ours.astype(party.dtype), theirs.astype(party.dtype), set(party.failing_layers)
    changed |= {0} if ours.input_steps != theirs.input_steps else set()
    changed |= {len(ours.layers) + 1} if ours.output_steps != theirs.output_steps else set()
    return all({layer - 1, layer + 1} & changed for layer in party.failing_layers)
