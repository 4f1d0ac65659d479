"""Probe layers alone, where neither saturation nor a dead neuron can hide a wrong weight."""

from collections.abc import Callable

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Layer, Network
from flatnet.core.tolerance import Estimate, estimate
from flatnet.verification.comparison import Tally
from flatnet.verification.parties import SLOW_BUDGET, Party, share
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
