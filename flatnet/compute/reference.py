"""The reference arithmetic: plain Python floats on `math`, shared with no other backend.

Each sum is exactly rounded, so results depend neither on the order of the terms nor on the version of Python.
"""

import math
import sys
from collections.abc import Callable, Iterable
from operator import add, mul
from typing import Any

from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, Residual

type Row = list[float]
type RowFunction = Callable[[Row], Row]

_LARGEST_EXPONENT = math.log(sys.float_info.max)


def _sigmoid(z: float) -> float:
    decayed = math.exp(-abs(z))
    return (1.0 if z >= 0 else decayed) / (1.0 + decayed)


def _softplus(z: float) -> float:
    return math.log1p(math.exp(z)) if z < 0 else z + math.log1p(math.exp(-z))


def _gelu_tanh(z: float) -> float:
    return z / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z)))


def _selu(z: float) -> float:
    return 1.0507009873554805 * (1.6732632423543772 * math.expm1(z) if z < 0 else z)


def _log_softmax(row: Row) -> Row:
    top = max(row)
    log_total = math.log(math.fsum(math.exp(z - top) for z in row))
    return [z - top - log_total for z in row]


def _softmax(row: Row) -> Row:
    top = max(row)
    powers = [math.exp(z - top) for z in row]
    total = math.fsum(powers)
    return [power / total for power in powers]


# Every comparison is written so that NaN takes the branch that keeps it.
_ACTIVATIONS: dict[str, Callable[[Row, float], Row]] = {
    "identity": lambda row, _: row,
    "relu": lambda row, _: [0.0 if z < 0 else z for z in row],
    "leaky_relu": lambda row, slope: [slope * z if z < 0 else z for z in row],
    "elu": lambda row, slope: [slope * math.expm1(z) if z < 0 else z for z in row],
    "silu": lambda row, _: [z * _sigmoid(z) for z in row],
    "sigmoid": lambda row, _: [_sigmoid(z) for z in row],
    "tanh": lambda row, _: [math.tanh(z) for z in row],
    "softmax": lambda row, _: _softmax(row),
    "log_softmax": lambda row, _: _log_softmax(row),
    "gelu": lambda row, _: [z * (math.erfc(-z / math.sqrt(2)) / 2) for z in row],
    "gelu_tanh": lambda row, _: [_gelu_tanh(z) for z in row],
    "selu": lambda row, _: [_selu(z) for z in row],
    "softplus": lambda row, _: [_softplus(z) for z in row],
    "softsign": lambda row, _: [z / (1 + abs(z)) for z in row],
    "mish": lambda row, _: [z * math.tanh(_softplus(z)) for z in row],
    "hard_swish": lambda row, _: [z * (0.0 if z < -3 else 1.0 if z > 3 else z / 6 + 0.5) for z in row],
    "relu6": lambda row, _: [0.0 if z < 0 else 6.0 if z > 6 else z for z in row],
    "sin": lambda row, _: [math.nan if math.isinf(z) else math.sin(z) for z in row],
    "exp": lambda row, _: [math.inf if z > _LARGEST_EXPONENT else math.exp(z) for z in row],
}


def exact_sum(terms: Row) -> float:
    try:
        return math.fsum(terms)
    except OverflowError, ValueError:  # fsum raises where IEEE arithmetic gives infinity or NaN.
        return sum(terms)


def _divided(row: Row, divisor: float) -> Row:
    return [x / divisor for x in row] if divisor else [x * math.inf for x in row]


def _rms_norm(row: Row, epsilon: float) -> Row:
    return _divided(row, math.sqrt(exact_sum([x * x for x in row]) / len(row) + epsilon))


def _layer_norm(row: Row, epsilon: float) -> Row:
    mean = exact_sum(row) / len(row)
    return _rms_norm([x - mean for x in row], epsilon)


def _l2_norm(row: Row, epsilon: float) -> Row:
    length = math.sqrt(exact_sum([x * x for x in row]))
    return _divided(row, epsilon if length < epsilon else length)


def _dense(layer: Dense) -> RowFunction:
    neurons = layer.weights.tolist()
    for weights, bias in zip(neurons, layer.biases.tolist(), strict=True):
        weights.append(bias)

    def sums(row: Row) -> Row:
        terms = [*row, 1.0]
        try:
            return [math.fsum(map(mul, weights, terms, strict=True)) for weights in neurons]
        except OverflowError, ValueError:
            return [exact_sum(list(map(mul, weights, terms, strict=True))) for weights in neurons]

    return sums


def _per_feature(function: Callable[..., float], step: Any) -> RowFunction:
    constants = [values.tolist() for values in step.operands]
    return lambda row: list(map(function, row, *constants, strict=True))


def _residual(block: Residual) -> RowFunction:
    shortcut, body = _functions(block.shortcut), _functions(block.body)
    return lambda row: list(map(add, _run(shortcut, row), _run(body, row), strict=True))


# From each kind of operation to a function of one row.
_OPERATIONS: dict[str, Callable[[Any], RowFunction]] = {
    "dense": _dense,
    "activation": lambda activation: lambda row: _ACTIVATIONS[activation.name](row, activation.slope),
    "shift": lambda step: _per_feature(add, step),
    "scale": lambda step: _per_feature(mul, step),
    "clip": lambda step: _per_feature(lambda x, low, high: low if x < low else high if x > high else x, step),
    "prelu": lambda step: _per_feature(lambda x, slope: slope * x if x < 0 else x, step),
    "layer_norm": lambda norm: lambda row: _layer_norm(row, norm.epsilon),
    "rms_norm": lambda norm: lambda row: _rms_norm(row, norm.epsilon),
    "l2_norm": lambda norm: lambda row: _l2_norm(row, norm.epsilon),
    "residual": _residual,
}


def row_function(operation: Operation) -> RowFunction:
    return _OPERATIONS[operation.kind](operation)


def _functions(operations: Iterable[Operation]) -> list[RowFunction]:
    return list(map(row_function, operations))


def _run(functions: list[RowFunction], row: Row) -> Row:
    for function in functions:
        row = function(row)
    return row


class Reference:
    """A network as lists of Python floats."""

    activations, kinds = tuple(_ACTIVATIONS), tuple(_OPERATIONS)

    def __init__(self, network: Network) -> None:
        self._functions = _functions(network.operations)

    def forward(self, rows: list[Row]) -> list[Row]:
        return [_run(self._functions, row) for row in rows]
