"""Kernels for large batches, with rows across the lanes.

A *tile* holds two vectors' worth of rows: first all their values of one feature, then of the next. So no lane is wasted
on a layer of any width, and nothing is ever summed across lanes. Activations treat a tile as one long row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

import flatnet
from flatnet_jit.code import BYTE, INT, Code, Operand, Pointer, Struct, Value, Variable
from flatnet_jit.dense import floor_for
from flatnet_jit.functions import PER_FEATURE
from flatnet_jit.machine import Machine
from flatnet_jit.primitives import PRIMITIVES, activate

_LIVE_PERCENT = 88  # Above this share of inputs that are not zero in a tile, listing them costs more than it saves.
_SAMPLED_INPUTS = 24
_AHEAD_BYTES = 32  # For each input. That is about what memory can deliver meanwhile.
_CHAINS = 8  # Independent sums that hide the latency of a multiply-add.

type ValueAt = Callable[[Operand], Value]


class Layer(Struct):
    FIELDS = (
        *("source", "target", "tiles", "inputs", "outputs", "relu"),
        *("weights", "first", "stop"),  # The neurons that one call computes, and where their weights start.
        "lists",  # For each tile, how many of its inputs are not all zero, and then which.
        *("ahead", "last_ahead"),  # The part of the next block's rows that is not yet on its way to the cache.
    )


def groups_for(m: Machine, outputs: int) -> list[tuple[int, range]]:
    """Divide neurons into groups that fit the registers, as evenly as can be. Return each size, with its neurons."""
    count = -(-2 * outputs // m.cpu.sums)  # Each neuron has two vectors of sums.
    size, larger = divmod(outputs, count)
    parts = (size + 1, range(larger * (size + 1))), (size, range(larger * (size + 1), outputs))
    return [(size, neurons) for size, neurons in parts if neurons]


def packed(m: Machine, layers: list[flatnet.Dense]) -> NDArray[Any]:
    """Each group has a line of biases, and then a line of weights for each input."""
    parts = []
    for layer in layers:
        lines = np.column_stack([layer.biases, layer.weights])
        for size, neurons in groups_for(m, layer.outputs):
            parts.append(lines[neurons.start : neurons.stop].reshape(-1, size, 1 + layer.inputs).swapaxes(1, 2).ravel())
    return np.concatenate(parts)


def multiply(code: Code, m: Machine, address: Value, *, size: int, is_listed: bool) -> None:
    """Keep the sums of ``size`` neurons in registers while a tile's inputs go by."""
    layer = Layer(code, address)
    inputs, outputs, first, stop, lists = layer.inputs, layer.outputs, layer.first, layer.stop, layer.lists
    source, target, weights = (m.reals(code, each) for each in (layer.source, layer.target, layer.weights))
    floor = floor_for(m, layer.relu.differs(0), m.tile)
    next_ahead, last_ahead = Variable(layer.ahead), layer.last_ahead
    with code.count(0, layer.tiles) as tile, code.count(first, stop, size) as neuron:
        given, group = source + tile * inputs * m.tile, weights + (neuron - first) * (inputs + 1)
        sums = [Variable(group[number].spread(m.tile)) for number in range(size)]
        ahead = code.pointer(next_ahead.value, BYTE)
        next_ahead.value = (next_ahead.value + inputs * _AHEAD_BYTES).at_most(last_ahead)

        def add(k: Value, totals: list[Variable]) -> None:
            x, line = given.vector(k * m.tile, m.tile), group + (k + 1) * size
            code.prefetch(ahead + k * _AHEAD_BYTES, cache=2)
            for number, total in enumerate(totals):
                total.value = x.times_plus(line[number].spread(m.tile), total.value)

        if is_listed:
            listed = code.pointer(lists, INT) + tile * (inputs + 1)
            with code.count(0, listed[0]) as place:
                add(listed[place + 1], sums)
        else:
            _in_turns(code, inputs, sums, add)
        results = target + (tile * outputs + neuron) * m.tile
        for number, total in enumerate(sums):
            results[number * m.tile] = total.value.at_least(floor)
    layer.set(ahead=next_ahead.value)


