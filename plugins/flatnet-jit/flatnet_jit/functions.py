"""Everything but dense layers, as passes over a block of rows that is still in cache.

A pass may read and write up to one vector past the end of its values. The scratch buffers leave room for that.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain

from flatnet_jit.code import Code, Operand, Value, Variable
from flatnet_jit.machine import Machine
from flatnet_jit.primitives import activate

MOST_UNROLLED = 8

# Each takes the values and the pass's two operands. Any other elementwise pass is an activation, with its slope.
_PER_FEATURE: dict[str, Callable[[Value, Value, Value], Value]] = {
    "shift": lambda x, values, _: x + values,
    "scale": lambda x, values, _: x * values,
    "scale_and_shift": lambda x, factors, terms: x.times_plus(factors, terms),
    "clip": lambda x, low, high: x.at_least(low).at_most(high),
    "prelu": lambda x, slopes, _: activate("leaky_relu", x, slopes),
}


def elementwise(
    code: Code, m: Machine, source: Value, target: Value, count: Value, operands: Value, period: Value, *, name: str
) -> None:
    """Two operands of ``period`` values each repeat along the data."""
    given, results, constants = (m.reals(code, address) for address in (source, target, operands))
    if name in _PER_FEATURE:
        phase = Variable(code.integer(0))
        with code.count(0, count, m.lanes) as start:
            first, second = (constants.vector(phase.value + offset, m.lanes) for offset in (0, period))
            results[start] = _PER_FEATURE[name](given.vector(start, m.lanes), first, second)
            phase.value = (phase.value + m.lanes < period).choose(phase.value + m.lanes, 0)
        return
    # An activation is one long chain of dependent instructions. Several vectors at once keep the CPU busy meanwhile.
    at_once = m.lanes * m.cpu.registers // 4
    bulk = count - count % at_once
    for first_start, stop, lanes in ((code.integer(0), bulk, at_once), (bulk, count, m.lanes)):
        slope = constants[0].spread(lanes)
        with code.count(first_start, stop, lanes) as start:
            results[start] = activate(name, given.vector(start, lanes), slope)


def add(code: Code, m: Machine, first: Value, second: Value, target: Value, count: Value) -> None:
    ours, theirs, results = (m.reals(code, address) for address in (first, second, target))
    with code.count(0, count, m.lanes) as start:
        results[start] = ours.vector(start, m.lanes) + theirs.vector(start, m.lanes)


def softmax(
    code: Code, m: Machine, source: Value, target: Value, rows: Value, stride: Value, width: Value, *, log: bool
) -> None:
    """Rows go in order, since the last vector of one may spill into the next."""
    with code.count(0, rows) as row:
        sums, results = (m.reals(code, address) + row * stride for address in (source, target))

        def logits(start: Value) -> Value:
            return code.lanes_below(width - start, m.lanes).choose(sums.vector(start, m.lanes), -math.inf)

        largest, total = Variable(code.constant(m.vector, -math.inf)), Variable(code.constant(m.vector, 0))
        with code.count(0, width, m.lanes) as start:
            largest.value = largest.value.at_least(logits(start))
        top = largest.value.fold(Value.at_least)
        with code.count(0, width, m.lanes) as start:
            lowered = logits(start) - top
            power = activate("exp", lowered)
            total.value += power
            results[start] = lowered if log else power
        whole = total.value.fold()
        logarithm = code.intrinsic("log", whole.first_lane()).spread(m.lanes) if log else None
        with code.count(0, width, m.lanes) as start:
            stored = results.vector(start, m.lanes)
            results[start] = stored / whole if logarithm is None else stored - logarithm


def normalize(
    code: Code,
    m: Machine,
    source: Value,
    target: Value,
    rows: Value,
    stride: Value,
    width: Value,
    operands: Value,
    *,
    kind: str,
    unrolled: int | None,
) -> None:
    """Normalise each row, then apply a gain and an offset. The operands are those two, padded, and then epsilon.

    ``unrolled`` is the number of vectors in a row, if it is small. Rows go in order, as in `softmax`.
    """
    lanes, constants = m.lanes, m.reals(code, operands)
    last = (width - 1) // lanes * lanes
    is_real, offsets, epsilon = (
        code.lanes_below(width - last, lanes),
        constants + (last + lanes),
        constants[(last + lanes) * 2],
    )
    per_value = code.constant(m.real, 1) / width.convert("sitofp", m.real)

    def whole_vectors() -> Iterator[Operand]:
        """Where each vector but the last starts."""
        if unrolled is not None:
            yield from range(0, (unrolled - 1) * lanes, lanes)
        else:
            with code.count(0, last, lanes) as start:
                yield start

    with code.count(0, rows) as row:
        given, results = (m.reals(code, address) + row * stride for address in (source, target))
        mean = code.constant(m.vector, 0)

        def centred(start: Operand) -> Value:
            return given.vector(start, lanes) - mean if kind == "layer_norm" else given.vector(start, lanes)

        if kind == "layer_norm":
            total = Variable(is_real.choose(given.vector(last, lanes), 0))
            for start in whole_vectors():
                total.value += given.vector(start, lanes)
            mean = total.value.fold() * per_value.spread(lanes)
        tail = is_real.choose(centred(last), 0)
        squares = Variable(tail * tail)
        for start in whole_vectors():
            x = centred(start)
            squares.value = x.times_plus(x, squares.value)
        sum_of_squares = squares.value.fold().first_lane()
        if kind == "l2_norm":
            divisor = code.intrinsic("sqrt", sum_of_squares).at_least(epsilon)
        else:
            divisor = code.intrinsic("sqrt", sum_of_squares.times_plus(per_value, epsilon))
        factor = (divisor.like(1) / divisor).spread(lanes)
        for start in chain(whole_vectors(), [last]):
            gain, offset = constants.vector(start, lanes), offsets.vector(start, lanes)
            results[start] = (centred(start) * factor).times_plus(gain, offset)


def copy_rows(
    code: Code, m: Machine, source: Value, target: Value, rows: Value, stride: Value, width: Value, *, padding: bool
) -> None:
    """Copy rows that are at least a vector wide: from close-packed to ``stride`` apart if ``padding``, or else back."""
    with code.count(0, rows) as row:
        given = m.reals(code, source) + row * (width if padding else stride)
        results = m.reals(code, target) + row * (stride if padding else width)
        if padding:  # Whatever was left in the padding could be a denormal number, which is slow to compute with.
            with code.count(width // m.lanes * m.lanes, stride, m.lanes) as start:
                results[start] = code.constant(m.vector, 0)
        with code.count(0, width, m.lanes) as nominal:
            start = nominal.at_most(width - m.lanes)
            results[start] = given.vector(start, m.lanes)
