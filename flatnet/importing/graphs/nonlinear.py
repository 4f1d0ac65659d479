"""The handlers of activations and normalisations, in the form that `operators` describes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.activations.definitions import SELU_ALPHA, SELU_GAIN
from flatnet.base.arrays import Array
from flatnet.base.wording import excerpt
from flatnet.importing.chains.chain import Chain, NotAChainError
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.operands import DOUBLE, FLOAT, Operand, as_flow, clipped, scaled, shifted
from flatnet.importing.graphs.plumbing import Ints, either, flatten, reduced_axes
from flatnet.network.operations import Normalize, PRelu

_PLAIN_ACTIVATIONS = ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "Sin", "Exp")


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


def _hard_sigmoid(_: int, x: Flow, *, alpha: float = float(np.float32(0.2)), beta: float = 0.5) -> Flow:
    return clipped(shifted(scaled(x, np.array(alpha)), np.array(beta)), 0, 1)


def _prelu(opset: int, x: Operand, slopes: Array) -> Flow:
    flow = as_flow(x)
    if opset < 7 and slopes.size > 1:  # These opsets mean one slope for each channel.
        slopes = slopes.reshape(slopes.shape + (1,) * (flow.places.ndim - 1 - slopes.ndim))
    flow, values = flow.per_feature(slopes, 1)
    has_one_slope = slopes.ndim == 0 if flow.is_literal else slopes.size == 1
    return flow.then(Activation(f"leaky_relu:{float(slopes.item())!r}") if has_one_slope else PRelu(values))


def _selu(opset: int, x: Flow, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAIN) -> Flow:
    if np.allclose([alpha, gamma], [SELU_ALPHA, SELU_GAIN], rtol=2e-7, atol=0):
        return _activation("selu", opset, x)
    return scaled(_elu(opset, x, alpha=alpha), np.array(gamma))


def _celu(opset: int, x: Flow, *, alpha: float = 1.0) -> Flow:
    if not alpha > 0:
        raise NotAChainError(f"has alpha {alpha:g}, which is not above zero")
    return _elu(opset, x) if alpha == 1 else scaled(_elu(opset, scaled(x, np.array(1 / alpha))), np.array(alpha))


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


def _unit_length(_: int, x: Flow, *operands: Array, axes: Ints = None, keepdims: int = 1) -> Flow:
    *listed_axes, least = operands
    if not keepdims or least.size != 1 or not 0 < least.item() < 1e-5:
        raise NotAChainError("leaves short rows as they are, and gives the others unit length")
    chosen = reduced_axes(x.places.ndim, *listed_axes, axes=axes)
    return x.along(chosen, lambda chain: chain.unit_length(least.item()))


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
    stash_type: int = FLOAT,
) -> Flow:
    if stash_type not in (FLOAT, DOUBLE):
        raise NotAChainError("takes its statistics in fewer bits than float32 has")
    axes = range(as_flow(x).places.ndim)
    flow = as_flow(x).then_along(axes[axes[axis] :], Normalize(kind, epsilon))
    flow = flow if (gain == 1).all() and gain.ndim <= len(axes) else scaled(flow, gain)
    return flow if offset is None or not offset.any() else shifted(flow, offset)


def _lp_normalization(_: int, x: Flow, *, axis: int = -1, p: int = 2) -> Flow:
    if p != 2:
        raise NotAChainError(f"divides by the {p}-norm, but flatnet has only the length")
    return x.then_along([axis], Normalize("l2_norm", float(np.finfo(x.dtype).tiny)))  # A row of zeros stays zero.


NONLINEAR: dict[str, Callable[..., Flow]] = {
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
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": partial(_activation, "hard_swish"),
    "Softmax": partial(_softmax, "softmax"),
    "LogSoftmax": partial(_softmax, "log_softmax"),
    # The groups of nodes that the graph reads as one.
    "prelu": _prelu,
    "negated_prelu": lambda opset, x, slopes: _prelu(opset, x, -slopes),
    "log_softmax": _less_log_sum_exp,
    "unit_length": _unit_length,
    "both_classes": _both_classes,
}
