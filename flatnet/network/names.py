"""The names of a network's inputs and outputs, and how they are found among a table's headings."""

import csv
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from flatnet.base.errors import DataError, ModelError
from flatnet.base.wording import counted, excerpt, listing

type NamesLike = str | Iterable[object]
"""A list of names, or one text with commas between them, quoted as in CSV."""


class NamedRow(NamedTuple):
    headings: tuple[str, ...]
    values: Sequence[Any]


def named_row(row: Any) -> NamedRow | None:
    """Take apart a dict, a Series, a named tuple, or a row of a structured array or of a database."""
    if isinstance(row, Mapping):
        return NamedRow(tuple(map(str, row)), list(row.values()))
    if hasattr(type(row), "keys") and not hasattr(type(row), "columns"):
        return NamedRow(tuple(map(str, row.keys())), list(row))
    if hasattr(type(row), "_fields"):
        return NamedRow(tuple(row._fields), list(row))
    if isinstance(row, np.void) and row.dtype.names:
        return NamedRow(row.dtype.names, [row[name] for name in row.dtype.names])
    return None


def listed_names(given: NamesLike, side: Literal["input", "output"]) -> tuple[Any, ...]:
    """List names as they were given. Classes are often numbers or booleans."""
    if isinstance(given, str):
        given = _split(given, side)
    if not isinstance(given, Iterable) or isinstance(given, bytes | Set):
        raise ModelError(f"The {side} names must be a list of texts, not {excerpt(given)}.")
    return tuple(given)


def as_names(given: NamesLike, side: Literal["input", "output"], width: int | None = None) -> tuple[str, ...]:
    """Check names, and make text of them all."""
    names = tuple(as_name(name, side) for name in listed_names(given, side))
    if width is not None and len(names) != width:
        raise ModelError(
            f"The network has {counted(width, side)}, but got {counted(len(names), f'{side} name')}: {quoted(names)}."
        )
    if doubled := [name for name, count in Counter(names).items() if count > 1]:
        raise ModelError(f"Each {side} needs a name of its own, but these are given twice: {quoted(doubled)}.")
    return names


def _split(text: str, side: str) -> list[str]:
    try:
        return [name.strip() for name in next(csv.reader([text.strip()], skipinitialspace=True))]
    except csv.Error:
        raise ModelError(f"The {side} names {excerpt(text)} must be one line, with commas between them.") from None


def as_name(name: object, side: str) -> str:
    if not isinstance(name, str | Real | np.bool_) or not is_unicode(str(name)):
        raise ModelError(f"An {side} name must be text, not {excerpt(name)}.")
    return str(name)


def is_unicode(text: str) -> bool:
    """Python's text may hold halves of a UTF-16 pair, which no file can."""
    return re.search("[\ud800-\udfff]", text) is None


def quoted(names: Iterable[str]) -> str:
    return listing(map(excerpt, names), 12) or "none"


def _without_case(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip().casefold())


def identifier(name: str) -> str:
    """Rewrite a name as skl2onnx does, apart from letter case and surrounding spaces."""
    rewritten = re.sub(r"[^\w+]", "_", _without_case(name))
    return f"_{rewritten}" if re.match("[0-9]", rewritten) else rewritten


def _trimmed_identifier(name: str) -> str:
    """skl2onnx turns the spaces around a name into underscores, while a CSV reader drops them."""
    return identifier(name.removeprefix("_").removesuffix("_"))


def _by_value(name: str) -> str:
    """A wavelength may be saved as 400 or as 400.0."""
    return repr(float(name)) if re.fullmatch(r"\s*-?[0-9]{1,15}(\.[0-9]{0,20})?\s*", name) else name


def _one_is_made_of_the_other(first: str, second: str) -> bool:
    """Of two names with one `identifier`: whether skl2onnx or R could have replaced the symbols of either.

    ``Price ($)`` and ``Price (€)`` are both ``Price____`` to skl2onnx, but each still has its own symbol.
    """
    first, second = _without_case(first), _without_case(second)
    return any(
        made in (identifier(made), re.sub(r"[^\w.]", ".", original))
        for made, original in ((first, second), (second, first))
    )


class _Comparison(NamedTuple):
    key_of_name: Callable[[str], str]
    key_of_heading: Callable[[str], str]
    accepts: Callable[[str, str], bool] = lambda name, heading: True
    """A further test of a name and a heading that have the same key."""


# From the strictest to the loosest.
_COMPARISONS = [
    _Comparison(str, str),
    _Comparison(str.strip, str.strip),
    _Comparison(str, lambda heading: heading.removeprefix("'")),  # flatnet's CSV marks text that looks like a formula.
    _Comparison(_by_value, _by_value),
    _Comparison(_without_case, _without_case),
    _Comparison(identifier, identifier, _one_is_made_of_the_other),
    _Comparison(_trimmed_identifier, identifier, _one_is_made_of_the_other),
]


def places_of(names: Sequence[str], headings: Sequence[str]) -> list[list[int]]:
    """List, for each name, the headings that match it most closely.

    A way of comparing is not used for a name that it would confuse with another of the names.
    """
    places: list[list[int]] = [[] for _ in names]
    for key_of_name, key_of_heading, accepts in _COMPARISONS:
        if all(places):
            break
        by_key = defaultdict(list)
        for place, heading in enumerate(headings):
            by_key[key_of_heading(heading)].append(place)
        keys = list(map(key_of_name, names))
        uses = Counter(keys)
        for number, key in enumerate(keys):
            if not places[number] and uses[key] == 1:
                places[number] = [place for place in by_key[key] if accepts(names[number], headings[place])]
    return places


def mentions_several(text: str, names: Sequence[str]) -> bool:
    """Whether more than one of the names stands among the words of a text."""
    words = f"_{identifier(text)}_"
    return sum(f"_{identifier(name).strip('_')}_" in words for name in names) > 1


def match_columns(names: Sequence[str], headings: Sequence[str], subject: str, advice: str = "") -> list[int] | None:
    """Return the column of each name, or None if the headings are only pandas's numbers from 0."""
    places = places_of(names, headings)
    if all(len(found) == 1 for found in places):
        return [place for (place,) in places]
    if missing := [name for name, found in zip(names, places, strict=True) if not found]:
        if are_numbered(headings):
            return None
        fault = f"has no column for {quoted(missing)}"
    else:
        doubled = [name for name, found in zip(names, places, strict=True) if len(found) > 1]
        fault = f"has more than one column for {quoted(doubled)}"
    raise DataError(f"{subject} {fault}.\nIt has: {quoted(headings)}.\nThe network wants: {quoted(names)}.{advice}")


def are_numbered(headings: Sequence[str]) -> bool:
    """An index or an id may come before the numbers."""
    numbers = list(headings if headings and headings[0] == "0" else headings[1:])
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))
