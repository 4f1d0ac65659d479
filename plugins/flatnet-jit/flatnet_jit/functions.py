"""Everything but dense layers, as passes over a block of rows that is still in cache.

A pass may read and write up to one vector past the end of its values. The scratch buffers leave room for that.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import flatnet
from flatnet_jit.code import Code, Operand, Pointer, Value, Variable
from flatnet_jit.machine import Machine
from flatnet_jit.primitives import PRIMITIVES, activate

MOST_UNROLLED = 8

type ValueAt = Callable[[Operand], Value]

# Each takes the values and the pass's two operands. Any other elementwise pass is an activation, with its slope.
PER_FEATURE: dict[str, Callable[[Value, Value, Value], Value]] = {
    "shift": lambda x, values, _: x + values,
    "scale": lambda x, values, _: x * values,
    "scale_and_shift": lambda x, factors, terms: x.times_plus(factors, terms),
    "shift_and_scale": lambda x, terms, factors: (x + terms) * factors,
    "clip": lambda x, low, high: x.at_least(low).at_most(high),
    "prelu": lambda x, slopes, _: activate("leaky_relu", x, slopes),
}


def elementwise(
    code: Code, m: Machine, source: Value, target: Value, count: Value, operands: Value, period: Value, *, name: str
) -> None:
    """Two operands of ``period`` values each repeat along the data."""
    given, results, constants = (m.reals(code, address) for address in (source, target, operands))
    if name in PER_FEATURE:
        phase = Variable(code.integer(0))
        with code.count(0, count, m.lanes) as start:
            first, second = (constants.vector(phase.value + offset, m.lanes) for offset in (0, period))
            results[start] = PER_FEATURE[name](given.vector(start, m.lanes), first, second)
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


class _Loops(flatnet.RowLoops):
    """Passes over one row, a vector at a time. Lanes of the last vector that lie past the row take no part."""

    def __init__(self, code: Code, m: Machine, width: Value, unrolled: int | None = None) -> None:
        """``unrolled`` is the number of vectors in a row, if it is small."""
        self._code, self._m, self._unrolled = code, m, unrolled
        self.last = (width - 1) // m.lanes * m.lanes
        self._is_real = code.lanes_below(width - self.last, m.lanes)
        self._per_value = code.constant(m.real, 1) / width.convert("sitofp", m.real)
        self.results: Pointer
        self._unstored: ValueAt | None = None
        self.primitives = {
            **PRIMITIVES,
            "constant": partial(code.constant, m.real),
            "exp": partial(activate, "exp"),
            **{name: partial(code.intrinsic, name) for name in ("log", "sqrt")},
        }

    def whole_vectors(self) -> Iterator[Operand]:
        """Where each vector but the last starts."""
        if self._unrolled is not None:
            yield from range(0, (self._unrolled - 1) * self._m.lanes, self._m.lanes)
        else:
            with self._code.count(0, self.last, self._m.lanes) as start:
                yield start

    def reduce(self, how: str, at: ValueAt) -> Value:
        at, self._unstored = self._unstored or at, None
        tail = self._is_real.choose(at(self.last), -math.inf if how == "max" else 0)
        combine = Value.at_least if how == "max" else operator.add
        total = Variable(tail * tail if how == "squares" else tail)
        for start in self.whole_vectors():
            x = at(start)
            total.value = x.times_plus(x, total.value) if how == "squares" else combine(total.value, x)
        return total.value.fold(combine).first_lane()

    def per_value(self, total: Value) -> Value:
        return total * self._per_value

    def spread(self, number: Value) -> Value:
        return number.spread(self._m.lanes)

    def keep_exp(self, at: ValueAt) -> ValueAt:
        """The next reduction computes the powers, and stores them as it goes."""

        def stored(start: Operand) -> Value:
            self.results[start] = power = activate("exp", at(start))
            return power

        self._unstored = stored
        return lambda start: self.results.vector(start, self._m.lanes)


def softmax(
    code: Code, m: Machine, source: Value, target: Value, rows: Value, stride: Value, width: Value, *, log: bool
) -> None:
    """Rows go in order, since the last vector of one may spill into the next."""
    loops = _Loops(code, m, width)
    with code.count(0, rows) as row:
        sums, loops.results = (m.reals(code, address) + row * stride for address in (source, target))
        at = loops.spell("log_softmax" if log else "softmax", m.dtype, lambda start: sums.vector(start, m.lanes))
        with code.count(0, width, m.lanes) as start:
            loops.results[start] = at(start)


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

    Rows go in order, as in `softmax`.
    """
    lanes, gains, loops = m.lanes, m.reals(code, operands), _Loops(code, m, width, unrolled)
    offsets, epsilon = gains + (loops.last + lanes), gains[(loops.last + lanes) * 2]
    with code.count(0, rows) as row:
        given, results = (m.reals(code, address) + row * stride for address in (source, target))
        at = loops.spell(kind, m.dtype, lambda start: given.vector(start, lanes), epsilon)
        for start in chain(loops.whole_vectors(), [loops.last]):
            results[start] = at(start).times_plus(gains.vector(start, lanes), offsets.vector(start, lanes))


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
