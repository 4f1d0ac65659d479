"""Multiply formulas out, so that every way to order and bracket one function gives the same polynomial.

Whatever is not a sum or a product, such as ``Tanh(...)``, counts as one more variable, named after its arguments.
"""

from dataclasses import dataclass, field
from functools import cached_property

_MOST_TERMS, _LONGEST_SHAPE = 64, 20_000


class TooLargeError(Exception):
    """No function that flatnet knows is as large as this."""


@dataclass(frozen=True, order=True)
class _Variable:
    shape: str
    """Its text, with the numbers left out."""
    numbers: tuple[float, ...] = ()
    signed: Polynomial | None = field(default=None, compare=False)
    """What it is the absolute value of, if it is one."""


type _Monomial = tuple[tuple[_Variable, float], ...]
"""Variables in order, each with its power."""


class Polynomial:
    def __init__(self, terms: dict[_Monomial, float]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}
        if len(self.terms) > _MOST_TERMS:
            raise TooLargeError

    @cached_property
    def _ordered(self) -> list[tuple[str, tuple[float, ...], float]]:
        """For each term: its shape, the numbers within its variables, and its factor."""
        return sorted(
            (
                "*".join(f"{variable.shape}^{power:g}" for variable, power in monomial),
                tuple(number for variable, _ in monomial for number in variable.numbers),
                factor,
            )
            for monomial, factor in self.terms.items()
        )

    @cached_property
    def shape(self) -> str:
        return "+".join(shape for shape, _, _ in self._ordered)

    @property
    def factors(self) -> list[float]:
        return [factor for _, _, factor in self._ordered]

    def numbers(self, times: float = 1.0) -> list[float]:
        return [number for _, inner, factor in self._ordered for number in (*inner, factor * times)]


X = Polynomial({((_Variable("x"), 1.0),): 1.0})


def symbol(name: str) -> Polynomial:
    """A constant that is not one number, such as a gain for each feature."""
    return Polynomial({((_Variable(f"${name}"), 1.0),): 1.0})


def by_symbols(polynomial: Polynomial) -> dict[tuple[tuple[str, float], ...], Polynomial]:
    """Write a polynomial as a sum of parts, each times its own product of symbols with their powers."""
    parts: dict[tuple[tuple[str, float], ...], dict[_Monomial, float]] = {}
    for monomial, factor in polynomial.terms.items():
        symbols = tuple((each.shape[1:], power) for each, power in monomial if each.shape.startswith("$"))
        rest = tuple((each, power) for each, power in monomial if not each.shape.startswith("$"))
        parts.setdefault(symbols, {})[rest] = factor
    return {symbols: Polynomial(terms) for symbols, terms in parts.items()}


def combine(operator: str, *operands: Polynomial | float, count: int = 1) -> Polynomial:
    """Apply an ONNX operator. ``count`` is the number of values that a reduction takes."""
    first, *rest = (each if isinstance(each, Polynomial) else Polynomial({(): each}) for each in operands)
    match operator, rest:
        case "Identity", []:
            return first
        case "Add", [second]:
            terms = dict(first.terms)
            for monomial, factor in second.terms.items():
                terms[monomial] = terms.get(monomial, 0.0) + factor
            return Polynomial(terms)
        case "Neg", []:
            return combine("Mul", first, -1.0)
        case "Sub", [second]:
            return combine("Add", first, combine("Neg", second))
        case "Mul", [second]:
            return _product(first, second)
        case "Div", [second]:
            return _product(first, _power(second, -1.0))
        case "Reciprocal", []:
            return _power(first, -1.0)
        case "Sqrt", []:
            return _power(first, 0.5)
        case "Pow", [exponent] if exponent.terms.keys() == {()}:
            return _power(first, exponent.terms[()])
        case "Sigmoid", []:
            return combine("Div", 1.0, combine("Add", combine("Exp", combine("Neg", first)), 1.0))
        case "Softplus", []:
            return combine("Log", combine("Add", combine("Exp", first), 1.0))
        case "Relu", []:
            return combine("Max", first, 0.0)
        case (("Clip" | "clip"), [low, high]):
            return combine("Min", combine("Max", first, low), high)
        case "HardSigmoid", [slope, offset]:
            return combine("Clip", combine("Add", combine("Mul", first, slope), offset), 0.0, 1.0)
        case "Less", [second]:
            return _function("Negative", combine("Sub", first, second))
        case "Greater", [second]:
            return combine("Less", second, first)
        case (("Max" | "Min"), _):
            return _function(operator, *sorted([first, *rest], key=lambda each: each.shape))
        case "ReduceSum", []:
            return combine("Mul", combine("ReduceMean", first), float(count))
        case "ReduceSumSquare", []:
            return combine("ReduceSum", _power(first, 2.0), count=count)
        case "ReduceL2", []:
            return _power(combine("ReduceSumSquare", first, count=count), 0.5)
    return _function(operator, first, *rest)


def _function(name: str, *arguments: Polynomial, power: float = 1.0) -> Polynomial:
    shape = f"{name}({','.join(f'[{each.shape}]' if each.terms else '0' for each in arguments)})"
    if len(shape) > _LONGEST_SHAPE:
        raise TooLargeError
    numbers = tuple(number for each in arguments for number in each.numbers())
    return Polynomial({((_Variable(shape, numbers, arguments[0] if name == "Abs" else None), power),): 1.0})


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    terms: dict[_Monomial, float] = {}
    for ours, our_factor in first.terms.items():
        for theirs, their_factor in second.terms.items():
            powers = dict(ours)
            for variable, power in theirs:
                powers[variable] = powers.get(variable, 0.0) + power
            monomial = tuple(sorted(powers.items()))  # x / x stays x to the power 0, since it is NaN at zero.
            terms[monomial] = terms.get(monomial, 0.0) + our_factor * their_factor
    return Polynomial(terms)


def _power(base: Polynomial, exponent: float) -> Polynomial:
    match list(base.terms.items()):
        case [(((_Variable(signed=Polynomial() as signed), 1.0),), 1.0)] if exponent == 2:
            return _power(signed, exponent)
        case [(monomial, factor)] if exponent == -1:
            return Polynomial({tuple((variable, -power) for variable, power in monomial): 1 / factor})
    if exponent in (2, 3):
        return _product(base, base if exponent == 2 else _product(base, base))
    return _function("Group", base, power=exponent)
