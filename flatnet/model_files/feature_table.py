"""The features, by name, that the user's transformers pass on to one another and then to the network.

A name that none of them has made is a raw column.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt
from flatnet.importing.columns.assembling import used_columns
from flatnet.importing.columns.features import Feature, Key, looked_up, one_hot, raw
from flatnet.model_files.categories import Categories, one_hot_names
from flatnet.network.names import places_of, quoted
from flatnet.network.network import Network


class Transformer(NamedTuple):
    title: str
    apply: Callable[[list[Feature]], list[Feature]]
    width: int
    names: list[str] | None


@dataclass
class FeatureTable:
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
    nameless: list[tuple[Transformer, list[Key]]] = field(default_factory=list)
    """Those that have no names, each with the raw columns behind what it was given."""
    is_by_position: bool = False

    def add_categories(self, categories: Categories, others: list[str]) -> None:
        wanted = dict.fromkeys([*others, *(self.network.input_names or ())])
        for column, by_text in categories.items():
            code = looked_up(raw(column), ((category, number) for number, category in enumerate(by_text.values())))
            features = [code] if column in wanted else one_hot(code, one_hot_names(column, by_text, wanted))
            self.made |= {feature.name: feature for feature in features if feature.name in wanted}

    def add(self, transformer: Transformer) -> None:
        title, names = transformer.title, transformer.names or self._all_columns(transformer)
        if self.is_by_position and not set(names) <= set(self.made):
            raise _unplaced(self.nameless[0][0] if self.nameless else transformer)
        self.orders.append(names)
        features = self._taken(names)
        if not transformer.names:
            self.nameless.append((transformer, used_columns(features)))
        results = transformer.apply(features)
        self.last = [feature.name for feature in results]
        if len(set(self.last)) < len(results) or not self.made.keys().isdisjoint(self.last):
            raise UsageError(
                f"{title} gives a column whose name is taken. Are the transformers in the order they run? "
                f"It gives {quoted(self.last)}."
            )
        self.made |= dict(zip(self.last, results, strict=True))
        self.makers |= dict.fromkeys(self.last, title)
        self.counts[title] += len(results)
        if len(results) == self.network.column_count:
            self.covering = self.last

    def _taken(self, names: Sequence[str]) -> list[Feature]:
        for name in names:
            self.makers.pop(name, None)
        return [self.made.pop(name) if name in self.made else raw(name) for name in names]

    def _all_columns(self, transformer: Transformer) -> list[str]:
        """Find what "all the columns, in order" are for a transformer that has no names."""
        width, own = transformer.width, self.network.input_names
        is_next_in_line = len(self.last) == len(self.made) == width
        if own and len(own) == width and (not is_next_in_line or set(own) == set(self.last)):
            return list(own)
        if is_next_in_line:
            return self.last
        if self.covering and len(self.covering) == width:
            return self.covering
        if self.made:
            raise _unplaced(transformer, may_take_inputs=width == self.network.column_count)
        self.is_by_position = True
        self.orders.append(range(width))
        self.made = {feature.name: feature for feature in map(raw, range(width))}
        return list(self.made)

    def for_network(self) -> list[Feature]:
        own, width = self.network.input_names, self.network.column_count
        names = self.covering if self.is_by_position or not own else own
        if names is None or (names is self.covering and not set(names) <= set(self.made)):
            if self.is_by_position:
                raise _unplaced(self.nameless[0][0])
            raise UsageError(
                f"The model takes {counted(width, 'input')}, but does not name them, and no transformer gives all of "
                f"them. The transformers give {len(self.made)}: {quoted(self.made)}. {_name_the_inputs()}."
            )
        if own and not self.network.input_rules.needs_names:
            self.orders.append(own)
        untouched = [name for name in names if name not in self.made]
        features = self._taken(names)
        columns = used_columns(features)
        for transformer, own_columns in self.nameless:
            if not set(columns) <= set(own_columns):
                raise _unplaced(transformer)
        self._refuse_unused(names, untouched, list(map(str, columns)))
        return features

    def _refuse_unused(self, names: Sequence[str], untouched: list[str], columns: list[str]) -> None:
        """A few dummies may be left over, and a target's code. Anything else was meant for another name."""
        left = Counter(self.makers.values())
        for name, title in self.makers.items():
            feature = self.made[name]
            has_twin = name not in columns and any(places_of([name], columns))
            if left[title] == self.counts[title] or has_twin or (feature.steps and untouched):
                raise UsageError(
                    f"Nothing takes the {excerpt(name)} that {title} gives. The model takes {quoted(names)}. "
                    f"If that column has been renamed, use its earlier name in {option('input_names')}."
                )

    def raw_columns(self, features: Sequence[Feature]) -> tuple[Sequence[Key], bool]:
        """Return them in the author's order if any file records that, and whether one does."""
        used = used_columns(features)
        if self.is_by_position:
            return self.orders[0], True
        wanted = set(used)
        recorded = next((order for order in self.orders if wanted.issubset(order)), None)
        return (used, len(used) == 1) if recorded is None else ([name for name in recorded if name in wanted], True)


def _unplaced(transformer: Transformer, *, may_take_inputs: bool = False) -> UsageError:
    listed = "COLUMN" if transformer.width == 1 else "COLUMN,COLUMN,..."
    advice = f"Say which, in order, with {option('preprocess', f'{listed}=FILE')}"
    return UsageError(
        f"{transformer.title} takes {counted(transformer.width, 'column')}, but does not name any. "
        f"{_name_the_inputs() if may_take_inputs else advice}."
    )


def _name_the_inputs() -> str:
    return f"List the model's inputs in order, as they are called after encoding, with {option('input_names')}"
