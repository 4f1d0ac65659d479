"""Elementwise activations as C functions, which use vectors where there are any."""

import textwrap
from collections.abc import Callable
from functools import partial

import flatnet
from flatnet_c.source import Source

# What flatnet's formulas are built from.
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "{0} * {1} + {2}",
    "neg": "-{0}",
    "abs": "${P}_ABS({0})",
    "min": "${P}_AT_MOST({0}, {1})",
    "max": "${P}_AT_LEAST({0}, {1})",
    "where_negative": "${P}_CHOOSE({0} < 0, {1}, {2})",
    "power_of_two": "${p}_power_of_two({0})",
    "rounded": "${p}_rounded({0})",
}
_HELPERS = ("power_of_two", "rounded")  # Those with a template of the same name.

ACTIVATIONS = (*flatnet.spellable([*_PRIMITIVES, "constant"]), "softmax", "log_softmax")


def of_any_array(source: Source, activation: flatnet.Activation) -> str:
    """Define a function that applies an activation to an array, and return its name."""
    if activation not in source.functions:
        lines: list[str] = []

        def compute(primitive: str, *operands: str) -> str:
            if primitive in _HELPERS:
                source.include(primitive)
            value = source.fill(_PRIMITIVES[primitive]).format(*operands)
            lines.append(f"    {source.prefix.upper()}_EACH t{len(lines)}[k] = {value};")
            return f"t{len(lines) - 1}[k]"

        def constant(number: float) -> str:
            return f"{source.prefix.upper()}_ALL({source.literal(number)})"

        primitives: dict[str, Callable[..., str]] = {name: partial(compute, name) for name in _PRIMITIVES}
        result = activation.spell(primitives | {"constant": constant}, source.dtype, "z[k]", constant(activation.slope))
        name = source.functions[activation] = source.new_name(activation.name)
        arrays = ["z", *(f"t{number}" for number in range(len(lines)))]
        variables = ", ".join(f"{array}[{source.prefix.upper()}_GROUP]" for array in arrays)
        source.definitions[name] = source.template(
            "activation",
            activation=activation,
            name=name,
            variables="\n        ".join(textwrap.wrap(variables, 100)),
            lines="\n".join(lines),
            result=result,
        )
    return source.functions[activation]


def of_array(source: Source, activation: flatnet.Activation, width: int, *, is_padded: bool) -> str:
    """Define a function for all arrays of this width, and return its name."""
    count = f"{source.prefix.upper()}_WHOLE({width})" if is_padded else width
    call = f"    {of_any_array(source, activation)}(x, {count}, y);"
    return source.function(f"{activation.name}_of_{width}", "const $T *x, $T *y", [call])


def exp_of_number(source: Source) -> None:
    """Define the exponential of one number."""
    source.include("exp_of", exp=of_any_array(source, flatnet.Activation("exp")))
