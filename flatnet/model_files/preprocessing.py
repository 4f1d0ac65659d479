"""Put the user's categories and transformers in front of a network.

They act in turn on a table of features by name. A name that none of them has made is a raw column.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import NamedTuple

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import FlatnetError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt
from flatnet.compute.numpy_operations import apply
from flatnet.importing.chains.chain import Link, Select, sparing_short_rows
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.importing.chains.reordering import behind
from flatnet.importing.columns.assembling import assembled, used_columns
from flatnet.importing.columns.features import Feature, Key, looked_up, one_hot, raw
from flatnet.importing.columns.replaying import replayed
from flatnet.importing.estimators.fitted import Fitted, as_damage
from flatnet.importing.estimators.lacks import MODELS, refuse_lacks
from flatnet.importing.estimators.structure import columns_of, stages_of
from flatnet.importing.estimators.transformers import transformed
from flatnet.interfaces.backend import Forward
from flatnet.model_files.categories import Categories, one_hot_names, refuse_unused
from flatnet.model_files.scaling import is_far_out
from flatnet.model_files.side_files import Saved
from flatnet.network.input_rules import InputRules
from flatnet.network.names import quoted
from flatnet.network.network import Network


class _Transformer(NamedTuple):
    saved: Saved
    stages: list[Fitted]
    width: int | None
    names: list[str] | None


def preprocessed(network: Network, given: Sequence[Saved], categories: Categories) -> tuple[Network, Forward]:
    """Return the whole, and the function from its inputs to those of ``network``."""
    if network.input_rules.integer_types:
        raise UnsupportedError("The model casts its inputs to whole numbers, so it takes no preprocessing.")
    transformers = list(map(_transformer, given))
    refuse_lacks([stage for each in transformers for stage in each.stages])
    transformers = [each for each in transformers if each.stages or isinstance(each.saved.contents, Mapping)]
    if not (transformers or categories):
        return network, lambda batch: batch
    table = _Table(network)
    table.add_categories(categories, [name for each in transformers for name in each.names or ()])
    for transformer in transformers:
        table.add(transformer)
    features = table.for_network()
    if network.encoder:
        features = replayed(network.encoder, features)
    columns, is_ordered = table.raw_columns(features)
    encoder, chain = assembled(features, columns)
    links = chain.links_since(None)
    whole = _behind(links, network, network.dtype)
    whole = _behind(links, network, FLOAT64) if is_far_out(whole.input_steps) else whole
    whole = whole.with_encoder(encoder).with_names(None if table.is_by_position else columns, network.output_names)
    whole = whole.with_decision(network.recorded_decision).with_input_rules(InputRules(needs_names=not is_ordered))
    return whole, partial(_through, links)


def _behind(links: list[Link], network: Network, dtype: DType) -> Network:
    return Network.from_operations(sparing_short_rows(behind(links, network, dtype).operations, dtype))


def _through(links: list[Link], batch: Array) -> Array:
    for link in links:
        if isinstance(link, Select):
            batch = batch[:, link.features]
        else:
            batch = apply(batch, list(as_operations(tidied([link], fold=False), FLOAT64)))
    return batch


def _transformer(saved: Saved) -> _Transformer:
    named = None if saved.column is None else [saved.column]
    if isinstance(saved.contents, Mapping):  # A column's own table of categories and numbers.
        return _Transformer(saved, [], 1, named)
    with as_damage(f"transformer in {saved.title}"):
        stages = stages_of(saved.contents)
        width, names = columns_of(stages)
    if not saved.is_entry and any(stage.kind in MODELS for stage in stages):
        raise UsageError(f"{saved.title} holds a model, but {option('preprocess')} takes transformers.")
    if saved.is_entry and (width != 1 or any(stage.kind in MODELS for stage in stages)):
        raise UsageError(
            f"{saved.title} is a dict, whose entry {excerpt(saved.column)} is not a transformer of one column. "
            f"Give each entry that the model needs by itself, as {option('preprocess', 'FILE#KEY')}."
        )
    if named and width not in (None, 1):
        raise UsageError(f"{saved.title} takes {width} columns, but was given for {excerpt(saved.column)} alone.")
    return _Transformer(saved, stages, width, named or names)


@dataclass
class _Table:
    network: Network
    made: dict[str, Feature] = field(default_factory=dict)
    """The features that have been made, and that no later transformer has taken."""
    makers: dict[str, str] = field(default_factory=dict)
    """The title of the transformer that gave each of those."""
    counts: Counter[str] = field(default_factory=Counter)
    """How many features each title has given."""
    last: list[str] = field(default_factory=list)
    """What the last transformer gave."""
    covering: list[str] | None = None
    """What the last one gave of those that give as many features as the network takes."""
    orders: list[Sequence[Key]] = field(default_factory=list)
    """Each list of columns that a transformer or the network was fitted on."""
    is_by_position: bool = False

    def add_categories(self, categories: Categories, others: list[str]) -> None:
        wanted = dict.fromkeys([*others, *(self.network.input_names or ())])
        refuse_unused(categories, wanted)
        for column, by_text in categories.items():
            code = looked_up(raw(column), ((category, number) for number, category in enumerate(by_text.values())))
            features = [code] if column in wanted else one_hot(code, one_hot_names(column, by_text))
            self.made |= {feature.name: feature for feature in features if feature.name in wanted}

    def add(self, transformer: _Transformer) -> None:
        title, names = transformer.saved.title, transformer.names or self._all_columns(transformer)
        if self.is_by_position and not set(names) <= set(self.made):
            raise UsageError(
                f"{title} takes columns by name, after a transformer that has none. Give {option('input_names')}."
            )
        self.orders.append(names)
        features = self._taken(names)
        try:
            with as_damage("transformer"):
                results = _applied(transformer, features)
        except FlatnetError as error:
            error.file = title
            raise
        self.last = [feature.name for feature in results]
        if len(set(self.last)) < len(results) or not self.made.keys().isdisjoint(self.last):
            raise UsageError(f"{title} gives a column whose name is taken. It gives {quoted(self.last)}.")
        self.made |= dict(zip(self.last, results, strict=True))
        self.makers |= dict.fromkeys(self.last, title)
        self.counts[title] += len(results)
        if len(results) == self.network.column_count:
            self.covering = self.last

    def _taken(self, names: Sequence[str]) -> list[Feature]:
        for name in names:
            self.makers.pop(name, None)
        return [self.made.pop(name) if name in self.made else raw(name) for name in names]

    def _all_columns(self, transformer: _Transformer) -> list[str]:
        """Find what "all the columns, in order" are for a transformer that has no names."""
        title, width, own = transformer.saved.title, transformer.width, self.network.input_names
        is_next_in_line = len(self.last) == len(self.made) == width
        if own and len(own) == width and (not is_next_in_line or set(own) == set(self.last)):
            return list(own)
        if is_next_in_line:
            return self.last
        if self.covering and len(self.covering) == width:
            return self.covering
        if self.made or (width == 1 < self.network.column_count and transformer.stages[-1].kind != "OneHotEncoder"):
            advice = f"Say which with {option('preprocess', 'COLUMN=FILE')}" if width == 1 else _name_them()
            raise UsageError(f"{title} takes {counted(width or 0, 'column')}, but does not name any. {advice}.")
        self.is_by_position = True
        places = range(width or self.network.column_count)
        self.orders.append(places)
        self.made = {feature.name: feature for feature in map(raw, places)}
        return list(self.made)

    def for_network(self) -> list[Feature]:
        own, width = self.network.input_names, self.network.column_count
        names = self.covering if self.is_by_position or not own else own
        if names is None or (names is self.covering and not set(names) <= set(self.made)):
            raise UsageError(
                f"The model takes {counted(width, 'input')}, but does not name them, and no transformer gives all of "
                f"them. The transformers give {len(self.made)}: {quoted(self.made)}. {_name_them()}."
            )
        if own and not self.network.input_rules.needs_names:
            self.orders.append(own)
        self._refuse_unused(names)
        return self._taken(names)

    def _refuse_unused(self, names: Sequence[str]) -> None:
        """A transformer whose results nothing takes was meant for other names."""
        wanted = set(names)
        left = {name: title for name, title in self.makers.items() if name not in wanted}
        for title in dict.fromkeys(left.values()):
            given = [name for name in left if left[name] == title]
            if len(given) == self.counts[title]:
                raise UsageError(f"Nothing takes what {title} gives: {quoted(given)}. The model takes {quoted(names)}.")

    def raw_columns(self, features: Sequence[Feature]) -> tuple[Sequence[Key], bool]:
        """Return them in the author's order if any file records that, and whether one does."""
        used = used_columns(features)
        if self.is_by_position:
            return self.orders[0], True
        wanted = set(used)
        recorded = next((order for order in self.orders if wanted.issubset(order)), None)
        return (used, len(used) == 1) if recorded is None else ([name for name in recorded if name in wanted], True)


def _name_them() -> str:
    return f"List the model's inputs in order, as they are called after encoding, with {option('input_names')}"


def _applied(transformer: _Transformer, features: list[Feature]) -> list[Feature]:
    if not isinstance(codes := transformer.saved.contents, Mapping):
        return transformed(features, transformer.stages)
    if not all(isinstance(number, Real) for number in codes.values()):
        raise UsageError(f"For {excerpt(features[0].name)}, it holds a dict that does not give each category a number.")
    return [looked_up(features[0], ((category, float(number)) for category, number in codes.items()))]
