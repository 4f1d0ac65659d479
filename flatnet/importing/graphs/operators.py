"""What each operator that changes the numbers adds to a chain.

A handler takes the opset, then the node's inputs, of which at least one is a `Flow`. Its keyword-only parameters are
the attributes it understands, and a node with any other is refused.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT32, FLOAT64, Array
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import NotAChainError, Product
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.ml import ML
from flatnet.importing.graphs.nonlinear import NONLINEAR
from flatnet.importing.graphs.operands import DOUBLE, FLOAT, Operand, as_flow, clipped, scaled, shifted
from flatnet.importing.graphs.plumbing import Ints, reduced_axes

_TYPE_NAMES = {2: "UINT8", 3: "INT8", 6: "INT32", 7: "INT64", 9: "BOOL", 10: "FLOAT16", 16: "BFLOAT16"}


def _matmul(_: int, left: Operand, right: Operand) -> Flow:
    flow, matrix = (left, np.asarray(right)) if isinstance(left, Flow) else (as_flow(right), left)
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
    return flow if c is None else shifted(flow, beta * c.astype(FLOAT64))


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
    flow = as_flow(x)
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
    flow = flow if biases is None else shifted(flow, biases)
    return flow.moved(flow.places.reshape(flow.places.shape + (1,) * (kernels.ndim - 2)))


def _arithmetic(operator: str, _: int, a: Operand, b: Operand, *, broadcast: int = 0, axis: int | None = None) -> Flow:
    if isinstance(a, Flow) and isinstance(b, Flow):
        if operator not in ("Add", "Sub") or axis is not None:
            raise NotAChainError("combines two paths other than by adding them, as a gate does")
        return a.plus(b if operator == "Add" else scaled(b, np.array(-1.0)))
    flow, constant = (a, np.asarray(b, FLOAT64)) if isinstance(a, Flow) else (as_flow(b), np.asarray(a, FLOAT64))
    if axis is not None:  # Before opset 7, this says where the second operand's axes begin.
        constant = constant.reshape(constant.shape + (1,) * (as_flow(a).places.ndim - axis - constant.ndim))
    match operator, flow is a:
        case "Add", _:
            return shifted(flow, constant)
        case "Sub", True:
            return shifted(flow, -constant)
        case "Sub", False:
            return shifted(scaled(flow, np.array(-1.0)), constant)
        case "Mul", _:
            return scaled(flow, constant)
        case "Div", True:
            if not constant.all():
                raise NotAChainError("divides by zero")
            return scaled(flow, 1 / constant)
        case "Max", _:
            return clipped(flow, constant, np.inf)
        case "Min", _:
            return clipped(flow, -np.inf, constant)
    raise NotAChainError("divides by the network's values")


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
    flow = as_flow(x)
    if training_mode or (opset < 7 and not is_test):
        raise NotAChainError("is in training mode, where it takes statistics from the batch")
    gain, offset, mean, variance = (
        part.astype(FLOAT64).reshape(part.shape + (1,) * (flow.places.ndim - 1 - part.ndim))
        for part in (gain, offset, mean, variance)
    )
    return shifted(scaled(shifted(flow, -mean), gain / np.sqrt(variance + epsilon)), offset)


def _clip_node(
    _: int,
    x: Operand,
    low: Array | None = None,
    high: Array | None = None,
    *,
    min: float = -np.inf,
    max: float = np.inf,
) -> Flow:
    return clipped(as_flow(x), min if low is None else low, max if high is None else high)


def _max_then_min(_: int, x: Flow, low: Array, high: Array) -> Flow:
    is_relu6 = x.is_literal and low.ndim == high.ndim == 0 and (low.item(), high.item()) == (0, 6)
    return x.then(Activation("relu6")) if is_relu6 else clipped(x, low, high)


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
    flow = as_flow(x)
    along = reduced_axes(flow.places.ndim, operand, axes=axes, noop_with_empty_axes=noop_with_empty_axes)
    count = math.prod(flow.places.shape[axis] for axis in along)
    flow = flow.then_along(along, Product(np.full((1, count), 1 / count if operator == "ReduceMean" else 1.0)))
    return flow if keepdims else flow.moved(flow.places.squeeze(along))


def _cast(_: int, x: Flow, *, to: int = 0, saturate: int = 1, round_mode: bytes = b"up") -> Flow:
    if to not in (FLOAT, DOUBLE):
        raise NotAChainError(f"casts to {_TYPE_NAMES.get(to, f'the type {to}')}, which changes the numbers")
    return x.cast(FLOAT32 if to == FLOAT else FLOAT64)


def _cast_like(_: int, x: Operand, like: Operand, *, saturate: int = 1, round_mode: bytes = b"up") -> Flow:
    if like.dtype not in (FLOAT32, FLOAT64):
        raise NotAChainError(f"casts to {like.dtype}, which changes the numbers")
    return as_flow(x).cast(like.dtype)


def _dropout(
    opset: int, x: Operand, *settings: Array | None, ratio: float = 0.5, seed: int = 0, is_test: int = 0
) -> Flow:
    if any(mode is not None and mode.any() for mode in settings[1:]) or (opset < 7 and not is_test):
        raise NotAChainError("is in training mode, where it drops values at random")
    return as_flow(x)


HANDLERS: dict[str, Callable[..., Flow]] = {
    **NONLINEAR,
    **ML,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Conv": _conv,
    **{operator: partial(_arithmetic, operator) for operator in ("Add", "Sub", "Mul", "Div", "Max", "Min")},
    "BatchNormalization": _batch_normalization,
    "Clip": _clip_node,
    "Neg": lambda _, x: scaled(x, np.array(-1.0)),
    **{operator: partial(_reduce, operator) for operator in ("ReduceMean", "ReduceSum")},
    "Cast": _cast,
    "CastLike": _cast_like,
    "Dropout": _dropout,
    # The groups of nodes that the graph reads as one.
    "clip": _max_then_min,
}
