"""The activations and steps in NumPy. Callers silence floating-point warnings."""

from collections.abc import Callable, Iterable

import numpy as np

from flatnet.core.activations import Activation
from flatnet.core.arrays import Array
from flatnet.core.steps import Scale, Shift, Step


def _leaky_relu(z: Array, slope: float) -> Array:
    negative = np.minimum(z, 0)
    negative *= slope
    np.maximum(z, 0, out=z)
    z += negative
    return z


def _elu(z: Array, slope: float) -> Array:
    negative = np.minimum(z, 0)
    np.exp(negative, out=negative)
    negative -= 1
    negative *= slope
    np.maximum(z, 0, out=z)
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


IN_PLACE: dict[str, Callable[[Array, float], Array]] = {
    "identity": lambda z, _: z,
    "relu": lambda z, _: np.maximum(z, 0, out=z),
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "silu": lambda z, _: np.divide(z, _one_plus_decay(z, None), out=z),
    "sigmoid": lambda z, _: np.divide(1, _one_plus_decay(z, z), out=z),
    "tanh": lambda z, _: np.tanh(z, out=z),
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}

_STEPS: dict[str, Callable[..., Array]] = {"shift": np.add, "scale": np.multiply, "clip": np.clip}


def activate(z: Array, activation: Activation) -> Array:
    """Overwrite ``z`` with its activation along the last axis, and return it."""
    return IN_PLACE[activation.name](z, activation.slope)


def apply_steps(batch: Array, steps: Iterable[Step]) -> Array:
    """Return the batch after the steps, leaving it as it was."""
    for step in steps:
        batch = _STEPS[step.kind](batch, *step.operands)
    return batch


def undo(values: Array, step: Shift | Scale) -> Array:
    """Return the inputs that a step turns into ``values``. Where it scales by zero, any will do."""
    inputs: Array = values - step.values if isinstance(step, Shift) else values / np.where(step.values, step.values, 1)
    return inputs
