"""A node's operands, and the steps that a constant one adds to the other."""

import numpy as np

from flatnet.base.arrays import Array
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs.flow import Flow
from flatnet.network.steps import Clip, Scale, Shift

Operand = Flow | Array

FLOAT, DOUBLE = 1, 11
"""ONNX's numbers for the two types that flatnet computes in."""


def as_flow(operand: Operand) -> Flow:
    if not isinstance(operand, Flow):
        raise NotAChainError("takes the network's values where a constant belongs")
    return operand


def shifted(flow: Flow, constant: Array) -> Flow:
    flow, values = flow.per_feature(constant, 0)
    return flow.then(Shift(values))


def scaled(flow: Flow, constant: Array) -> Flow:
    flow, values = flow.per_feature(constant, 1)
    return flow.then(Scale(values))


def clipped(flow: Flow, low: Array | float, high: Array | float) -> Flow:
    flow, lows = flow.per_feature(np.asarray(low), -np.inf)
    flow, highs = flow.per_feature(np.asarray(high), np.inf)
    return flow.then(Clip(np.minimum(lows, highs), highs))  # Crossed bounds give the upper one.
