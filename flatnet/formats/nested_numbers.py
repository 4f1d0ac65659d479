"""Find the numbers in nested lists and dicts, as JSON files and pickles hold them."""

from typing import Any

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array, as_floats
from flatnet.base.errors import ModelError


def numbers_within(node: Any, name: str, depth: int) -> dict[str, Array]:
    """Find every number, list and matrix in a document, in order and under dotted names."""
    limits.JSON_DEPTH.check(depth, "The file")
    subject = f"The list {name}".rstrip()
    if type(node) in (int, float, np.ndarray):
        return {name: as_floats(node, subject)}
    if not isinstance(node, list | dict):
        return {}
    if isinstance(node, list):
        kinds = set(map(type, node))
        if kinds & {int, float} and not kinds & {list, dict, np.ndarray}:
            if bool in kinds:
                raise ModelError(f"{subject} holds true or false, where a number was expected.")
            return {name: as_floats(node, subject)}
    found: dict[str, Array] = {}
    prefix = f"{name}." if name else ""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        for inner, array in numbers_within(child, f"{prefix}{key}", depth + 1).items():
            if found.setdefault(inner, array) is not array:
                raise ModelError(f"Two arrays have the name {inner}.")
    rows = list(found.values())
    is_matrix = isinstance(node, list) and list(found) == [f"{prefix}{row}" for row in range(len(node))]
    if is_matrix and len({row.shape for row in rows}) == 1 and rows[0].ndim == 1:
        return {name: np.stack(rows)}
    return found
