"""Formulas as text that people can read: a part gets a name only if it is used twice, or is long."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

_LONGEST = 64
_PLACEHOLDER = re.compile(r"\{([0-9])\}")
# A name, a number, an element, or one call with at most one more level of brackets in it.
_SELF_CONTAINED = re.compile(r"[\w.]*(?:e-[0-9]+f?)?(?:\[\w+\]|\((?:[^()]|\([^()]*\))*\))?")


class Call(NamedTuple):
    template: str
    """With {0}, {1} and so on for the operands."""
    operands: tuple[Term, ...]


type Term = Call | str


def as_text(term: Term, define: Callable[[str], str]) -> str:
    """``define`` writes a statement that gives some text a name, and returns the name."""
    uses: Counter[Call] = Counter()
    names: dict[Call, str] = {}

    def count(part: Term, times: int) -> None:
        if isinstance(part, Call):
            is_new = part not in uses
            uses[part] += times
            for place, operand in enumerate(part.operands if is_new else ()):
                count(operand, part.template.count(f"{{{place}}}"))

    def written(part: Term) -> str:
        if isinstance(part, str):
            return part
        if part not in names:
            text = _filled(part.template, [written(operand) for operand in part.operands])
            if part is term or (uses[part] == 1 and len(text) <= _LONGEST):
                return text
            names[part] = define(text)
        return names[part]

    count(term, 1)
    return written(term)


def _filled(template: str, operands: list[str]) -> str:
    def operand(found: re.Match[str]) -> str:
        text, before, after = operands[int(found[1])], template[: found.start()], template[found.end() :]
        is_argument = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return text if is_argument or _SELF_CONTAINED.fullmatch(text) else f"({text})"

    return _PLACEHOLDER.sub(operand, template)
