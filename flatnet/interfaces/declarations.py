"""A backend or a format is given only what it declared, so that no old plugin computes a new network wrongly."""

from collections.abc import Collection

from flatnet.activations.activation import ACTIVATIONS, FIRST_ACTIVATIONS, Activation
from flatnet.network.network import Network
from flatnet.network.operations import walk
from flatnet.network.population import Population

_IN_PLAIN_NETWORKS = ("dense", "activation", "shift", "scale", "clip")


def declared_activations(declared: Collection[str]) -> Collection[str]:
    """`ACTIVATIONS` grows with flatnet, so a plugin that points to it has vouched only for those it began with."""
    return FIRST_ACTIVATIONS if declared is ACTIVATIONS else declared


def first_undeclared(subject: Network | Population, activations: Collection[str], kinds: Collection[str]) -> str | None:
    """Name something in a network that is not among these. A plain network needs no kind to be declared."""
    if isinstance(subject, Population) or subject.is_plain:
        names = [activation.name for activation in subject.activations]
    else:
        operations = list(walk(subject.operations))
        if missing := [operation.kind for operation in operations if operation.kind not in kinds]:
            unusual = [kind for kind in missing if kind not in _IN_PLAIN_NETWORKS]
            return unusual[0] if unusual else f"{missing[0]} operations outside a plain chain of layers"
        names = [operation.name for operation in operations if isinstance(operation, Activation)]
    declared = declared_activations(activations)
    for name in names:
        if name not in declared:
            return name
    return None
