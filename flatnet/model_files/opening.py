"""Open a model file, and stand between it and the format that reads it."""

import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from flatnet.base import limits
from flatnet.base.errors import FlatnetError, ModelError, PluginError, UnsupportedError, UsageError, describe
from flatnet.base.files import STDIN, PathLike, as_path, label, reading
from flatnet.base.option_names import option
from flatnet.base.text import is_text, refuse_lfs_pointer
from flatnet.base.wording import excerpt
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Arrays, Executable, Format, Reading, implements
from flatnet.model_files.identifying import folder_format, identify, is_known_by_sight, named_format
from flatnet.network.network import Network

type Model = Network | PathLike

_HEAD = 4096
_C_SUFFIXES = (".h", ".hh", ".hpp", ".c", ".cc", ".cpp", ".cxx", ".ino")
_BYTE_TYPE = rb"\b(?:char|u?int8_t|byte)\b"


@dataclass(frozen=True)
class ModelFile:
    """A file that has been opened, and whose format is known."""

    name: str
    path: Path
    format: Format
    graph_output: str | None
    entry: str | None = field(default=None, kw_only=True)
    """The KEY of FILE#KEY."""
    source: Path | None = field(default=None, kw_only=True)
    """The C file that the model was taken out of, if it was."""
    refusal: str = field(default="", kw_only=True)
    """Why it cannot be read, if that is already known. It may still run in a runtime of its own."""

    def read(self) -> Reading | Arrays:
        with self.named_in_errors():
            if self.refusal:
                raise UnsupportedError(self.refusal)
            if not self.path.is_dir():
                _check_unpacked_size(self.path)
            contents = self.format.read(self.path, self.graph_output if self.entry is None else self.entry)
            if isinstance(contents, Network):
                return Reading(contents)
            if not isinstance(contents, Reading | Arrays):
                raise PluginError(f"The format {self.format.name} returned neither a Network nor Arrays.")
            return contents

    def execute(self) -> Executable | None:
        with self.named_in_errors():
            return self.format.execute(self.path, self.graph_output)

    def exact_model(self, network: Network) -> Forward | None:
        with self.named_in_errors():
            return self.format.exact_model(self.path, network)

    def companions(self) -> Iterator[Path]:
        with self.named_in_errors():
            yield from [self.source] if self.source else self.format.companions(self.path)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the file's name before any error, so that formats need not."""
        try:
            with _naming(self.name):
                yield
        except FlatnetError, MemoryError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} could not be read as {self.format.name}. {describe(error)}") from error


@contextmanager
def _naming(file: str) -> Iterator[None]:
    try:
        yield
    except FlatnetError as error:
        error.file = error.file or file
        raise


class _NoFormat(Format):
    name = "in memory"


@dataclass(frozen=True)
class _InMemory(ModelFile):
    """A network that stands where a file could, so that the same options apply to both."""

    network: Network

    def read(self) -> Reading:
        return Reading(self.network)


@contextmanager
def open_model(source: Model, format: str | None = None, graph_output: str | None = None) -> Iterator[ModelFile]:
    """Open a model. A pipe is copied to a file for as long as the block lasts, since formats need to seek."""
    if isinstance(source, Network):
        if format is not None:
            raise UsageError(
                f"{option('format')} says how to read a file, but the model is a Network. "
                f"To choose what convert writes, give {option('to')}."
            )
        yield _InMemory("network", Path(), _NoFormat(), graph_output, source)
        return
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"Expected a Network or the path of a file, but got {excerpt(source)}.")
    path, entry = split_entry(as_path(source))
    if path.is_dir() and path != STDIN:
        yield ModelFile(label(path), path, folder_format(path, format), graph_output)
        return
    with ExitStack() as stack:
        head, regular = _as_regular_file(path, stack)
        named, refusal = named_format(format) if format else None, ""
        if _may_embed(path, head) and (named is None or implements(named, "read")):
            from flatnet.model_files.embedded import embedded_model, lack_of_model

            with _naming(label(path)):
                model = embedded_model(regular, path.name, entry, is_format_named=named is not None)
            if model is not None:
                (regular := _temporary_file(stack)).write_bytes(model)
                chosen = named or identify(Path(f"{path} (its array of bytes)"), model[:_HEAD])
                yield ModelFile(label(as_path(source)), regular, chosen, graph_output, source=path)
                return
            refusal = lack_of_model(head) if format != "text" else ""
        chosen = named or identify(path, head)
        if entry is not None and chosen.name != "pickle":
            raise UsageError(f"#{entry} chooses an entry of a pickled dict, but {label(path)} is {chosen.name}.")
        yield ModelFile(label(as_path(source)), regular, chosen, graph_output, entry=entry, refusal=refusal)


def _as_regular_file(path: Path, stack: ExitStack) -> tuple[bytes, Path]:
    """Return a file's first bytes, and the file itself or, for a pipe, a copy."""
    with reading(path) as file:
        head, regular = file.read(_HEAD), path
        if label(path) != str(path) or not path.is_file():
            with (regular := _temporary_file(stack)).open("wb") as copy:
                copy.write(head)
                while piece := file.read(2**20):
                    limits.FILE_BYTES.check(copy.tell() + len(piece), label(path))
                    copy.write(piece)
    if not head:
        raise ModelError(f"{label(path)} is empty.")
    refuse_lfs_pointer(head, label(path), ModelError)
    return head, regular


def _temporary_file(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flatnet-")), "model")


def _may_embed(path: Path, head: bytes) -> bool:
    """Whether it looks like C source, other than what a format has written."""
    is_like_c = path.suffix.lower() in _C_SUFFIXES or (b"= {" in head and re.search(_BYTE_TYPE, head))
    return bool(is_like_c) and is_text(head) and not is_known_by_sight(head)


def split_entry(path: Path) -> tuple[Path, str | None]:
    """Take FILE#KEY apart, unless a file has that whole name."""
    text = str(path)
    ways = [(text[:place], text[place + 1 :]) for place, char in enumerate(text) if char == "#"]
    found = next((way for way in ways if Path(way[0]).is_file()), None)
    return (path, None) if found is None or path.exists(follow_symlinks=False) else (Path(found[0]), found[1])


def _check_unpacked_size(path: Path) -> None:
    """Many formats are zip archives. Python's reader, like PyTorch's, holds each entry to its declared size."""
    with path.open("rb") as file:
        if file.read(2) == b"PK" and zipfile.is_zipfile(file):
            try:
                with zipfile.ZipFile(file) as archive:
                    unpacked = sum(member.file_size for member in archive.infolist())
            except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
                raise ModelError(f"It is a damaged archive: {error}") from None
            limits.unpacked_bytes(path.stat().st_size).check(unpacked, "The file")
