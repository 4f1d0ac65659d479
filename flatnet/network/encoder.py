"""The encoder, which takes a table's raw columns to a network's inputs. It is plain data; `encoding` applies it.

Each input comes from one column. A column's *cases* are its categories in order, then an unknown one, then a missing
value. `Code` and `OneHot` have one entry for each case, which is None where the producer would fail.
"""

import math
from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from flatnet.base.arrays import DType
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt
from flatnet.network.names import is_unicode

type Category = str | float
type Rule = tuple[Any, ...]
"""A name from `RULES`, followed by its constants."""

RULES = {
    "fill": ("value",),
    "replace": ("marker", "value"),
    "is_missing": (),
    "equals": ("marker",),
    "log": (),
    "log1p": (),
    "shift": ("value",),
    "scale": ("value",),
    "clip": ("low", "high"),
}
"""Each rule's constants. The last three occur only where a producer scales before it fills or takes a logarithm."""

NO_INPUT = -1


@dataclass(frozen=True)
class Number:
    """An input that is the column's number, after these rules in turn. A missing value is NaN until one fills it."""

    kind: ClassVar[str] = "number"
    input: int
    rules: tuple[Rule, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(rules=tuple(map(_as_rule, self.rules)))

    @property
    def own_inputs(self) -> list[int]:
        return [self.input]


@dataclass(frozen=True)
class Code:
    """An input that has one value for each case."""

    kind: ClassVar[str] = "code"
    input: int
    values: tuple[float | None, ...]

    def __post_init__(self) -> None:
        vars(self).update(values=tuple(None if value is None else _finite(value) for value in self.values))

    @property
    def own_inputs(self) -> list[int]:
        return [self.input]

    @cached_property
    def settings(self) -> list[tuple[int, float] | None]:
        """For each case, the input that it sets and that input's value."""
        return [None if value is None else (self.input, value) for value in self.values]


@dataclass(frozen=True)
class OneHot:
    """Inputs that are all 0, but for the one that the case sets to 1. A case with the input -1 sets none."""

    kind: ClassVar[str] = "one_hot"
    inputs: tuple[int | None, ...]

    def __post_init__(self) -> None:
        vars(self).update(inputs=tuple(self.inputs))
        if not self.own_inputs:
            raise ModelError("A one-hot part of the encoder must set at least one input.")

    @property
    def own_inputs(self) -> list[int]:
        return [each for each in dict.fromkeys(self.inputs) if each is not None and each != NO_INPUT]

    @cached_property
    def settings(self) -> list[tuple[int, float] | None]:
        nothing = self.own_inputs[0], 0.0
        return [None if each is None else nothing if each == NO_INPUT else (each, 1.0) for each in self.inputs]


Part = Number | Code | OneHot


@dataclass(frozen=True)
class Column:
    """What one raw column gives. One with no parts only holds a place, and its cells are never read."""

    parts: tuple[Part, ...]
    categories: tuple[Category, ...] = ()
    """All text or all numbers. The empty text is none, since it stands for a missing value."""

    def __post_init__(self) -> None:
        vars(self).update(parts=tuple(self.parts), categories=_as_categories(self.categories))
        if not all(isinstance(part, Part) for part in self.parts):
            raise ModelError("A column's parts must each be a Number, a Code or a OneHot.")
        if self.is_text and self.numbers:
            raise ModelError(f"A column with the category {excerpt(self.categories[0])} cannot give a number as it is.")
        if any(len(part.settings) != self.missing + 1 for part in self.lookups):
            raise ModelError(
                f"A column with {len(self.categories)} categories needs {self.missing + 1} entries in each code or "
                "one-hot part: one for each category, one for an unknown category and one for a missing value."
            )

    @property
    def is_text(self) -> bool:
        return bool(self.parts and self.categories) and isinstance(self.categories[0], str)

    @property
    def is_numeric(self) -> bool:
        return bool(self.parts) and not self.is_text

    @property
    def numbers(self) -> list[Number]:
        return [part for part in self.parts if isinstance(part, Number)]

    @property
    def lookups(self) -> list[Code | OneHot]:
        return [part for part in self.parts if not isinstance(part, Number)]

    @property
    def unknown(self) -> int:
        """The case of an unknown category."""
        return len(self.categories)

    @property
    def missing(self) -> int:
        """The case of a missing value."""
        return len(self.categories) + 1

    @cached_property
    def cases(self) -> dict[Category, int]:
        return {category: case for case, category in enumerate(self.categories)}

    @cached_property
    def is_accepted(self) -> tuple[bool, ...]:
        """For each case, whether every code and one-hot part has an entry for it."""
        settings = [part.settings for part in self.lookups]
        return tuple(all(each[case] is not None for each in settings) for case in range(self.missing + 1))


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]
    width: int
    """How many inputs it gives. Any that no part sets are 0."""

    def __post_init__(self) -> None:
        vars(self).update(columns=tuple(self.columns))
        if not all(isinstance(column, Column) for column in self.columns):
            raise ModelError("An encoder takes a list of Columns.")
        inputs = [each for column in self.columns for part in column.parts for each in part.own_inputs]
        if not inputs:
            raise ModelError("The encoder sets no input.")
        for each, uses in Counter(inputs).items():
            if type(each) is not int or not 0 <= each < self.width:
                raise ModelError(
                    f"The encoder sets the input {excerpt(each)}, but there are {counted(self.width, 'input')}, from 0."
                )
            if uses > 1:
                raise ModelError(f"The encoder sets the input {each} twice.")

    def require_exact(self, dtype: DType) -> None:
        """Refuse a dtype for the raw numbers that would confuse a category or a marker with another number."""
        for place, column in enumerate(self.columns, 1):
            markers = [rule[1] for part in column.numbers for rule in part.rules if "marker" in RULES[rule[0]]]
            numbers = np.unique([*(() if column.is_text else column.categories), *markers])
            with np.errstate(over="ignore"):
                held = numbers.astype(dtype)
            if len(np.unique(held)) < len(numbers) or ((held != numbers) & (numbers % 1 == 0)).any():
                raise UnsupportedError(
                    f"Column {place} has categories or markers that {dtype} cannot hold exactly. "
                    f"Give {option('dtype', 'float64')}."
                )

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                **({"categories": list(map(plain, column.categories))} if column.categories else {}),
                "parts": [{"kind": part.kind, **_with_lists(asdict(part))} for part in column.parts],
            }
            for column in self.columns
        ]

    @classmethod
    def from_json(cls, entries: Any, width: int) -> Self:
        kinds: dict[str, Any] = {kind.kind: kind for kind in (Number, Code, OneHot)}

        def part(kind: str, **fields: Any) -> Any:
            return kinds[kind](**fields)

        try:
            columns = [Column(**entry | {"parts": [part(**each) for each in entry["parts"]]}) for entry in entries]
            return cls(tuple(columns), width)
        except TypeError, KeyError, OverflowError:
            raise ModelError(
                "The field encoder must be a list of columns, each with its parts and any categories. A part is "
                "a number with an input and rules, a code with an input and values, or a one_hot with inputs."
            ) from None


