"""What the user says about a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from numpy.typing import DTypeLike

from flatnet.core.activations import Names
from flatnet.core.errors import UsageError
from flatnet.core.layouts import Layout
from flatnet.core.sizes import Sizes
from flatnet.formats.scaling import Scaling


@dataclass(frozen=True)
class ModelOptions:
    """None leaves a matter to the file."""

    sizes: Sizes | None = None
    layout: str | Layout | None = None
    bias: bool = True
    activation: Names | None = None
    output_activation: str | None = None
    dtype: DTypeLike | None = None
    format: str | None = None
    key: str | Sequence[str] | None = None
    graph_output: str | None = None
    scaling: Scaling = field(default_factory=Scaling)


def contradiction(option: str, recorded: str) -> UsageError:
    return UsageError(f"It records {recorded}, which {option} contradicts. Leave the option out.")
