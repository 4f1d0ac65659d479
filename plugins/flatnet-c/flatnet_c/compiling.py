"""Find the system's C compiler, and run it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import flatnet

NO_COMPILER = "no C compiler was found; install one, or name it in CC"


def compiler() -> list[str]:
    """Return its command, which is empty if there is none."""
    named = shlex.split(os.environ.get("CC", ""))
    choices = [named] if named else [["cc"], ["gcc"], ["clang"]]
    return next((command for command in choices if shutil.which(command[0])), [])


def build(folder: Path, header: bytes, driver: str, output: str, *flags: str) -> Path:
    """Compile a program that includes the header as net.h."""
    Path(folder, "net.h").write_bytes(header)
    Path(folder, "run.c").write_text(driver)
    command = [*compiler(), "-std=c99", "-O2", "-pipe", *flags, "run.c", "-o", output, "-lm"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise flatnet.PluginError(f"The C compiler failed: {done.stderr.strip()[:1000]}")
    return folder / output


def cannot_run_programs() -> str | None:
    """Say why no program can be built and run here, if none can. In a firmware build, CC is often a cross-compiler."""
    command = compiler()
    return _trial_failure(tuple(command)) if command else NO_COMPILER


@cache
def _trial_failure(command: tuple[str, ...]) -> str | None:
    """Try a compiler once, though `convert` asks both before it runs a header and as it does."""
    with tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        try:
            program = build(Path(folder), b"", "int main(void) { return 0; }\n", "run.exe")
            subprocess.run([program], capture_output=True, check=True)
        except (flatnet.PluginError, OSError, subprocess.CalledProcessError):
            return f"{command[0]} does not build programs that run here; name this machine's compiler in CC"
    return None
