"""Read pickles and joblib files as data. Nothing that a file names is imported, and nothing is called.

`decompressing` unpacks the file, `instructions` follows it to a tree of inert records, and `rebuilding` turns the
records of arrays back into arrays.
"""

import io
from typing import Any

from flatnet.base import limits
from flatnet.base.errors import FlatnetError, ModelError, UsageError, describe, unknown_name
from flatnet.base.wording import excerpt
from flatnet.importing.pickles.decompressing import decompressed
from flatnet.importing.pickles.instructions import follow, follow_all
from flatnet.importing.pickles.rebuilding import rebuilt


def read_pickle(data: bytes | io.BytesIO) -> Any:
    """Return the plain values and NumPy arrays in a pickle. Any other object becomes a `Record`.

    Bytes may be compressed, and give a list if several pickles follow one another. From a stream, the next one is read.
    """
    limit = limits.unpacked_bytes(len(data.getbuffer() if isinstance(data, io.BytesIO) else data))
    try:
        if isinstance(data, io.BytesIO):
            return rebuilt(follow(data), limit)
        first, *others = follow_all(decompressed(data, limit))
        return rebuilt([first, *others] if others else first, limit)
    except FlatnetError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise ModelError(f"It is a damaged pickle, or is cut short. {describe(error)}") from None


def entries_of(contents: Any) -> dict[str, Any]:
    """The entries of a dict, or those of a list or a tuple by their numbers from 0."""
    pairs = (
        contents.items()
        if isinstance(contents, dict)
        else enumerate(contents)
        if isinstance(contents, list | tuple)
        else ()
    )
    return {str(name): entry for name, entry in pairs}


def entry_of(contents: Any, key: str | None) -> Any:
    """Take the KEY of FILE#KEY from a pickle's contents. ``a#b`` is an entry within an entry."""
    while key is not None:
        if not (entries := entries_of(contents)):
            raise UsageError(f"It holds no dict or list there, so it has no entry {excerpt(key)}.")
        name, is_nested, rest = (key, "", "") if key in entries else key.partition("#")
        if name not in entries:
            raise unknown_name("entry", name, entries)
        contents, key = entries[name], rest if is_nested else None
    return contents
