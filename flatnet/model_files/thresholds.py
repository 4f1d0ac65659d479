"""What a user's threshold means for each kind of output."""

import numpy as np

from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.network.decision import Decision
from flatnet.network.network import Network
from flatnet.network.operations import Dense


def with_threshold(network: Network, threshold: float) -> Network:
    """Set it between two classes, or else on each of several labels."""
    own = network.decision
    if network.sizes[-1] == 1:
        decision = Decision("threshold", own.labels if own.kind == "threshold" else None, threshold)
    elif own.kind == "threshold" or (own.kind == "largest" and _gives_both_classes(network)):
        decision = Decision("threshold", own.labels, threshold)
    elif own.kind == "multi_label" or (own.kind == "largest" and network.output_activation == "sigmoid"):
        decision = Decision("multi_label", threshold=threshold)
    else:
        raise UsageError(
            f"{option('threshold')} applies to a single score, to the probabilities of two classes, or to several "
            f"sigmoids, but the network is {network}."
        )
    if network.gives_probabilities and not 0 <= threshold <= 1:
        raise UsageError(f"{option('threshold', threshold)} is no probability, as the network's scores are.")
    return network.with_decision(decision)


def _gives_both_classes(network: Network) -> bool:
    """Whether the outputs are ``[1 - p, p]``: a softmax of two, or scikit-learn's sigmoids of ``-z`` and ``z``."""
    if network.sizes[-1] != 2 or not network.gives_probabilities:
        return False
    if network.output_activation == "softmax":
        return True
    layer = network.operations[-2]
    return isinstance(layer, Dense) and not np.column_stack([layer.weights, layer.biases]).sum(axis=0).any()
