"""Turn what was gathered about one party into its result."""

import numpy as np

from flatnet.core.network import Network
from flatnet.verification.locating import first_differing_layer
from flatnet.verification.parties import Party
from flatnet.verification.report import Result


def result_of(party: Party, network: Network) -> Result:
    tally, worst = party.tally, party.tally.worst
    if party.out and not tally.failed:
        return Result(party.name, party.kind, party.out[0], reason=party.out[1])
    # A fixed tolerance was chosen for the whole network's outputs, and means nothing for a layer's probes.
    if party.probe_faults and not tally.failed and party.fixed is None:
        worst = party.probe_faults[0]
    if worst is None:
        return Result(party.name, party.kind, "skipped", reason=f"every row overflows {party.dtype}")
    if worst.error <= worst.allowed:
        return Result(party.name, party.kind, "passed", tally.rows, worst, None, party.same_class)
    layer = first_differing_layer(network, party, None if worst.layer_alone else np.array([worst.input]))
    return Result(party.name, party.kind, "failed", tally.rows, worst, layer, party.same_class)
