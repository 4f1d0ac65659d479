"""What each activation is. ONNX, C and machine code all come from these formulas.

The reference, the NumPy arithmetic and the PyTorch plugin are written by hand, so that they check these.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flatnet.activations.formulas import (
    Expression,
    erf,
    exp,
    expm1,
    fma,
    log1p,
    maximum,
    minimum,
    sin,
    tanh,
    where_negative,
)
from flatnet.base.arrays import FLOAT32, Array

type Estimator = Callable[[Array, Array, float], Array | float]

SELU_ALPHA, SELU_GAIN = 1.6732632423543772, 1.0507009873554805


@dataclass(frozen=True)
class Definition:
    formula: Callable[[Expression, Expression], Expression] | None
    """Of the value and the slope. None for a function of the whole row, which each target writes itself."""
    steepest: Estimator
    """The largest slope within t of each sum z, given z, t and the size of the activation's own slope."""
    error: Estimator | None = None
    """How many unit roundoffs an honest implementation may be off, given z, the result y and that slope."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    default_slope: float | None = None
    """None if it takes no slope."""


def _elu(x: Expression, slope: Expression | float) -> Expression:
    return fma(expm1(x, highest=0), slope, maximum(x, 0))


def _gelu_tanh(x: Expression) -> Expression:
    """(1 + tanh(u)) / 2 is the sigmoid of 2u, which is more precise. OpenVINO compiles only the first, in float32."""
    factor = math.sqrt(2 / math.pi)
    if x.dtype == FLOAT32:
        return x * fma(tanh(x * fma(x * x, 0.044715 * factor, factor)), 0.5, 0.5)
    return x / (exp(x * fma(x * x, 2 * 0.044715 * factor, 2 * factor), -1) + 1)


def _mish(x: Expression) -> Expression:
    """tanh(softplus(x)) is n / (n + 2), which is 1 from 20 on."""
    grown = exp(minimum(x, 20))
    n = grown * (grown + 2)
    return x * (n / (n + 2))


def _kinked(z: Array, t: Array, negative_slope: Array | float) -> Array:
    return np.maximum(z + t >= 0, np.where(z - t < 0, negative_slope, 0))


def _elu_slope(z: Array, t: Array, slope: float) -> Array:
    return _kinked(z, t, slope * np.exp(np.minimum(z + t, 0)))


def _sigmoid_slope(distance: Array) -> Array:
    decayed = np.exp(-np.maximum(distance, 0))
    slope: Array = decayed / np.square(1 + decayed)
    return slope


def _gated_slope(z: Array, t: Array, steepest: float) -> Array:
    """For z times a gate that closes at least as fast as a sigmoid."""
    highest = np.minimum(z + t, -2)
    return np.where(z + t > -2, steepest, -highest * np.exp(highest))


def _softmax_slope(z: Array, t: Array, _: float) -> Array:
    reach = t + t.max(axis=1, keepdims=True)
    moved = np.exp(np.minimum(z - z.max(axis=1, keepdims=True) + reach, 0)) * reach
    # Shares sum to one, so none moves further than all the others together. The top one is left out of the sum exactly.
    top = z == z.max(axis=1, keepdims=True)
    top &= top.sum(axis=1, keepdims=True) == 1
    moved = np.where(top, np.minimum(moved, np.where(top, 0, moved).sum(axis=1, keepdims=True)), moved)
    slope: Array = np.minimum(moved, 1) / np.where(t, t, 1)
    return slope


DEFINITIONS = {
    "identity": Definition(lambda x, _: x, steepest=lambda z, t, _: 1.0),
    "relu": Definition(lambda x, _: maximum(x, 0), steepest=lambda z, t, _: z + t >= 0, bounds=(0, math.inf)),
    "leaky_relu": Definition(
        lambda x, slope: where_negative(x, x * slope, x),
        steepest=_kinked,
        error=lambda z, y, _: 3 * np.abs(y),
        default_slope=0.01,
    ),
    "elu": Definition(_elu, steepest=_elu_slope, error=lambda z, y, slope: 6.0 * slope * (z < 0), default_slope=1.0),
    "silu": Definition(
        lambda x, _: x / (exp(x, -1) + 1),
        steepest=lambda z, t, _: _gated_slope(z, t, 1.1),
        error=lambda z, y, _: 6 * np.abs(z),
    ),
    "sigmoid": Definition(
        lambda x, _: 1 / (exp(x, -1) + 1),
        steepest=lambda z, t, _: _sigmoid_slope(np.abs(z) - t),
        error=lambda z, y, _: 4.0,
        bounds=(0, 1),
    ),
    "tanh": Definition(
        lambda x, _: tanh(x),
        steepest=lambda z, t, _: 4 * _sigmoid_slope(2 * (np.abs(z) - t)),
        error=lambda z, y, _: 8.0,
        bounds=(-1, 1),
    ),
    "softmax": Definition(None, steepest=_softmax_slope, error=lambda z, y, _: 6 + z.shape[1] / 2 * y, bounds=(0, 1)),
    "log_softmax": Definition(
        None,
        steepest=lambda z, t, _: 1 + t.max(axis=1, keepdims=True) / np.where(t, t, 1),
        error=lambda z, y, _: 6 + z.shape[1] / 2 + 3 * np.abs(y),
        bounds=(-math.inf, 0),
    ),
    "gelu": Definition(
        lambda x, _: x * (erf(x / math.sqrt(2)) + 1) * 0.5,
        steepest=lambda z, t, _: _gated_slope(z, t, 1.13),
        error=lambda z, y, _: 6 * np.abs(z),
    ),
    "gelu_tanh": Definition(
        lambda x, _: _gelu_tanh(x),
        steepest=lambda z, t, _: _gated_slope(z, t, 1.13),
        error=lambda z, y, _: 8 * np.abs(z),
    ),
    "selu": Definition(
        lambda x, _: _elu(x, SELU_ALPHA) * SELU_GAIN,
        steepest=lambda z, t, _: SELU_GAIN * _elu_slope(z, t, SELU_ALPHA),
        error=lambda z, y, _: 12.0 * (z < 0) + 3 * np.abs(y),
    ),
    "softplus": Definition(
        lambda x, _: maximum(x, 0) + log1p(exp(abs(x), -1)),
        steepest=lambda z, t, _: 1 / (1 + np.exp(-z - t)),
        error=lambda z, y, _: 6 + 3 * y,
        bounds=(0, math.inf),
    ),
    "softsign": Definition(
        lambda x, _: x / (abs(x) + 1),
        steepest=lambda z, t, _: 1 / np.square(1 + np.maximum(np.abs(z) - t, 0)),
        error=lambda z, y, _: 4 * np.abs(y),
        bounds=(-1, 1),
    ),
    "mish": Definition(
        lambda x, _: _mish(x),
        steepest=lambda z, t, _: _gated_slope(z, t, 1.1),
        error=lambda z, y, _: 12 * np.abs(z),
    ),
    "relu6": Definition(
        lambda x, _: minimum(maximum(x, 0), 6), steepest=lambda z, t, _: (z + t >= 0) & (z - t <= 6), bounds=(0, 6)
    ),
    "hard_swish": Definition(
        lambda x, _: x * (minimum(maximum(x + 3, 0), 6) / 6),
        steepest=lambda z, t, _: 1.5 * (z + t >= -3),
        error=lambda z, y, _: 6 * np.abs(z) * (z > -4),
    ),
    "sin": Definition(
        lambda x, _: sin(x),
        steepest=lambda z, t, _: np.minimum(np.abs(np.cos(z)) + t, 1),
        error=lambda z, y, _: 6 + 2 * np.abs(z),
        bounds=(-1, 1),
    ),
    "exp": Definition(
        lambda x, _: exp(x),
        steepest=lambda z, t, _: np.exp(z + t),
        error=lambda z, y, _: (6 + 2 * np.abs(z)) * y,
        bounds=(0, math.inf),
    ),
}
