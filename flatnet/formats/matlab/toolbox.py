"""What the functions of MATLAB's shallow networks compute, in ONNX's operators."""

from typing import Any

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError
from flatnet.importing.graphs.builder import GraphBuilder

# Each transfer function's operator, and its further operands.
TRANSFERS: dict[str, tuple[Any, ...]] = {
    "purelin": ("Identity",),
    "tansig": ("Tanh",),
    "logsig": ("Sigmoid",),
    "poslin": ("Relu",),
    "softmax": ("Softmax",),
    "elliotsig": ("Softsign",),
    "satlin": ("Clip", 0.0, 1.0),
    "satlins": ("Clip", -1.0, 1.0),
}


def transfer(graph: GraphBuilder, name: str, x: str) -> str:
    operator, *operands = TRANSFERS[name]
    return graph.node(operator, x, *operands)


def kept_rows(graph: GraphBuilder, x: str, keep: Array) -> str:
    """removeconstantrows. What MATLAB calls a row is one input."""
    return graph.node("Gather", x, _from_zero(keep), axis=1)


def restored_rows(graph: GraphBuilder, y: str, keep: Array, remove: Array, constants: Array) -> str:
    """The reverse of that, which puts back the targets that never varied."""
    kept, removed = _from_zero(keep), _from_zero(remove)
    width = len(kept) + len(removed)
    if sorted([*kept, *removed]) != list(range(width)) or constants.size != len(removed):
        raise ModelError("Its removeconstantrows does not give each output a place, and each removed one a constant.")
    limits.GRAPH_VALUES.check(len(kept) * width, "Its removeconstantrows")
    values = np.zeros(width)
    values[removed] = constants.ravel()
    return graph.node("Add", graph.node("MatMul", y, (kept[:, None] == np.arange(width)).astype(float)), values)


def _from_zero(numbers: Array) -> Array:
    if (numbers % 1).any() or not ((numbers >= 1) & (numbers < 2**31)).all():
        raise ModelError("Its removeconstantrows has a row that is not a whole number from 1 on.")
    return numbers.ravel().astype(np.int64) - 1
