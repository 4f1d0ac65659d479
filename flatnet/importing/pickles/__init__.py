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
from flatnet.importing.pickles.instructions import follow
from flatnet.importing.pickles.rebuilding import rebuilt


def read_pickle(data: bytes | io.BytesIO) -> Any:
    """Return the plain values and NumPy arrays in a pickle. Any other object becomes a `Record`.

    Bytes may be compressed. From a stream, the next pickle is read.
    """
    limit = limits.unpacked_bytes(len(data.getbuffer() if isinstance(data, io.BytesIO) else data))
    stream = data if isinstance(data, io.BytesIO) else io.BytesIO(decompressed(data, limit))
    try:
        return rebuilt(follow(stream), limit)
    except FlatnetError:
        raise
    except (ValueError, LookupError, TypeError, ArithmeticError) as error:
        raise ModelError(f"It is a damaged pickle, or is cut short. {describe(error)}") from None


def entry_of(contents: Any, key: str | None) -> Any:
    """Take the KEY of FILE#KEY from a pickle's contents."""
    if key is None:
        return contents
    if not isinstance(contents, dict):
        raise UsageError(f"It holds no dict, so it has no entry {excerpt(key)}.")
    entries = {str(name): entry for name, entry in contents.items()}
    if key not in entries:
        raise unknown_name("entry", key, entries)
    return entries[key]
