"""Categories that lived only in a project's code, and that the user lists."""

import re
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt
from flatnet.network.names import NamesLike, listed_names, quoted

type CategoriesLike = Mapping[str, NamesLike] | Iterable[str]
"""Each column's categories, or texts such as ``COLUMN=a,b,c``."""
type Categories = Mapping[str, Mapping[str, Any]]
"""For each column, each category under its text."""

_BOOLEANS = {"True": True, "False": False}


def read_categories(given: CategoriesLike | None) -> Categories:
    if given is None:
        return {}
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    pairs = list(given.items() if isinstance(given, Mapping) else map(_column_and_list, texts))
    categories = {str(column): _by_text(str(column), listed) for column, listed in pairs}
    if len(categories) < len(pairs):
        raise UsageError(f"{option('categories')} lists one column twice.")
    return categories


def _column_and_list(text: object) -> tuple[str, str]:
    found = re.fullmatch(r'\s*(?:"((?:[^"]|"")*)"|([^=]+?))\s*=(.*)', str(text), re.DOTALL)
    if not found:
        raise UsageError(f"{option('categories')} takes COLUMN=a,b,c, but got {excerpt(text)}.")
    return found[2] or found[1].replace('""', '"'), found[3]


def _by_text(column: str, listed: NamesLike) -> dict[str, Any]:
    if isinstance(listed, Mapping):
        raise UsageError(f"{option('categories')} takes a list for each column, in the order of the codes 0, 1, 2.")
    values = listed_names(listed, "input")
    by_text = {str(value): value for value in values}
    if not values or len(by_text) < len(values):
        raise UsageError(f"{option('categories')} must list each category of {excerpt(column)} once.")
    if isinstance(listed, str) and all(text in (*_BOOLEANS, "nan") or _is_number(text) for text in by_text):
        return {text: _BOOLEANS[text] if text in _BOOLEANS else float(text) for text in by_text}
    return by_text


def _is_number(text: str) -> bool:
    """Only as Python would print one, since a code such as 007 is text."""
    return re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", text) is not None


def one_hot_names(column: str, by_text: Mapping[str, Any], wanted: Collection[str]) -> list[str]:
    """As pandas's ``get_dummies`` names them. In a column with gaps, it writes the category 2 as 2.0."""
    spellings = {text: [f"{column}_{text}", *[f"{column}_{text}.0"] * _is_number(text)] for text in by_text}
    names = [next((name for name in own if name in wanted), own[0]) for own in spellings.values()]
    if not any(name in wanted for name in names):
        known = f"The names are {quoted(wanted)}" if wanted else f"Name the inputs with {option('input_names')}"
        raise UsageError(
            f"{option('categories')} lists {excerpt(column)}, but no input has that name, nor one such as "
            f"{excerpt(names[0])}. {known}."
        )
    unused = [text.casefold() for text, name in zip(by_text, names, strict=True) if name not in wanted]
    for name in sorted(set(wanted) - set(names)):
        ending = name.removeprefix(f"{column}_")
        if ending != name and (close := get_close_matches(ending.casefold(), unused, 1, 0.7)):
            raise UsageError(
                f"{option('categories')} lists no category for the input {excerpt(name)}. "
                f"Is {excerpt(close[0])} misspelt?"
            )
    return names
