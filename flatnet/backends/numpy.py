"""NumPy, working in place through blocks of rows that stay in cache."""

from collections.abc import Callable, Sequence

import numpy as np

from flatnet.core.activations import ACTIVATIONS
from flatnet.core.arithmetic import IN_PLACE, activate
from flatnet.core.arrays import Array
from flatnet.core.network import Layer, Network
from flatnet.core.population import Population
from flatnet.plugin.backend import Backend, Forward, PopulationForward

_BLOCK_BYTES = 2**18
_FEWEST_ROWS = 1024  # BLAS repacks the weights for every product, which costs too much over fewer rows.


class NumpyBackend(Backend):
    name = "numpy"
    description = "NumPy, in cache-sized blocks"
    activations = ACTIVATIONS
    interruptible = True

    def prepare(self, network: Network) -> Forward:
        block = max(_FEWEST_ROWS, _BLOCK_BYTES // (max(network.sizes[1:]) * network.dtype.itemsize))
        layers = [_BlockLayer(layer, block) for layer in network.layers]

        def run(rows: Array) -> Array:
            for layer in layers:
                rows = layer.run(rows)
            return rows

        @np.errstate(all="ignore")
        def forward(batch: Array) -> Array:
            if len(batch) <= block:
                return run(batch)
            outputs = np.empty((len(batch), network.sizes[-1]), batch.dtype)
            for start in range(0, len(batch), block):
                outputs[start : start + block] = run(batch[start : start + block])
            return outputs

        return forward

    def prepare_population(self, population: Population) -> PopulationForward:
        @np.errstate(all="ignore")
        def forward(batch: Array, params: Array) -> Array:
            population.require_finite(params)
            rows = batch.shape[-2]
            block = max(1, 4 * _BLOCK_BYTES // (rows * max(population.sizes[1:]) * params.itemsize))
            outputs = np.empty((len(params), rows, population.sizes[-1]), params.dtype)
            for start in range(0, len(params), block):
                members = slice(start, start + block)
                values = batch[members] if batch.ndim == 3 else batch
                for (weights, biases), name in zip(
                    population.split(params[members]), population.activations, strict=True
                ):
                    values = values @ weights.swapaxes(1, 2)
                    values += biases[:, None]
                    activate(values, name)
                outputs[members] = values
            return outputs

        return forward

    def estimate_seconds(self, sizes: Sequence[int], work: int) -> float:
        return 3e-5 * len(sizes) + work * 1e-10


class _BlockLayer:
    """NumPy is slow to broadcast along short rows, so a narrow layer keeps its biases repeated for a whole block."""

    def __init__(self, layer: Layer, block: int) -> None:
        narrow = len(layer.biases) * layer.biases.itemsize * block <= _BLOCK_BYTES * 2
        self._weights = np.ascontiguousarray(layer.weights.T) if narrow else layer.weights.T
        self._biases = layer.biases[None]
        self._repeated = (self._biases, np.zeros_like(self._biases)) if narrow else None
        # With one input and one output, `dot` scales by the weight, and gives 0 for NaN times 0.
        self._product: Callable[[Array, Array], Array] = np.multiply if layer.weights.size == 1 else np.ndarray.dot
        self._is_relu = layer.activation == "relu"
        self._activate = IN_PLACE[layer.activation.name]
        self._slope = layer.activation.slope

    def run(self, rows: Array) -> Array:
        sums: Array = self._product(rows, self._weights)
        if self._repeated is None:
            sums += self._biases
            return self._activate(sums, self._slope)
        count, (biases, zeros) = len(sums), self._repeated
        if len(biases) < count:
            biases = np.repeat(self._biases, count, axis=0)
            zeros = np.zeros_like(biases)
            self._repeated = biases, zeros
        sums += biases[:count]
        return np.maximum(sums, zeros[:count], out=sums) if self._is_relu else self._activate(sums, self._slope)
