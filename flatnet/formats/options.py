"""What the user says about a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import DTypeLike

from flatnet.core.activations import Names
from flatnet.core.errors import UsageError
from flatnet.core.layouts import Layout
from flatnet.core.names import NamesLike, optional_names, places_of, quoted
from flatnet.core.network import Network
from flatnet.core.sizes import Sizes, SizesLike, optional_sizes
from flatnet.formats.scaling import Numbers, Scaling, read_scaling


@dataclass(frozen=True, kw_only=True)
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
    input_names: tuple[str, ...] | None = None
    output_names: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls,
        sizes: SizesLike | None,
        scaling: tuple[Numbers | None, Numbers | None, Numbers | None, Numbers | None],
        names: tuple[NamesLike | None, NamesLike | None],
        **others: Any,
    ) -> Self:
        """Read the options that users give in several forms. ``scaling`` is in the order of `read_scaling`."""
        return cls(
            sizes=optional_sizes(sizes),
            scaling=read_scaling(*scaling),
            input_names=optional_names(names[0], "input"),
            output_names=optional_names(names[1], "output"),
            **others,
        )

    def named(self, network: Network) -> Network:
        """Give a network the names in these options, in place of any that it has."""
        for option, given, recorded in (
            ("--input-names", self.input_names, network.input_names),
            ("--output-names", self.output_names, network.output_names),
        ):
            places = places_of(recorded, given) if given and recorded else []
            if all(places) and places != sorted(places):
                raise contradiction(option, f"the same names in the order {quoted(recorded or ())}")
        inputs = network.input_names if self.input_names is None else self.input_names
        return network.with_names(inputs, network.output_names if self.output_names is None else self.output_names)


def contradiction(option: str, recorded: str) -> UsageError:
    return UsageError(f"It records {recorded}, which {option} contradicts. Leave the option out.")
