"""The functions that graphs spell out with several operators, and how to tell which one a polynomial is."""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

from flatnet.activations.activation import Activation, spellable
from flatnet.activations.definitions import DEFINITIONS, SELU_ALPHA, SELU_GAIN
from flatnet.base.arrays import FLOAT32, FLOAT64, DType
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs.algebra import Polynomial, TooLargeError, X, combine
from flatnet.importing.graphs.recipes import PRIMITIVES, Builder, normalization, primitives
from flatnet.network.operations import NORMALIZATIONS, Normalize
from flatnet.network.steps import Scale

Meaning = list[Activation | Normalize | Scale]

_LEAST_THRESHOLD = 20  # PyTorch's default. From there on, softplus is within 2.1e-9 of its input.
_MOST_CANDIDATES = 8
_ROUNDING = {FLOAT32: 5e-7, FLOAT64: 1e-14}
"""How far a product of a few constants, each rounded to the dtype, may be from the true one."""


class _Spelling(NamedTuple):
    formula: Callable[..., Polynomial]
    """Given a builder, and the function's own constants."""
    meaning: Callable[..., Meaning]
    """Given those constants."""


def _thresholded_softplus(node: Builder, threshold: float, beta: float = 1.0) -> Any:
    scaled = node("Mul", X, beta)
    return node("Where", node("Greater", scaled, threshold), X, node("Div", node("Softplus", scaled), beta))


def _softplus(name: str, threshold: float, beta: float = 1.0) -> Meaning:
    if threshold < _LEAST_THRESHOLD:
        raise NotAChainError(f"cuts softplus off at {threshold:g}, where it is not yet its input")
    return [Activation(name)] if beta == 1 else [Scale(beta), Activation(name), Scale(1 / beta)]


def _where_elu(node: Builder, slope: float) -> Any:
    below = node("Mul", node("Sub", node("Exp", node("Min", X, 0.0)), 1.0), slope)
    return node("Where", node("Less", X, 0.0), below, X)


def _where_above_elu(node: Builder, slope: float) -> Any:
    """Keras scales the part of a plain ELU that is below zero."""
    return node("Where", node("Greater", X, 0.0), node("Elu", X), node("Mul", node("Elu", X), slope))


def _where_selu(node: Builder) -> Any:
    below = node("Mul", node("Sub", node("Exp", X), 1.0), SELU_ALPHA * SELU_GAIN)
    return node("Where", node("Greater", X, 0.0), node("Mul", X, SELU_GAIN), below)


def _layer_norm_by_moments(is_centred: bool, is_held: bool) -> _Spelling:
    """The variance as the mean square less the square of the mean, perhaps held at zero or above."""

    def formula(node: Builder, epsilon: float) -> Any:
        centred = node("Sub", X, node("ReduceMean", X))
        values = centred if is_centred else X
        variance = node(
            "Sub", node("ReduceMean", node("Pow", values, 2.0)), node("Pow", node("ReduceMean", values), 2.0)
        )
        return node("Div", centred, node("Sqrt", node("Add", node("Relu", variance) if is_held else variance, epsilon)))

    return _Spelling(formula, lambda epsilon: [Normalize("layer_norm", epsilon)])


def _own(name: str, dtype: DType) -> _Spelling:
    """An activation as flatnet's export spells it."""

    def formula(node: Builder, slope: float = 0.0) -> Any:
        return Activation(name).spell(primitives(node, dtype), dtype, X, slope)

    if DEFINITIONS[name].default_slope is None:
        return _Spelling(formula, lambda: [Activation(name)])
    return _Spelling(formula, lambda slope: [Activation(f"{name}:{slope!r}")])


def _own_normalization(kind: str) -> _Spelling:
    return _Spelling(
        lambda node, epsilon: normalization(kind, node, X, epsilon), lambda epsilon: [Normalize(kind, epsilon)]
    )


