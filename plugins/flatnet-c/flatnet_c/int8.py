"""Dense layers with 8-bit weights.

Each neuron has a scale of its own. Each layer rounds its inputs as it runs, in steps that follow the largest of them,
so no calibration data is needed.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.source import Source

_MOST_WEIGHT = 127
_MOST_LEVELS = 2**15 - 1
_PAIRS_IN_A_SUM = 128  # Pairs of inputs. Even with every weight at its largest, that leaves 256 levels.
_LEAST_LARGEST = 1e-30  # A row of smaller inputs is rounded as if it reached this, or its scale would overflow.
_UNEVEN = 4  # Inputs are scaled first if the weights of one are this many times those of another.

_ONE_SUM = "        ${p}_sums(w, pairs, count, sums);"
_SEVERAL_SUMS = f"""\
        const long most = {_PAIRS_IN_A_SUM};
        long done;
        for (done = 0; done < count; done += most)
            ${{p}}_sums(w + 2 * done, pairs + done, count - done < most ? count - done : most, sums);"""


class _Rounded(NamedTuple):
    """A layer's weights as whole numbers, with what one stands for in each neuron."""

    whole: NDArray[Any]
    scales: NDArray[Any]

    @classmethod
    def of(cls, layer: flatnet.Dense) -> _Rounded:
        weights = layer.weights.astype(np.float64)
        scales = (np.abs(weights).max(axis=1) / _MOST_WEIGHT).astype(np.float32)
        scales = np.maximum(scales, 256 * np.finfo(np.float32).tiny)
        return cls(np.rint(weights / scales[:, None]).astype(np.int64), scales)

    def halves(self) -> NDArray[Any]:
        """Pad to four neurons and four inputs, and put each two neurons' weights into one 16-bit number."""
        padded = np.pad(self.whole, [(0, -len(self.whole) % 4), (0, -self.whole.shape[1] % 4)])
        halves: NDArray[Any] = 256 * padded[::2] + padded[1::2]
        return halves

    def levels(self) -> int:
        """How large the rounded inputs may be, so that no sum passes 31 bits whatever they are."""
        # Both the sum over whole halves, and that sum less the one over their low bytes, must fit.
        sizes = np.abs(self.halves()) + _MOST_WEIGHT
        totals = np.add.reduceat(sizes, np.arange(0, sizes.shape[1], 2 * _PAIRS_IN_A_SUM), axis=1)
        return min(_MOST_LEVELS, (2**31 - 1) // int(totals.max()))

    def words(self) -> NDArray[Any]:
        """For each four neurons and each pair of inputs, a word for the first two neurons and one for the others."""
        halves = self.halves() & 0xFFFF
        words: NDArray[Any] = halves[:, ::2] | halves[:, 1::2] << 16
        return words.reshape(-1, 2, words.shape[1]).transpose(0, 2, 1).astype(np.uint32)


def evened(network: flatnet.Network) -> flatnet.Network:
    """Return the network in float32, with a scale before its first layer if its inputs have different units.

    A large input has small weights, which would all round to zero beside those of a small input.
    """
    network = network.astype("float32")
    first, *rest = network.inner_operations
    if isinstance(first, flatnet.Dense):
        sizes = np.abs(first.weights).max(axis=0).astype(np.float64)
        if sizes.max() > _UNEVEN * sizes.min(where=sizes > 0, initial=np.inf):
            factors = 2.0 ** np.rint(np.log2(np.maximum(sizes / sizes.max(), 2.0**-60)))
            layer = flatnet.Dense(first.weights / factors, first.biases)
            operations = [*network.input_steps, flatnet.Scale(factors), layer, *rest, *network.output_steps]
            network = network.with_operations(operations)
    return network.astype("float32")


def with_rounded_weights(network: flatnet.Network) -> flatnet.Network:
    """Return the network that the header computes, apart from the rounding of each layer's inputs."""
    return network.with_operations(flatnet.map_operations(evened(network).operations, _with_rounded_weights))


def _with_rounded_weights(operation: flatnet.Operation) -> list[flatnet.Operation]:
    if not isinstance(operation, flatnet.Dense):
        return [operation]
    whole, scales = _Rounded.of(operation)
    return [flatnet.Dense((whole * scales[:, None]).astype(np.float32), operation.biases)]


def _layers(network: flatnet.Network) -> list[flatnet.Dense]:
    return [stage.operation for stage in network.stages if isinstance(stage.operation, flatnet.Dense)]


def _pairs(layer: flatnet.Dense) -> int:
    return (layer.inputs + 3) // 4 * 2


def fewest_levels(network: flatnet.Network) -> int:
    return min(_Rounded.of(layer).levels() for layer in _layers(network))


def most_pairs(network: flatnet.Network) -> int:
    return max(map(_pairs, _layers(network)))


def define_kernels(source: Source, network: flatnet.Network) -> None:
    sums = _SEVERAL_SUMS if most_pairs(network) > _PAIRS_IN_A_SUM else _ONE_SUM
    source.include("int8", sums=source.fill(sums), least=source.literal(_LEAST_LARGEST))


def write_dense(source: Source, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> Iterator[str]:
    rounded, name = _Rounded.of(layer), f"{source.prefix}_layer{stage.layer}"
    scales = rounded.scales.copy()
    scales[::2] /= 256  # These neurons' weights are the high bytes.
    weights = source.table(name, rounded.words())
    reals = source.table(f"{name}_reals", np.column_stack([scales, layer.biases]))
    yield f"step = {source.prefix}_quantize({x}, {layer.inputs}, {source.literal(rounded.levels())}, pairs);"
    yield f"{source.prefix}_dense({weights}, {reals}, pairs, {_pairs(layer)}, step, {y}, {layer.outputs});"
