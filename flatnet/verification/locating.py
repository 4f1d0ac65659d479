"""Probe layers alone, and find the first that differs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from flatnet.core.activations import IDENTITY
from flatnet.core.arrays import Array
from flatnet.core.network import Layer, Network
from flatnet.core.tolerance import Estimate, estimate
from flatnet.plugin.backend import Forward
from flatnet.verification.comparison import Tally
from flatnet.verification.parties import SLOW_BUDGET, Party, exact, share
from flatnet.verification.probes import hides_weights, layer_networks, layer_probes


class LayerProbe:
    """One layer's probes, and the reference's answers to them, shared by all parties."""

    def __init__(self, network: Network, index: int) -> None:
        self._network, self._index, self._layer = network, index, network.layers[index]
        self._alone = list(layer_networks(self._layer))
        self._estimates: dict[tuple[object, ...], tuple[Array, Estimate]] = {}

    def run(self, party: Party) -> Tally:
        tally, counterparts = Tally(), None
        if party.counterpart:
            counterparts = [*layer_networks(party.counterpart.layers[self._index])]
        for variant, alone in enumerate(self._alone):
            if variant and tally.rows and not hides_weights(self._layer):
                break
            forward = exact(counterparts[-variant]) if counterparts else party.prepare and party.prepare(alone)
            if forward:
                rows, found = self._expected(variant, party)
                budget = SLOW_BUDGET * alone.params.size // self._network.params.size
                chosen = share(len(rows), alone.params.size, budget) if party.is_slow else np.arange(len(rows))
                allowed = found.tolerance[chosen] + party.slack
                tally.add(forward(rows[chosen]), found.outputs[chosen], allowed, rows[chosen], chosen, self._index + 1)
        return tally

    def _expected(self, variant: int, party: Party) -> tuple[Array, Estimate]:
        key = variant, party.dtype, party.narrowed
        if key not in self._estimates:
            rows = layer_probes(self._layer, party.dtype)
            self._estimates[key] = rows, estimate(self._alone[variant], rows, party.dtype, narrowed=party.narrowed)
        return self._estimates[key]


def first_differing_layer(network: Network, party: Party, failing: list[int], row: Array) -> int | None:
    """Name a layer only on evidence. ``failing`` lists those that differ alone, from 1, and ``row`` shows the fault."""
    if failing and (party.counterpart or len(failing) < len(network.layers) or len(network.layers) == 1):
        return failing[0]
    if (prepare := party.prepare) is None:
        return None
    # Every layer differs alone, or none does, so the fault goes by position or is everywhere. Cut the network short.
    layers = list(network.layers)
    for count in range(1, len(layers) + 1):
        cut = [*layers[: count - 1], _bare(layers[count - 1])]
        if _differs(Network.from_layers(cut, network.input_steps), party, prepare, row):
            break
    else:
        return None
    if count == 1:
        return 1 if _first_layer_explains(network, party, prepare, row) else None
    # The sums of this layer are the first to show a wrong activation in the one before.
    plain = Network.from_layers([*cut[:-2], _bare(cut[-2]), cut[-1]], network.input_steps)
    return count - 1 if _differs(plain, party, prepare, row) is False else count


_Prepare = Callable[[Network], Forward | None]


def _bare(layer: Layer) -> Layer:
    return replace(layer, activation=IDENTITY)


def _differs(network: Network, party: Party, prepare: _Prepare, row: Array) -> bool | None:
    forward = prepare(network)
    return None if forward is None else _beyond(forward(row), estimate(network, row, party.dtype), party)


def _beyond(got: Array, found: Estimate, party: Party) -> bool:
    tally = Tally()
    tally.add(got, found.outputs, party.allowed(found.outputs, found.tolerance), got, np.arange(len(got)))
    return tally.failed


def _first_layer_explains(network: Network, party: Party, prepare: _Prepare, row: Array) -> bool:
    """Whether the party's first layer, followed by the reference's others, gives what the party gave."""
    first, *rest = network.layers
    start, whole = prepare(Network.from_layers([first], network.input_steps)), prepare(network)
    if not (start and whole and rest):
        return not rest
    finish = Network.from_layers(rest, (), network.output_steps)
    return not _beyond(whole(row), estimate(finish, start(row), party.dtype, narrowed=True), party)
