"""Compute a node whose inputs are all constants."""

import math

import numpy as np
from onnx import helper

from flatnet.chains.chain import NotAChainError
from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.formats.onnx.graph import Node

SHAPED = {"ConstantOfShape", "Expand"}
"""Their last input is the shape of their result."""
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Equal", "Clip"}
_NEVER_LARGER = {"Neg", "Abs", "Sqrt", "Exp", "Log", "Reciprocal", "Sigmoid", "Tanh", "Relu", "Softplus"}
_NEVER_LARGER |= {"Cast", "CastLike", "QuantizeLinear", "DequantizeLinear", "ReduceProd", "ReduceSum", "ReduceL2"}
FOLDED = SHAPED | _BROADCASTING | _NEVER_LARGER | {"MatMul"}


def fold(node: Node, opset: int, operands: list[Array]) -> list[Array]:
    if node.operator not in FOLDED or node.proto is None or ("axis" in node.attributes and opset < 7):
        raise NotAChainError("computes a constant in a way that flatnet does not follow")
    # Casts are common, and onnx's reference implementation is slow to import.
    if node.operator == "Cast":
        return [operands[0].astype(helper.tensor_dtype_to_np_dtype(node.attributes["to"]))]
    if node.operator == "CastLike":
        return [operands[0].astype(operands[1].dtype)]
    from onnx.reference import ReferenceEvaluator

    given = {name: operand for name, operand in zip(node.inputs, operands, strict=True) if name}
    limits.GRAPH_VALUES.check(_result_size(node.operator, list(given.values())), f"The {node.title}")
    if node.operator in ("QuantizeLinear", "DequantizeLinear"):
        opset = max(opset, 19)  # The evaluator has no earlier version of these, and that one means the same.
    # Given a node without a graph, the evaluator takes the newest opset, whichever it is told.
    graph = helper.make_graph([node.proto], "", [], list(map(helper.make_empty_tensor_value_info, node.outputs)))
    graph.node[0].domain = ""
    return [np.asarray(result) for result in ReferenceEvaluator(graph, opsets={"": opset}).run(None, given)]


def _result_size(operator: str, operands: list[Array]) -> int:
    shapes = [operand.shape for operand in operands]
    if operator == "MatMul":
        return math.prod(shapes[0][:-1]) * math.prod(shapes[1]) // max(1, shapes[0][-1])
    if operator in SHAPED:
        shapes[-1] = tuple(operands[-1].tolist())
    return operands[0].size if operator in _NEVER_LARGER else math.prod(np.broadcast_shapes(*shapes))
