"""The operations that a network is a sequence of. Each has a ``kind``, by which backends and formats declare it."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from flatnet.activations.activation import Activation
from flatnet.base.arrays import Array, as_floats, require_finite
from flatnet.base.errors import ModelError, unknown_name
from flatnet.base.wording import excerpt
from flatnet.network.steps import Clip, PerFeature, Scale, Shift

NORMALIZATIONS = ("layer_norm", "rms_norm", "l2_norm")


@dataclass(frozen=True, init=False, eq=False)
class Dense:
    """``weights @ x + biases``, with ``weights`` shaped outputs x inputs. A network takes its own copy of both."""

    kind: ClassVar[str] = "dense"
    weights: Array
    biases: Array

    def __init__(self, weights: ArrayLike, biases: ArrayLike | None = None) -> None:
        matrix = as_floats(weights, "A dense layer")
        vector = np.zeros(matrix.shape[:1], matrix.dtype) if biases is None else as_floats(biases, "A dense layer")
        if matrix.ndim != 2 or not matrix.size or vector.shape != matrix.shape[:1]:
            raise ModelError(
                f"A dense layer has weights of shape {matrix.shape} and biases of shape {vector.shape}, "
                "but (outputs, inputs) and (outputs,) were expected."
            )
        vars(self).update(weights=matrix, biases=vector)

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.biases)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Dense):
            return NotImplemented
        return np.array_equal(self.weights, other.weights) and np.array_equal(self.biases, other.biases)

    def __hash__(self) -> int:
        return hash(self.weights.shape)

    def __repr__(self) -> str:
        return f"<Dense {self.inputs} to {self.outputs}>"


class PRelu(PerFeature):
    """A leaky ReLU with a slope for each feature."""

    kind = "prelu"

    def __init__(self, slopes: ArrayLike) -> None:
        super().__init__(slopes)
        require_finite(self.slopes, "A prelu step")

    @property
    def slopes(self) -> Array:
        return self.operands[0]


@dataclass(frozen=True)
class Normalize:
    """Divide each row by one of its own statistics. Any gain and offset are a `Scale` and a `Shift` after it.

    - ``layer_norm`` is ``(x - mean) / sqrt(variance + epsilon)``, with the variance over n.
    - ``rms_norm`` is ``x / sqrt(mean(x**2) + epsilon)``.
    - ``l2_norm`` is ``x / max(length, epsilon)``.
    """

    kind: str
    epsilon: float

    def __post_init__(self) -> None:
        if self.kind not in NORMALIZATIONS:
            raise unknown_name("normalization", self.kind, NORMALIZATIONS)
        is_number = isinstance(self.epsilon, Real) and not isinstance(self.epsilon, bool)
        if not is_number or not 0 <= self.epsilon < 1e30:
            raise ModelError(f"The epsilon of {self.kind} is {excerpt(self.epsilon)}, but must be from 0 to 1e30.")
        vars(self).update(epsilon=math.fabs(self.epsilon))


@dataclass(frozen=True, init=False)
class Residual:
    """``shortcut(x) + body(x)``. An empty shortcut is x itself."""

    kind: ClassVar[str] = "residual"
    body: tuple[Operation, ...]
    shortcut: tuple[Operation, ...]

    def __init__(self, body: Iterable[Operation | str], shortcut: Iterable[Operation | str] = ()) -> None:
        vars(self).update(body=as_operations(body), shortcut=as_operations(shortcut))
        if not self.body:
            raise ModelError("A residual block needs at least one operation in its body.")


Operation = Dense | Activation | Shift | Scale | Clip | PRelu | Normalize | Residual

KINDS = ("dense", "activation", "shift", "scale", "clip", "prelu", *NORMALIZATIONS, "residual")


def as_operations(given: Iterable[Operation | str]) -> tuple[Operation, ...]:
    """Take activations by name too, and leave out the identity."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"Expected a list of operations, but got {excerpt(given)}.")
    operations = [Activation(each) if isinstance(each, str) else each for each in given]
    for operation in operations:
        if not isinstance(operation, Operation):
            raise ModelError(
                "An operation must be a Dense, an activation, a Shift, a Scale, a Clip, a PRelu, a Normalize "
                f"or a Residual, not {excerpt(operation)}."
            )
    return tuple(operation for operation in operations if operation != "identity")


def walk(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Yield every operation at any depth, in the order they finish: a block's shortcut, its body, then the block."""
    for operation in operations:
        if isinstance(operation, Residual):
            yield from walk(operation.shortcut)
            yield from walk(operation.body)
        yield operation


def map_operations(
    operations: Iterable[Operation], change: Callable[[Operation], Iterable[Operation]]
) -> list[Operation]:
    """Replace each operation, at any depth, with those that ``change`` gives for it. Residual blocks stay."""
    changed: list[Operation] = []
    for operation in operations:
        if isinstance(operation, Residual):
            shortcut = map_operations(operation.shortcut, change)
            changed.append(Residual(map_operations(operation.body, change), shortcut))
        else:
            changed += change(operation)
    return changed


def dense_layers(operations: Iterable[Operation]) -> list[Dense]:
    """Layers are numbered from 1 in this order."""
    return [operation for operation in walk(operations) if isinstance(operation, Dense)]


def name_of(operation: Operation) -> str:
    return operation if isinstance(operation, Activation) else operation.kind
