"""Find the system's C compiler, and run it."""

import os
import shlex
import shutil
import subprocess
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
