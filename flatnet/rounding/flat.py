"""One call on a native flat list. Building a `Network` and preparing a backend would take most of its time."""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from flatnet.activations.activation import IDENTITY, Activation
from flatnet.base.arrays import Array
from flatnet.compute.numpy_operations import IN_PLACE
from flatnet.network.sizes import Sizes
from flatnet.rounding.decimals import round_if_clear
from flatnet.rounding.worst_case import worst_error

_BLOCK_VALUES, _FEWEST_ROWS = 2**14, 512
_FEW_ROWS = 64


class FlatPlan:
    """Where each layer lies in a flat list of these sizes, and what follows it."""

    def __init__(self, sizes: Sizes, activations: tuple[Activation, ...]) -> None:
        self.sizes, self.activations = sizes, activations
        self._bound = worst_error(sizes, activations)
        self._block = max(_FEWEST_ROWS, _BLOCK_VALUES // max(sizes[1:]))
        self._layers = []
        start = 0
        for (inputs, outputs), activation in zip(pairwise(sizes), activations, strict=True):
            middle = start + inputs * outputs
            stop = middle + outputs
            activate = None if activation == IDENTITY else IN_PLACE[activation.name]
            self._layers.append(
                (slice(start, middle), (outputs, inputs), slice(middle, stop), activate, activation.slope)
            )
            start = stop

    @np.errstate(all="ignore")
    def rounded_outputs(self, params: Array, rows: Array, decimals: int) -> Array | None:
        """Return None where rounding error has no finite bound, as when a parameter or an input is not finite."""
        # The whole batch's squares are the quicker bound for any one row's, but too loose for many rows.
        squares = np.vdot(rows, rows) if len(rows) <= _FEW_ROWS else np.einsum("ij,ij->i", rows, rows).max()
        error = self._bound(float(params.dot(params)), float(squares))
        if not math.isfinite(error):
            return None
        if len(rows) <= self._block:
            outputs = self._outputs(params, rows)
        else:
            starts = range(0, len(rows), self._block)
            outputs = np.concatenate([self._outputs(params, rows[start : start + self._block]) for start in starts])
        rounded = round_if_clear(outputs, decimals, error)
        if rounded is not None:
            return rounded
        # Only near a tie, since these take longer to import than most calls take to run.
        from flatnet.network.network import Network
        from flatnet.rounding.ties import Rounder

        return Rounder(Network(self.sizes, params, self.activations), decimals)(rows, outputs, error)

    def _outputs(self, params: Array, rows: Array) -> Array:
        """Each row is a column meanwhile, since NumPy is slow to add biases along short rows."""
        columns = rows.T
        for weights, shape, biases, activate, slope in self._layers:
            columns = params[weights].reshape(shape).dot(columns)
            columns += params[biases, None]
            if activate is not None:
                activate(columns.T, slope)
        return columns.T


flat_plan = lru_cache(256)(FlatPlan)