def plain(category: Category) -> str | float:
    """Show the category 3.0 as 3."""
    return (
        int(category) if isinstance(category, float) and category.is_integer() and abs(category) < 2**53 else category
    )


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_lists(each) for key, each in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, tuple) else value


def _finite(value: Any) -> float:
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ModelError(f"The encoder has {excerpt(value)} where a finite number belongs.")
    return float(value)


def _as_rule(given: Any) -> Rule:
    name, *constants = given if isinstance(given, list | tuple) and given else [None]
    if not isinstance(name, str) or name not in RULES or len(constants) != len(RULES[name]):
        known = ", ".join(f"[{', '.join((each, *names))}]" for each, names in RULES.items())
        raise ModelError(f"The encoder has the rule {excerpt(given)}, but the rules are {known}.")
    return name, *map(_finite, constants)


def _as_categories(given: Any) -> tuple[Category, ...]:
    if not isinstance(given, list | tuple):
        raise ModelError(f"A column's categories must be a list, not {excerpt(given)}.")
    is_text = all(isinstance(each, str) for each in given)
    categories: tuple[Category, ...] = tuple(str(each) if is_text else _finite(each) for each in given)
    for category, uses in Counter(categories).items():
        if uses > 1 or category == "" or (isinstance(category, str) and not is_unicode(category)):
            raise ModelError(f"The category {excerpt(category)} is listed twice, is empty, or is not Unicode.")
    return categories
