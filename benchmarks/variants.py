"""Second networks to hold against a first: the same function in other words, or another one in a rare region."""

from itertools import pairwise

import numpy as np

import flatnet
from benchmarks.honest import FUNCTIONS

_HOMOGENEOUS = ("identity", "relu", "leaky_relu")


def _layers(network):
    return [[each.weights.astype(float), each.biases.astype(float), each.activation] for each in network.layers]


def _rebuilt(network, layers):
    return flatnet.Network.from_layers(layers, network.input_steps, network.output_steps).astype(network.dtype)


def reordered(network, random):
    layers = _layers(network)
    for layer, following in pairwise(layers):
        order = random.permutation(len(layer[1]))
        layer[0], layer[1], following[0] = layer[0][order], layer[1][order], following[0][:, order]
    return _rebuilt(network, layers)


def rescaled(network, random):
    layers = _layers(network)
    for layer, following in pairwise(layers):
        if layer[2].name in _HOMOGENEOUS:
            factors = 10 ** random.uniform(-1, 1, len(layer[1]))
            layer[0], layer[1], following[0] = layer[0] * factors[:, None], layer[1] * factors, following[0] / factors
    return _rebuilt(network, layers)


def steps_folded(network, random):
    layers, steps = _layers(network), list(network.input_steps)
    while steps and not isinstance(steps[-1], flatnet.Clip):
        step = steps.pop()
        if isinstance(step, flatnet.Scale):
            layers[0][0] = layers[0][0] * step.values
        else:
            layers[0][1] = layers[0][1] + layers[0][0] @ step.values
    return _rebuilt(network.with_steps(steps, network.output_steps), layers)


DISGUISES = {
    "reordered": reordered,
    "rescaled": rescaled,
    "steps folded in": steps_folded,
    "float32": lambda network, random: network.astype("float32"),
}


def _rows(network, random, scale):
    """Inputs that reach the first layer at about this scale, if no clip is in the way."""
    rows = random.normal(0, scale, (32, network.sizes[0]))
    for step in reversed(network.input_steps):
        if not isinstance(step, flatnet.Clip):
            rows = rows / step.values if isinstance(step, flatnet.Scale) else rows - step.values
    return rows


@np.errstate(all="ignore")
def _entering(network, rows, index):
    for step in network.input_steps:
        if isinstance(step, flatnet.Clip):
            rows = rows.clip(step.low, step.high)
        else:
            rows = rows * step.values if isinstance(step, flatnet.Scale) else rows + step.values
    for weights, biases, activation in _layers(network)[:index]:
        rows = FUNCTIONS[activation.name](rows @ weights.T + biases, activation.slope)
    return rows


def _with_neurons(network, index, weights, biases, outgoing):
    layers = _layers(network)
    layers[index][:2] = np.vstack([layers[index][0], weights]), np.append(layers[index][1], biases)
    layers[index + 1][0] = np.column_stack([layers[index + 1][0], outgoing])
    return _rebuilt(network, layers)


def _relu_layers(network):
    return [index for index, name in enumerate(network.activations[:-1]) if name == "relu"]


# Each fault returns the two networks and rows in the region where they should differ, or None if it does not apply.


def input_clip(network, random, features=slice(None)):
    reach = 10 ** random.uniform(2.5, 9)
    rows, bounds = _rows(network, random, 1), np.full(network.sizes[0], np.inf)
    far = _rows(network, random, 3 * reach)
    rows[:, features], bounds[features] = far[:, features], np.median(np.abs(far), axis=0)[features]
    clip = flatnet.Clip(-bounds if random.random() < 0.5 else -np.inf, bounds)
    return network, network.with_steps([clip, *network.input_steps], network.output_steps), rows


def one_input_clip(network, random):
    return input_clip(network, random, [random.integers(network.sizes[0])])


@np.errstate(all="ignore")
def output_clip(network, random):
    rows = _rows(network, random, 10 ** random.uniform(2.5, 9))
    outputs, bounds = flatnet.prepare(network.astype("float64"), "numpy")(rows), np.full(network.sizes[-1], np.inf)
    feature = random.integers(len(bounds))
    bounds[feature] = np.quantile(outputs[:, feature], 0.75)
    if not np.abs(bounds[feature]) < 1e30:
        return None
    return network, network.with_steps(network.input_steps, [*network.output_steps, flatnet.Clip(high=bounds)]), rows


@np.errstate(all="ignore")
def sleeping_neuron(network, random, indices=(0,)):
    """A ReLU that only the most extreme of some far rows wakes. The second network ignores it, or lacks it."""
    if not (indices := [index for index in _relu_layers(network) if index in indices]):
        return None
    index, rows = random.choice(indices), _rows(network, random, 10 ** random.uniform(2.5, 6))
    weights = random.normal(size=network.sizes[index]) * 10 ** random.uniform(-2, 0)
    sums, outgoing = np.sort(_entering(network, rows, index) @ weights), random.normal(size=network.sizes[index + 2])
    if not np.abs(sums).max() < 1e30:
        return None
    awake, ignored = (_with_neurons(network, index, weights, -sums[-3], factor * outgoing) for factor in (1, 0))
    return awake, ignored if random.random() < 0.5 else network, rows


def deep_sleeping_neuron(network, random):
    return sleeping_neuron(network, random, range(1, len(network.layers)))


@np.errstate(all="ignore")
def narrow_ridge(network, random):
    """Three ReLUs that cancel, except within a thousandth of the usual range of their sum."""
    if not (indices := _relu_layers(network)):
        return None
    index, rows = random.choice(indices), _rows(network, random, 1)
    weights = random.normal(size=network.sizes[index])
    sums = _entering(network, rows, index) @ weights
    width = 1e-3 * sums.std()
    if not 1e-6 < width < 1e20:
        return None
    outgoing = np.outer(random.normal(size=network.sizes[index + 2]), [1, -2, 1]) / width * sums.std()
    return network, _with_neurons(network, index, [weights] * 3, -sums[0] + [width, 0, -width], outgoing), rows


def small_box(network, random):
    """A ReLU that is on only while up to three inputs are each within a few hundredths of a chosen value."""
    if _relu_layers(network)[:2] != [0, 1]:
        return None
    rows, features = _rows(network, random, 1), random.permutation(network.sizes[0])[:3]
    picks, centre = np.eye(network.sizes[0])[features], _entering(network, rows, 0)[0, features]
    unused = np.zeros((network.sizes[2], 2 * len(features)))
    wider = _with_neurons(network, 0, np.vstack([picks, -picks]), np.append(-centre, centre), unused)
    distance = np.append(np.zeros(network.sizes[1]), np.ones(2 * len(features)))
    return network, _with_neurons(wider, 1, -distance, 0.03, 100 * random.normal(size=network.sizes[3])), rows


RARE_FAULTS = {
    "all inputs clipped far out": input_clip,
    "one input clipped far out": one_input_clip,
    "one output clipped far out": output_clip,
    "sleeping neuron in the first layer": sleeping_neuron,
    "sleeping neuron in a later layer": deep_sleeping_neuron,
    "narrow ridge": narrow_ridge,
    "small box": small_box,
}
