"""Tell what a zip archive holds from the names of its entries, without importing torch."""

import zipfile
from pathlib import Path

import flatnet

# An entry that only this kind of program has, and the format that loads it.
_PROGRAMS = {
    "constants.pkl": ("TorchScript", "torchscript"),
    "archive_format": ("torch.export", "torch-export"),
    "serialized_exported_program.json": ("torch.export", "torch-export"),
}


def program_in(path: Path) -> tuple[str, str] | None:
    """Return the kind of program that a file is, if it is one, and its format."""
    if not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] or name for name in archive.namelist()}
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise flatnet.ModelError(f"It is a damaged archive ({error!s:.200}).") from None
    return next((kind for entry, kind in _PROGRAMS.items() if entry in names), None)


def refuse_program(path: Path) -> None:
    if program := program_in(path):
        raise flatnet.UnsupportedError(
            f"It is a {program[0]} program, and loading it could run any code. "
            f"If you trust it, give {flatnet.option('format', program[1])}."
        )


def require_program(path: Path, format: str) -> None:
    program = program_in(path)
    if program is None or program[1] != format:
        advice = (
            f"It is a {program[0]} program: give {flatnet.option('format', program[1])}."
            if program
            else f"Leave out {flatnet.option('format')}."
        )
        raise flatnet.ModelError(f"It is not a {format} file, or is cut short. {advice}")
