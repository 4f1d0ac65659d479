"""The names of the activations, and their slopes."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from numpy.typing import DTypeLike

from flatnet.activations.definitions import DEFINITIONS
from flatnet.activations.formulas import Expression, Primitives
from flatnet.base.arrays import FLOAT32, as_dtype
from flatnet.base.errors import ModelError, UnsupportedError, unknown_name
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt, items

FIRST_ACTIVATIONS = ("identity", "relu", "leaky_relu", "elu", "silu", "sigmoid", "tanh", "softmax", "log_softmax")
"""Those that every release of flatnet knows, and so version 1 of its file. This list never grows."""
ACTIVATIONS = tuple(DEFINITIONS)
_ALIASES = {
    **dict.fromkeys(("linear", "purelin"), "identity"),
    **dict.fromkeys(("logistic", "logsig"), "sigmoid"),
    "tansig": "tanh",
    "swish": "silu",
}
_DEFAULT_SLOPES = {name: each.default_slope for name, each in DEFINITIONS.items() if each.default_slope is not None}

type Names = str | Sequence[str]


class Activation(str):
    """An activation's canonical text, such as ``relu`` or ``leaky_relu:0.2``, with its two parts."""

    kind = "activation"

    def __new__(cls, text: str) -> Self:
        if isinstance(text, cls):
            return text
        name, colon, number = (part.strip() for part in str(text).lower().partition(":"))
        name = _ALIASES.get(name, name)
        if name not in ACTIVATIONS:
            raise unknown_name("activation", text, ACTIVATIONS)
        if not colon:
            return super().__new__(cls, name)
        if name not in _DEFAULT_SLOPES:
            raise ModelError(f"{excerpt(text)} has a slope, but only {' and '.join(_DEFAULT_SLOPES)} take one.")
        try:
            slope = float(number) + 0.0
        except ValueError:
            slope = math.nan
        if not math.isfinite(slope) or "_" in number:
            raise ModelError(f"The slope in {excerpt(text)} must be a finite number, as in {name}:0.2.")
        return super().__new__(cls, name if slope == _DEFAULT_SLOPES[name] else f"{name}:{slope!r}")

    @cached_property
    def name(self) -> str:
        return self.partition(":")[0]

    @cached_property
    def slope(self) -> float:
        """The factor on the negative side of ``leaky_relu`` and ``elu``; 0 for the rest."""
        name, _, number = self.partition(":")
        return float(number) if number else _DEFAULT_SLOPES.get(name, 0.0)

    @property
    def is_elementwise(self) -> bool:
        return DEFINITIONS[self.name].formula is not None

    def spell(self, primitives: Primitives, dtype: DTypeLike, x: Any, slope: Any = None) -> Any:
        """Compute an elementwise activation of ``x`` with a target's primitives. ``slope`` is one of its values too."""
        formula = DEFINITIONS[self.name].formula
        if formula is None:
            raise UnsupportedError(f"{self.name} acts on a whole row, and has no formula.")
        return formula(*(Expression(value, primitives, as_dtype(dtype)) for value in (x, slope))).value

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("An activation cannot be changed.")


IDENTITY = Activation("identity")
RELU = Activation("relu")


def spellable(primitives: Collection[str]) -> tuple[str, ...]:
    """Return the elementwise activations that a target with these primitives can compute, for it to declare."""
    idle, names = dict.fromkeys(primitives, lambda *operands: None), []
    for name in ACTIVATIONS:
        with suppress(UnsupportedError):
            Activation(name).spell(idle, FLOAT32, None)
            names.append(name)
    return tuple(names)


def per_layer(layers: int, hidden: Names = RELU, output: str = IDENTITY) -> tuple[Activation, ...]:
    """Spread one hidden activation, or one for each hidden layer, and the output's over a network."""
    if hidden == RELU and output == IDENTITY:
        return (RELU,) * (layers - 1) + (IDENTITY,)
    chosen = tuple(map(Activation, items(hidden)))
    if len(chosen) == 1:
        chosen *= layers - 1
    if len(chosen) != layers - 1:
        raise ModelError(
            f"{option('activation')} names {len(chosen)} activations, but the network has "
            f"{counted(layers - 1, 'hidden layer')}. Give one name, or one for each hidden layer; "
            f"the last layer takes {option('output_activation')}."
        )
    return (*chosen, Activation(output))
