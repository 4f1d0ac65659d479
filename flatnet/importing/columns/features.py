"""A feature, described by how it comes from the raw columns, and what each kind of preprocessing makes of one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from flatnet.base import limits
from flatnet.base.errors import UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import Link
from flatnet.network.encoder import Category, Rule
from flatnet.network.encoding import apply_rules, is_missing
from flatnet.network.steps import Step

type Key = str | int
"""A raw column's name or, if it has none, its place."""

REFUSED = math.inf
"""The value of a case on which the producer fails. Unlike NaN, no later step can fill it."""
_UNKNOWN = object()
_FLAGS = ("is_missing", "equals")
_FOR_ANY_CELL = ("fill", "replace", *_FLAGS)


@dataclass(frozen=True)
class Raw:
    """A column after some rules. Their constants may be text, until a lookup takes them in."""

    column: Key
    rules: tuple[Rule, ...] = ()


@dataclass(frozen=True, eq=False)
class Coded:
    """A number for each of a column's cases."""

    column: Key
    values: Mapping[Category, float]
    unknown: float
    missing: float

    @property
    def all_values(self) -> list[float]:
        return [*self.values.values(), self.unknown, self.missing]

    def with_values(self, all_values: Sequence[float]) -> Coded:
        return Coded(self.column, dict(zip(self.values, all_values, strict=False)), *all_values[-2:])


class Hot(NamedTuple):
    """1 where the code is this number, and otherwise 0."""

    code: Coded
    number: int


@dataclass(frozen=True, eq=False)
class Mixture:
    """What takes several features together, as PCA does."""

    features: Sequence[Feature]
    links: Sequence[Link]
    depth: int


class Mixed(NamedTuple):
    mixture: Mixture
    place: int


type Origin = Raw | Coded | Hot | Mixed


class Feature(NamedTuple):
    name: str
    origin: Origin
    steps: tuple[Rule, ...] = ()
    """The shifts, scales and clips since. They stay out of the encoder, unless a rule of it comes after them."""


def raw(column: Key) -> Feature:
    """scikit-learn calls columns with no names x0, x1 and so on."""
    return Feature(column if isinstance(column, str) else f"x{column}", Raw(column))


def stepped(features: Sequence[Feature], steps: Iterable[Step]) -> list[Feature]:
    features = list(features)
    for step in steps:
        constants = zip(*(each.tolist() for each in step.fitted(len(features), np.dtype(float)).operands), strict=True)
        features = [
            Feature(name, origin, (*earlier, (step.kind, *own)))
            for (name, origin, earlier), own in zip(features, constants, strict=True)
        ]
        limits.STEPS.check(max((len(feature.steps) for feature in features), default=0), "The preprocessing")
    return features


def mixed(features: Sequence[Feature], links: Sequence[Link], names: Iterable[str]) -> list[Feature]:
    depth = 1 + max((each.origin.mixture.depth for each in features if isinstance(each.origin, Mixed)), default=0)
    limits.TRANSFORMERS.check(depth, "The preprocessing")
    mixture = Mixture(features, links, depth)
    return [Feature(name, Mixed(mixture, place)) for place, name in enumerate(names)]


def filled(feature: Feature, marker: Any, value: Any) -> Feature:
    """Put ``value`` in place of ``marker``, which may be any spelling of a missing value."""
    if not is_missing(marker):
        return with_rule(feature, ("replace", as_category(marker), as_category(value)))
    return with_rule(feature, ("fill", as_category(value))) if _may_be_missing(feature.origin) else feature


def flagged(feature: Feature, marker: Any) -> Feature:
    return with_rule(feature, ("is_missing",) if is_missing(marker) else ("equals", as_category(marker)))


def _may_be_missing(origin: Origin) -> bool:
    if isinstance(origin, Coded):
        return any(map(math.isnan, origin.all_values))
    return isinstance(origin, Raw) and not (origin.rules and origin.rules[-1][0] in ("fill", *_FLAGS))


def with_rule(feature: Feature, rule: Rule) -> Feature:
    return Feature(feature.name, _after_rules(feature, [*feature.steps, rule]))


