"""Find the first layer at which a party differs."""

from contextlib import suppress

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Network
from flatnet.core.tolerance import Estimate, estimate
from flatnet.verification.comparison import Tally
from flatnet.verification.parties import Party
from flatnet.verification.probes import bare


def first_differing_layer(network: Network, party: Party, row: Array | None) -> int | None:
    """Name a layer only on evidence. ``row`` is an input on which the whole network differs, if there is one."""
    failing = party.failing_layers
    if failing and (len(failing) < len(network.layers) or len(network.layers) == 1):
        return failing[0]
    if party.prepare is None or row is None:
        return None
    # Every layer differs alone, or none does, so the fault goes by position or is everywhere. Cut the network short.
    layers = list(network.layers)
    for count in range(1, len(layers) + 1):
        cut = [*layers[: count - 1], bare(layers[count - 1])]
        if _differs(Network.from_layers(cut, network.input_steps), party, row):
            break
    else:
        return None
    if count == 1:
        return 1 if _first_layer_explains(network, party, row) else None
    # The sums of this layer are the first to show a wrong activation in the one before.
    plain = Network.from_layers([*cut[:-2], bare(cut[-2]), cut[-1]], network.input_steps)
    return count - 1 if _differs(plain, party, row) is False else count


def _outputs(network: Network, party: Party, row: Array) -> Array | None:
    """None where the party cannot run this part of the network, which then shows nothing either way."""
    with suppress(Exception):
        return forward(row) if party.prepare and (forward := party.prepare(network)) else None
    return None


def _differs(network: Network, party: Party, row: Array) -> bool | None:
    got = _outputs(network, party, row)
    return None if got is None else _beyond(got, estimate(network, row, party.dtype), party)


def _beyond(got: Array, found: Estimate, party: Party) -> bool:
    tally = Tally()
    tally.add(got, found.outputs, party.allowed(found.outputs, found.tolerance), got, np.arange(len(got)))
    return tally.failed


def _first_layer_explains(network: Network, party: Party, row: Array) -> bool:
    """Whether the party's first layer, followed by the reference's others, gives what the party gave."""
    first, *rest = network.layers
    start, whole = (_outputs(each, party, row) for each in (Network.from_layers([first], network.input_steps), network))
    if start is None or whole is None or not rest:
        return not rest
    finish = Network.from_layers(rest, (), network.output_steps)
    return not _beyond(whole, estimate(finish, start, party.dtype, narrowed=True), party)
