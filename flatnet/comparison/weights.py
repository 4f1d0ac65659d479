"""Compare the weights of two plain networks of one shape, where later layers could hide a difference on every row."""

from dataclasses import replace

import numpy as np

from flatnet.activations.definitions import DEFINITIONS
from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.compute.numpy_operations import activate, apply
from flatnet.network.network import Layer, Network

_ROUNDINGS = 16


@np.errstate(all="ignore")
def differing_layers(first: Network, second: Network, dtype: DType) -> list[int]:
    """List, from 1, the layers that differ by more than rounding, apart from neurons that are idle in both networks."""
    if not (first.is_plain and second.is_plain and first.sizes == second.sizes):
        return []
    first, second = first.astype(FLOAT64), second.astype(FLOAT64)
    matter = [~(ours & theirs) for ours, theirs in zip(_idle(first), _idle(second), strict=True)]
    return [
        number
        for number, (ours, theirs) in enumerate(zip(first.layers, second.layers, strict=True), 1)
        if _differences(ours, theirs, dtype)[np.ix_(matter[number], np.append(matter[number - 1], True))].any()
    ]


def may_compensate(first: Network, second: Network, dtype: DType) -> bool:
    """Whether the differences could cancel. Reordering or rescaling neurons changes neighbouring parts together."""
    first, second = first.astype(dtype), second.astype(dtype)
    changed = set()
    if first.input_steps != second.input_steps:
        changed.add(0)
    if first.output_steps != second.output_steps:
        changed.add(len(first.layers) + 1)
    for number, (ours, theirs) in enumerate(zip(first.layers, second.layers, strict=True), 1):
        if not np.allclose(ours.weights, theirs.weights, rtol=_ROUNDINGS * float(np.finfo(dtype).eps), atol=0):
            changed.add(number)
        if ours.activation != theirs.activation:  # As when a sigmoid is written as a tanh.
            changed |= {number - 1, number + 1}
    layers = differing_layers(first, second, dtype)
    changed.update(layers)
    # A factor passes through a layer with no biases, and leaves it as it was.
    solid = {number for number, layer in enumerate(first.layers, 1) if layer.biases.any()} | changed

    def neighbours(layer: int) -> set[int]:
        before = max((number for number in solid if number < layer), default=0)
        return {before, min((number for number in solid if number > layer), default=len(first.layers) + 1)}

    if all(neighbours(layer) & changed for layer in layers):
        return True
    # Neurons that share their incoming or their outgoing weights can change places with no trace next door.
    return not differing_layers(_sorted(first), _sorted(second), dtype)


def _sorted(network: Network) -> Network:
    layers = list(network.layers)
    for number in range(len(layers) - 1):
        layer, following = layers[number : number + 2]
        order = np.lexsort([*following.weights, *layer.weights.T, layer.biases])
        layers[number] = replace(layer, weights=layer.weights[order], biases=layer.biases[order])
        layers[number + 1] = replace(following, weights=following.weights[:, order])
    return Network.from_layers(layers, network.input_steps, network.output_steps)


def _differences(ours: Layer, theirs: Layer, dtype: DType) -> Array:
    """Mark the weights that differ, with each neuron's bias in a last column."""
    tables = [np.column_stack([layer.weights, layer.biases]) for layer in (ours, theirs)]
    gaps, sizes = tables[0] - tables[1], np.maximum(*map(np.abs, tables))
    sizes[:, -1] = sizes.sum(axis=1)  # Constants that were folded into a bias may have cancelled there.
    if ours.activation == theirs.activation and ours.activation.name.endswith("softmax"):
        gaps, sizes = gaps - gaps[0], sizes + sizes[0]  # What all of a softmax's sums share has no effect.
    differs: Array = np.abs(gaps) > _ROUNDINGS * np.finfo(dtype).eps * sizes + np.finfo(dtype).tiny
    return differs


def _idle(network: Network) -> list[Array]:
    """For the inputs and each layer, mark the values that provably have no effect: never on, or never used."""
    ends = apply(np.full((2, network.sizes[0]), [[-np.inf], [np.inf]]), network.input_steps)
    low, high = np.sort(np.nan_to_num(ends, nan=0, posinf=np.inf, neginf=-np.inf), axis=0)
    idle = [np.zeros(network.sizes[0], bool)]
    for layer in network.layers:
        terms = np.where(layer.weights == 0, 0, layer.weights * np.where(layer.weights > 0, high, low))
        is_never_on = (layer.activation in ("relu", "relu6")) & (terms.sum(axis=1) + layer.biases <= 0)
        keeps_zero = not activate(np.zeros(2), layer.activation).any()
        idle.append(is_never_on | (keeps_zero & ~layer.weights.any(axis=1) & (layer.biases == 0)))
        low, high = (np.where(idle[-1], 0.0, end) for end in DEFINITIONS[layer.activation.name].bounds)
    for number in reversed(range(1, len(network.layers))):
        if not network.activations[number - 1].name.endswith("softmax"):
            idle[number] |= ~network.layers[number].weights[~idle[number + 1]].any(axis=0)
    return idle
