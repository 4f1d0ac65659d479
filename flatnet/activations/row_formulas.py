"""Softmax and the normalisations, which act on a whole row, written once for ONNX, source code and machine code.

Beside the primitives of `formulas`, a target must have ``sqrt``, ``log``, and these, which give one number for a row:

    row_max, row_sum, row_mean, row_mean_square, row_length

A target that goes through a row value by value gets them from `flatnet.emitting.loops`. That also takes three hints.
``kept(x)`` is x and ``kept_exp(x)`` its exponential, but both say that the result is used again and that the row it
came from is not, so it may be stored in that row's place. ``divide_row(x, divisor)`` may multiply by a reciprocal.
"""

from collections.abc import Callable

from flatnet.activations.formulas import Expression, Operand, exp, maximum


def _hinted(hint: str, x: Expression, plainly: Callable[[Expression], Expression]) -> Expression:
    return x.apply(hint, x) if hint in x.primitives else plainly(x)


def _softmax(x: Expression, _: Operand) -> Expression:
    powers = _hinted("kept_exp", x - x.apply("row_max", x), exp)
    return powers / x.apply("row_sum", powers)


def _log_softmax(x: Expression, _: Operand) -> Expression:
    lowered = _hinted("kept", x - x.apply("row_max", x), lambda same: same)
    return lowered - x.apply("log", x.apply("row_sum", exp(lowered)))


def _rms_norm(x: Expression, epsilon: Operand) -> Expression:
    divisor = x.apply("sqrt", x.apply("row_mean_square", x) + epsilon)
    return x.apply("divide_row", x, divisor) if "divide_row" in x.primitives else x / divisor


def _layer_norm(x: Expression, epsilon: Operand) -> Expression:
    return _rms_norm(_hinted("kept", x - x.apply("row_mean", x), lambda same: same), epsilon)


def _l2_norm(x: Expression, epsilon: Operand) -> Expression:
    return x / maximum(x.apply("row_length", x), epsilon)


ROW_FORMULAS: dict[str, Callable[[Expression, Operand], Expression]] = {
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "l2_norm": _l2_norm,
}
"""Each takes the row and an epsilon."""
