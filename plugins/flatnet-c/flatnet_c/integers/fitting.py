"""Prepare a network for integers, and choose the bits of each layer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.integers import float_stages
from flatnet_c.integers.layers import IntegerLayer
from flatnet_c.integers.model import ExactModel
from flatnet_c.integers.rounding import rounded

_INPUTS = flatnet.limits.Limit(2**14, "inputs to a layer of an integer header")
_UNEVEN_INPUTS, _UNEVEN_OUTPUTS = 4, 64  # How many times larger the weights of one may be than those of another.
_LARGE_BIAS = 8
# How much of the budget to spend. The rest is for unseen rows. In a small network, a risk would save little flash.
_SHARE, _SHARE_IF_SMALL, _SMALL = 0.6, 0.3, 1000


def evened(network: flatnet.Network) -> flatnet.Network:
    """Return the network in float32, with steps at either end where the values there have offsets or different units.

    A large input has small weights, which would all round to zero beside those of a small input. It would also
    leave the small input no digits, even if its own weights are zero.
    """
    network = network.astype("float32")
    operations = list(network.inner_operations)
    if isinstance(first := operations[0], flatnet.Dense):
        operations[:1] = _evened_inputs(first)
    if isinstance(last := operations[-1], flatnet.Dense):
        factors = _evening(np.maximum(np.abs(last.weights).max(axis=1), np.abs(last.biases)), _UNEVEN_OUTPUTS)
        if factors is not None:
            layer = flatnet.Dense(last.weights / factors[:, None], last.biases / factors)
            operations[-1:] = layer, flatnet.Scale(factors)
    return network.with_operations([*network.input_steps, *operations, *network.output_steps]).astype("float32")


def _evened_inputs(layer: flatnet.Dense) -> list[flatnet.Operation]:
    steps: list[flatnet.Operation] = []
    weights, biases = layer.weights.astype(np.float64), layer.biases.astype(np.float64)
    if (centre := _centre(weights, biases)) is not None:
        steps, biases = [flatnet.Shift(-centre)], biases + (weights * centre).sum(axis=1)
    if (factors := _evening(np.abs(weights).max(axis=0), _UNEVEN_INPUTS)) is not None:
        steps, weights = [*steps, flatnet.Scale(factors)], weights / factors
    return [*steps, flatnet.Dense(weights, biases)]


def _centre(weights: NDArray[Any], biases: NDArray[Any]) -> NDArray[Any] | None:
    """Large biases that one row cancels show that the inputs lie near it, as a pressure does near 101,325."""
    if np.abs(biases).mean() <= _LARGE_BIAS:
        return None
    sizes = np.maximum(np.abs(weights).max(axis=0), 2.0**-60)
    fractions, powers = np.frexp(np.linalg.lstsq(weights / sizes, -biases, rcond=1e-6)[0] / sizes)
    centre: NDArray[Any] = np.ldexp(np.rint(np.ldexp(fractions, 16)), powers - 16)  # The same on every machine.
    return centre if _LARGE_BIAS * np.abs(biases + weights @ centre).mean() < np.abs(biases).mean() else None


def _evening(sizes: NDArray[Any], most_ratio: float) -> NDArray[Any] | None:
    """Return powers of two that follow the sizes, unless those are even enough."""
    sizes = sizes.astype(np.float64)
    if not sizes.max() > most_ratio * sizes.min():
        return None
    factors: NDArray[Any] = 2.0 ** np.rint(np.log2(np.maximum(sizes / sizes.max(), 2.0**-60)))
    return factors


def dense_layers(network: flatnet.Network) -> list[flatnet.Dense]:
    return [stage.operation for stage in network.stages if isinstance(stage.operation, flatnet.Dense)]


def with_16_bits(network: flatnet.Network) -> ExactModel:
    network = evened(network)
    _INPUTS.check(max(layer.inputs for layer in dense_layers(network)), "The network")
    return ExactModel(network, [rounded(layer, 16) for layer in dense_layers(network)])


def within(network: flatnet.Network, budget: flatnet.Budget) -> ExactModel:
    """Start from 8 bits. Until the budget is met, give 16 to the layer that loses the most for its size."""
    network, wide = with_16_bits(network)
    examples = float_stages.inputs_of_layers(network, budget.inputs)
    narrow = [rounded(layer, 8, inputs) for layer, inputs in zip(dense_layers(network), examples, strict=True)]

    def spent(layers: list[IntegerLayer]) -> float:
        return budget.share_spent(ExactModel(network, layers).forward)

    def loss_for_its_size(place: int) -> float:
        return spent([*wide[:place], narrow[place], *wide[place + 1 :]]) ** 2 / narrow[place].weights.size

    layers, share = narrow.copy(), _SHARE_IF_SMALL if network.param_count < _SMALL else _SHARE
    if spent(layers) > share:
        if spent(wide) > share:
            return ExactModel(network, wide)
        widened = []
        for place in sorted(range(len(layers)), key=loss_for_its_size, reverse=True):
            layers[place] = wide[place]
            if spent(layers) <= share:
                break
            widened.append(place)
        for place in reversed(widened):  # A large layer may have made smaller ones needless.
            if spent(trial := [*layers[:place], narrow[place], *layers[place + 1 :]]) <= share:
                layers = trial
    return ExactModel(network, layers)
