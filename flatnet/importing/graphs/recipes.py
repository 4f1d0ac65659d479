"""Functions as ONNX operators. Export spells them out by these recipes, and import recognises the same recipes.

A recipe is given ``node(operator, *operands)``, which takes numbers too. In export, that adds a node to the graph.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from flatnet.activations.formulas import Expression, Primitives
from flatnet.activations.row_formulas import ROW_FORMULAS
from flatnet.base.arrays import FLOAT32, DType

type Builder = Callable[..., Any]

PRODUCER = "flatnet"

_SAME_NAME = ("add", "sub", "mul", "div", "neg", "abs", "min", "max", "exp", "tanh", "sin")
PRIMITIVES = (*_SAME_NAME, "constant", "where_negative", "expm1", "log1p")


def primitives(node: Builder, dtype: DType) -> Primitives:
    def log1p(x: Any) -> Any:
        whole = node("Add", x, 1.0)  # The second term puts back what this sum rounds away.
        return node("Add", node("Log", whole), node("Div", node("Sub", x, node("Sub", whole, 1.0)), whole))

    table: dict[str, Builder] = {name: partial(node, name.capitalize()) for name in _SAME_NAME}
    table |= {
        "constant": float,
        "where_negative": lambda x, if_so, if_not: node("Where", node("Less", x, 0.0), if_so, if_not),
        "expm1": lambda x: node("Sub", node("Exp", x), 1.0),
        "log1p": log1p,
    }
    if dtype == FLOAT32:  # ONNX Runtime has no float64 Erf.
        table["erf"] = partial(node, "Erf")
    return table


def normalization(kind: str, node: Builder, x: Any, epsilon: float) -> Any:
    table: dict[str, Builder] = {
        **primitives(node, FLOAT32),
        "sqrt": partial(node, "Sqrt"),
        "row_mean": partial(node, "ReduceMean"),
        "row_mean_square": lambda row: node("ReduceMean", node("Mul", row, row)),
        "row_length": partial(node, "ReduceL2"),
    }
    return ROW_FORMULAS[kind](Expression(x, table, FLOAT32), epsilon).value  # No normalisation depends on the dtype.
