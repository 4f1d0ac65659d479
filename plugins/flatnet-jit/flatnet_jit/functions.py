"""Activations and steps, as passes over a block of rows that is still in cache."""

import math
from collections.abc import Callable

import numpy as np
from llvmlite import ir

from flatnet_jit.code import INT32, Code, Value, Variable
from flatnet_jit.machine import Machine


def _reduced(m: Machine, x: Value, factor: float, lowest: float, highest: float) -> tuple[Value, Value]:
    """Return ``2**n`` and ``2**r - 1``, where ``exp(factor * x)`` is ``2**(n + r)`` held between two powers of two."""
    info, scale = np.finfo(m.dtype), factor / math.log(2)
    low, high = sorted((lowest / scale, highest / scale))
    x = x.at_least(low).at_most(high)
    # Adding this rounds to an integer, and leaves the exponent's bit pattern in the last places.
    magic = 1.5 * 2.0**info.nmant + info.maxexp - 1
    shifted = x.times_plus(scale, magic)
    exponent = shifted.convert("bitcast", ir.VectorType(ir.IntType(info.bits), x.type.count)) << info.nmant
    r = x.times_plus(scale, shifted.like(magic) - shifted)
    *terms, last = (math.log(2) ** term / math.factorial(term) for term in range(1, 7 if info.bits == 32 else 13))
    series = r.like(last)
    for term in reversed(terms):
        series = series.times_plus(r, term)
    return exponent.convert("bitcast", x.type), series * r


def _exp(m: Machine, x: Value, factor: float = 1) -> Value:
    top = np.finfo(m.dtype).maxexp
    power, rest = _reduced(m, x, factor, 1 - top, top)  # At these ends the power is exactly zero and infinity.
    return power * (rest + 1)


def _expm1(m: Machine, x: Value, factor: float, highest: float) -> Value:
    power, rest = _reduced(m, x, factor, -60, highest)
    return power.times_plus(rest, power - 1)


def _tanh(m: Machine, z: Value) -> Value:
    grown = _expm1(m, z, 2, 60)
    return grown / (grown + 2)


# Each takes the values and the pass's two operands: a slope, or a step's constants. ReLU is part of the dense kernels.
ELEMENTWISE: dict[str, Callable[[Machine, Value, Value, Value], Value]] = {
    "leaky_relu": lambda m, z, slope, _: (z < 0).choose(z * slope, z),
    "elu": lambda m, z, slope, _: _expm1(m, z, 1, 0).times_plus(slope, z.at_least(0)),
    "silu": lambda m, z, *_: z / (_exp(m, z, -1) + 1),
    "sigmoid": lambda m, z, *_: z.like(1) / (_exp(m, z, -1) + 1),
    "tanh": lambda m, z, *_: _tanh(m, z),
    "shift": lambda m, x, values, _: x + values,
    "scale": lambda m, x, values, _: x * values,
    "clip": lambda m, x, low, high: x.at_least(low).at_most(high),
}


def elementwise(
    code: Code, m: Machine, values: Value, count: Value, operands: Value, period: Value, *, name: str
) -> None:
    """Work in place, up to a vector past the end. Two operands of ``period`` values each repeat along the data."""
    data, constants, lanes = m.reals(code, values), m.reals(code, operands), m.lanes
    phase = Variable(code.integer(0))
    with code.count(0, count, lanes) as start:
        first, second = (constants.vector(phase.value + offset, lanes) for offset in (0, period))
        data[start] = ELEMENTWISE[name](m, data.vector(start, lanes), first, second)
        phase.value = (phase.value + lanes < period).choose(phase.value + lanes, 0)


def softmax(
    code: Code, m: Machine, source: Value, target: Value, rows: Value, stride: Value, width: Value, *, log: bool
) -> None:
    """Rows go in order, since the last vector of one may spill into the next."""
    lane_numbers = code.vector([code.constant(INT32, lane) for lane in range(m.lanes)], m.lanes)
    with code.count(0, rows) as row:
        sums, results = (m.reals(code, address) + row * stride for address in (source, target))

        def logits(start: Value) -> Value:
            is_real = lane_numbers < (width - start).convert("trunc", INT32).spread(m.lanes)
            return is_real.choose(sums.vector(start, m.lanes), -math.inf)

        largest, total = Variable(code.constant(m.vector, -math.inf)), Variable(code.constant(m.vector, 0))
        with code.count(0, width, m.lanes) as start:
            largest.value = largest.value.at_least(logits(start))
        top = largest.value.fold(Value.at_least)
        with code.count(0, width, m.lanes) as start:
            lowered = logits(start) - top
            share = _exp(m, lowered)
            total.value += share
            results[start] = lowered if log else share
        whole = total.value.fold()
        logarithm = code.intrinsic("log", whole.first_lane()).spread(m.lanes) if log else None
        with code.count(0, width, m.lanes) as start:
            stored = results.vector(start, m.lanes)
            results[start] = stored / whole if logarithm is None else stored - logarithm


def unpad(code: Code, m: Machine, source: Value, target: Value, rows: Value, stride: Value, width: Value) -> None:
    """Copy padded rows, at least a vector wide, to close-packed ones."""
    with code.count(0, rows) as row:
        padded, packed = m.reals(code, source) + row * stride, m.reals(code, target) + row * width
        with code.count(0, width, m.lanes) as nominal:
            start = nominal.at_most(width - m.lanes)
            packed[start] = padded.vector(start, m.lanes)
