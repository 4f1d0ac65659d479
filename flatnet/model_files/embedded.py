"""Take a model's bytes out of C source, so that they can be read as the file that they are."""

import re
from pathlib import Path

from flatnet.base.errors import ModelError, UsageError, unknown_name
from flatnet.base.wording import listing
from flatnet.formats.byte_arrays import byte_arrays
from flatnet.model_files.identifying import is_known_by_sight


def lack_of_model(head: bytes) -> str:
    """Explain C source in which no model was found, unless it is only a list of numbers."""
    if not re.search(rb"\b(?:include|pragma|ifndef|const|char|float|double)\b", head):
        return ""
    return (
        "It is C source, but has no array such as unsigned char model[] = {0x1c, ...} whose bytes are a model file "
        "that flatnet knows. Give the model file itself, or write it out with xxd -i."
    )


def embedded_model(source: Path, name: str, entry: str | None, *, is_format_named: bool) -> bytes | None:
    """Return the array that FILE#ARRAY names, or else the only one that is a model. None if there is no such array."""
    data = source.read_bytes()
    arrays = list(byte_arrays(data))
    if entry is not None:
        if entry not in (names := [array.name for array in arrays]):
            raise unknown_name("array of bytes", entry, names)
        arrays = [array for array in arrays if array.name == entry]
    elif len(arrays) > 1 or not is_format_named:  # A header may also hold test rows, or tables of any kind.
        arrays = [array for array in arrays if is_known_by_sight(array.head())] or (arrays if is_format_named else [])
    if len(arrays) > 1:
        found = listing((f"{array.name:.80} (line {array.line})" for array in arrays), 12)
        if arrays[0].name == arrays[1].name:
            raise ModelError(f"It defines one array twice: {found}. flatnet does not follow #if, so delete one.")
        raise UsageError(f"It has several arrays of bytes: {found}. Choose one, as in {name}#{arrays[0].name:.80}.")
    if not arrays and b"extern const unsigned char" in data:
        raise ModelError("It only declares an array of bytes. Give the .cc, .cpp or .c file that holds them.")
    return arrays[0].contents() if arrays else None
