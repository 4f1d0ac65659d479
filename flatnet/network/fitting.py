"""Check that a sequence of operations makes a network, and give each the network's dtype and its own width."""

from collections.abc import Sequence

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, Array, DType, cast, read_only, require_finite
from flatnet.base.errors import ModelError
from flatnet.network.operations import Dense, Normalize, Operation, Residual, dense_layers
from flatnet.network.sizes import Sizes


def check_extent(operations: Sequence[Operation]) -> None:
    """Go level by level, so that neither deep nesting nor a block that is used over and over can run away."""
    level, count = list(operations), 0
    for _ in range(limits.RESIDUAL_DEPTH.most + 1):
        count += len(level)
        blocks = [operation for operation in level if isinstance(operation, Residual)]
        limits.OPERATIONS.check(count + sum(len(each.body) + len(each.shortcut) for each in blocks), "The network")
        if not blocks:
            break
        level = [operation for each in blocks for operation in (*each.shortcut, *each.body)]
    else:
        raise limits.RESIDUAL_DEPTH.exceeded("The network")
    layers = dense_layers(operations)
    if not layers:
        raise ModelError("A network needs at least one dense layer.")
    limits.LAYERS.check(len(layers), "The network")
    limits.PARAMETERS.check(sum(layer.weights.size + layer.outputs for layer in layers), "The network")


def fit_operations(operations: Sequence[Operation], dtype: DType) -> tuple[tuple[Operation, ...], Sizes]:
    """Return read-only copies, and the widths along the way: the input's, then each layer's, by one branch."""
    inputs = dense_layers(operations)[0].inputs
    fitted, widths = _Fitter(dtype).sequence(operations, inputs)
    return fitted, (inputs, *widths)


def fit_activation(activation: Activation, dtype: DType) -> Activation:
    if ":" not in activation:
        return activation
    return Activation(f"{activation.name}:{_held(activation.slope, dtype, f'The activation {activation}')!r}")


def _held(number: float, dtype: DType, subject: str) -> float:
    """Round a slope or an epsilon to the network's precision, like any other parameter, with the fewest digits."""
    return float(str(cast(np.array(number), dtype, subject)[()])) if dtype == FLOAT32 else number


class _Fitter:
    def __init__(self, dtype: DType) -> None:
        self.dtype, self.layers = dtype, 0

    def sequence(self, operations: Sequence[Operation], width: int) -> tuple[tuple[Operation, ...], list[int]]:
        fitted: list[Operation] = []
        widths = [width]
        for operation in operations:
            if isinstance(operation, Dense):
                fitted.append(self._dense(operation, widths[-1]))
                widths.append(operation.outputs)
            elif isinstance(operation, Residual):
                block, inner_widths = self._residual(operation, widths[-1])
                fitted.append(block)
                widths += inner_widths
            elif isinstance(operation, Activation):
                fitted.append(fit_activation(operation, self.dtype))
            elif isinstance(operation, Normalize):
                fitted.append(Normalize(operation.kind, _held(operation.epsilon, self.dtype, "An epsilon")))
            else:
                fitted.append(operation.fitted(widths[-1], self.dtype))
        return tuple(fitted), widths[1:]

    def _dense(self, layer: Dense, width: int) -> Dense:
        self.layers += 1
        subject = f"Layer {self.layers}"
        if layer.inputs != width:
            raise ModelError(f"{subject} takes {layer.inputs} inputs, but what comes before it gives {width}.")

        def owned(array: Array) -> Array:
            require_finite(array, subject)
            return read_only(cast(array, self.dtype, subject).copy())

        return Dense(owned(layer.weights), owned(layer.biases))

    def _residual(self, block: Residual, width: int) -> tuple[Residual, list[int]]:
        shortcut, shortcut_widths = self.sequence(block.shortcut, width)
        body, body_widths = self.sequence(block.body, width)
        given, needed = [width, *body_widths][-1], [width, *shortcut_widths][-1]
        if given != needed:
            raise ModelError(
                f"The residual block that ends with layer {self.layers} adds {given} values from its body to {needed} "
                "from its shortcut. A block that changes the width needs a dense layer in its shortcut."
            )
        return Residual(body, shortcut), body_widths or shortcut_widths
