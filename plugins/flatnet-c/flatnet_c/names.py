"""Spell users' text in C, so that none of it is read as code."""

import re
from collections.abc import Iterable

import flatnet

# Not the quote, the backslash, or the question mark, which starts a trigraph.
_PLAIN_BYTES = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')


def identifier(name: str) -> str:
    spelled = "".join(char if char.isascii() else f"u{ord(char):04x}" for char in name)
    words = "_".join(re.findall(r"[A-Za-z0-9]+", spelled))
    return words if words[:1].isalpha() else f"net_{words}".rstrip("_")


def name_lists(network: flatnet.Network, prefix: str) -> str:
    """Define each side's names as an initialiser, which takes no flash unless it is used."""
    lines = []
    for side, names in (("INPUT", network.input_names), ("OUTPUT", network.output_names)):
        if names:
            lines += ["", f"/* In order. Use as: const char *const names[] = {prefix}_{side}_NAMES; */"]
            lines.append(string_list(f"{prefix}_{side}_NAMES", names))
    return "".join(f"{line}\n" for line in lines)


def string_list(macro: str, texts: Iterable[str]) -> str:
    return "\n".join([f"#define {macro} {{ \\", *(f"    {_string(text)}, \\" for text in texts), "}"])


def _string(text: str) -> str:
    """Other bytes of its UTF-8 get three octal digits, which a digit after them cannot extend."""
    return '"' + "".join(chr(byte) if byte in _PLAIN_BYTES else f"\\{byte:03o}" for byte in text.encode()) + '"'
