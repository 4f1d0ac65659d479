"""The files that a project saves beside its model: transformers, and lists of names."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from flatnet.base.errors import ModelError, UsageError
from flatnet.base.files import as_path
from flatnet.base.option_names import option
from flatnet.base.text import decode, parse_json
from flatnet.base.wording import excerpt, listing
from flatnet.model_files.opening import ModelFile, open_model, split_entry
from flatnet.network.names import listed_names

_LIKE_A_SCALER = re.compile(
    r".*(scal(er|ing)|normali[sz]|vec_?norm|standardi[sz]|preprocess|imputer|encoder).*"
    r"\.(pkl|pickle|joblib|sav|save|gz|bin|npy|npz)",
    re.IGNORECASE,
)
_MOST_NEIGHBOURS = 10_000


class Saved(NamedTuple):
    """What an option gave, from a file or as an object."""

    contents: Any
    title: str
    """How messages name it."""
    file: Path | None = None
    column: str | None = None
    is_entry: bool = False
    """Whether it is one of a dict of them by column, which may also hold the target's."""


def is_file(given: object) -> bool:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        return False
    return split_entry(Path(given))[0].exists()


def read_transformers(keyword: str, given: Any) -> tuple[Saved, ...]:
    """Take one file or object, or a list of them. A dict gives one for each of its columns."""
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return tuple(part for each in listed for part in _by_column(keyword, read_saved(keyword, each)))


def read_saved(keyword: str, given: Any) -> Saved:
    if not isinstance(given, str | os.PathLike):
        return Saved(given, f"{option(keyword)} ({type(given).__name__})")
    column, path = _column_and_path(str(given)) if isinstance(given, str) else (None, given)
    with open_model(as_path(path)) as file:
        if file.format.name != "pickle":
            raise UsageError(
                f"{option(keyword)} takes a pickle or a joblib file, but {file.name} is {file.format.name}. "
                f"For plain means and deviations, there are {option('input_mean')} and its kin."
            )
        return Saved(_unpickled(file), file.name, file.path, column)


def _column_and_path(text: str) -> tuple[str | None, str]:
    """A column's name may hold an equals sign, and so may a path."""
    ways = [(text[: mark.start()], text[mark.end() :]) for mark in re.finditer("=", text)]
    if is_file(text) or not ways:
        return None, text
    return next((way for way in ways if is_file(way[1])), ways[0])


def _unpickled(file: ModelFile) -> Any:
    from flatnet.importing.pickles import entry_of, read_pickle

    with file.named_in_errors():
        return entry_of(read_pickle(file.path.read_bytes()), file.entry)


def _by_column(keyword: str, saved: Saved) -> Iterator[Saved]:
    if saved.column is not None or not isinstance(saved.contents, Mapping):
        yield saved
        return
    for column, entry in saved.contents.items():
        if saved.file is None and isinstance(entry, str | os.PathLike):
            yield read_saved(keyword, Path(entry))._replace(column=str(column))
        else:
            yield Saved(entry, saved.title, saved.file, str(column), is_entry=True)


def read_names(given: Any, side: Literal["input", "output"]) -> tuple[tuple[Any, ...] | None, Path | None]:
    """Take the names themselves, or a file that lists them: a pickle, JSON, or text with commas or line ends."""
    if given is None:
        return None, None
    if not isinstance(given, os.PathLike) and not (is_file(given) and re.search(r"\.\w+(#.*)?$", str(given))):
        return listed_names(given, side), None
    with open_model(as_path(str(given))) as file:
        if file.format.name == "pickle":
            names = _unpickled(file)
        else:
            text = decode(file.path.read_bytes(), file.name, ModelError).strip()
            is_json = text.startswith(("[", "{"))
            names = parse_json(text, file.name, ModelError) if is_json else _lines_or_cells(text, side)
    if isinstance(names, dict) and len(names) == 1:
        (names,) = names.values()
    if not isinstance(names, list | tuple) and not (isinstance(names, np.ndarray) and names.ndim == 1):
        raise UsageError(f"{option(f'{side}_names')} needs a list of names, but {file.name} holds {excerpt(names)}.")
    return tuple(names), file.path


def _lines_or_cells(text: str, side: Literal["input", "output"]) -> list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return list(listed_names(lines[0], side)) if len(lines) == 1 else lines


def overlooked_note(model: Path, given: list[Path]) -> str:
    """Name the files beside a model that seem to be its preprocessing, and that no option gave."""
    found = []
    with suppress(OSError), os.scandir(model.parent) as entries:
        alike = [entry for entry in islice(entries, _MOST_NEIGHBOURS) if _LIKE_A_SCALER.fullmatch(entry.name)]
        used = {os.path.realpath(path) for path in (model, *given)}
        found = sorted(entry.name for entry in alike if os.path.realpath(entry) not in used)
    if not found:
        return ""
    return (
        f"Beside the model, but not used: {listing(found)}. If it was trained with such a file, the results are wrong "
        f"without {option('preprocess')} or {option('postprocess')}."
    )
