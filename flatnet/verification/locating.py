"""Probe layers alone, and find the first that differs."""

from collections.abc import Callable

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Layer, Network
from flatnet.core.tolerance import Estimate, estimate
from flatnet.plugin.backend import Forward
from flatnet.verification.comparison import Tally
from flatnet.verification.parties import SLOW_BUDGET, Party, exact, share
from flatnet.verification.probes import as_hidden, bare, hides_weights, layer_probes


class LayerProbe:
    """One layer's probes, and the reference's answers to them, shared by all parties."""

    def __init__(self, network: Network, index: int) -> None:
        self._network, self._index, self._layer = network, index, network.layers[index]
        self._answers: dict[tuple[object, ...], tuple[Network, Array, Estimate]] = {}

    def alone(self, party: Party) -> Tally:
        """Run the layer as a network of its own, and also without an activation that saturates or is not taken."""
        tally = self._run(party, _whole, Tally())
        return self._run(party, _without_activation, tally) if hides_weights(self._layer) or not tally.rows else tally

    def hidden(self, party: Party) -> Tally:
        """Look at what a backend does between layers, which later layers can damp to nothing."""
        is_hidden = self._index < len(self._network.layers) - 1
        return self._run(party, as_hidden, Tally()) if is_hidden and party.prepare else Tally()

    def _run(self, party: Party, build: Callable[[Layer], Network], tally: Tally) -> Tally:
        key = build, party.dtype, party.narrowed
        if key not in self._answers:
            part, rows = build(self._layer), layer_probes(self._layer, party.dtype)
            self._answers[key] = part, rows, estimate(part, rows, party.dtype, narrowed=party.narrowed)
        part, rows, found = self._answers[key]
        if party.counterpart:
            forward: Forward | None = exact(build(party.counterpart.layers[self._index]))
        else:
            forward = party.prepare(part) if party.prepare else None
        if forward:
            budget = SLOW_BUDGET * part.params.size // self._network.params.size
            chosen = share(len(rows), part.params.size, budget) if party.is_slow else np.arange(len(rows))
            allowed = found.tolerance[chosen] + party.slack
            tally.add(forward(rows[chosen]), found.outputs[chosen], allowed, rows[chosen], chosen, self._index + 1)
        return tally


def _whole(layer: Layer) -> Network:
    return Network.from_layers([layer])


def _without_activation(layer: Layer) -> Network:
    return _whole(bare(layer))


def first_differing_layer(network: Network, party: Party, failing: list[int], row: Array | None) -> int | None:
    """Name a layer only on evidence. ``failing`` lists those that differ alone, from 1, and ``row`` shows the fault."""
    if failing and (party.counterpart or len(failing) < len(network.layers) or len(network.layers) == 1):
        return failing[0]
    if (prepare := party.prepare) is None or row is None:
        return None
    # Every layer differs alone, or none does, so the fault goes by position or is everywhere. Cut the network short.
    layers = list(network.layers)
    for count in range(1, len(layers) + 1):
        cut = [*layers[: count - 1], bare(layers[count - 1])]
        if _differs(Network.from_layers(cut, network.input_steps), party, prepare, row):
            break
    else:
        return None
    if count == 1:
        return 1 if _first_layer_explains(network, party, prepare, row) else None
    # The sums of this layer are the first to show a wrong activation in the one before.
    plain = Network.from_layers([*cut[:-2], bare(cut[-2]), cut[-1]], network.input_steps)
    return count - 1 if _differs(plain, party, prepare, row) is False else count


_Prepare = Callable[[Network], Forward | None]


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
