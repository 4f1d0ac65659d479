"""The operators that may be computed ahead, where all their inputs are constants."""

import math

import numpy as np

from flatnet.base.arrays import Array

SHAPED = {"ConstantOfShape", "Expand"}
"""Their last input is the shape of their result."""
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Equal", "Clip"}
_NEVER_LARGER = {"Neg", "Abs", "Sqrt", "Exp", "Log", "Reciprocal", "Sigmoid", "Tanh", "Relu", "Softplus"}
_NEVER_LARGER |= {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "ReduceProd", "ReduceSum", "ReduceL2"}
ON_CONSTANTS = SHAPED | _BROADCASTING | _NEVER_LARGER | {"MatMul"}


def result_size(operator: str, operands: list[Array]) -> int:
    shapes = [operand.shape for operand in operands]
    if operator == "MatMul":
        return math.prod(shapes[0][:-1]) * math.prod(shapes[1]) // max(1, shapes[0][-1])
    if operator in SHAPED:
        shapes[-1] = tuple(operands[-1].tolist())
    return operands[0].size if operator in _NEVER_LARGER else math.prod(np.broadcast_shapes(*shapes))
