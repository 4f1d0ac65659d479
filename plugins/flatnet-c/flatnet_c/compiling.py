"""Find the system's C compiler, and run it."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import flatnet

NO_COMPILER = "no C compiler was found; install one, or name it in CC"

_CANNOT_WRITE = re.compile(
    r".*(temporary file|No space left|Disk quota|Read-only file system|File too large|File size limit).*", re.IGNORECASE
)


def compiler() -> list[str]:
    """Return its command, which is empty if there is none."""
    named = os.environ.get("CC", "").strip()
    choices = _readings(named) if named else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in choices if command and shutil.which(command[0])), [])


def _readings(text: str) -> Iterator[list[str]]:
    """CC is a program, or a command line. A backslash in it may escape a space, or be part of a path."""
    yield [text]
    with suppress(ValueError):  # A quote is left open.
        yield shlex.split(text)
        yield shlex.split(text.replace("\\", "\\\\"))


@contextmanager
def writing_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _no_temporary_files(error.strerror or str(error)) from error


def _no_temporary_files(cause: str) -> flatnet.FileError:
    return flatnet.FileError(
        f"The C compiler's temporary files cannot be written: {cause}. "
        "Free some space, or name another folder in TMPDIR."
    )


def build(folder: Path, header: bytes, driver: str, output: str, *flags: str) -> Path:
    """Compile a program that includes the header as net.h. The working folder stays, since CC may be relative to it."""
    with writing_temporary_files():
        Path(folder, "net.h").write_bytes(header)
        Path(folder, "run.c").write_text(driver)
    files = [str(folder / "run.c"), "-o", str(folder / output)]
    command = [*compiler(), "-std=c99", "-O2", "-pipe", *flags, *files, "-lm"]
    environment = os.environ | {"LC_ALL": "C", "TMPDIR": str(folder)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if not done.returncode:
        return folder / output
    if cause := _CANNOT_WRITE.search(done.stderr):
        raise _no_temporary_files(cause[0].strip()[:300].rstrip("."))
    raise flatnet.PluginError(f"The C compiler failed: {done.stderr.strip()[:1000]}")


def cannot_run_programs() -> str | None:
    """Say why no program can be built and run here, if none can. In a firmware build, CC is often a cross-compiler."""
    command = compiler()
    return _trial_failure(tuple(command)) if command else NO_COMPILER


@cache
def _trial_failure(command: tuple[str, ...]) -> str | None:
    """Try a compiler once, though `convert` asks both before it runs a header and as it does."""
    with writing_temporary_files(), tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        if hasattr(os, "ST_NOEXEC") and os.statvfs(folder).f_flag & os.ST_NOEXEC:
            return f"no program may run in {Path(folder).parent}; name another folder in TMPDIR"
        try:
            program = build(Path(folder), b"", "int main(void) { return 0; }\n", "run.exe")
            subprocess.run([program], capture_output=True, check=True)
        except flatnet.PluginError, OSError, subprocess.CalledProcessError:
            return f"{command[0]} does not build programs that run here; name this machine's compiler in CC"
    return None