def _after_rules(feature: Feature, rules: Sequence[Rule]) -> Raw | Coded:
    origin = feature.origin
    if isinstance(origin, Mixed):
        raise UnsupportedError(
            f"It fills, encodes or takes the logarithm of {excerpt(feature.name)}, which is computed from several "
            "columns. flatnet does those to one raw column at a time."
        )
    if isinstance(origin, Raw):
        limits.STEPS.check(len(origin.rules) + len(rules), "The preprocessing")
        return Raw(origin.column, (*origin.rules, *rules))
    if isinstance(origin, Hot):
        values = origin.code.all_values
        origin = origin.code.with_values([each if each == REFUSED else float(each == origin.number) for each in values])
    if any(map(has_text, rules)):
        raise UnsupportedError(f"It treats {excerpt(feature.name)} as text after it has become a number.")
    numbers = np.array(origin.all_values)
    for rule in rules:
        numbers = np.where(np.isinf(numbers), REFUSED, apply_rules(numbers, [rule]))
    return origin.with_values(np.where(np.isinf(numbers), REFUSED, numbers).tolist())


def has_text(rule: Rule) -> bool:
    return any(isinstance(constant, str) for constant in rule[1:])


def looked_up(
    feature: Feature, pairs: Iterable[tuple[Any, float]], unknown: float = REFUSED, missing: float | None = None
) -> Feature:
    """Give each category its number. Unless ``missing`` is given, any spelling of a missing value may be among them."""
    listed = list(pairs)
    table = {as_category(category): value for category, value in listed if not is_missing(category)}
    # NaN comes first, since that is what pandas reads. "nan" is what astype(str) makes of it.
    gaps = sorted((pair for pair in listed if is_missing(pair[0])), key=lambda pair: not isinstance(pair[0], float))
    if missing is None:
        missing = gaps[0][1] if gaps else table.get("nan", unknown)
    if_empty = [value for category, value in gaps if isinstance(category, str)]

    def answer(cell: Any) -> float:
        if cell == "" and if_empty:
            return if_empty[0]
        return missing if is_missing(cell) else REFUSED if cell == REFUSED else table.get(cell, unknown)

    origin = _after_rules(feature, feature.steps)
    if isinstance(origin, Raw) and not is_flag(origin):
        code = _by_case(origin, table, answer)
    else:
        code = flag_by_case(origin) if isinstance(origin, Raw) else origin
        code = code.with_values(list(map(answer, code.all_values)))
    if isinstance(origin, Raw) and any(value != code.missing for _, value in gaps if not math.isnan(value)):
        code = code.with_values([*code.all_values[:-1], REFUSED])  # The producer tells two kinds of empty cell apart.
    return Feature(feature.name, code)


def one_hot(code: Feature, names: Iterable[str]) -> list[Feature]:
    """Give one feature for each of the numbers from 0 that a lookup may have given."""
    assert isinstance(code.origin, Coded)
    return [Feature(name, Hot(code.origin, number)) for number, name in enumerate(names)]


def is_flag(origin: Raw) -> bool:
    return any(name in _FLAGS for name, *_ in origin.rules)


def flag_by_case(origin: Raw) -> Coded:
    """Turn a flag into a code, as a column of text needs."""
    end = 1 + next(place for place, (name, *_) in enumerate(origin.rules) if name in _FLAGS)
    code = _by_case(Raw(origin.column, origin.rules[:end]), {}, float)
    coded = _after_rules(Feature(str(origin.column), code), origin.rules[end:])
    assert isinstance(coded, Coded)
    return coded


def _by_case(origin: Raw, categories: Iterable[Category], answer: Any) -> Coded:
    """Take each case through the rules, and then through ``answer``."""
    if any(name not in _FOR_ANY_CELL for name, *_ in origin.rules):
        raise UnsupportedError(
            f"It looks for categories in {excerpt(origin.column)} after arithmetic on it. Are the steps in order?"
        )
    cells = list(categories)
    markers = [rule[1] for rule in origin.rules if rule[0] in ("replace", "equals")]
    cells += [marker for marker in markers if not cells or type(marker) is type(cells[0])]
    *values, unknown, missing = (answer(_cell_after(origin.rules, cell)) for cell in (*cells, _UNKNOWN, None))
    return Coded(origin.column, dict(zip(cells, values, strict=True)), unknown, missing)


def _cell_after(rules: Iterable[Rule], cell: Any) -> Any:
    for name, *constants in rules:
        is_marker = cell is None if name in ("fill", "is_missing") else cell == constants[0]
        cell = float(is_marker) if name in _FLAGS else constants[-1] if is_marker else cell
    return cell


def as_category(value: Any) -> Category:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        return float(value)
    if isinstance(value, int | np.integer | np.bool_) and abs(int(value)) <= 2**53:
        return float(value)
    raise UnsupportedError(
        f"It has the category {excerpt(value)}, but flatnet takes text, booleans, and numbers that a float64 holds."
    )
