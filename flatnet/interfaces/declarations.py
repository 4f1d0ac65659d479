"""A backend or a format is given only what it declared, so that no old plugin computes a new network wrongly."""

from collections.abc import Collection

from flatnet.activations.activation import ACTIVATIONS, Activation
from flatnet.base.errors import PluginError
from flatnet.network.network import Network
from flatnet.network.operations import walk
from flatnet.network.population import Population

_IN_PLAIN_NETWORKS = ("dense", "activation", "shift", "scale", "clip")


def require_own_list(activations: Collection[str], owner: str) -> None:
    if activations is ACTIVATIONS:
        raise PluginError(
            f"{owner} declares flatnet.ACTIVATIONS, which grows with each release while its own code does not. "
            "List by name the activations that it computes."
        )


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
    return next((name for name in names if name not in activations), None)