def _in_turns(code: Code, inputs: Value, sums: list[Variable], add: Callable[[Value, list[Variable]], None]) -> None:
    """Add every input. With few neurons, several sets of sums take turns, so that none waits for its last addition."""
    spares = [[Variable(each.value.like(0)) for each in sums] for _ in range(_CHAINS // (2 * len(sums)) - 1)]
    turns = 1 + len(spares)
    whole = inputs - inputs % turns
    with code.count(0, whole, turns) as k:
        for turn, totals in enumerate([sums, *spares]):
            add(k + turn, totals)
    if spares:
        with code.count(whole, inputs) as k:
            add(k, sums)
    for totals in spares:
        for total, spare in zip(sums, totals, strict=True):
            total.value += spare.value


def list_live(code: Code, m: Machine, address: Value) -> Value:
    """List the inputs that are not zero throughout each tile. Return zero instead if a sample has too many such."""
    layer = Layer(code, address)
    inputs, source, lists = layer.inputs, m.reals(code, layer.source), code.pointer(layer.lists, INT)

    def count_live(tile: Operand, spacing: Operand) -> Value:
        given, listed = source + inputs * m.tile * tile, lists + (inputs + 1) * tile
        count = Variable(code.integer(0))
        with code.count(0, inputs, spacing) as k:
            listed[count.value + 1] = k
            bits = given.vector(k * m.tile, m.tile).differs(0).convert("bitcast", ir.IntType(m.tile))
            count.value += bits.differs(0).convert("zext", INT)
        listed[0] = count.value
        return count.value

    spacing = inputs // _SAMPLED_INPUTS | 1  # An odd one does not keep to the same column of a picture.
    with code.when(count_live(0, spacing) * 100 > (inputs + spacing - 1) // spacing * _LIVE_PERCENT):
        code.give(0)
    with code.count(0, layer.tiles) as tile:
        count_live(tile, 1)
    return code.integer(1)


def step(
    code: Code, m: Machine, source: Value, target: Value, tiles: Value, width: Value, operands: Value, *, name: str
) -> None:
    """A pass with two operands for each feature. All the first ones come first."""
    given, results, constants = (m.reals(code, address) for address in (source, target, operands))
    with code.count(0, tiles) as tile, code.count(0, width) as feature:
        place, own = (tile * width + feature) * m.tile, (constants[feature], constants[width + feature])
        results[place] = PER_FEATURE[name](given.vector(place, m.tile), *(each.spread(m.tile) for each in own))


class _Loops(flatnet.RowLoops):
    """Passes over a tile's features. A number for each row is simply one more vector."""

    def __init__(self, code: Code, m: Machine, width: Value, results: Pointer) -> None:
        self._code, self._m, self._width, self._results = code, m, width, results
        self.primitives = {
            **PRIMITIVES,
            "constant": partial(code.constant, ir.VectorType(m.real, m.tile)),
            "exp": partial(activate, "exp"),
            **{name: partial(code.intrinsic, name) for name in ("log", "sqrt")},
        }

    def reduce(self, how: str, at: ValueAt) -> Value:
        total = Variable(self.primitives["constant"](-np.inf if how == "max" else 0))
        with self._code.count(0, self._width) as feature:
            x = at(feature)
            if how == "max":
                total.value = total.value.at_least(x)
            else:
                total.value = x.times_plus(x, total.value) if how == "squares" else total.value + x
        return total.value

    def per_value(self, total: Value) -> Value:
        one = self._code.constant(self._m.real, 1)
        return total * (one / self._width.convert("sitofp", self._m.real)).spread(self._m.tile)

    def spread(self, number: Value) -> Value:
        return number

    def keep_exp(self, at: ValueAt) -> ValueAt:
        self.store(lambda feature: activate("exp", at(feature)))
        return lambda feature: self._results.vector(feature * self._m.tile, self._m.tile)

    def store(self, at: ValueAt) -> None:
        with self._code.count(0, self._width) as feature:
            self._results[feature * self._m.tile] = at(feature)


def whole_rows(
    code: Code, m: Machine, source: Value, target: Value, tiles: Value, width: Value, operands: Value, *, name: str
) -> None:
    """Softmax or a normalisation. The operands of the latter are as in `functions.normalize`."""
    gains, padded = m.reals(code, operands), (width + (m.lanes - 1)) // m.lanes * m.lanes
    is_norm = name.endswith("norm")
    with code.count(0, tiles) as tile:
        given, results = (m.reals(code, address) + tile * width * m.tile for address in (source, target))
        loops, epsilon = _Loops(code, m, width, results), gains[padded * 2].spread(m.tile) if is_norm else None
        at = loops.spell(name, m.dtype, lambda feature: given.vector(feature * m.tile, m.tile), epsilon)
        if is_norm:
            loops.store(lambda k: at(k).times_plus(gains[k].spread(m.tile), gains[padded + k].spread(m.tile)))
        else:
            loops.store(at)
