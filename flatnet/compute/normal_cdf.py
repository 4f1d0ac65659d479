"""The normal distribution's function for arrays, which GELU needs and NumPy lacks."""

import math
from functools import cache

import numpy as np

from flatnet.base.arrays import FLOAT32, Array, DType

_REACH = 9  # Beyond this, the function rounds to 0 or to 1.
_NODES_PER_UNIT = 256


def normal_cdf(z: Array) -> Array:
    """Expand around the nearest node of a table, as far as the dtype can tell."""
    scaled = np.clip(z, -_REACH, _REACH) * _NODES_PER_UNIT
    nearest = np.rint(scaled)
    offsets, places = scaled - nearest, nearest.astype(np.intp) + _REACH * _NODES_PER_UNIT
    highest, *lower = _taylor_terms(z.dtype)
    total: Array = highest.take(places, mode="clip")
    for terms in lower:
        total *= offsets
        total += terms.take(places, mode="clip")
    return total


@cache
def _taylor_terms(dtype: DType) -> list[Array]:
    """For each order from the highest down, its coefficient at every node, with the offset counted in nodes."""
    nodes = np.arange(-_REACH * _NODES_PER_UNIT, _REACH * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
    values = np.array([math.erfc(-node / math.sqrt(2)) / 2 for node in nodes.tolist()])
    values[0] = 0
    derivatives = [values, np.exp(-(nodes**2) / 2) / math.sqrt(2 * math.pi)]
    for order in range(1, 2 if dtype == FLOAT32 else 5):
        derivatives.append(-nodes * derivatives[order] - (order - 1) * derivatives[order - 1])
    terms = [each / (math.factorial(order) * _NODES_PER_UNIT**order) for order, each in enumerate(derivatives)]
    return [each.astype(dtype) for each in reversed(terms)]
