"""The reference arithmetic as a backend."""

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Network
from flatnet.core.reference import Reference
from flatnet.plugin.backend import Backend, Forward


class PureBackend(Backend):
    name = "pure"
    description = "The reference, in plain Python"
    activations = Reference.activations
    operations = Reference.kinds
    takes_steps = True

    def prepare(self, network: Network) -> Forward:
        reference = Reference(network)

        @np.errstate(all="ignore")
        def forward(batch: Array) -> Array:
            return np.array(reference.forward(batch.tolist()), network.dtype)

        return forward
