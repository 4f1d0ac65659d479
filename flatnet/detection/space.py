"""What a search tries, unless the user already knows better."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from flatnet.activations.activation import ACTIVATIONS, Activation
from flatnet.compute.tolerance import check_tolerance
from flatnet.model_files.scaling import Scaling
from flatnet.network.layouts import Layout
from flatnet.network.sizes import Sizes

# Each list runs from the simplest reading to the least likely. The slopes are those that common libraries default to.
_SLOPED = ("leaky_relu", "leaky_relu:0.1", "leaky_relu:0.2", "leaky_relu:0.3")
HIDDEN = tuple(map(Activation, ("relu", "tanh", "sigmoid", "elu", "silu", *_SLOPED, "identity")))
LAST = tuple(
    map(Activation, ("identity", "softmax", "sigmoid", "tanh", "log_softmax", "relu", "elu", "silu", *_SLOPED))
)
RARE = tuple(Activation(name) for name in ACTIVATIONS if name not in HIDDEN + LAST)


@dataclass(frozen=True)
class SearchSpace:
    """The readings that a search tries, narrowed by what the user already knows."""

    layouts: Sequence[Layout]
    sizes: Sizes | None = None
    biases: Sequence[bool] = (True, False)
    hidden: Sequence[Activation] = HIDDEN
    last: Sequence[Activation] = LAST
    rare_hidden: Sequence[Activation] = RARE
    """These join the search only once the others have failed."""
    rare_last: Sequence[Activation] = RARE
    atol: float | None = None
    scaling: Scaling = field(default_factory=Scaling)

    def __post_init__(self) -> None:
        check_tolerance("atol", self.atol)

    def with_rare(self) -> SearchSpace:
        hidden, last = (*self.hidden, *self.rare_hidden), (*self.last, *self.rare_last)
        return replace(self, hidden=hidden, last=last, rare_hidden=(), rare_last=())
