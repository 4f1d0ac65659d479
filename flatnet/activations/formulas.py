"""A small language in which each elementwise function is written once, for ONNX, C and machine code.

A target gives a table of *primitives*: functions that take and return its own kind of value. It must have

    constant(number), add, sub, mul, div, neg, abs, min, max, where_negative(x, if_so, if_not)

where ``min`` and ``max`` keep a NaN in their first operand. It may have ``fma``, ``exp``, ``expm1``, ``log1p``,
``tanh``, ``erf`` and ``sin``. Any of these that it lacks is computed here. For ``exp`` and ``expm1``, that needs
``power_of_two(x)``, which shifts the bits of x left by the width of the mantissa. A target whose compiler may
reorder arithmetic also gives ``rounded(x)``, which is x, but hidden from that compiler.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flatnet.base.arrays import FLOAT32, DType
from flatnet.base.errors import UnsupportedError

type Primitives = Mapping[str, Callable[..., Any]]
type Operand = Expression | float

# -log(erfc(a)) / a, as polynomials in a up to the limit. They are minimax fits, weighted by their effect on erf.
_ERF_32 = (
    *(1.1283792325707824, 0.6366148106269077, 0.10283096464336852, -0.01937798217931161, 0.0002920295569603354),
    *(0.001186533679246345, -0.00035741140654096194, 3.7459275727688337e-05),
)
_ERF_64 = (
    *(1.1283791670955121, 0.6366197723677164, 0.1027726032943526, -0.019128446840903875, -0.00020919659844751117),
    *(0.0016962198021001768, -0.0005901883168770793, 2.608518716198055e-05, 6.399360681565993e-05),
    *(-2.881718323019371e-05, 2.1344863847200748e-06, 4.234749695642802e-06, -2.961439876993052e-06),
    *(1.1858494238552282e-06, -3.3771864421510813e-07, 7.17738900858853e-08, -1.1401298546870371e-08),
    *(1.3197037366146393e-09, -1.052870332750643e-10, 5.175356883370206e-12, -1.1800255327076987e-13),
)
_ERF_LIMIT_32, _ERF_LIMIT_64 = 4.5, 6.5  # From here on, erf rounds to 1.
_PI_BEYOND_FLOAT64 = 1.2246467991473532e-16


def _operator(name: str, *, swapped: bool = False) -> Callable[[Expression, Operand], Expression]:
    def method(self: Expression, other: Operand) -> Expression:
        return self.apply(name, other, self) if swapped else self.apply(name, self, other)

    return method


@dataclass(frozen=True, eq=False)
class Expression:
    """One of a target's values. Arithmetic on it calls the target's primitives."""

    value: Any
    primitives: Primitives
    dtype: DType

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)

    def __neg__(self) -> Expression:
        return self.apply("neg", self)

    def __abs__(self) -> Expression:
        return self.apply("abs", self)

    def apply(self, name: str, *operands: Operand) -> Expression:
        if name not in self.primitives:
            raise UnsupportedError(f"This target has no primitive {name}.")
        values = [
            each.value if isinstance(each, Expression) else self.primitives["constant"](float(each))
            for each in operands
        ]
        return Expression(self.primitives[name](*values), self.primitives, self.dtype)


def minimum(x: Expression, bound: Operand) -> Expression:
    return x.apply("min", x, bound)


def maximum(x: Expression, bound: Operand) -> Expression:
    return x.apply("max", x, bound)


def where_negative(x: Expression, if_so: Operand, if_not: Operand) -> Expression:
    return x.apply("where_negative", x, if_so, if_not)


def fma(x: Expression, factor: Operand, term: Operand) -> Expression:
    return x.apply("fma", x, factor, term) if "fma" in x.primitives else x * factor + term


def exp(x: Expression, factor: float = 1) -> Expression:
    """``exp(factor * x)``"""
    if "exp" in x.primitives:
        return x.apply("exp", _times(x, factor))
    top = np.finfo(x.dtype).maxexp
    # At these ends the power of two is exactly zero and infinity.
    low, high = sorted(power * math.log(2) / factor for power in (1 - top, top))
    power, rest = _reduced(minimum(maximum(x, low), high), factor)
    return power * (rest + 1)


def expm1(x: Expression, highest: float, factor: float = 1) -> Expression:
    """``exp(factor * min(x, highest)) - 1``, for a positive factor."""
    if "expm1" in x.primitives:
        return x.apply("expm1", _times(minimum(x, highest), factor))
    power, rest = _reduced(minimum(maximum(x, -42 / factor), highest), factor)
    return fma(power, rest, power - 1)


def tanh(x: Expression) -> Expression:
    if "tanh" in x.primitives:
        return x.apply("tanh", x)
    grown = expm1(x, highest=21, factor=2)
    return grown / (grown + 2)


def log1p(x: Expression) -> Expression:
    """For x from 0 to 1 only."""
    if "log1p" in x.primitives:
        return x.apply("log1p", x)
    ratio = x / (x + 2)  # log(1 + x) is 2 * atanh of this, which is at most a third.
    return ratio * _polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(_by_dtype(x, 7, 16))])


def erf(x: Expression) -> Expression:
    if "erf" in x.primitives:
        return x.apply("erf", x)
    size = minimum(abs(x), _by_dtype(x, _ERF_LIMIT_32, _ERF_LIMIT_64))
    exponent = size * _polynomial(size, [-term for term in _by_dtype(x, _ERF_32, _ERF_64)])
    below_zero = expm1(exponent, highest=0)
    return where_negative(x, below_zero, -below_zero)


def sin(x: Expression) -> Expression:
    if "sin" in x.primitives:
        return x.apply("sin", x)
    pi = float(x.dtype.type(math.pi))
    rest_of_pi = math.pi - pi + _PI_BEYOND_FLOAT64
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    turns = _rounded(_rounded(fma(x, 0.5 / math.pi, rounder)) - rounder)
    angle = fma(turns, -2 * rest_of_pi, fma(turns, -2 * pi, x))
    angle = minimum(angle, pi - angle)  # Mirror the half turns onto the quarter turns around zero.
    angle = minimum(maximum(maximum(angle, -pi - angle), -pi / 2), pi / 2)  # The ends matter only for enormous x.
    series = [(-1) ** term / math.factorial(2 * term + 1) for term in range(_by_dtype(x, 7, 11))]
    return angle * _polynomial(angle * angle, series)


def _reduced(x: Expression, factor: float) -> tuple[Expression, Expression]:
    """Return ``2**n`` and ``2**r - 1``, where ``exp(factor * x)`` is ``2**(n + r)`` and n is a whole number."""
    info, scale = np.finfo(x.dtype), factor / math.log(2)
    # Adding this rounds to a whole number, and leaves the exponent's bit pattern in the last places.
    rounder = 1.5 * 2.0**info.nmant + info.maxexp - 1
    rounded = _rounded(fma(x, scale, rounder))
    r = fma(x, scale, _rounded(rounder - rounded))
    series = [math.log(2) ** term / math.factorial(term) for term in range(1, _by_dtype(x, 7, 13))]
    return x.apply("power_of_two", rounded), _polynomial(r, series) * r


def _rounded(x: Expression) -> Expression:
    return x.apply("rounded", x) if "rounded" in x.primitives else x


def _polynomial(x: Expression, coefficients: Sequence[float]) -> Expression:
    """The coefficients start with the constant one."""
    *lower, second, highest = coefficients
    total = fma(x, highest, second)
    for coefficient in reversed(lower):
        total = fma(total, x, coefficient)
    return total


def _times(x: Expression, factor: float) -> Expression:
    if factor == -1:
        return -x
    return x if factor == 1 else x * factor


def _by_dtype(x: Expression, in_float32: Any, in_float64: Any) -> Any:
    return in_float32 if x.dtype == FLOAT32 else in_float64
