"""The reference arithmetic: plain Python floats on `math`, shared with no other backend.

Each sum is exactly rounded, so results depend neither on the order of the terms nor on the version of Python.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from operator import add, mul
from typing import TypeAlias

from flatnet.core.network import Network

Row: TypeAlias = list[float]


def _sigmoid(z: float) -> float:
    decayed = math.exp(-abs(z))
    return (1.0 if z >= 0 else decayed) / (1.0 + decayed)


def _log_softmax(row: Row) -> Row:
    top = max(row)
    log_total = math.log(math.fsum(math.exp(z - top) for z in row))
    return [z - top - log_total for z in row]


def _softmax(row: Row) -> Row:
    top = max(row)
    shares = [math.exp(z - top) for z in row]
    total = math.fsum(shares)
    return [share / total for share in shares]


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
}

_STEPS: dict[str, Callable[..., float]] = {
    "shift": add,
    "scale": mul,
    "clip": lambda x, low, high: low if x < low else high if x > high else x,
}


class Reference:
    """A network as lists of Python floats."""

    def __init__(self, network: Network) -> None:
        params, start = network.params.tolist(), 0
        self._layers = []
        for (inputs, outputs), activation in zip(pairwise(network.sizes), network.activations, strict=True):
            neurons, biases = [], start + inputs * outputs
            for bias in params[biases : biases + outputs]:
                neurons.append([*params[start : start + inputs], bias])
                start += inputs
            start += outputs
            self._layers.append((neurons, _ACTIVATIONS[activation.name], activation.slope))
        self._network = network

    def forward(self, rows: list[Row]) -> list[Row]:
        for step in self._network.input_steps:
            rows = _stepped(rows, step.kind, step.operands)
        for neurons, activate, slope in self._layers:
            rows = [activate(sums, slope) for sums in _sums(neurons, rows)]
        for step in self._network.output_steps:
            rows = _stepped(rows, step.kind, step.operands)
        return rows


def _sums(neurons: list[Row], rows: list[Row]) -> Iterator[Row]:
    for row in rows:
        sums, terms = [], [*row, 1.0]
        for weights in neurons:
            try:
                sums.append(math.fsum(map(mul, weights, terms)))
            except (OverflowError, ValueError):  # fsum raises where IEEE arithmetic gives infinity or NaN.
                sums.append(sum(map(mul, weights, terms)))
        yield sums


def _stepped(rows: list[Row], kind: str, operands: Iterable[Iterable[float]]) -> list[Row]:
    constants = [list(map(float, values)) for values in operands]
    return [list(map(_STEPS[kind], row, *constants)) for row in rows]
