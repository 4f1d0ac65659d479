"""Find the first layer at which a runner differs."""

from collections.abc import Sequence

import numpy as np

from flatnet.base.arrays import Array
from flatnet.compute.tolerance import Estimate, estimate
from flatnet.network.network import Network
from flatnet.network.operations import Operation, dense_layers
from flatnet.verification.runners import Runner
from flatnet.verification.tally import Tally


def first_differing_layer(network: Network, runner: Runner, failing: Sequence[int], row: Array | None) -> int | None:
    """Return the layer's number, or None if the evidence points to no single one.

    ``failing`` lists the layers that differ when run alone. ``row`` is an input on which the whole network differs.
    """
    layers = network.stages[-1].layer
    if failing and (len(set(failing)) < layers or layers == 1):
        return min(failing)
    if runner.prepare_part is None or row is None:
        return None
    # Running the layers alone did not single one out. So run the network's first layer, then its first two, and so on,
    # until the runner differs from the reference. A residual block counts as one layer here.
    operations = network.operations
    ends = [place + 1 for place, operation in enumerate(operations) if dense_layers([operation])]
    first = next((end for end in ends if _differs(operations[:end], runner, row)), None)
    if first is None:
        return None
    layer = len(dense_layers(operations[:first]))
    if first == ends[0]:  # A runner that is wrong in every layer also differs here, so check that the rest is right.
        return layer if len(ends) == 1 or _start_explains(network, ends[1] - 1, runner, row) else None
    # The fault may be in the previous layer's activation, which that layer's cut left out. If the difference goes
    # away without the operations between the two layers, blame the previous one.
    before = ends[ends.index(first) - 1]
    if _differs([*operations[:before], operations[first - 1]], runner, row) is False:
        return len(dense_layers(operations[:before]))
    return layer


def _outputs(network: Network, runner: Runner, row: Array) -> Array | None:
    """None where the runner cannot run this part of the network, which then shows nothing either way."""
    try:
        forward = runner.prepare_part(network) if runner.prepare_part else None
        return None if forward is None else forward(row)
    except Exception:
        return None


def _differs(operations: Sequence[Operation], runner: Runner, row: Array) -> bool | None:
    network = Network.from_operations(operations)
    got = _outputs(network, runner, row)
    return None if got is None else _beyond(got, estimate(network, row, runner.precision.dtype), runner)


def _beyond(got: Array, found: Estimate, runner: Runner) -> bool:
    tally = Tally()
    tally.add(got, found.outputs, runner.allowed(found.outputs, found.tolerance), got, np.arange(len(got)))
    return tally.failed


def _start_explains(network: Network, cut: int, runner: Runner, row: Array) -> bool:
    """Whether the runner's operations up to the cut, followed by the reference's others, give what the runner gave."""
    start, finish = (Network.from_operations(part) for part in (network.operations[:cut], network.operations[cut:]))
    midway, whole = _outputs(start, runner, row), _outputs(network, runner, row)
    if midway is None or whole is None:
        return False
    return not _beyond(whole, estimate(finish, midway, runner.precision.dtype, narrowed=True), runner)
