"""Opening users' files, and writing them whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from flatnet.core.errors import FileError, UsageError
from flatnet.core.wording import excerpt

PathLike: TypeAlias = str | os.PathLike[str]

STDIN = Path("-")


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"Expected the path of a file, but got {excerpt(path)}.")
    return Path(path)


def label(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, a pipe or, for ``-``, standard input."""
    with _reported("read", path):
        if path == STDIN:
            yield sys.stdin.buffer
        else:
            with path.open("rb") as file:
                yield file


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a draft with the target's own name, which takes the target's place if the block ends well."""
    with _reported("write", target):
        if target.is_dir():
            raise FileError(f"Cannot write {target}: it is a folder. Give the name of a file.")
        is_stream = target.exists() and not target.is_file()  # A pipe or a device is written to, never replaced.
        final = target if is_stream else Path(os.path.realpath(target))
        if final.exists() and not os.access(final, os.W_OK):
            raise FileError(f"Cannot write {target}: it is read-only.")
        with tempfile.TemporaryDirectory(prefix=".flatnet-", dir=None if is_stream else final.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if is_stream:
                with draft.open("rb") as source, final.open("wb") as sink:
                    shutil.copyfileobj(source, sink)
                return
            if final.exists():
                with draft.open("r+b") as file:  # The old contents go only once the new ones are on disk.
                    os.fsync(file.fileno())
                shutil.copymode(final, draft)
            draft.replace(final)


def refuse_overwrite(target: Path, sources: Iterable[Path]) -> None:
    with _reported("write", target):
        if target == STDIN or not target.is_file():
            return
        for source in sources:
            if source == STDIN or source.exists():
                status = os.fstat(0) if source == STDIN else source.stat()
                if os.path.samestat(status, target.stat()):
                    raise UsageError(f"{target} is also an input of this command. Write to another file.")


@contextmanager
def _reported(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"Cannot {verb} {label(path)}: {error.strerror or error}.") from error
