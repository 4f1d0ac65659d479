"""Seek the inputs on which a network does something that ordinary probes never see.

A network changes its behaviour only at its *bends*: where a neuron's sum crosses zero, or a value crosses a clip's
bound. So rows are steered onto each bend and past it, by Newton's method on the inputs.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from flatnet.core.activations import Activation
from flatnet.core.arithmetic import activate, apply_steps
from flatnet.core.arrays import FLOAT64, Array, DType
from flatnet.core.network import Layer, Network
from flatnet.core.steps import Clip, Scale, Step
from flatnet.verification.probes import far_rows, held, input_scales, network_probes, ordinary_rows

_Stage: TypeAlias = Layer | Activation | Step

_SEED = 1618
_ROUNDS = 3  # Each starts from what the last one found, since one sleeping neuron can hide another.
_ITERATIONS = 20
_WORK = 300_000_000  # Multiplications for one pass over the rows of a round. Sleeping neurons may take more.
_MOST_WORK = 10 * _WORK
_NEURON_WORK = 1000  # What a neuron costs besides its weights, in multiplications.
_FEWEST_ROWS, _MOST_ROWS = 48, 384
_LEAST_SLOPE = 1e-3  # Credited to a neuron that is off or saturated, so that the search can see a way through it.


class _Bends(NamedTuple):
    """For each bend: which stage it is in, which of the values that enter that stage, and where it bends."""

    stages: Array
    features: Array
    thresholds: Array

    def chosen(self, places: Array) -> "_Bends":
        return _Bends(*(part[places] for part in self))


@np.errstate(all="ignore")
def hunt(network: Network, other: Network | None, dtype: DType) -> Iterator[Array]:
    """Yield rounds of rows. Most are aimed at bends that no row has crossed yet, or that ``other`` does not have."""
    random, walker = np.random.default_rng(_SEED), _Walker(network)
    ordinary, far = ordinary_rows(network), held(far_rows(network), dtype)
    yield far
    if not len(walker.bends.stages):
        return
    probes = network_probes(network, dtype)
    usual = walker.heights(ordinary)
    is_unmatched = _unmatched(walker.heights(probes), None if other is None else _Walker(other).heights(probes))
    rows = np.concatenate([ordinary, probes])
    heights = walker.heights(rows)
    row_work = network.params.size + _NEURON_WORK * sum(network.sizes)
    centres = np.median(usual, axis=0)
    distances = np.abs(centres) + usual.std(axis=0)
    for _ in range(_ROUNDS):
        is_asleep: Array = ~((np.fmax.reduce(heights) > 0) & (np.fmin.reduce(heights) < 0))
        gaps = np.nan_to_num(np.abs(heights), nan=np.inf)
        is_stirring = is_asleep & (gaps.min(axis=0) < 0.1 * distances)
        targets = _targets(is_asleep, [is_stirring, is_unmatched], row_work, random)
        count = len(targets)

        # Start from the row nearest to the bend, an ordinary row, one of the latest rows, or a far one.
        starts = [rows[gaps.argmin(axis=0)[targets]]]
        starts += [random.choice(pool, count) for pool in (ordinary, rows[-_MOST_ROWS:], far)]
        start = np.stack(starts)[random.choice(len(starts), count, p=[0.25, 0.35, 0.25, 0.15]), np.arange(count)]

        # End on the bend, or past it by a hair up to ten times its distance from the usual rows or from the start.
        from_start = np.abs(walker.heights(start)[np.arange(count), targets])
        distance = distances[targets] + from_start * (random.random(count) < 0.5)
        overshoot = distance * 10 ** random.uniform(-4, 1, count) * (random.random(count) < 0.75)
        goals = np.where(centres[targets] > 0, -overshoot, overshoot)
        found = held(walker.steer(start, walker.bends.chosen(targets), goals), dtype)
        yield found
        rows, heights = np.concatenate([rows, found]), np.concatenate([heights, walker.heights(found)])


def _unmatched(ours: Array, theirs: Array | None) -> Array:
    """Which bends split the rows as none of the other network's does. Reordering or rescaling keeps the splits."""

    def splits(heights: Array) -> list[bytes]:
        sides = heights > 0
        return [column.tobytes() for column in (sides ^ sides[0]).T]

    known = set() if theirs is None else set(splits(theirs))
    return np.array([split not in known for split in splits(ours)])


