"""The reference arithmetic as a backend."""

import numpy as np

from flatnet.base.arrays import Array
from flatnet.compute.reference import Reference
from flatnet.interfaces.backend import Backend, Forward
from flatnet.network.network import Network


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
