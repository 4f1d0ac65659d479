"""What each of TFLite's operators computes, in ONNX's operators."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_tflite.model import FUSED, Model, Operator

_LEAST_LENGTH = 1e-6  # L2_NORMALIZATION divides by no less.
_BOUNDS = {"RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
_RESHAPING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_SAME = {
    **{name: name.capitalize() for name in ("RELU", "TANH", "ELU", "EXP", "LOG", "SIN", "ABS", "NEG", "SQRT")},
    **{name: name.capitalize() for name in ("ADD", "SUB", "MUL", "DIV", "POW", "LESS", "GREATER")},
    "LOGISTIC": "Sigmoid",
    "LOG_SOFTMAX": "LogSoftmax",
    "PRELU": "PRelu",
    "MINIMUM": "Min",
    "MAXIMUM": "Max",
    "SELECT": "Where",
    "SELECT_V2": "Where",
}


@dataclass(frozen=True)
class Step:
    """One operator, with the values that came before it."""

    graph: flatnet.GraphBuilder
    model: Model
    operator: Operator
    values: dict[int, Any]
    """For each tensor so far, its name in the graph, or its numbers if it is a constant."""

    def operand(self, place: int) -> Any:
        tensor = self.operator.inputs[place] if place < len(self.operator.inputs) else -1
        if tensor < 0:
            return None
        return self.values[tensor] if tensor in self.values else self.model.constant(tensor)

    @property
    def operands(self) -> list[Any]:
        return [self.operand(place) for place in range(len(self.operator.inputs))]

    def integers(self, place: int) -> NDArray[Any]:
        return self.model.constant(self.operator.inputs[place]).ravel()

    def option(self, name: str, default: Any = 0) -> Any:
        return getattr(self.operator.options, name, default)

    @property
    def shape(self) -> NDArray[Any]:
        """The declared shape of its output."""
        return np.array(self.model.shape(self.operator.outputs[0]), np.int64)

    def refusal(self, reason: str) -> flatnet.UnsupportedError:
        return flatnet.UnsupportedError(f"It is not a chain of dense layers: the {self.graph.title} {reason}.")


def data_inputs(operator: Operator) -> list[int]:
    """The inputs that are needed. A shape that the model computes is already declared on the operator's output."""
    if operator.kind in _RESHAPING:
        return operator.inputs[:1]
    return operator.inputs[1:] if operator.kind == "FILL" else operator.inputs


def apply_operator(step: Step) -> list[Any]:
    """Return a value for each of the operator's outputs."""
    kind = step.operator.kind
    if kind in ("SPLIT", "SPLIT_V"):
        return _split(step)
    if kind in _SAME or kind in _BOUNDS:
        result = _elementwise(step, kind, *step.operands)
    elif kind in _OTHERS:
        result = _OTHERS[kind](step)
    else:
        raise step.refusal("is not an operator that flatnet reads")
    fused = FUSED.get(step.option("fusedActivationFunction"), "unknown")
    if fused == "NONE" and kind in ("FULLY_CONNECTED", "ADD") and _cannot_be_negative(step):
        fused = "RELU"
    return [result if fused == "NONE" else _elementwise(step, fused, result)]


def _cannot_be_negative(step: Step) -> bool:
    """The converter may leave out a ReLU where the range of the integers does the same."""
    quantization = step.model.quantization(step.operator.outputs[0])
    lowest = {"INT8": -128, "UINT8": 0}.get(step.model.type(step.operator.outputs[0]))
    return quantization is not None and bool((quantization[1] == lowest).all())


def _elementwise(step: Step, kind: str, *operands: Any) -> str:
    if kind in _BOUNDS:
        return step.graph.node("Clip", *operands, *_BOUNDS[kind])
    if kind not in _SAME:
        raise step.refusal(f"has the activation {kind}, which flatnet does not have")
    return step.graph.node(_SAME[kind], *operands)


def _fully_connected(step: Step) -> str:
    x, weights, biases = map(step.operand, range(3))
    if not isinstance(weights, np.ndarray) or weights.ndim != 2 or step.option("weightsFormat"):
        raise step.refusal("has weights that are computed, shuffled or not one matrix")
    if not step.option("keepNumDims"):
        x = step.graph.node("Reshape", x, np.array([-1, weights.shape[1]]))
    x = step.graph.node("MatMul", x, weights.T)
    return x if biases is None else step.graph.node("Add", x, biases)


def _batch_matmul(step: Step) -> str:
    x, weights = step.operands
    if step.option("adjX") or not isinstance(weights, np.ndarray):
        raise step.refusal("is not a row times constant weights")
    return step.graph.node("MatMul", x, weights.swapaxes(-1, -2) if step.option("adjY") else weights)


