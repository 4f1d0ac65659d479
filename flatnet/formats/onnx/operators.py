"""What each operator that changes the numbers adds to a chain.

A handler takes the opset, then the node's inputs, of which at least one is a `Flow`. Its keyword-only parameters are
the attributes it understands, and a node with any other is refused.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from flatnet.core.activations import Activation
from flatnet.core.arrays import FLOAT32, FLOAT64, Array
from flatnet.core.definitions import SELU_ALPHA, SELU_GAIN
from flatnet.core.operations import Normalize, PRelu
from flatnet.core.steps import Clip, Scale, Shift
from flatnet.core.wording import excerpt
from flatnet.formats.onnx.chain import Chain, NotAChainError, Product
from flatnet.formats.onnx.flow import Flow
from flatnet.formats.onnx.plumbing import Ints, either, flatten, reduced_axes

Operand = Flow | Array

_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "Sin", "Exp")


def _data(operand: Operand) -> Flow:
    if not isinstance(operand, Flow):
        raise NotAChainError("takes the network's values where a constant belongs")
    return operand


def _shift(flow: Flow, constant: Array) -> Flow:
    flow, values = flow.per_feature(constant, 0)
    return flow.then(Shift(values))


def _scale(flow: Flow, constant: Array) -> Flow:
    flow, values = flow.per_feature(constant, 1)
    return flow.then(Scale(values))


def _clip(flow: Flow, low: Array | float, high: Array | float) -> Flow:
    flow, lows = flow.per_feature(np.asarray(low), -np.inf)
    flow, highs = flow.per_feature(np.asarray(high), np.inf)
    return flow.then(Clip(np.minimum(lows, highs), highs))  # Crossed bounds give the upper one.


def _matmul(_: int, left: Operand, right: Operand) -> Flow:
    flow, matrix = (left, np.asarray(right)) if isinstance(left, Flow) else (_data(right), left)
    if not 0 < matrix.ndim <= max(2, flow.places.ndim) or math.prod(matrix.shape[:-2]) != 1:
        raise NotAChainError(f"has weights of shape {matrix.shape}, which are not one matrix")
    vectors, weights = flow.places, matrix[None] if matrix.ndim == 1 else matrix.reshape(matrix.shape[-2:])
    if flow is left and matrix.ndim > 1:
        weights = weights.T
    elif flow is right and vectors.ndim > 1:
        vectors = vectors.swapaxes(-1, -2)
    result = flow.dense(vectors, weights)
    if matrix.ndim == 1:
        return result.moved(result.places[..., 0])
    return result.moved(result.places.swapaxes(-1, -2)) if flow is right and vectors.ndim > 1 else result


def _gemm(
    opset: int,
    a: Operand,
    b: Operand,
    c: Operand | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Flow:
    def oriented(operand: Operand, transposed: int) -> Operand:
        if isinstance(operand, Flow):
            # Some exporters pass more axes than two, meaning them to be flattened.
            places = operand.places.reshape(len(operand.places), -1) if operand.places.ndim > 2 else operand.places
            return operand.moved(places.T if transposed else places)
        matrix = operand.T if transposed else operand
        return matrix if alpha == 1 else alpha * matrix.astype(FLOAT64)

    if isinstance(c, Flow):
        raise NotAChainError("takes the network's values as its bias")
    flow = _matmul(opset, oriented(a, transA), oriented(b, transB))
    return flow if c is None else _shift(flow, beta * c.astype(FLOAT64))


def _conv(
    _: int,
    x: Operand,
    kernels: Array,
    biases: Array | None = None,
    *,
    auto_pad: bytes = b"NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Flow:
    flow = _data(x)
    if auto_pad not in (b"NOTSET", b"VALID", b"SAME_UPPER", b"SAME_LOWER"):
        raise NotAChainError(f"has the auto_pad {excerpt(auto_pad)}, which flatnet does not know")
    if kernel_shape and tuple(kernel_shape) != kernels.shape[2:]:
        raise NotAChainError(f"has the kernel_shape {kernel_shape}, but kernels of shape {kernels.shape}")
    covered = kernels.shape[1:] == flow.places.shape[1:] and kernels.ndim > 2 and group == 1
    is_point = math.prod(kernels.shape[2:]) == 1
    spread = any(step != 1 and extent > 1 for step, extent in zip(dilations, kernels.shape[2:], strict=False))
    if not covered or any(pads) or spread or not (is_point or auto_pad in (b"NOTSET", b"VALID")):
        raise NotAChainError("is a real convolution: its kernel does not cover its whole input exactly once")
    if biases is not None and biases.shape != kernels.shape[:1]:
        raise NotAChainError(f"has biases of shape {biases.shape} for {len(kernels)} kernels")
    flow = flow.dense(flow.places.reshape(len(flow.places), -1), kernels.reshape(len(kernels), -1))
    flow = flow if biases is None else _shift(flow, biases)
    return flow.moved(flow.places.reshape(flow.places.shape + (1,) * (kernels.ndim - 2)))


def _arithmetic(operator: str, _: int, a: Operand, b: Operand, *, broadcast: int = 0, axis: int | None = None) -> Flow:
    if isinstance(a, Flow) and isinstance(b, Flow):
        if operator not in ("Add", "Sub") or axis is not None:
            raise NotAChainError("combines two paths other than by adding them, as a gate does")
        return a.plus(b if operator == "Add" else _scale(b, np.array(-1.0)))
    flow, constant = (a, np.asarray(b, FLOAT64)) if isinstance(a, Flow) else (_data(b), np.asarray(a, FLOAT64))
    if axis is not None:  # Before opset 7, this says where the second operand's axes begin.
        constant = constant.reshape(constant.shape + (1,) * (_data(a).places.ndim - axis - constant.ndim))
    match operator, flow is a:
        case "Add", _:
            return _shift(flow, constant)
        case "Sub", True:
            return _shift(flow, -constant)
        case "Sub", False:
            return _shift(_scale(flow, np.array(-1.0)), constant)
        case "Mul", _:
            return _scale(flow, constant)
        case "Div", True:
            if not constant.all():
                raise NotAChainError("divides by zero")
            return _scale(flow, 1 / constant)
        case "Max", _:
            return _clip(flow, constant, np.inf)
        case "Min", _:
            return _clip(flow, -np.inf, constant)
    raise NotAChainError("divides by the network's values")


def _scaler(_: int, x: Flow, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)) -> Flow:
    shape = x.places.shape
    if len(offset) not in (1, *shape[:2][-1:]) or len(scale) not in (1, *shape[:2][-1:]):
        raise NotAChainError(f"has {len(offset)} offsets and {len(scale)} scales for an input of shape {shape}")
    # ONNX Runtime goes through the values in C order, and starts the constants again whenever they run out.
    flow = _scale(_shift(x, -np.resize(offset, shape)), np.resize(scale, shape))
    return flow.cast(FLOAT32)  # Whatever the input's type.


def _batch_normalization(
    opset: int,
    x: Operand,
    gain: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float = float(np.float32(1e-5)),
    momentum: float = 0.9,
    spatial: int = 1,
    is_test: int = 0,
    training_mode: int = 0,
) -> Flow:
    flow = _data(x)
    if training_mode or (opset < 7 and not is_test):
        raise NotAChainError("is in training mode, where it takes statistics from the batch")
    gain, offset, mean, variance = (
        part.astype(FLOAT64).reshape(part.shape + (1,) * (flow.places.ndim - 1 - part.ndim))
        for part in (gain, offset, mean, variance)
    )
    return _shift(_scale(_shift(flow, -mean), gain / np.sqrt(variance + epsilon)), offset)


def _clip_node(
    _: int,
    x: Operand,
    low: Array | None = None,
    high: Array | None = None,
    *,
    min: float = -np.inf,
    max: float = np.inf,
) -> Flow:
    return _clip(_data(x), min if low is None else low, max if high is None else high)


def _max_then_min(_: int, x: Flow, low: Array, high: Array) -> Flow:
    is_relu6 = x.is_literal and low.ndim == high.ndim == 0 and (low.item(), high.item()) == (0, 6)
    return x.then(Activation("relu6")) if is_relu6 else _clip(x, low, high)


def _activation(name: str, _: int, x: Flow) -> Flow:
    return x.then(Activation(name))


def _leaky_relu(opset: int, x: Flow, *, alpha: float = float(np.float32(0.01))) -> Flow:
    return _activation(f"leaky_relu:{alpha!r}", opset, x)


def _elu(opset: int, x: Flow, *, alpha: float = 1.0) -> Flow:
    return _activation(f"elu:{alpha!r}", opset, x)


def _swish(opset: int, x: Flow, *, alpha: float = 1.0) -> Flow:
    if alpha != 1:
        raise NotAChainError(f"has alpha {alpha:g}, but SiLU has 1")
    return _activation("silu", opset, x)


def _prelu(opset: int, x: Operand, slopes: Array) -> Flow:
    flow = _data(x)
    if opset < 7 and slopes.size > 1:  # These opsets mean one slope for each channel.
        slopes = slopes.reshape(slopes.shape + (1,) * (flow.places.ndim - 1 - slopes.ndim))
    flow, values = flow.per_feature(slopes, 1)
    has_one_slope = slopes.ndim == 0 if flow.is_literal else slopes.size == 1
    return flow.then(Activation(f"leaky_relu:{float(slopes.item())!r}") if has_one_slope else PRelu(values))


def _selu(opset: int, x: Flow, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAIN) -> Flow:
    if np.allclose([alpha, gamma], [SELU_ALPHA, SELU_GAIN], rtol=2e-7, atol=0):
        return _activation("selu", opset, x)
    return _scale(_elu(opset, x, alpha=alpha), np.array(gamma))


def _celu(opset: int, x: Flow, *, alpha: float = 1.0) -> Flow:
    if not alpha > 0:
        raise NotAChainError(f"has alpha {alpha:g}, which is not above zero")
    return _elu(opset, x) if alpha == 1 else _scale(_elu(opset, _scale(x, np.array(1 / alpha))), np.array(alpha))


def _gelu(opset: int, x: Flow, *, approximate: bytes = b"none") -> Flow:
    if approximate not in (b"none", b"tanh"):
        raise NotAChainError(f"has the approximation {excerpt(approximate)}, which flatnet does not know")
    return _activation("gelu" if approximate == b"none" else "gelu_tanh", opset, x)


def _softmax(name: str, opset: int, x: Flow, *, axis: int | None = None) -> Flow:
    if opset >= 13:
        return x.then_along([-1 if axis is None else axis], Activation(name))
    # Everything from the axis on is one vector.
    flow = x.moved(flatten(x.places, axis=1 if axis is None else axis)).then_along([1], Activation(name))
    return flow.moved(flow.places.reshape(x.places.shape))


def _less_log_sum_exp(
    _: int, x: Flow, operand: Ints = None, *, axes: Ints = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Flow:
    chosen = either(operand, axes) or []
    if len(chosen) != 1 or not keepdims:
        raise NotAChainError("subtracts a ReduceLogSumExp that is not along one kept axis")
    return x.then_along(chosen, Activation("log_softmax"))


def _both_classes(_: int, x: Flow, *, axis: int = 1) -> Flow:
    return x.along([axis], Chain.both_classes)


def _normalization(
    kind: str,
    _: int,
    x: Operand,
    gain: Array,
    offset: Array | None = None,
    *,
    axis: int = -1,
    epsilon: float = float(np.float32(1e-5)),
    stash_type: int = TensorProto.FLOAT,
) -> Flow:
    if stash_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise NotAChainError("takes its statistics in fewer bits than float32 has")
    axes = range(_data(x).places.ndim)
    flow = _data(x).then_along(axes[axes[axis] :], Normalize(kind, epsilon))
    flow = flow if (gain == 1).all() and gain.ndim <= len(axes) else _scale(flow, gain)
    return flow if offset is None or not offset.any() else _shift(flow, offset)


def _lp_normalization(_: int, x: Flow, *, axis: int = -1, p: int = 2) -> Flow:
    if p != 2:
        raise NotAChainError(f"divides by the {p}-norm, but flatnet has only the length")
    return x.then_along([axis], Normalize("l2_norm", float(np.finfo(x.dtype).tiny)))  # A row of zeros stays zero.


def _reduce(
    operator: str,
    _: int,
    x: Operand,
    operand: Ints = None,
    *,
    axes: Ints = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Flow:
    """A sum or a mean of a row is a layer with one neuron. Dueling Q-networks subtract one."""
    flow = _data(x)
    along = reduced_axes(flow.places.ndim, operand, axes=axes, noop_with_empty_axes=noop_with_empty_axes)
    count = math.prod(flow.places.shape[axis] for axis in along)
    flow = flow.then_along(along, Product(np.full((1, count), 1 / count if operator == "ReduceMean" else 1.0)))
    return flow if keepdims else flow.moved(flow.places.squeeze(along))


def _cast(_: int, x: Flow, *, to: int = 0, saturate: int = 1, round_mode: bytes = b"up") -> Flow:
    if to not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise NotAChainError(f"casts to {TensorProto.DataType.Name(to)}, which changes the numbers")
    return x.cast(FLOAT32 if to == TensorProto.FLOAT else FLOAT64)


def _cast_like(opset: int, x: Operand, like: Operand, *, saturate: int = 1, round_mode: bytes = b"up") -> Flow:
    return _cast(opset, _data(x), to=helper.np_dtype_to_tensor_dtype(like.dtype))


def _dropout(
    opset: int, x: Operand, *settings: Array | None, ratio: float = 0.5, seed: int = 0, is_test: int = 0
) -> Flow:
    if any(mode is not None and mode.any() for mode in settings[1:]) or (opset < 7 and not is_test):
        raise NotAChainError("is in training mode, where it drops values at random")
    return _data(x)


HANDLERS: dict[str, Callable[..., Flow]] = {
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    **{operator: partial(_arithmetic, operator) for operator in ("Add", "Sub", "Mul", "Div", "Max", "Min")},
    "ai.onnx.ml.Scaler": _scaler,
    "BatchNormalization": _batch_normalization,
    "Clip": _clip_node,
    "Neg": lambda _, x: _scale(x, np.array(-1.0)),
    **{operator: partial(_reduce, operator) for operator in ("ReduceMean", "ReduceSum")},
    **{operator: partial(_activation, operator.lower()) for operator in _PLAIN_ACTIVATIONS},
    "PRelu": _prelu,
    "Selu": _selu,
    "Celu": _celu,
    "Gelu": _gelu,
    "LayerNormalization": partial(_normalization, "layer_norm"),
    "RMSNormalization": partial(_normalization, "rms_norm"),
    "LpNormalization": _lp_normalization,
    "LeakyRelu": _leaky_relu,
    "Elu": _elu,
    "Swish": _swish,
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    "Cast": _cast,
    "CastLike": _cast_like,
    "Dropout": _dropout,
    # The groups of nodes that the graph reads as one.
    "prelu": _prelu,
    "clip": _max_then_min,
    "log_softmax": _less_log_sum_exp,
    "both_classes": _both_classes,
}
