"""Probe a network's parts alone, where neither saturation nor a dead neuron can hide a wrong weight."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from flatnet.activations.activation import IDENTITY, Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.base.arrays import Array, DType
from flatnet.compute.probes import in_blocks, part_probes
from flatnet.compute.tolerance import Estimate, estimate
from flatnet.network.network import Layer, Network
from flatnet.network.operations import Dense, dense_layers
from flatnet.network.stages import Stage
from flatnet.network.steps import Step
from flatnet.verification.runners import SLOW_BUDGET, Runner, sampled_rows
from flatnet.verification.tally import Tally

_HIDDEN_NEURONS = 16
_MOST_FEEDING_INPUTS = 61
_KEPT_BLOCKS = 12  # Enough for all the answers, unless the layer is very wide.

_Form = Literal["whole", "bare", "hidden"]
"""A dense layer with its activation, without it, or in front of a layer that changes nothing."""


class PartProbe:
    """A dense layer with its activation, or another operation. All runners share its rows and their answers."""

    def __init__(self, network: Network, stage: Stage, activation: Activation) -> None:
        self.layer = max(1, stage.layer)
        """The number of the part's last dense layer, or of the one before it."""
        self._network, self._stage, self._activation = network, stage, activation
        self._answers = lru_cache(_KEPT_BLOCKS)(self._estimate)
        self._parts: dict[_Form, Network] = {}

    def alone(self, runner: Runner) -> Tally:
        """Run the part as a network of its own, and also without an activation that saturates or is not taken."""
        tally = self._run(runner, "whole", Tally())
        saturates = np.isfinite(DEFINITIONS[self._activation.name].bounds[1]) or self._activation == "exp"
        if self._activation != IDENTITY and (saturates or not tally.rows):
            return self._run(runner, "bare", tally)
        return tally

    def hidden(self, runner: Runner) -> Tally:
        """Look at what a backend does between layers, which later layers can damp to nothing."""
        is_hidden = isinstance(self._stage.operation, Dense) and self.layer < self._network.stages[-1].layer
        return self._run(runner, "hidden", Tally()) if is_hidden else Tally()

    def _part(self, form: _Form) -> Network:
        operation = self._stage.operation
        if not isinstance(operation, Dense):
            feeder = [] if dense_layers([operation]) else [_feeder(self._stage.inputs, self._network.dtype)]
            return Network.from_operations([*feeder, operation])
        layer = Layer(operation.weights, operation.biases, self._activation)
        if form == "hidden":
            return _as_hidden(layer)
        return Network.from_layers([layer if form == "whole" else replace(layer, activation=IDENTITY)])

    def _run(self, runner: Runner, form: _Form, tally: Tally) -> Tally:
        if runner.prepare_part is None:
            return tally
        if form not in self._parts:
            self._parts[form] = self._part(form).astype(self._network.dtype)
        part = self._parts[form]
        forward = runner.prepare_part(part)
        if forward is None:
            return tally
        rows = self._rows
        budget = SLOW_BUDGET * part.param_count // self._network.param_count
        chosen = sampled_rows(len(rows), part.param_count, budget) if runner.is_slow else np.arange(len(rows))
        for numbers in in_blocks(chosen, part):
            found = self._answers(form, tuple(numbers.tolist()))
            allowed = found.tolerance + runner.slack
            tally.add(forward(rows[numbers]), found.outputs, allowed, rows[numbers], numbers, self.layer)
        return tally

    @cached_property
    def _rows(self) -> Array:
        return part_probes(self._part("whole").astype(self._network.dtype), self._network.dtype)

    def _estimate(self, form: _Form, numbers: tuple[int, ...]) -> Estimate:
        part = self._parts[form]
        return estimate(part, self._rows[list(numbers)], part.dtype)


def parts_of(network: Network) -> Iterator[tuple[Stage, Activation]]:
    """Yield each stage that is worth a probe, a dense layer together with its activation."""
    activations = {
        place: following.operation
        for place, (stage, following) in enumerate(pairwise(network.stages))
        if isinstance(stage.operation, Dense)
        and isinstance(following.operation, Activation)
        and following.sources == (stage.target,)
    }
    for place, stage in enumerate(network.stages):
        if place - 1 not in activations and not isinstance(stage.operation, Step):
            yield stage, activations.get(place, IDENTITY)


def _as_hidden(layer: Layer) -> Network:
    """A few of the layer's neurons, feeding a layer that passes them on. Without biases, small changes show."""
    weights = layer.weights[:_HIDDEN_NEURONS]
    zeros, identity = np.zeros(len(weights), weights.dtype), np.eye(len(weights), dtype=weights.dtype)
    return Network.from_layers([(weights, zeros, layer.activation), (identity, zeros, IDENTITY)])


def _feeder(width: int, dtype: DType) -> Dense:
    """Every network has a dense layer. This one passes its inputs on, each to several features if there are many."""
    repeat, source = np.divmod(np.arange(width), _MOST_FEEDING_INPUTS)
    weights = np.zeros((width, min(width, _MOST_FEEDING_INPUTS)), dtype)
    weights[np.arange(width), source] = 1 + repeat % 8 / 8
    return Dense(weights)
