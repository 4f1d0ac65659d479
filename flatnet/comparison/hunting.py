"""Seek the inputs on which a network does something that ordinary probes never see.

A network changes its behaviour at its *bends*, such as the zero of a ReLU. A bend's *height* on a row is how far the
value is above it. A neuron that seems dead has a bend that no row has crossed, so rows are steered onto it and past it.
"""

from collections.abc import Iterator

import numpy as np

from flatnet.base.arrays import Array, DType
from flatnet.comparison.steering import Steering
from flatnet.compute.probes import far_rows, held, network_probes, ordinary_rows
from flatnet.network.network import Network

_SEED = 1618
_ROUNDS = 3  # Each starts from what the last one found, since a dead neuron can keep a later one from switching on.
_EXTRA_ROUNDS = 4  # For the bends that only one of two networks has, where a difference is most likely.
_WORK = 300_000_000  # Multiplications for one pass over the rows of a round. Uncrossed bends may take more.
_MOST_WORK = 10 * _WORK
_NEURON_WORK = 1000  # What a neuron costs besides its weights, in multiplications.
_FEWEST_ROWS, _MOST_ROWS = 48, 384
_SKETCH = 6  # How many random sums stand for a bend's heights, when the bends of two networks are matched.


@np.errstate(all="ignore")
def hunt(network: Network, other: Network | None, dtype: DType) -> Iterator[Array]:
    """Yield rounds of rows. Most are aimed at bends that no row has crossed yet, or that ``other`` does not have."""
    random, steering = np.random.default_rng(_SEED), Steering(network)
    ordinary, far = ordinary_rows(network), held(far_rows(network), dtype)
    yield far
    if not len(steering.bends.stages):
        return
    probes = network_probes(network, dtype)
    usual = steering.heights(ordinary)
    is_unmatched = _unmatched(usual, None if other is None else Steering(other).heights(ordinary))
    rows = np.concatenate([ordinary, probes])
    heights = steering.heights(rows)
    row_work = network.param_count + _NEURON_WORK * sum(network.sizes)
    centres = np.median(usual, axis=0)
    distances = np.abs(centres) + usual.std(axis=0)
    has_extra_bends = other is not None and is_unmatched.any()
    for number in range(_ROUNDS + _EXTRA_ROUNDS if has_extra_bends else _ROUNDS):
        is_uncrossed: Array = ~((np.fmax.reduce(heights) > 0) & (np.fmin.reduce(heights) < 0))
        gaps = np.nan_to_num(np.abs(heights), nan=np.inf)
        is_nearly_crossed = is_uncrossed & (gaps.min(axis=0) < 0.1 * distances)
        if number < _ROUNDS:
            groups = [
                is_uncrossed,
                is_nearly_crossed,
                is_unmatched,
                is_unmatched & is_uncrossed,
                np.ones_like(is_uncrossed),
            ]
            targets = _targets(is_uncrossed, groups, row_work, random)
        else:
            targets = _targets(is_unmatched & is_uncrossed, [is_unmatched], row_work, random)
        count = len(targets)

        # Start from the row nearest to the bend, an ordinary row, one of the latest rows, or a far one.
        starts = [rows[gaps.argmin(axis=0)[targets]]]
        starts += [random.choice(pool, count) for pool in (ordinary, rows[-_MOST_ROWS:], far)]
        start = np.stack(starts)[random.choice(len(starts), count, p=[0.25, 0.35, 0.25, 0.15]), np.arange(count)]

        # A quarter of the rows end on the bend. The rest overshoot it by 0.0001 to 10 times its usual height, which
        # for half of them is increased by its height at the start.
        from_start = np.abs(steering.heights(start)[np.arange(count), targets])
        distance = distances[targets] + from_start * (random.random(count) < 0.5)
        overshoot = distance * 10 ** random.uniform(-4, 1, count) * (random.random(count) < 0.75)
        goals = np.where(centres[targets] > 0, -overshoot, overshoot)
        found = held(steering.steer(start, steering.bends.chosen(targets), goals), dtype)
        yield found
        rows, heights = np.concatenate([rows, found]), np.concatenate([heights, steering.heights(found)])


def _unmatched(ours: Array, theirs: Array | None) -> Array:
    """Mark the bends that the other network lacks.

    Two bends match if their heights over the same rows are proportional, as they stay when neurons are reordered or
    rescaled. To avoid comparing every pair, each bend's heights are hashed: a few random sums, rounded to a grid.
    """

    def patterns(heights: Array, offset: float) -> list[bytes]:
        directions = heights / np.linalg.norm(heights, axis=0)
        sketches = directions.T @ np.random.default_rng(_SEED).standard_normal((len(heights), _SKETCH))
        return [sketch.tobytes() for sketch in np.floor(100 * np.abs(sketches) + offset)]

    is_unmatched = np.ones(ours.shape[1], bool)
    if theirs is not None:
        for offset in (0, 0.5):  # Nearly equal sums may round apart on one grid, but hardly on both.
            known = set(patterns(theirs, offset))
            is_unmatched &= np.array([pattern not in known for pattern in patterns(ours, offset)])
    return is_unmatched


def _targets(is_uncrossed: Array, groups: list[Array], row_work: int, random: np.random.Generator) -> Array:
    """Choose a bend for each row: every uncrossed one that can be afforded, then equal shares of several groups."""
    uncrossed = random.permutation(np.flatnonzero(is_uncrossed))[: max(_FEWEST_ROWS, _MOST_WORK // row_work)]
    groups = [group for group in groups if group.any()]
    each = int(np.clip(_WORK // row_work, _FEWEST_ROWS, _MOST_ROWS)) // len(groups)
    return np.concatenate(
        [uncrossed, *(np.resize(random.permutation(np.flatnonzero(group)), each) for group in groups)]
    )
