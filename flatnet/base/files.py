"""Opening users' files, and writing them whole or not at all."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO

from flatnet.base.errors import FileError, UsageError
from flatnet.base.wording import excerpt

type PathLike = str | os.PathLike[str]

STDIN = Path("-")
_MOST_LINKS = 40  # As many as Linux follows.


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise UsageError(f"Expected the path of a file, but got {excerpt(path)}.")
    return Path(path)


def label(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


@contextmanager
def reported(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name the file. ``-`` is standard input or output, as the verb implies."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if (verb, path) == ("write", STDIN) else label(path)
        raise FileError(f"Cannot {verb} {name}: {error.strerror or error}.") from error


def binary(standard_stream: TextIO) -> IO[bytes]:
    """Return the bytes under a standard stream. Call it within `reported`, which names the stream in the error."""
    if not hasattr(standard_stream, "buffer"):
        raise OSError("it carries only text here, as in a notebook. Give the name of a file in place of -")
    return standard_stream.buffer


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, a pipe or, for ``-``, standard input."""
    with reported("read", path):
        if path == STDIN:
            yield binary(sys.stdin)
        else:
            with path.open("rb") as file:
                yield file


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a draft with the target's own name, which takes the target's place if the block ends well.

    A pipe, a device or an open descriptor such as /dev/stdout is written to, and never replaced.
    """
    with reported("write", target):
        if target.is_dir():
            raise FileError(f"Cannot write {target}: it is a folder. Give the name of a file.")
        descriptor = _descriptor(target)
        if descriptor is not None or (target.exists() and not target.is_file()):
            with tempfile.TemporaryDirectory(prefix="flatnet-") as temporary:
                draft = Path(temporary, target.name)
                yield draft
                # Opening a descriptor's name again would start from the top of a file that the shell appends to.
                sink = target.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)
                with sink, draft.open("rb") as source:
                    shutil.copyfileobj(source, sink)
            return
        final = Path(os.path.realpath(target))
        if final.exists() and not os.access(final, os.W_OK):
            raise FileError(f"Cannot write {target}: it is read-only.")
        with _draft_folder(final.parent) as folder:
            draft = folder / target.name
            yield draft
            if final.exists():
                with draft.open("r+b") as file:  # The old contents go only once the new ones are on disk.
                    os.fsync(file.fileno())
                shutil.copymode(final, draft)
            draft.replace(final)


def refuse_overwrite(target: Path, sources: Iterable[Path]) -> None:
    """``sources`` is gone through only if the target is an existing file, so it may be slow to list."""
    with reported("write", target):
        written = _status(target, sys.stdout)
        if written is None or not stat.S_ISREG(written.st_mode):
            return
        for source in sources:
            read = _status(source, sys.stdin)
            if read is not None and os.path.samestat(read, written):
                name = label(source) if target == STDIN else target
                raise UsageError(f"{name} is also an input of this command. Write to another file.")


def _status(path: Path, standard_stream: IO[str]) -> os.stat_result | None:
    try:
        return os.fstat(standard_stream.fileno()) if path == STDIN else path.stat()
    except OSError:  # There is no such file, or the stream is not a file at all.
        return None


def _descriptor(path: Path) -> int | None:
    """Return the number of the open descriptor that a path stands for, through any links."""
    own_descriptors = os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == own_descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    folder = parent / f".flatnet-{os.urandom(6).hex()}"
    try:
        # A private folder keeps the draft of a private file unseen. On Windows, though, the draft would inherit that
        # privacy and keep it when moved, so there the folder inherits its parent's permissions.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
