"""A few rows with their outputs, for a test that runs where flatnet does not."""

from typing import NamedTuple

import numpy as np

from flatnet.base.arrays import Array
from flatnet.compute.probes import held, ordinary_rows
from flatnet.compute.tolerance import estimate
from flatnet.network.network import Network


class Sample(NamedTuple):
    inputs: Array
    outputs: Array
    """The float64 results."""
    tolerances: Array
    """How far from each an honest result in the network's dtype may be."""


def sample(network: Network, rows: int, *, input_levels: int | None = None) -> Sample:
    """Return up to ``rows`` seeded rows such as the network was probably trained on, leaving out any that overflow.

    ``input_levels`` is as in `Executable`.
    """
    inputs = held(ordinary_rows(network)[:rows], network.dtype)
    found = estimate(network, inputs, network.dtype, input_levels=input_levels)
    is_judged = np.isfinite(found.tolerance).all(axis=1)
    return Sample(inputs[is_judged], found.outputs[is_judged], found.tolerance[is_judged])
