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
_HALF_SELU = (1.05078125, 1.7578125)  # SELU's factors above and below zero, rounded to float16.
RESHAPING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_SAME = {
    **{name: name.capitalize() for name in ("RELU", "TANH", "ELU", "EXP", "LOG", "SIN", "ABS", "NEG", "SQRT")},
    **{name: name.capitalize() for name in ("ADD", "SUB", "MUL", "DIV", "POW", "LESS", "GREATER")},
    "LOGISTIC": "Sigmoid",
    "LOG_SOFTMAX": "LogSoftmax",
    "PRELU": "PRelu",
    "MINIMUM": "Min",
    "MAXIMUM": "Max",
    "HARD_SWISH": "HardSwish",
}


@dataclass(frozen=True)
class Call:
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

    @property
    def open_shape(self) -> NDArray[Any]:
        """The same with -1 on the first axis that may vary, which is where the batch has gone."""
        shape = self.shape
        shape[self.model.open_axes(self.operator.outputs[0])[:1]] = -1
        return shape

    def refusal(self, reason: str) -> flatnet.UnsupportedError:
        return flatnet.UnsupportedError(f"It is not a chain of dense layers: the {self.graph.title} {reason}.")


def data_inputs(operator: Operator) -> list[int]:
    """The inputs that are needed. A shape that the model computes is already declared on the operator's output."""
    if operator.kind in RESHAPING:
        return operator.inputs[:1]
    return operator.inputs[1:] if operator.kind == "FILL" else operator.inputs


def apply_operator(call: Call) -> list[Any]:
    """Return a value for each of the operator's outputs."""
    kind = call.operator.kind
    if kind in ("SPLIT", "SPLIT_V"):
        return _split(call)
    if kind in _SAME or kind in _BOUNDS:
        result = _elementwise(call, kind, *call.operands)
    elif kind in _OTHERS:
        result = _OTHERS[kind](call)
    else:
        raise call.refusal("is not an operator that flatnet reads")
    fused = FUSED.get(call.option("fusedActivationFunction"), "unknown")
    if fused == "NONE" and kind in ("FULLY_CONNECTED", "ADD") and _cannot_be_negative(call):
        fused = "RELU"
    return [result if fused == "NONE" else _elementwise(call, fused, result)]


def _cannot_be_negative(call: Call) -> bool:
    """The converter may leave out a ReLU where the range of the integers does the same."""
    quantization = call.model.quantization(call.operator.outputs[0])
    lowest = {"INT8": -128, "UINT8": 0}.get(call.model.type(call.operator.outputs[0]))
    return quantization is not None and bool((quantization[1] == lowest).all())


def _elementwise(call: Call, kind: str, *operands: Any) -> str:
    if kind in _BOUNDS:
        return call.graph.node("Clip", *operands, *_BOUNDS[kind])
    if kind not in _SAME:
        raise call.refusal(f"has the activation {kind}, which flatnet does not have")
    return call.graph.node(_SAME[kind], *operands)


def _fully_connected(call: Call) -> str:
    x, weights, biases = map(call.operand, range(3))
    if not isinstance(weights, np.ndarray) or weights.ndim != 2 or call.option("weightsFormat"):
        raise call.refusal("has weights that are computed, shuffled or not one matrix")
    if not call.option("keepNumDims"):
        x = call.graph.node("Reshape", x, np.array([-1, weights.shape[1]]))
    x = call.graph.node("MatMul", x, weights.T)
    return x if biases is None else call.graph.node("Add", x, biases)


def _batch_matmul(call: Call) -> str:
    x, weights = call.operands
    if call.option("adjX") or not isinstance(weights, np.ndarray):
        raise call.refusal("is not a row times constant weights")
    return call.graph.node("MatMul", x, weights.swapaxes(-1, -2) if call.option("adjY") else weights)


def _softmax(call: Call) -> str:
    x, beta = call.operand(0), call.option("beta")
    return call.graph.node("Softmax", x if beta == 1 else call.graph.node("Mul", x, float(beta)))


def _unit_length(call: Call) -> str:
    x, node = call.operand(0), call.graph.node
    return node("Div", x, node("Max", node("ReduceL2", x, axes=[-1]), _LEAST_LENGTH))


def _select(call: Call) -> str:
    """With float16 weights, SELU's constants are rounded too. What is left is exactly an ELU times a number."""
    gain, depth = _HALF_SELU
    condition = call.model.producers.get(call.operator.inputs[0])
    if condition and condition.inputs:
        x = condition.inputs[0]
        selu = ("GREATER", x, 0.0), ("MUL", x, gain), ("MUL", ("SUB", ("EXP", x), 1.0), depth)
        if all(_is_spelled(call, *pair) for pair in zip(call.operator.inputs, selu, strict=True)):
            return call.graph.node("Mul", call.graph.node("Elu", call.values[x], alpha=depth / gain), gain)
    return call.graph.node("Where", *call.operands)


