"""Every operation in NumPy, written by hand. Callers silence floating-point warnings."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import Array
from flatnet.compute.normal_cdf import normal_cdf
from flatnet.network.operations import Operation, Residual
from flatnet.network.stages import Stage
from flatnet.network.steps import Scale, Shift

_FEW_BYTES = 2**12
_ZEROS = bytes(2**21)  # Never written, so it takes next to no memory.


def _relu(z: Array, _: float = 0.0) -> Array:
    """NumPy compares with an array of zeros four times as fast as with one zero."""
    if _FEW_BYTES < z.nbytes <= len(_ZEROS) and z.flags.forc:
        np.maximum(z, np.ndarray(z.shape, z.dtype, _ZEROS, 0, z.strides), out=z)
    else:
        np.maximum(z, 0, out=z)
    return z


def _leaky_relu(z: Array, slope: Array | float) -> Array:
    negative = np.minimum(z, 0)
    negative *= slope
    _relu(z)
    z += negative
    return z


def _elu(z: Array, slope: float) -> Array:
    negative = np.minimum(z, 0)
    np.exp(negative, out=negative)
    negative -= 1
    negative *= slope
    _relu(z)
    z += negative
    return z


def _one_plus_decay(z: Array, out: Array | None) -> Array:
    """1 + exp(-z). Where this overflows, dividing by it gives the right limit, zero."""
    result: Array = np.negative(z, out=out)
    np.exp(result, out=result)
    result += 1
    return result


def _softmax(z: Array, _: float) -> Array:
    z -= z.max(axis=-1, keepdims=True)
    np.exp(z, out=z)
    z /= z.sum(axis=-1, keepdims=True)
    return z


def _log_softmax(z: Array, _: float) -> Array:
    z -= z.max(axis=-1, keepdims=True)
    z -= np.log(np.exp(z).sum(axis=-1, keepdims=True))
    return z


def _softplus(z: Array) -> Array:
    softened: Array = np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
    return softened


def _gelu_tanh(z: Array, _: float) -> Array:
    gate = np.tanh(0.7978845608028654 * (z + 0.044715 * z * z * z))
    z *= 0.5 + 0.5 * gate
    return z


IN_PLACE: dict[str, Callable[[Array, float], Array]] = {
    "identity": lambda z, _: z,
    "relu": _relu,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "silu": lambda z, _: np.divide(z, _one_plus_decay(z, None), out=z),
    "sigmoid": lambda z, _: np.divide(1, _one_plus_decay(z, z), out=z),
    "tanh": lambda z, _: np.tanh(z, out=z),
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "gelu": lambda z, _: np.multiply(z, normal_cdf(z), out=z),
    "gelu_tanh": _gelu_tanh,
    "selu": lambda z, _: np.multiply(_elu(z, 1.6732632423543772), 1.0507009873554805, out=z),
    "softplus": lambda z, _: np.positive(_softplus(z), out=z),
    "softsign": lambda z, _: np.divide(z, 1 + np.abs(z), out=z),
    "mish": lambda z, _: np.multiply(z, np.tanh(_softplus(z)), out=z),
    "hard_swish": lambda z, _: np.multiply(z, np.clip(z + 3, 0, 6) / 6, out=z),
    "relu6": lambda z, _: np.clip(z, 0, 6, out=z),
    "sin": lambda z, _: np.sin(z, out=z),
    "exp": lambda z, _: np.exp(z, out=z),
}


def _rms_norm(x: Array, epsilon: float) -> Array:
    normalized: Array = x / np.sqrt(_sum_of_squares(x) / x.shape[-1] + epsilon)
    return normalized


def _sum_of_squares(x: Array) -> Array:
    sums: Array = np.einsum("...i,...i->...", x, x)
    return sums[..., None]


# Each leaves its input as it was, and returns a new array.
_OPERATIONS: dict[str, Callable[[Array, Any], Array]] = {
    "dense": lambda x, layer: x @ layer.weights.T + layer.biases,
    "activation": lambda x, activation: activate(x.copy(), activation),
    "shift": lambda x, step: x + step.values,
    "scale": lambda x, step: x * step.values,
    "clip": lambda x, step: np.clip(x, step.low, step.high),
    "prelu": lambda x, step: _leaky_relu(x.copy(), step.slopes),
    "layer_norm": lambda x, norm: _rms_norm(x - x.mean(axis=-1, keepdims=True), norm.epsilon),
    "rms_norm": lambda x, norm: _rms_norm(x, norm.epsilon),
    "l2_norm": lambda x, norm: x / np.maximum(np.sqrt(_sum_of_squares(x)), norm.epsilon),
    "residual": lambda x, block: apply(x, block.shortcut) + apply(x, block.body),
}
KINDS = tuple(_OPERATIONS)


def activate(z: Array, activation: Activation) -> Array:
    """Overwrite ``z`` with its activation along the last axis, and return it."""
    return IN_PLACE[activation.name](z, activation.slope)


def apply(batch: Array, operations: Iterable[Operation]) -> Array:
    """Return the batch after the operations, leaving it as it was."""
    for operation in operations:
        batch = _OPERATIONS[operation.kind](batch, operation)
    return batch


def undo(values: Array, step: Shift | Scale) -> Array:
    """Return the inputs that a step turns into ``values``. Where it scales by zero, any will do."""
    inputs: Array = values - step.values if isinstance(step, Shift) else values / np.where(step.values, step.values, 1)
    return inputs


def run_stages(stages: Iterable[Stage], rows: Array) -> Iterator[tuple[Stage, Array, Array]]:
    """Yield each stage with the values that enter it and that leave it. Those that enter a sum are its body's."""
    slots = {0: rows}
    for stage in stages:
        before = slots[stage.sources[-1]]
        is_sum = isinstance(stage.operation, Residual)
        slots[stage.target] = slots[stage.sources[0]] + before if is_sum else apply(before, [stage.operation])
        yield stage, before, slots[stage.target]
