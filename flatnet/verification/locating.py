"""Find the first layer at which a party differs."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Network
from flatnet.core.operations import Operation, dense_layers
from flatnet.core.tolerance import Estimate, estimate
from flatnet.verification.comparison import Tally
from flatnet.verification.parties import Party


def first_differing_layer(network: Network, party: Party, row: Array | None) -> int | None:
    """Name a layer only on evidence. ``row`` is an input on which the whole network differs, if there is one."""
    failing, layers = set(party.failing_layers), network.stages[-1].layer
    if failing and (len(failing) < layers or layers == 1):
        return min(failing)
    if party.prepare is None or row is None:
        return None
    # Every layer differs alone, or none does, so the fault goes by position or is everywhere. Cut the network short,
    # after each layer or residual block in turn.
    operations = network.operations
    ends = [place + 1 for place, operation in enumerate(operations) if dense_layers([operation])]
    first = next((end for end in ends if _differs(operations[:end], party, row)), None)
    if first is None:
        return None
    layer = len(dense_layers(operations[:first]))
    if first == ends[0]:
        return layer if len(ends) == 1 or _start_explains(network, ends[1] - 1, party, row) else None
    # The sums of this layer are the first to show a fault in what lies between it and the one before.
    before = ends[ends.index(first) - 1]
    if _differs([*operations[:before], operations[first - 1]], party, row) is False:
        return len(dense_layers(operations[:before]))
    return layer


def _outputs(network: Network, party: Party, row: Array) -> Array | None:
    """None where the party cannot run this part of the network, which then shows nothing either way."""
    with suppress(Exception):
        return forward(row) if party.prepare and (forward := party.prepare(network)) else None
    return None


def _differs(operations: Sequence[Operation], party: Party, row: Array) -> bool | None:
    network = Network.from_operations(operations)
    got = _outputs(network, party, row)
    return None if got is None else _beyond(got, estimate(network, row, party.dtype), party)


def _beyond(got: Array, found: Estimate, party: Party) -> bool:
    tally = Tally()
    tally.add(got, found.outputs, party.allowed(found.outputs, found.tolerance), got, np.arange(len(got)))
    return tally.failed


def _start_explains(network: Network, cut: int, party: Party, row: Array) -> bool:
    """Whether the party's operations up to the cut, followed by the reference's others, give what the party gave."""
    start, finish = (Network.from_operations(part) for part in (network.operations[:cut], network.operations[cut:]))
    midway, whole = _outputs(start, party, row), _outputs(network, party, row)
    if midway is None or whole is None:
        return False
    return not _beyond(whole, estimate(finish, midway, party.dtype, narrowed=True), party)