def _is_spelled(call: Call, tensor: int, spelling: int | float | tuple[Any, ...]) -> bool:
    """A spelling is a tensor's number, a widened constant, or an operator with the spellings of its inputs."""
    if isinstance(spelling, int):
        return tensor == spelling
    if isinstance(spelling, float):
        value = call.values.get(tensor)
        return isinstance(value, np.ndarray) and value.shape == () and value.item() == spelling
    (kind, *operands), operator = spelling, call.model.producers.get(tensor)
    if operator is None or operator.kind != kind or getattr(operator.options, "fusedActivationFunction", 0):
        return False
    return all(_is_spelled(call, *pair) for pair in zip(operator.inputs, operands, strict=True))


def _reduce(operator: str, call: Call) -> str:
    axes = call.integers(1).tolist()
    return call.graph.node(
        operator, call.operand(0), axes=axes, keepdims=int(call.option("keepDims")), noop_with_empty_axes=1
    )


def _reshape(call: Call) -> Any:
    x, inputs = call.operand(0), call.operator.inputs
    is_given = call.operator.kind == "RESHAPE" and len(inputs) > 1 and call.model.is_constant(inputs[1])
    shape = call.integers(1) if is_given else call.open_shape
    if not is_given and (width := call.model.width_taken(call.operator.outputs[0])):
        shape = np.array([*call.shape[:-2], -1, width])  # The converter declares any extent that it does not know as 1.
    return x.reshape(shape) if isinstance(x, np.ndarray) else call.graph.node("Reshape", x, shape)


def _fill(call: Call) -> NDArray[Any]:
    if not isinstance(value := call.operand(1), np.ndarray):
        raise call.refusal("repeats one of the network's values")
    flatnet.limits.GRAPH_VALUES.check(int(np.prod(call.shape, dtype=object)), f"The {call.graph.title}")
    return np.broadcast_to(value, tuple(call.shape))


def _strided_slice(call: Call) -> str:
    if any(call.option(name) for name in ("ellipsisMask", "newAxisMask", "offset")):
        raise call.refusal("uses an ellipsis, a new axis or an offset")
    starts, ends, strides = (call.integers(place).copy() for place in (1, 2, 3))
    far = 2**40 * np.sign(strides)
    for axis in range(len(starts)):
        if call.option("beginMask") >> axis & 1:
            starts[axis] = -far[axis]
        if call.option("endMask") >> axis & 1:
            ends[axis] = far[axis]
        if call.option("shrinkAxisMask") >> axis & 1:
            ends[axis], strides[axis] = starts[axis] + 1 or 2**40, 1
    sliced = call.graph.node("Slice", call.operand(0), starts, ends, np.arange(len(starts)), strides)
    return call.graph.node("Reshape", sliced, call.open_shape)


def _split(call: Call) -> list[str]:
    x, axis = (
        (call.operand(1), call.integers(0)) if call.operator.kind == "SPLIT" else (call.operand(0), call.integers(2))
    )
    ends = np.cumsum([call.model.shape(tensor)[axis.item()] for tensor in call.operator.outputs])
    return [call.graph.node("Slice", x, [start], [end], axis) for start, end in zip([0, *ends], ends, strict=False)]


def _squared_difference(call: Call) -> str:
    return call.graph.node("Pow", call.graph.node("Sub", *call.operands), 2.0)


_OTHERS: dict[str, Callable[[Call], Any]] = {
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    "SOFTMAX": _softmax,
    "LEAKY_RELU": lambda call: call.graph.node("LeakyRelu", call.operand(0), alpha=call.option("alpha")),
    "GELU": lambda call: call.graph.node(
        "Gelu", call.operand(0), approximate="tanh" if call.option("approximate") else "none"
    ),
    "L2_NORMALIZATION": _unit_length,
    "MEAN": partial(_reduce, "ReduceMean"),
    "SUM": partial(_reduce, "ReduceSum"),
    "SQUARE": lambda call: call.graph.node("Pow", call.operand(0), 2.0),
    "SQUARED_DIFFERENCE": _squared_difference,
    "RSQRT": lambda call: call.graph.node("Reciprocal", call.graph.node("Sqrt", call.operand(0))),
    "CONCATENATION": lambda call: call.graph.node("Concat", *call.operands, axis=call.option("axis")),
    "TRANSPOSE": lambda call: call.graph.node("Transpose", call.operand(0), perm=call.integers(1).tolist()),
    "STRIDED_SLICE": _strided_slice,
    "FILL": _fill,
    "ARG_MAX": lambda call: call.graph.node("ArgMax", call.operand(0), axis=call.integers(1).item()),
    **dict.fromkeys(RESHAPING, _reshape),
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
    # Constants are already dense and real, and the network's own values always are.
    **dict.fromkeys(("DENSIFY", "QUANTIZE", "DEQUANTIZE"), lambda call: call.operand(0)),
}
