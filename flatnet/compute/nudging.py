"""Imitate rounding by moving numbers a little at random, to see what that does to a network's outputs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.network.operations import NORMALIZATIONS, Dense, Operation, map_operations

NUDGE_DEVIATION = 6**-0.5
"""The standard deviation of a nudge whose reach is 1."""


def nudged(values: Array, reach: Array, random: np.random.Generator) -> Array:
    """Move each value by at most its ``reach``.

    Half of the nudge is a value's own. The other half is the same for equal values, which round alike.
    """
    own = random.uniform(-1, 1, values.shape)
    scrambled = np.frexp(values)[0] * random.uniform(1e3, 1e4)
    shared = 2 * (scrambled - np.floor(scrambled)) - 1
    moved: Array = np.nan_to_num(values + (own + shared) / 2 * reach)
    return moved


def with_constants_moved(operations: Iterable[Operation], move: Callable[[Array], Array]) -> list[Operation]:
    """Pass the constants that take part in sums and products through ``move``."""
    changes: dict[str, Callable[[Any], Operation]] = {
        "dense": lambda layer: Dense(move(layer.weights), move(layer.biases)),
        **dict.fromkeys(("shift", "scale", "prelu"), lambda step: type(step)(move(step.operands[0]))),
        **dict.fromkeys(("activation", "clip", *NORMALIZATIONS), lambda operation: operation),
    }
    return map_operations(operations, lambda operation: [changes[operation.kind](operation)])
