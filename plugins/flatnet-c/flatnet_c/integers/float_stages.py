"""Stages in float32, in NumPy. Each follows the same formulas as the header's C, and so rounds alike."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import flatnet

type Floats = NDArray[np.float32]

_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "constant": np.float32,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: a * b + c,
    "neg": np.negative,
    "abs": np.abs,
    "min": lambda z, bound: np.where(z > bound, bound, z),
    "max": lambda z, bound: np.where(z < bound, bound, z),
    "where_negative": lambda z, negative, other: np.where(z < 0, negative, other),
    "power_of_two": lambda z: (z.view(np.uint32) << 23).view(np.float32),
    "rounded": lambda z: z,
}


def computed(operation: flatnet.Operation, x: Floats) -> Floats:
    """Any operation but a dense layer or a residual block."""
    result: Floats
    match operation:
        case flatnet.Shift():
            result = x + operation.values
        case flatnet.Scale():
            result = x * operation.values
        case flatnet.Clip():
            result = np.clip(x, operation.low, operation.high)
        case flatnet.PRelu():
            result = np.where(x < 0, x * operation.slopes, x)
        case flatnet.Activation() if operation.is_elementwise:
            result = operation.spell(_PRIMITIVES, x.dtype, x, np.float32(operation.slope))
        case _:
            name = operation if isinstance(operation, flatnet.Activation) else operation.kind
            epsilon = np.float32(getattr(operation, "epsilon", 0))
            result = _Rows(x.shape[1]).spell(name, x.dtype, lambda _: x, epsilon)(None)
    return result.astype(np.float32, copy=False)


class _Rows(flatnet.RowLoops):
    """A value at a place is the whole batch. Sums go from left to right."""

    def __init__(self, width: int) -> None:
        self._width = np.float32(width)
        self.primitives = _PRIMITIVES | {
            "exp": lambda z: computed(flatnet.Activation("exp"), z),
            "log": lambda z: np.log(z.astype(np.float64)).astype(np.float32),
            "sqrt": np.sqrt,
        }

    def reduce(self, how: Literal["max", "sum", "squares"], at: Callable[[Any], Any]) -> Any:
        values = at(None)
        if how == "max":
            return values.max(axis=1, keepdims=True)
        return np.cumsum(values * values if how == "squares" else values, axis=1)[:, -1:]

    def per_value(self, total: Any) -> Any:
        return total / self._width

    def spread(self, number: Any) -> Any:
        return number


@np.errstate(all="ignore")
def inputs_of_layers(network: flatnet.Network, inputs: NDArray[Any]) -> list[NDArray[Any]]:
    """Return what each dense layer is given, without the rows that are not finite there."""
    slots, found = {0: inputs.astype(np.float32)}, []
    for stage in network.stages:
        operation, x = stage.operation, slots[stage.sources[-1]]
        if isinstance(operation, flatnet.Dense):
            found.append(x[np.isfinite(x).all(axis=1)].astype(np.float64))
            slots[stage.target] = x @ operation.weights.T + operation.biases
        elif isinstance(operation, flatnet.Residual):
            slots[stage.target] = slots[stage.sources[0]] + x
        else:
            slots[stage.target] = computed(operation, x)
    return found
