"""Steer rows onto a network's *bends*: where an activation's input crosses zero, or a value crosses a clip's bound."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT64, Array
from flatnet.compute.numpy_operations import activate, apply, run_stages
from flatnet.compute.probes import input_scales
from flatnet.network.network import Network
from flatnet.network.operations import NORMALIZATIONS, Normalize, PRelu
from flatnet.network.steps import Clip

_ITERATIONS = 20
_LEAST_SLOPE = 1e-3  # Credited to a neuron that is off or saturated, so that the search can see a way through it.


class Bends(NamedTuple):
    """For each bend: which stage it is in, which of the values that enter that stage, and where it bends."""

    stages: Array
    features: Array
    thresholds: Array

    def chosen(self, places: Array) -> Bends:
        return Bends(*(part[places] for part in self))


class Steering:
    """Takes rows forwards through a network in float64, and gradients backwards."""

    def __init__(self, network: Network) -> None:
        network = network.astype(FLOAT64)
        self._stages, self._input_scales = network.stages, input_scales(network)
        stages, features, thresholds = np.concatenate([np.empty((3, 0)), *self._find_bends()], axis=1)
        self.bends = Bends(stages.astype(int), features.astype(int), thresholds)

    def _find_bends(self) -> Iterator[Array]:
        for number, stage in enumerate(self._stages):
            operation = stage.operation
            if isinstance(operation, Activation | PRelu | Clip):
                for thresholds in operation.operands if isinstance(operation, Clip) else (np.zeros(stage.inputs),):
                    features = np.flatnonzero(np.isfinite(thresholds))
                    yield np.stack([np.full(len(features), number), features, thresholds[features]])

    def heights(self, rows: Array) -> Array:
        """How far each row is above each bend."""
        passes, bends = self._forward(rows, len(self._stages)), self.bends
        columns = [before[:, bends.features[bends.stages == number]] for number, (before, _) in enumerate(passes)]
        heights: Array = np.concatenate(columns, axis=1) - bends.thresholds
        return heights

    def steer(self, rows: Array, bends: Bends, goals: Array) -> Array:
        """Move each row by Newton's method until it is ``goals`` above its own bend. Return the closest it came."""
        rows, best, least = rows.copy(), rows.copy(), np.full(len(rows), np.inf)
        pace, ambition, last_gaps = np.ones(len(rows)), np.ones(len(rows)), np.full(len(rows), np.inf)
        active = np.arange(len(rows))
        for _ in range(_ITERATIONS):
            heights, gradients = self._heights_and_gradients(rows[active], bends.chosen(active))
            gaps = goals[active] - heights
            closer = np.abs(gaps) < least[active]
            best[active[closer]], least[active[closer]] = rows[active[closer]], np.abs(gaps[closer])
            # Hurry across a plateau. After a step that made things worse, slow down and ask for less.
            before = np.abs(last_gaps[active])
            is_plateau, is_worse = np.abs(np.abs(gaps) - before) < 0.01 * before, np.abs(gaps) > before
            pace[active] = np.select([is_plateau, is_worse], [pace[active] * 4, pace[active] / 2], 1.0)
            last_gaps[active] = gaps
            ambition[active] /= np.where(is_worse & ~is_plateau, 4, 1)
            wanted = ambition[active] * goals[active] - heights
            directions = gradients * np.square(self._input_scales)
            moves = directions * (pace[active] * wanted / (directions * gradients).sum(axis=1))[:, None]
            rows[active] += moves
            is_there = np.abs(gaps) <= 1e-3 * np.abs(goals[active]) + 1e-9
            active = active[~is_there & np.isfinite(moves).all(axis=1)]
            if not len(active):
                break
        return best

    def _forward(self, rows: Array, count: int) -> list[tuple[Array, Array]]:
        """Return the values that enter and leave each of the first ``count`` stages."""
        return [(before, after) for _, before, after in run_stages(self._stages[:count], rows)]

    def _heights_and_gradients(self, rows: Array, bends: Bends) -> tuple[Array, Array]:
        passes = self._forward(rows, int(bends.stages.max()) + 1)
        heights, gradients = -bends.thresholds, dict[int, Array]()
        for number, (before, after) in reversed(list(enumerate(passes))):
            stage, own = self._stages[number], np.flatnonzero(bends.stages == number)
            if stage.target in gradients:
                pulled = _PULL_BACK[stage.operation.kind](gradients.pop(stage.target), stage.operation, before, after)
            else:
                pulled = np.zeros_like(before)
            heights[own] += before[own, bends.features[own]]
            pulled[own, bends.features[own]] = 1
            for slot in stage.sources:
                gradients[slot] = gradients[slot] + pulled if slot in gradients else pulled
        return heights, gradients[0]


def _through_activation(gradients: Array, activation: Activation, before: Array, after: Array) -> Array:
    if activation.is_elementwise:
        nudge = 1e-6 * (1 + np.abs(before))
        slopes = (activate(before + nudge, activation) - after) / nudge
        pulled = gradients * np.where(np.abs(slopes) < _LEAST_SLOPE, _LEAST_SLOPE, slopes)
    else:
        probabilities = np.exp(after) if activation == "log_softmax" else after
        weighted = gradients if activation == "log_softmax" else gradients * (probabilities + _LEAST_SLOPE)
        pulled = weighted - probabilities * weighted.sum(axis=1, keepdims=True)
    return np.asarray(pulled)


def _through_normalization(gradients: Array, norm: Normalize, before: Array, after: Array) -> Array:
    """Its Jacobian is symmetric, so a small step along the gradients gives the same as taking them backwards."""
    sizes = [np.abs(each).max(axis=1, keepdims=True) + 1e-30 for each in (before, gradients)]
    nudge = 1e-6 * sizes[0] / sizes[1]
    pulled: Array = (apply(before + nudge * gradients, [norm]) - after) / nudge
    return pulled


# From the gradients with respect to an operation's outputs to a new array of those with respect to its inputs.
_PULL_BACK: dict[str, Callable[[Array, Any, Array, Array], Array]] = {
    "dense": lambda gradients, layer, *_: gradients @ layer.weights,
    "activation": _through_activation,
    "shift": lambda gradients, *_: gradients.copy(),
    "scale": lambda gradients, step, *_: gradients * step.values,
    "clip": lambda gradients, _, before, after: gradients * (before == after),
    "prelu": lambda gradients, step, before, _: gradients * np.where(before < 0, step.slopes, 1),
    **dict.fromkeys(NORMALIZATIONS, _through_normalization),
    "residual": lambda gradients, *_: gradients.copy(),
}
