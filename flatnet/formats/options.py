"""What the user says about a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypedDict

from numpy.typing import DTypeLike

from flatnet.core.activations import Names
from flatnet.core.errors import UsageError, unknown_name
from flatnet.core.layouts import Layout
from flatnet.core.names import NamesLike, optional_names, places_of, quoted
from flatnet.core.network import Network
from flatnet.core.sizes import Sizes, SizesLike, check_bias, optional_sizes
from flatnet.core.spelling import option
from flatnet.formats.scaling import Numbers, Scaling, read_scaling


class KeywordsButSizes(TypedDict, total=False):
    layout: str | Layout | None
    bias: bool
    activation: Names | None
    output_activation: str | None
    dtype: DTypeLike | None
    format: str | None
    key: str | Sequence[str] | None
    graph_output: str | None
    input_mean: Numbers | None
    input_std: Numbers | None
    output_std: Numbers | None
    output_mean: Numbers | None
    input_names: NamesLike | None
    output_names: NamesLike | None


class ModelKeywords(KeywordsButSizes, total=False):
    """The model options, as every function that reads a model takes them."""

    sizes: SizesLike | None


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
    def of(cls, keywords: ModelKeywords) -> Self:
        """Read the options, which users may give in several forms."""
        for keyword in keywords:
            if keyword not in ModelKeywords.__optional_keys__:
                raise unknown_name("keyword", keyword, sorted(ModelKeywords.__optional_keys__))
        return cls(
            sizes=optional_sizes(keywords.get("sizes")),
            layout=keywords.get("layout"),
            bias=check_bias(keywords.get("bias", True)),
            activation=keywords.get("activation"),
            output_activation=keywords.get("output_activation"),
            dtype=keywords.get("dtype"),
            format=keywords.get("format"),
            key=keywords.get("key"),
            graph_output=keywords.get("graph_output"),
            scaling=read_scaling(
                keywords.get("input_mean"),
                keywords.get("input_std"),
                keywords.get("output_std"),
                keywords.get("output_mean"),
            ),
            input_names=optional_names(keywords.get("input_names"), "input"),
            output_names=optional_names(keywords.get("output_names"), "output"),
        )

    def named(self, network: Network) -> Network:
        """Give a network the names in these options, in place of any that it has."""
        for keyword, given, recorded in (
            ("input_names", self.input_names, network.input_names),
            ("output_names", self.output_names, network.output_names),
        ):
            places = places_of(recorded, given) if given and recorded else []
            if all(places) and places != sorted(places):
                raise contradiction(option(keyword), f"the same names in the order {quoted(recorded or ())}")
        inputs = network.input_names if self.input_names is None else self.input_names
        return network.with_names(inputs, network.output_names if self.output_names is None else self.output_names)


def contradiction(given: str, recorded: str) -> UsageError:
    return UsageError(f"It records {recorded}, which {given} contradicts. Leave the option out.")
