"""What each layer gives on some rows, and which of its neurons those rows leave dead or saturated."""

from dataclasses import dataclass, field

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import DEFINITIONS
from flatnet.base.arrays import Array
from flatnet.compute.numpy_operations import run_stages
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, PRelu

# These let a positive input through, and shut or nearly shut on a negative one.
_RECTIFIERS = {"relu", "relu6", "leaky_relu", "elu", "selu", "silu", "gelu", "gelu_tanh", "mish", "softplus"}
_RECTIFIERS |= {"hard_swish"}
_SATURATING = ("sigmoid", "tanh", "softsign", "relu6")
_MARGIN = 0.01  # Of an activation's range. A value this near to either end is saturated.


@dataclass
class LayerTrace:
    """A dense layer, together with all that follows it before another layer or a residual block begins."""

    outputs: Array
    dead: list[int] = field(default_factory=list)
    """The neurons, from 1, that no row turns on."""
    saturated: list[int] = field(default_factory=list)
    """Those that every row drives to an end of their range."""


@np.errstate(all="ignore")
def trace_layers(network: Network, rows: Array) -> list[LayerTrace]:
    layers: list[LayerTrace] = []
    for stage, before, after in run_stages(network.stages, rows):
        if isinstance(stage.operation, Dense):
            layers.append(LayerTrace(after))
        elif layers and before is layers[-1].outputs and stage.target == stage.sources[-1]:
            # A stage works in place unless it starts a branch, so this one carries on the latest layer.
            layers[-1].outputs = after
            _note_idle_neurons(layers[-1], stage.operation, before, after)
    layers[-1].outputs = after  # A final block may have no dense layer of its own.
    return layers


def _note_idle_neurons(layer: LayerTrace, operation: Operation, before: Array, after: Array) -> None:
    name = operation.name if isinstance(operation, Activation) else None
    is_valid = ~np.isnan(before).any(axis=1)
    if not is_valid.any():
        return
    if name in _RECTIFIERS or isinstance(operation, PRelu):
        layer.dead = _on_every_row(before[is_valid] <= 0)
    if name in _SATURATING:
        low, high = DEFINITIONS[name].bounds
        margin = _MARGIN * (high - low)
        is_at_an_end = after[is_valid] >= high - margin
        if name not in _RECTIFIERS:
            is_at_an_end |= after[is_valid] <= low + margin
        layer.saturated = _on_every_row(is_at_an_end)


def _on_every_row(marks: Array) -> list[int]:
    return [int(neuron) + 1 for neuron in np.flatnonzero(marks.all(axis=0))]
