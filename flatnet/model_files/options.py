"""What the user says about a model file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict

from numpy.typing import DTypeLike

from flatnet.activations.activation import Names
from flatnet.base.errors import UsageError, unknown_name
from flatnet.base.option_names import option
from flatnet.model_files.categories import Categories, CategoriesLike, read_categories
from flatnet.model_files.scaling import Scaling, read_scaling
from flatnet.model_files.side_files import Saved, read_names, read_saved, read_transformers
from flatnet.model_files.statistics import Numbers
from flatnet.model_files.thresholds import with_threshold
from flatnet.network.layouts import Layout
from flatnet.network.names import NamesLike, as_names, places_of, quoted
from flatnet.network.network import Network
from flatnet.network.sizes import Sizes, SizesLike, check_bias, optional_sizes


class KeywordsButSizes(TypedDict, total=False):
    layout: str | Layout | None
    bias: bool
    skip: bool
    activation: Names | None
    output_activation: str | None
    dtype: DTypeLike | None
    format: str | None
    key: str | Sequence[str] | None
    layers: str | Sequence[str] | None
    graph_output: str | None
    input_mean: Numbers | None
    input_std: Numbers | None
    output_std: Numbers | None
    output_mean: Numbers | None
    preprocess: Any
    postprocess: Any
    categories: CategoriesLike | None
    input_names: NamesLike | None
    output_names: NamesLike | None
    threshold: float | None


class ModelKeywords(KeywordsButSizes, total=False):
    """The model options, as every function that reads a model takes them."""

    sizes: SizesLike | None


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """None leaves a matter to the file."""

    sizes: Sizes | None = None
    layout: str | Layout | None = None
    bias: bool = True
    skip: bool = False
    activation: Names | None = None
    output_activation: str | None = None
    dtype: DTypeLike | None = None
    format: str | None = None
    key: str | Sequence[str] | None = None
    layers: str | Sequence[str] | None = None
    graph_output: str | None = None
    scaling: Scaling = field(default_factory=Scaling)
    preprocess: tuple[Saved, ...] = ()
    postprocess: Saved | None = None
    categories: Categories = field(default_factory=dict)
    input_names: tuple[str, ...] | None = None
    labels: tuple[Any, ...] | None = None
    """The output names as they were given, since classes keep their type."""
    threshold: float | None = None
    name_files: tuple[Path | None, ...] = ()

    @classmethod
    def of(cls, keywords: ModelKeywords) -> Self:
        """Read the options, which users may give in several forms."""
        for keyword in keywords:
            if keyword not in ModelKeywords.__optional_keys__:
                raise unknown_name("keyword", keyword, sorted(ModelKeywords.__optional_keys__))
        input_names, inputs_file = read_names(keywords.get("input_names"), "input")
        labels, labels_file = read_names(keywords.get("output_names"), "output")
        postprocess = keywords.get("postprocess")
        return cls(
            sizes=optional_sizes(keywords.get("sizes")),
            layout=keywords.get("layout"),
            bias=check_bias(keywords.get("bias", True)),
            activation=keywords.get("activation"),
            output_activation=keywords.get("output_activation"),
            dtype=keywords.get("dtype"),
            format=keywords.get("format"),
            key=keywords.get("key"),
            layers=keywords.get("layers"),
            skip=bool(keywords.get("skip")),
            graph_output=keywords.get("graph_output"),
            scaling=read_scaling(
                keywords.get("input_mean"),
                keywords.get("input_std"),
                keywords.get("output_std"),
                keywords.get("output_mean"),
            ),
            preprocess=read_transformers("preprocess", keywords.get("preprocess")),
            postprocess=None if postprocess is None else read_saved("postprocess", postprocess),
            categories=read_categories(keywords.get("categories")),
            input_names=None if input_names is None else as_names(input_names, "input"),
            labels=labels,
            name_files=(inputs_file, labels_file),
            threshold=keywords.get("threshold"),
        )

    @property
    def output_names(self) -> tuple[str, ...] | None:
        return None if self.labels is None else as_names(self.labels, "output")

    @property
    def saved(self) -> list[Saved]:
        return [each for each in (*self.preprocess, self.postprocess) if each]

    @property
    def files(self) -> list[Path]:
        return [*self.scaling.files, *filter(None, [*(each.file for each in self.saved), *self.name_files])]

    @property
    def scaled_sides(self) -> set[str]:
        """``input``, ``output``, both or neither."""
        sides = ("output" if each is self.postprocess else "input" for each in self.saved if each.scales())
        return {*self.scaling.sides, *sides}

    def scaling_for(self, network: Network) -> Scaling:
        """With an encoder, the names are not those of the inputs that are scaled."""
        if network.encoder and self.scaling.input_names:
            raise UsageError(f"The model has an encoder, so {option('input_mean')} and its kin cannot go by name.")
        inputs = None if network.encoder else self.input_names or network.input_names
        return self.scaling.in_order(inputs, self.output_names or network.output_names)

    def scaled(self, network: Network) -> Network:
        return self.scaling_for(network).around(network)

    def described(self, network: Network) -> Network:
        """Give a network the threshold and the names in these options. If it still has no names, take the scaling's."""
        for keyword, given, recorded in (
            ("input_names", self.input_names, network.input_names),
            ("output_names", self.output_names, network.output_names),
        ):
            places = places_of(recorded, given) if given and recorded else []
            if all(places) and places != sorted(places):
                raise contradiction(option(keyword), f"the same names in the order {quoted(recorded or ())}")
        if self.threshold is not None:
            network = with_threshold(network, self.threshold)
        inputs, outputs = self.input_names, self.labels
        if inputs is None:
            inputs = network.input_names or self.scaling.input_names
        if outputs is None:
            outputs = network.output_names or self.scaling.output_names
        return network.with_names(inputs, ... if outputs is None else outputs)


def contradiction(given: str, recorded: str) -> UsageError:
    return UsageError(f"It records {recorded}, which {given} contradicts. Leave the option out.")
