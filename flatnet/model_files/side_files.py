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
from flatnet.interfaces.format import Reading
from flatnet.model_files.opening import ModelFile, open_model, split_entry
from flatnet.network.names import listed_names
from flatnet.network.network import Network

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
    key: str | None = None
    """The KEY of FILE#KEY."""
    is_entry: bool = False
    """Whether it is one of a dict of them by column, which may also hold the target's."""

    def scales(self) -> bool:
        from flatnet.importing.estimators.fitted import as_damage
        from flatnet.importing.estimators.structure import has_scaler, stages_of

        with as_damage(f"transformer in {self.title}"):
            return has_scaler(stages_of(self.contents))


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
        return Saved(_unpickled(file), file.name, file.path, column, file.entry)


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
            yield Saved(entry, saved.title, saved.file, str(column), saved.key, is_entry=True)


def read_names(given: Any, side: Literal["input", "output"]) -> tuple[tuple[Any, ...] | None, Path | None]:
    """Take the names themselves, or a file that lists them: a pickle, JSON, or text with commas or line ends."""
    if given is None:
        return None, None
    if not _names_a_file(given):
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


def _names_a_file(given: object) -> bool:
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    has_usual_suffix = re.fullmatch(r"[^,]*\.(pkl|pickle|joblib|json|txt|csv)(#[^,]*)?", given)
    return bool(has_usual_suffix or (is_file(given) and re.search(r"\.\w+(#.*)?$", given)))


def _lines_or_cells(text: str, side: Literal["input", "output"]) -> list[str]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return list(listed_names(lines[0], side)) if len(lines) == 1 else lines


def overlooked_note(file: ModelFile, reading: Reading, files: list[Path], given: list[Saved]) -> str:
    """Name what seems to be a model's preprocessing and was not given: files beside it, and entries in its own."""
    keys = [each.key for each in given if each.key and each.file and each.file.resolve() == file.path.resolve()]
    found = [
        f"{file.path.name}#{entry}"
        for entry in reading.entries
        if not any(f"{entry}#".startswith(f"{key}#") for key in keys)
    ]
    with suppress(OSError), os.scandir(file.path.parent) as entries:
        alike = [each for each in islice(entries, _MOST_NEIGHBOURS) if _may_be_needed(each.name, reading.network)]
        used = {os.path.realpath(path) for path in (file.path, *files)}
        found += sorted(each.name for each in alike if os.path.realpath(each) not in used)
    if not found:
        return ""
    return (
        f"Beside the model, but not used: {listing(found)}. If it was trained with such a file, the results are wrong "
        f"without {option('preprocess')} or {option('postprocess')}."
    )


def _may_be_needed(name: str, network: Network) -> bool:
    """A side that has steps or an encoder of its own has most likely taken in whatever lies beside the model."""
    if not _LIKE_A_SCALER.fullmatch(name):
        return False
    is_for_target = re.search(r"(^|[^a-z])(y|target|output)|(?<=[a-z])Y|scalery", name) or "target" in name.lower()
    lacks_target = network.decision.kind == "none" and not network.output_steps
    return not (network.input_steps or network.encoder) or bool(is_for_target and lacks_target)