@cache
def _spellings() -> list[_Spelling]:
    names = [name for name in spellable(PRIMITIVES) if name not in ("identity", "relu")]
    return [
        *(_own(name, dtype) for name in names for dtype in (FLOAT32, FLOAT64)),
        *map(_own_normalization, NORMALIZATIONS),
        _Spelling(_where_elu, lambda slope: [Activation(f"elu:{slope!r}")]),
        _Spelling(_where_above_elu, lambda slope: [Activation(f"elu:{slope!r}")]),
        _Spelling(_where_selu, lambda: [Activation("selu")]),
        *(_layer_norm_by_moments(*choices) for choices in product((False, True), repeat=2)),
        _Spelling(lambda node: node("Mul", X, node("HardSigmoid", X, 1 / 6, 0.5)), lambda: [Activation("hard_swish")]),
        _Spelling(_thresholded_softplus, lambda threshold, beta: _softplus("softplus", threshold, beta)),
        _Spelling(lambda node: node("Mul", X, node("Tanh", node("Softplus", X))), lambda: [Activation("mish")]),
        _Spelling(
            lambda node, threshold: node("Mul", X, node("Tanh", _thresholded_softplus(node, threshold))),
            lambda threshold: _softplus("mish", threshold),
        ),
        _Spelling(lambda node: node("Div", X, node("ReduceL2", X)), lambda: [Normalize("l2_norm", 0.0)]),
        _Spelling(  # TensorFlow's l2_normalize.
            lambda node, least: node("Div", X, node("Sqrt", node("Max", node("ReduceSumSquare", X), least))),
            lambda least: [Normalize("l2_norm", math.sqrt(least))],
        ),
    ]


def recognise(found: Polynomial, constants: set[float], count: int, dtype: DType, any_factor: bool) -> Meaning | None:
    """Say which operations a polynomial is. Any slope or epsilon is among the ``constants`` that went into it."""
    candidates = tuple(sorted({0.0, 1.0, *constants})) if len(constants) <= _MOST_CANDIDATES else ()
    matches = list(_matches(found, _expansions(candidates, count).get(found.shape, []), _ROUNDING[dtype], any_factor))
    if not matches:
        return None
    _, _, factor, spelling, own_constants = min(matches, key=lambda match: match[:2])
    meaning = spelling.meaning(*own_constants)
    return meaning if factor == 1 else [*meaning, Scale(factor)]


_Expansion = tuple[Polynomial, _Spelling, tuple[float, ...]]


def _matches(
    found: Polynomial, expansions: list[_Expansion], rounding: float, any_factor: bool
) -> Iterator[tuple[bool, float, float, _Spelling, tuple[float, ...]]]:
    """Yield for each match whether it needs a factor, how far off its numbers are, the factor, and what it is."""
    for polynomial, spelling, own_constants in expansions:
        for factor in [1.0, found.factors[0] / polynomial.factors[0]] if any_factor else [1.0]:
            pairs = zip(found.numbers(), polynomial.numbers(factor), strict=True)
            gaps = [0.0 if ours == theirs else abs(ours - theirs) / abs(ours) for ours, theirs in pairs]
            if all(gap <= rounding for gap in gaps):
                yield factor != 1, max(gaps), factor, spelling, own_constants


@lru_cache
def _expansions(candidates: tuple[float, ...], count: int) -> dict[str, list[_Expansion]]:
    """Multiply every spelling out, with every choice of its constants, and sort them by their shape."""
    by_shape: dict[str, list[_Expansion]] = {}
    for spelling in _spellings():
        for own_constants in product(candidates, repeat=len(inspect.signature(spelling.meaning).parameters)):
            polynomial = _expansion(spelling, own_constants, count)
            if polynomial is not None and polynomial.terms:
                by_shape.setdefault(polynomial.shape, []).append((polynomial, spelling, own_constants))
    return by_shape


@lru_cache(4096)
def _expansion(spelling: _Spelling, constants: tuple[float, ...], count: int) -> Polynomial | None:
    try:
        return spelling.formula(partial(combine, count=count), *constants)
    except TooLargeError, ArithmeticError:
        return None
