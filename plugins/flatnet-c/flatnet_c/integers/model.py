"""An integer header's arithmetic in NumPy, to the last bit. Each function is the twin of one in the templates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.integers import float_stages
from flatnet_c.integers.float_stages import Floats
from flatnet_c.integers.layers import TERM_BITS, IntegerLayer, Wholes

_NOT_FINITE = 2**28  # The exponent of a row that held NaN or an infinity. Any above half of this means the same.
_FIXED = -26  # The exponent at which bounded activations take their inputs.
_SIX = 6 << -_FIXED
TANH_TABLE = np.rint(np.tanh(np.arange(6 * 64 + 2) / 64) * 2**16).clip(0, 2**16 - 1).astype(np.uint16)
HALVING_TABLE = np.rint(2 ** (15 - np.arange(65) / 64)).astype(np.uint16)


def slopes_of(operation: flatnet.Operation) -> Wholes | None:
    """Return those of a leaky ReLU or a PReLU in 32,768ths, if they are small enough for that."""
    if isinstance(operation, flatnet.PRelu):
        slopes = operation.slopes
    elif isinstance(operation, flatnet.Activation) and operation.name == "leaky_relu":
        slopes = np.array([operation.slope])
    else:
        return None
    return np.rint(slopes * 2**15).astype(np.int64) if np.abs(slopes).max() <= 1 else None


def is_in_integers(operation: flatnet.Operation) -> bool:
    if isinstance(operation, flatnet.Activation) and operation.name in _ACTIVATIONS:
        return True
    return isinstance(operation, flatnet.Dense | flatnet.Residual) or slopes_of(operation) is not None


class _Block(NamedTuple):
    """A batch in which each row stands for its values times two to the power of its exponent."""

    values: Wholes
    exponents: Wholes
    """A column."""


class ExactModel(NamedTuple):
    network: flatnet.Network
    """In float32. Its dense layers give only their places."""
    layers: list[IntegerLayer]

    @np.errstate(all="ignore")
    def forward(self, inputs: NDArray[Any], disturbed: Callable[[Floats], Floats] = lambda x: x) -> Floats:
        """``inputs`` come after any encoder. ``disturbed`` changes each computed float that becomes an integer."""
        slots: dict[int, _Block | Floats] = {0: inputs.astype(np.float32)}

        def block(slot: int) -> _Block:
            held = slots[slot]
            if isinstance(held, _Block):
                return held
            return _from_floats(disturbed(held) if slot or self.network.encoder else held)

        def floats(slot: int) -> Floats:
            held = slots[slot]
            return _to_floats(held) if isinstance(held, _Block) else held

        for stage in self.network.stages:
            if is_in_integers(stage.operation):
                slots[stage.target] = self._in_integers(stage, *map(block, stage.sources))
            else:
                slots[stage.target] = float_stages.computed(stage.operation, floats(stage.sources[-1]))
        return floats(self.network.stages[-1].target)

    def _in_integers(self, stage: flatnet.Stage, *blocks: _Block) -> _Block:
        operation = stage.operation
        if isinstance(operation, flatnet.Dense):
            return _dense(self.layers[stage.layer - 1], *blocks)
        if isinstance(operation, flatnet.Residual):
            return _added(*blocks)
        if (slopes := slopes_of(operation)) is not None:
            return _sloped(slopes, *blocks)
        assert isinstance(operation, flatnet.Activation)
        return _ACTIVATIONS[operation.name](*blocks)


def _from_floats(x: Floats) -> _Block:
    """The largest value gets 30 bits. Those too small to be normal floats count as zero."""
    powers = (x.view(np.uint32).astype(np.int64) >> 23) & 0xFF
    top = np.maximum(powers.max(axis=1, keepdims=True), 30)
    values = np.trunc(np.ldexp(np.where((powers > 0) & (top < 255), x, 0).astype(np.float64), 156 - top))
    return _Block(values.astype(np.int64), np.where(top == 255, _NOT_FINITE, top - 156))


def _to_floats(x: _Block) -> Floats:
    values = np.ldexp(x.values.astype(np.float32).astype(np.float64), x.exponents.clip(-500, 500))
    values = np.where(np.abs(values) < np.finfo(np.float32).tiny, 0, values)
    return np.where(x.exponents > _NOT_FINITE // 2, np.nan, values).astype(np.float32)


def _largest(values: Wholes) -> Wholes:
    """The size of a negative number counts as one less, which is quicker."""
    largest: Wholes = (values ^ (values >> 63)).max(axis=1, keepdims=True)
    return largest


def _bit_lengths(numbers: Wholes) -> Wholes:
    return np.frexp(numbers)[1].astype(np.int64)


def _dense(layer: IntegerLayer, x: _Block) -> _Block:
    largest = _largest(x.values)
    shift = _bit_lengths(largest // layer.levels)
    inputs = (x.values + (1 << shift >> 1)) >> shift
    sums = (inputs.astype(np.float64) @ layer.weights.T.astype(np.float64)).astype(np.int64)  # All below 2**53.
    is_zero = (largest == 0) & (x.exponents <= _NOT_FINITE // 2)
    of_sums = np.where(is_zero, -1000, x.exponents) + shift + layer.weight_exponent
    exponents = np.maximum(of_sums + layer.least_shift, layer.bias_exponent + 31 - TERM_BITS)
    if layer.bits == 8:
        scaled = (sums >> np.minimum(exponents - of_sums, 31)) * layer.scales
    else:
        scaled = sums >> np.minimum(np.minimum(exponents - of_sums, 63) + layer.scales, 63)
    return _Block(scaled + (layer.words >> np.minimum(exponents - layer.bias_exponent, 31)), exponents)


def _shifted(values: Wholes, left: Wholes) -> Wholes:
    shifted: Wholes = values << left.clip(0, 30) >> (-left).clip(0, 31)
    return shifted


def _added(a: _Block, b: _Block) -> _Block:
    exponents = np.maximum(*(each.exponents + _bit_lengths(_largest(each.values)) for each in (a, b))) - TERM_BITS
    return _Block(_shifted(a.values, a.exponents - exponents) + _shifted(b.values, b.exponents - exponents), exponents)


def _sloped(slopes: Wholes, x: _Block) -> _Block:
    return _Block(np.where(x.values < 0, (x.values * slopes) >> 15, x.values), x.exponents)


def _relu(x: _Block) -> _Block:
    return _Block(np.maximum(x.values, 0), x.exponents)


def _sizes_up_to_six(x: _Block) -> Wholes:
    return np.minimum(_shifted(np.abs(x.values), x.exponents - _FIXED), _SIX)


def _with_exponent(values: Wholes, exponent: int, x: _Block) -> _Block:
    return _Block(values, np.where(x.exponents > _NOT_FINITE // 2, x.exponents, exponent))


def _relu6(x: _Block) -> _Block:
    return _with_exponent(_sizes_up_to_six(_relu(x)), _FIXED, x)


def _tanh(x: _Block) -> _Block:
    sizes = _sizes_up_to_six(x)
    places, fractions = np.divmod(sizes, 2**20)
    below, above = (TANH_TABLE[places + step].astype(np.int64) for step in (0, 1))
    results = np.where(sizes == _SIX, 2**28, (below << 12) + ((above - below) * fractions >> 8))
    return _with_exponent(np.sign(x.values) * results, -28, x)


def _sigmoid(x: _Block) -> _Block:
    rises = _tanh(_Block(x.values, x.exponents - 1)).values
    sizes = _sizes_up_to_six(_Block(x.values, x.exponents - 2))
    halvings, fractions = np.divmod(sizes * 23637 >> 14, 2**24)
    above, below = (HALVING_TABLE[(fractions >> 18) + step].astype(np.int64) for step in (0, 1))
    powers = above - ((above - below) * (fractions % 2**18) >> 18)
    tails = powers * ((2**28 - rises) >> 14) >> np.minimum(halvings + 1, 31)
    return _with_exponent(np.where((x.values < 0) & (sizes > 2 << 24), tails, 2**28 + rises), -29, x)


_ACTIVATIONS: dict[str, Callable[[_Block], _Block]] = {
    "identity": lambda x: x,
    "relu": _relu,
    "relu6": _relu6,
    "tanh": _tanh,
    "sigmoid": _sigmoid,
}