def _softmax(step: Step) -> str:
    x, beta = step.operand(0), step.option("beta")
    return step.graph.node("Softmax", x if beta == 1 else step.graph.node("Mul", x, float(beta)))


def _unit_length(step: Step) -> str:
    x, node = step.operand(0), step.graph.node
    return node("Div", x, node("Max", node("ReduceL2", x, axes=[-1]), _LEAST_LENGTH))


def _reduce(operator: str, step: Step) -> str:
    axes = step.integers(1).tolist()
    return step.graph.node(
        operator, step.operand(0), axes=axes, keepdims=int(step.option("keepDims")), noop_with_empty_axes=1
    )


def _reshape(step: Step) -> Any:
    x, inputs = step.operand(0), step.operator.inputs
    is_given = step.operator.kind == "RESHAPE" and len(inputs) > 1 and step.model.is_constant(inputs[1])
    shape = step.integers(1) if is_given else step.shape
    if not is_given and (width := step.model.width_taken(step.operator.outputs[0])):
        shape = np.array([*shape[:-2], -1, width])  # The converter declares any extent that it does not know as 1.
    return x.reshape(shape) if isinstance(x, np.ndarray) else step.graph.node("Reshape", x, shape)


def _fill(step: Step) -> NDArray[Any]:
    if not isinstance(value := step.operand(1), np.ndarray):
        raise step.refusal("repeats one of the network's values")
    flatnet.limits.GRAPH_VALUES.check(int(np.prod(step.shape, dtype=object)), f"The {step.graph.title}")
    return np.broadcast_to(value, tuple(step.shape))


def _strided_slice(step: Step) -> str:
    if any(step.option(name) for name in ("ellipsisMask", "newAxisMask", "offset")):
        raise step.refusal("uses an ellipsis, a new axis or an offset")
    starts, ends, strides = (step.integers(place).copy() for place in (1, 2, 3))
    far = 2**40 * np.sign(strides)
    for axis in range(len(starts)):
        if step.option("beginMask") >> axis & 1:
            starts[axis] = -far[axis]
        if step.option("endMask") >> axis & 1:
            ends[axis] = far[axis]
        if step.option("shrinkAxisMask") >> axis & 1:
            ends[axis], strides[axis] = starts[axis] + 1 or 2**40, 1
    sliced = step.graph.node("Slice", step.operand(0), starts, ends, np.arange(len(starts)), strides)
    return step.graph.node("Reshape", sliced, step.shape)


def _split(step: Step) -> list[str]:
    x, axis = (
        (step.operand(1), step.integers(0)) if step.operator.kind == "SPLIT" else (step.operand(0), step.integers(2))
    )
    ends = np.cumsum([step.model.shape(tensor)[axis.item()] for tensor in step.operator.outputs])
    return [step.graph.node("Slice", x, [start], [end], axis) for start, end in zip([0, *ends], ends, strict=False)]


def _squared_difference(step: Step) -> str:
    return step.graph.node("Pow", step.graph.node("Sub", *step.operands), 2.0)


_OTHERS: dict[str, Callable[[Step], Any]] = {
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "SOFTMAX": _softmax,
    "LEAKY_RELU": lambda step: step.graph.node("LeakyRelu", step.operand(0), alpha=step.option("alpha")),
    "GELU": lambda step: step.graph.node(
        "Gelu", step.operand(0), approximate="tanh" if step.option("approximate") else "none"
    ),
    "L2_NORMALIZATION": _unit_length,
    "MEAN": partial(_reduce, "ReduceMean"),
    "SUM": partial(_reduce, "ReduceSum"),
    "SQUARE": lambda step: step.graph.node("Pow", step.operand(0), 2.0),
    "SQUARED_DIFFERENCE": _squared_difference,
    "RSQRT": lambda step: step.graph.node("Reciprocal", step.graph.node("Sqrt", step.operand(0))),
    "CONCATENATION": lambda step: step.graph.node("Concat", *step.operands, axis=step.option("axis")),
    "TRANSPOSE": lambda step: step.graph.node("Transpose", step.operand(0), perm=step.integers(1).tolist()),
    "STRIDED_SLICE": _strided_slice,
    "FILL": _fill,
    "ARG_MAX": lambda step: step.graph.node("ArgMax", step.operand(0)),
    **dict.fromkeys(_RESHAPING, _reshape),
    # Constants are already real numbers, and the network's own values always are.
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), lambda step: step.operand(0)),
}
