"""Split a MATLAB file into its functions and their statements. Nothing in it is run."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.wording import excerpt

_CONTINUED = "\v"
"""Stands for the end of a line that "..." continues, so that lines can still be counted."""
_STATEMENT = re.compile(r"(?:if\s*+~isCellX\s*+,|(?:\[[^\]]*+\]?|[^;\n\[])++)")
_HEADER = re.compile(r"function(?:\[(?P<results>[\w,]*+)\]|(?P<result>\w++))=\w++\((?P<parameters>[\w,~]*+)\)")
_NUMBERS = re.compile(r"[-+.0-9eE\s,;]++")


class Statement(NamedTuple):
    line: int
    text: str
    """As it was written."""
    bare: str
    """Without spaces, unless it assigns a matrix."""

    def refusal(self, reason: str = "is not a statement that flatnet knows from genFunction") -> UnsupportedError:
        return UnsupportedError(f"Line {self.line}, {excerpt(self.text, 70)}, {reason}.")

    def matrix(self, literal: str) -> Array | None:
        """Read a number, or numbers in brackets. Return None for anything else."""
        inside = literal[1:-1] if literal[:1] + literal[-1:] == "[]" else literal
        if not _NUMBERS.fullmatch(inside):
            return None
        rows = [cells for row in re.split("[;\n]", inside) if (cells := row.replace(",", " ").split())]
        try:
            values = np.array(rows, np.float64, ndmin=2)
        except ValueError:
            raise self.refusal("is not a matrix of numbers, with rows of one length") from None
        if not np.isfinite(values).all():
            raise self.refusal("has a number that is not finite")
        return values


class Function(NamedTuple):
    header: Statement
    results: list[str]
    parameters: list[str]
    body: list[Statement]


def functions_in(text: str) -> dict[str, Function]:
    """Return each function under its name. The first is the one that the file stands for."""
    functions: dict[str, Function] = {}
    body: list[Statement] | None = None
    for statement in _statements(text):
        if found := _HEADER.fullmatch(statement.bare):
            name, body = statement.bare.partition("=")[2].partition("(")[0], []
            if name in functions:
                raise statement.refusal("defines a function for the second time")
            results = (found["results"] or found["result"] or "").split(",")
            functions[name] = Function(statement, results, found["parameters"].split(","), body)
        elif body is None:
            raise statement.refusal("is outside any function. Write the network with genFunction(net, 'name')")
        else:
            body.append(statement)
    if not functions:
        raise ModelError("It has no function. Write the network with genFunction(net, 'name').")
    return functions


def _without_comments(lines: list[str]) -> Iterator[str]:
    depth = 0  # Block comments nest.
    for line in lines:
        depth = max(0, depth + {"%{": 1, "%}": -1}.get(line.strip(), 0))
        yield "" if depth else line.partition("%")[0]


def _statements(text: str) -> Iterator[Statement]:
    text = "\n".join(_without_comments(re.split(r"\r\n?|[\n\v]", text)))
    text = re.sub(r"\.\.\.[^\n]*+\n?", _CONTINUED, text)
    line, place = 1, 0
    for found in re.finditer(rf"(?=\S){_STATEMENT.pattern}", text):
        line += text.count("\n", place, found.start()) + text.count(_CONTINUED, place, found.start())
        place, written = found.start(), found[0].strip().removesuffix(",")
        name, equals, value = written.partition("=")
        is_matrix = value.lstrip().startswith("[")
        bare = "".join(name.split()) + equals + value.strip() if is_matrix else "".join(written.split())
        yield Statement(line, written, bare)
