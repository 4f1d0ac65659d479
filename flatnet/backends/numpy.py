"""NumPy, working in place through blocks of rows that stay in cache."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from flatnet.activations.activation import IDENTITY, Activation
from flatnet.base.arrays import Array
from flatnet.compute.numpy_operations import IN_PLACE, KINDS, activate, apply
from flatnet.interfaces.backend import Backend, Forward, PopulationForward
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, Residual
from flatnet.network.population import Population

_BLOCK_BYTES = 2**18
_FEWEST_ROWS = 1024  # BLAS repacks the weights for every product, which costs too much over fewer rows.


class NumpyBackend(Backend):
    name = "numpy"
    description = "NumPy, in cache-sized blocks"
    activations = tuple(IN_PLACE)
    operations = KINDS
    interruptible = True

    def prepare(self, network: Network) -> Forward:
        block = max(_FEWEST_ROWS, _BLOCK_BYTES // (max(network.sizes[1:]) * network.dtype.itemsize))
        run = _sequence(network.operations, block)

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


def _sequence(operations: Sequence[Operation], block: int) -> Forward:
    """No part changes the rows that it is given. A dense layer's activation works in place, on that layer's sums."""
    parts: list[Forward] = []
    for before, operation, after in zip([None, *operations], operations, [*operations[1:], None], strict=False):
        if isinstance(operation, Dense):
            parts.append(_BlockLayer(operation, after if isinstance(after, Activation) else IDENTITY, block).run)
        elif isinstance(operation, Residual):
            parts.append(partial(_sum, _sequence(operation.shortcut, block), _sequence(operation.body, block)))
        elif not (isinstance(operation, Activation) and isinstance(before, Dense)):
            parts.append(partial(apply, operations=[operation]))

    def run(rows: Array) -> Array:
        for part in parts:
            rows = part(rows)
        return rows

    return run


def _sum(shortcut: Forward, body: Forward, rows: Array) -> Array:
    total = body(rows)
    total += shortcut(rows)
    return total


class _BlockLayer:
    """NumPy is slow to broadcast along short rows, so a narrow layer keeps its biases repeated for a whole block."""

    def __init__(self, layer: Dense, activation: Activation, block: int) -> None:
        narrow = len(layer.biases) * layer.biases.itemsize * block <= _BLOCK_BYTES * 2
        self._weights = np.ascontiguousarray(layer.weights.T) if narrow else layer.weights.T
        self._biases = layer.biases[None]
        self._repeats = narrow
        # With one input and one output, `dot` scales by the weight, and gives 0 for NaN times 0.
        self._product: Callable[[Array, Array], Array] = np.multiply if layer.weights.size == 1 else np.ndarray.dot
        self._activate = IN_PLACE[activation.name]
        self._slope = activation.slope

    def run(self, rows: Array) -> Array:
        sums: Array = self._product(rows, self._weights)
        biases = self._biases
        if self._repeats:
            if len(biases) < len(sums):
                biases = self._biases = np.repeat(biases[:1], len(sums), axis=0)
            biases = biases[: len(sums)]
        sums += biases
        return self._activate(sums, self._slope)
