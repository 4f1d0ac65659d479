"""What flatnet's formulas are computed with. This needs no llvmlite, so that the backend can declare them cheaply."""

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING

import flatnet

if TYPE_CHECKING:
    from flatnet_jit.code import Value

PRIMITIVES: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": lambda x: x.code.intrinsic("fabs", x),
    "min": lambda x, bound: x.at_most(bound),
    "max": lambda x, bound: x.at_least(bound),
    "where_negative": lambda x, if_so, if_not: (x < 0).choose(if_so, if_not),
    "fma": lambda x, factor, term: x.times_plus(factor, term),
    "power_of_two": lambda x: x.mantissa_as_exponent(),
}

ACTIVATIONS = (*flatnet.spellable([*PRIMITIVES, "constant"]), "softmax", "log_softmax")
OPERATIONS = ("dense", "activation", "shift", "scale", "clip", "prelu", "layer_norm", "rms_norm", "l2_norm", "residual")


def activate(name: str, x: Value, slope: Value | None = None) -> Value:
    dtype = f"float{x.bits}"
    result: Value = flatnet.Activation(name).spell({**PRIMITIVES, "constant": x.like}, dtype, x, slope)
    return result
