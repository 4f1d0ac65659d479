"""What a search tries, unless the user already knows better."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from flatnet.core.activations import Activation
from flatnet.core.layouts import Layout
from flatnet.core.sizes import Sizes
from flatnet.core.tolerance import check_tolerance
from flatnet.formats.scaling import Scaling

# Each list runs from the simplest reading to the least likely. The slopes are those that common libraries default to.
_SLOPED = ("leaky_relu", "leaky_relu:0.1", "leaky_relu:0.2", "leaky_relu:0.3")
HIDDEN = tuple(map(Activation, ("relu", "tanh", "sigmoid", "elu", "silu", *_SLOPED, "identity")))
LAST = tuple(
    map(Activation, ("identity", "softmax", "sigmoid", "tanh", "log_softmax", "relu", "elu", "silu", *_SLOPED))
)


@dataclass(frozen=True)
class Clues:
    """What the user already knows."""

    layouts: Sequence[Layout]
    sizes: Sizes | None = None
    biases: Sequence[bool] = (True, False)
    hidden: Sequence[Activation] = HIDDEN
    last: Sequence[Activation] = LAST
    atol: float | None = None
    scaling: Scaling = field(default_factory=Scaling)

    def __post_init__(self) -> None:
        check_tolerance("--atol", self.atol)
