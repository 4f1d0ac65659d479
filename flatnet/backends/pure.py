"""The reference arithmetic as a backend."""

from collections.abc import Sequence

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.network import Network
from flatnet.core.reference import Reference
from flatnet.core.rounding import check_decimals, round_rows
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

    def estimate_seconds(self, sizes: Sequence[int], work: int) -> float:
        return work * 1.5e-7

    def _rounded_rows(self, network: Network, rows: Array, decimals: int) -> list[list[float]]:
        # The reference has no ties to hand over to anyone, and works on lists already.
        return round_rows(Reference(network).forward(rows.tolist()), check_decimals(decimals))