def _targets(is_asleep: Array, favoured: list[Array], row_work: int, random: np.random.Generator) -> Array:
    """Choose a bend for each row: every sleeping one that can be afforded, then equal shares of several groups."""
    asleep = random.permutation(np.flatnonzero(is_asleep))[: max(_FEWEST_ROWS, _MOST_WORK // row_work)]
    groups = [group for group in (is_asleep, *favoured, np.ones_like(is_asleep)) if group.any()]
    each = int(np.clip(_WORK // row_work, _FEWEST_ROWS, _MOST_ROWS)) // len(groups)
    return np.concatenate([asleep, *(np.resize(random.permutation(np.flatnonzero(group)), each) for group in groups)])


class _Walker:
    """Takes rows forwards through a network in float64, and gradients backwards."""

    def __init__(self, network: Network) -> None:
        network = network.astype(FLOAT64)
        self.stages: list[_Stage] = [*network.input_steps]
        for layer in network.layers:
            self.stages += [layer] if layer.activation == "identity" else [layer, layer.activation]
        self.stages += network.output_steps
        self.input_scales = input_scales(network)
        self.bends = self._find_bends(network.sizes[0])

    def _find_bends(self, width: int) -> _Bends:
        found = [np.empty((3, 0))]
        for number, stage in enumerate(self.stages):
            width = len(stage.biases) if isinstance(stage, Layer) else width
            if isinstance(stage, Activation | Clip):
                for thresholds in (stage.low, stage.high) if isinstance(stage, Clip) else (np.zeros(width),):
                    features = np.flatnonzero(np.isfinite(thresholds))
                    found.append(np.stack([np.full(len(features), number), features, thresholds[features]]))
        stages, features, thresholds = np.concatenate(found, axis=1)
        return _Bends(stages.astype(int), features.astype(int), thresholds)

    def heights(self, rows: Array) -> Array:
        """How far each row is above each bend."""
        entering, bends = self._forward(rows, len(self.stages) - 1), self.bends
        columns = [values[:, bends.features[bends.stages == number]] for number, values in enumerate(entering)]
        heights: Array = np.concatenate(columns, axis=1) - bends.thresholds
        return heights

    def steer(self, rows: Array, bends: _Bends, goals: Array) -> Array:
        """Move each row until it is ``goals`` above its own bend, and return the closest that it came."""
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
            directions = gradients * np.square(self.input_scales)
            moves = directions * (pace[active] * wanted / (directions * gradients).sum(axis=1))[:, None]
            rows[active] += moves
            is_there = np.abs(gaps) <= 1e-3 * np.abs(goals[active]) + 1e-9
            active = active[~is_there & np.isfinite(moves).all(axis=1)]
            if not len(active):
                break
        return best

    def _forward(self, rows: Array, last: int) -> list[Array]:
        """Return the values that enter each stage, up to the ``last``."""
        entering = [rows]
        for stage in self.stages[:last]:
            entering.append(_apply(stage, entering[-1]))
        return entering

    def _heights_and_gradients(self, rows: Array, bends: _Bends) -> tuple[Array, Array]:
        entering = self._forward(rows, int(bends.stages.max()))
        heights, gradients = -bends.thresholds, np.zeros_like(entering[-1])
        for number in reversed(range(len(entering))):
            own = np.flatnonzero(bends.stages == number)
            heights[own] += entering[number][own, bends.features[own]]
            gradients[own, bends.features[own]] = 1
            if number:
                gradients = _pull_back(self.stages[number - 1], entering[number - 1], entering[number], gradients)
        return heights, gradients


def _apply(stage: _Stage, values: Array) -> Array:
    if isinstance(stage, Layer):
        sums: Array = values @ stage.weights.T + stage.biases
        return sums
    return activate(values.copy(), stage) if isinstance(stage, Activation) else apply_steps(values, [stage])


def _pull_back(stage: _Stage, before: Array, after: Array, gradients: Array) -> Array:
    """Turn the gradients with respect to a stage's outputs into those with respect to its inputs."""
    pulled: Array
    if isinstance(stage, Layer):
        pulled = gradients @ stage.weights
    elif isinstance(stage, Scale):
        pulled = gradients * stage.values
    elif isinstance(stage, Clip):
        pulled = gradients * (before == after)
    elif isinstance(stage, Activation) and stage.name.endswith("softmax"):
        shares = np.exp(after) if stage.name == "log_softmax" else after
        weighted = gradients if stage.name == "log_softmax" else gradients * (shares + _LEAST_SLOPE)
        pulled = weighted - shares * weighted.sum(axis=1, keepdims=True)
    elif isinstance(stage, Activation):
        nudge = 1e-6 * (1 + np.abs(before))
        slopes = (activate(before + nudge, stage) - after) / nudge
        pulled = gradients * np.where(np.abs(slopes) < _LEAST_SLOPE, _LEAST_SLOPE, slopes)
    else:
        pulled = gradients
    return pulled
