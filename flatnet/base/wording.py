"""Small pieces of text handling that options, errors and reports share."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any


def excerpt(found: object, length: int = 40) -> str:
    """Quote something from a user's input, cut short if need be."""
    text = repr(found)
    return text if len(text) <= length else text[: length - 3] + "..."


def listing(items: Iterable[object], most: int = 8) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def items(given: object) -> list[str]:
    """Read a list of names that may be given as a sequence, or as one text with commas."""
    names = given if isinstance(given, Iterable) and not isinstance(given, str) else str(given).split(",")
    return [str(name).strip() for name in names]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Escape control characters other than line feeds, so that a terminal shows them and does not obey them."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def aligned(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """Lay rows out in columns. Those in ``right`` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (
        (
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def json_ready(value: Any) -> Any:
    """Write the numbers that JSON lacks as ``nan``, ``inf`` and ``-inf``, at any depth."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [json_ready(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
