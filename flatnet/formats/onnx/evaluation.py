"""Run the nodes behind one tensor, with a `Flow` in place of the input."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from onnx import helper

from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.core.errors import LimitError, UnsupportedError
from flatnet.core.wording import listing
from flatnet.formats.onnx import plumbing
from flatnet.formats.onnx.chain import NotAChainError
from flatnet.formats.onnx.flow import Flow
from flatnet.formats.onnx.graph import Graph, Node
from flatnet.formats.onnx.operators import HANDLERS

# Operators that onnx's reference implementation may compute, when all their inputs are constants.
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Where", "Equal", "Clip", "DequantizeLinear"}
_ELEMENTWISE |= {"Neg", "Abs", "Sqrt", "Exp", "Log", "Reciprocal", "Sigmoid", "Tanh", "Relu", "Softplus", "CastLike"}
_FOLDED = _ELEMENTWISE | {"ConstantOfShape", "Expand", "ReduceProd", "ReduceSum", "ReduceL2", "MatMul"}


class Refusal(UnsupportedError):
    """A node that breaks the chain, and how far the trace had come."""

    def __init__(self, message: str, progress: int = 0) -> None:
        super().__init__(message)
        self.progress = progress


def _refusal(node: Node, reason: str, progress: int = 0) -> Refusal:
    return Refusal(f"It is not a chain of dense layers: the {node.title} {reason}.", progress)


def find_source(graph: Graph, nodes: list[Node], tensor: str) -> str | None:
    """Check that one path of known operators leads to a tensor, and return the graph input that it starts from."""
    sources = {name: name for name in graph.inputs}
    faults = []
    for node in nodes:
        carried = [] if node.operator == "Shape" else [name for name in node.inputs if name in sources]
        known = node.operator in HANDLERS or node.operator in plumbing.MOVES or node.operator in ("Shape", "Split")
        if not known and (carried or node.operator not in _FOLDED):
            faults.append((node, "is not an operator that flatnet imports"))
        elif len(carried) > 1:
            faults.append((node, "joins two paths, as a skip connection or a second input does"))
        sources |= {name: sources[carried[0]] for name in node.outputs if carried}
    if faults:
        *earlier, (node, reason) = faults
        others = [name for name in dict.fromkeys(each.operator for each, _ in earlier) if name != node.operator]
        raise _refusal(node, reason + (f". Before it, {listing(others)} would break the chain too" if others else ""))
    return sources.get(tensor)


@np.errstate(all="ignore")
def evaluate(graph: Graph, nodes: list[Node], source: str, flow: Flow, tensor: str) -> Flow:
    values: dict[str, Any] = {"": None, source: flow}
    shapes: set[str] = set()  # Constants that come from a Shape, and so may vary with the batch.
    for progress, node in enumerate(nodes):
        try:
            operands = [values[name] if name in values else _constant(graph, name) for name in node.inputs]
            is_flow = any(isinstance(operand, Flow) for operand in operands)
            if node.operator == "Shape" or (not is_flow and shapes.intersection(node.inputs)):
                shapes.update(node.outputs)
            elif shapes.intersection(node.inputs) and node.operator in HANDLERS:
                raise NotAChainError("computes with the shape of a tensor")
            if node.operator == "BatchNormalization" and any(node.outputs[1:]):
                raise NotAChainError("is in training mode, where it takes statistics from the batch")
            values.update(zip(node.outputs, _apply(graph, node, operands, is_flow), strict=False))
        except NotAChainError as error:
            raise _refusal(node, str(error), progress) from error
        except (LimitError, MemoryError):
            raise
        except Exception as error:  # Operands that the operator's specification rules out.
            raise _refusal(
                node, f"cannot be applied to its inputs ({str(error)[:200].rstrip('.')})", progress
            ) from error
    if not isinstance(result := values.get(tensor), Flow):
        raise _refusal(graph.producers[tensor], "gives an output that flatnet does not follow", len(nodes))
    return result


def _constant(graph: Graph, name: str) -> Array:
    if (value := graph.constant(name)) is None:
        raise NotAChainError("needs a second input, or an output that flatnet does not follow")
    return value


def _apply(graph: Graph, node: Node, operands: list[Any], is_flow: bool) -> list[Any]:
    operator = node.operator
    if operator in plumbing.MOVES or operator in ("Shape", "Split"):
        return _move(node, operands, is_flow)
    if is_flow:
        return [_call(HANDLERS[operator], node, graph.opset, *operands)]
    if operator == "Cast":
        return [operands[0].astype(helper.tensor_dtype_to_np_dtype(node.attributes["to"]))]
    if operator not in _FOLDED or node.proto is None:
        raise NotAChainError("computes a constant in a way that flatnet does not follow")
    return _fold(graph, node, operands)


def _move(node: Node, operands: list[Any], is_flow: bool) -> list[Any]:
    first, *rest = operands
    if is_flow and (not isinstance(first, Flow) or (node.operator == "Concat" and rest)):
        raise NotAChainError("mixes the network's values with constants")
    data = first.places if is_flow else first
    if node.operator == "Shape":
        return [_call(plumbing.shape, node, data)]
    if node.operator == "Split":
        parts = _call(plumbing.split, node, data, *rest, num_outputs=len(node.outputs))
    else:
        parts = [_call(plumbing.MOVES[node.operator], node, data, *rest)]
    if is_flow and node.operator == "Slice":
        endless = first.with_endless_batch()
        kept = _call(plumbing.MOVES["Slice"], node, endless, *rest).shape
        if any(
            long != short and long != left for long, short, left in zip(endless.shape, data.shape, kept, strict=True)
        ):
            raise NotAChainError("keeps only some rows of a batch")
    if is_flow and node.operator == "Gather" and len(np.unique(parts[0])) < parts[0].size:
        raise NotAChainError("repeats features")
    return [first.moved(part) if is_flow else part for part in parts]


def _call(handler: Callable[..., Any], node: Node, *operands: Any, **extra: Any) -> Any:
    if unknown := node.attributes.keys() - _understood(handler):
        raise NotAChainError(f"has the attribute {listing(sorted(unknown))}, which flatnet does not know")
    return handler(*operands, **(node.attributes | extra))


@cache
def _understood(handler: Callable[..., Any]) -> set[str]:
    return {name for name, each in inspect.signature(handler).parameters.items() if each.kind is each.KEYWORD_ONLY}


def _fold(graph: Graph, node: Node, operands: list[Array | None]) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    given = {name: operand for name, operand in zip(node.inputs, operands, strict=True) if operand is not None}
    shapes = [operand.shape for operand in given.values()]
    if node.operator in ("ConstantOfShape", "Expand"):
        shapes[-1] = tuple(given[node.inputs[-1]].tolist())
    if node.operator == "MatMul":
        shapes = [(math.prod(shapes[0][:-1]), math.prod(shapes[1]) // shapes[0][-1])]
    elif node.operator not in _ELEMENTWISE | {"ConstantOfShape", "Expand"} or node.operator.endswith(
        ("Linear", "Like")
    ):
        shapes = shapes[:1]
    limits.GRAPH_VALUES.check(math.prod(map(max, zip(*_aligned(shapes), strict=True))), f"The {node.title}")
    results = ReferenceEvaluator(node.proto, opsets={"": graph.opset}).run(None, given)
    return [np.asarray(result) for result in results]


def _aligned(shapes: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    rank = max(map(len, shapes))
    return [(1,) * (rank - len(shape)) + shape for shape in shapes]
