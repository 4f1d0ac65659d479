"""A few rows with their outputs, for a test that runs where flatnet does not."""

from typing import NamedTuple

import numpy as np

from flatnet.base.arrays import Array
from flatnet.compute.probes import held, ordinary_rows
from flatnet.compute.raw_probes import raw_probes
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.verification.runners import Precision


class Sample(NamedTuple):
    inputs: Array
    """With an encoder, raw rows, as an `Executable` takes them."""
    outputs: Array
    """The float64 results."""
    tolerances: Array
    """How far from each an honest result in the network's dtype may be."""


def sample(network: Network, rows: int) -> Sample:
    """Return up to ``rows`` seeded rows such as the network was probably trained on, leaving out any that overflow."""
    inputs = raw_probes(network, held(ordinary_rows(network)[:rows], network.dtype), network.dtype)[:rows]
    precision = Precision(network.dtype, narrowed=network.encoder is not None)
    found = precision.estimate(network, inputs, as_inputs(inputs, network))
    is_judged = np.isfinite(found.tolerance).all(axis=1)
    return Sample(inputs[is_judged], found.outputs[is_judged], found.tolerance[is_judged])
