"""The numbers that one scaling option gives, with their names if they have any."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flatnet.base.arrays import FLOAT64, Array, as_floats, require_finite
from flatnet.base.errors import ModelError, UsageError
from flatnet.base.files import PathLike
from flatnet.base.option_names import option
from flatnet.base.text import NUMBER, decode, parse_json
from flatnet.base.wording import counted, excerpt, items, listing
from flatnet.interfaces.format import Arrays
from flatnet.model_files.opening import ModelFile, open_model, split_entry
from flatnet.network.frames import by_name, headings_of
from flatnet.network.names import NamedRow, are_numbered, match_columns, mentions_several, named_row, places_of
from flatnet.tables.named_numbers import named_numbers

type Numbers = ArrayLike | PathLike
"""One number, several, text that lists them with commas, or the path of a file of them."""


@dataclass(frozen=True)
class Statistic:
    keyword: str
    values: Array
    file: Path | None = None
    names: tuple[str, ...] | None = None
    text: str = ""
    """The file's text, if its numbers were read with no names."""

    def in_order(self, names: Sequence[str] | None) -> Statistic:
        """Take the number for each of these names. One number under any other name serves for all."""
        if names is None:
            return self
        subject = f"{option(self.keyword)} {self.file or ''}".rstrip()
        if self.names is None or (len(self.names) == 1 and not any(places_of(names, self.names))):
            if mentions_several(self.text, names):
                raise UsageError(
                    f"{subject} has the network's names, but not one beside or above each number. "
                    "Save it as a table, or leave the names out."
                )
            return self
        places = match_columns(names, self.names, subject)
        return replace(self, values=self.values[places], names=tuple(names))

    def for_width(self, width: int) -> Array:
        if len(self.values) not in (1, width):
            features = counted(width, "input" if self.keyword.startswith("input") else "output")
            raise UsageError(
                f"{option(self.keyword)} gives {len(self.values)} numbers, but the network has {features}. "
                "Give one for each, or one for all."
            )
        for name, value in zip(self.names or (), self.values, strict=False):
            if not np.isfinite(value):
                raise UsageError(f"{option(self.keyword)} has no finite number for {excerpt(name)}.")
        require_finite(self.values, option(self.keyword))
        if self.keyword.endswith("std") and (self.values < np.finfo(FLOAT64).tiny).any():
            raise UsageError(
                f"{option(self.keyword)} holds {self.values.min():g}, but a deviation must be above zero. "
                "For a constant feature, give 1."
            )
        return np.broadcast_to(self.values, width)

    def as_text(self) -> str:
        """Write it so that the option would take it again, in Python or in the shell."""
        return str(self.file) if self.file else ",".join(map(repr, self.values.tolist()))


def read_statistic(keyword: str, given: Numbers | None) -> Statistic | None:
    if given is None:
        return None
    if isinstance(given, str) and all(map(NUMBER.fullmatch, items(given))):
        return _statistic(keyword, [float(word) for word in items(given)])
    if not isinstance(given, str | os.PathLike):
        return _statistic(keyword, given)
    path = Path(given)
    if not split_entry(path)[0].exists():
        raise UsageError(
            f"{option(keyword)} takes a number, numbers with commas between them, or a file. There is no {path}."
        )
    with open_model(path) as file:
        return replace(_from_file(keyword, file), file=split_entry(path)[0])


def _with_headings(given: Any, subject: str) -> NamedRow:
    """Take a Series, a dict, or a frame of one row or of one column. Other numbers have no headings."""
    if not (columns := headings_of(given)):
        return named_row(given) or NamedRow((), given)
    if len(columns) == 1 < len(given) and hasattr(given, "iloc"):
        return _with_headings(given.iloc[:, 0], subject)
    return NamedRow(tuple(map(str, columns)), by_name(given, None, subject))


def _statistic(keyword: str, given: Any) -> Statistic:
    name = option(keyword)
    headings, numbers = given if isinstance(given, NamedRow) else _with_headings(given, name)
    values = as_floats(numbers, name)
    if values.ndim > 1 and values.size not in values.shape:
        raise UsageError(f"{name} has the shape {values.shape}, but must be one list of numbers.")
    has_names = len(headings) == values.size and not are_numbered(headings)
    return Statistic(keyword, values.astype(FLOAT64).ravel(), names=headings if has_names else None)


def _only_object(node: Any) -> dict[str, Any] | None:
    """Return a JSON object of numbers, which may be the one entry of a list or of another object."""
    if isinstance(node, dict) and all(isinstance(node.get(key), list) for key in ("index", "data")):
        node = dict(zip(map(str, node["index"]), node["data"], strict=False))  # pandas's orient="split".
    while isinstance(node, list | dict) and len(node) == 1:
        (inner,) = node.values() if isinstance(node, dict) else node
        if not isinstance(inner, dict):
            break
        node = inner
    return (
        node if isinstance(node, dict) and all(isinstance(each, int | float | None) for each in node.values()) else None
    )


def _from_file(keyword: str, file: ModelFile) -> Statistic:
    text = decode(file.path.read_bytes(), file.name, ModelError) if file.format.name in ("text", "json") else ""
    if file.format.name == "text" and (row := named_numbers(text, file.name)):
        return _statistic(keyword, row)
    if file.format.name == "json" and (fields := _only_object(parse_json(text, file.name, ModelError))):
        return _statistic(keyword, {name: np.nan if each is None else each for name, each in fields.items()})
    contents = file.read()
    if not isinstance(contents, Arrays) or not contents.named:
        raise UsageError(f"{option(keyword)} needs a file of numbers, but {file.name} is not one.")
    if len(contents.named) > 1:
        raise UsageError(
            f"{option(keyword)} needs a file with one list of numbers, but {file.name} has {listing(contents.named)}."
        )
    (values,) = contents.named.values()
    return replace(_statistic(keyword, values), text=text)
