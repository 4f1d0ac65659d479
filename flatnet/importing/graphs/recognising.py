"""Watch elementwise nodes go by, and notice when the last few add up to one activation or normalisation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.importing.graphs.algebra import Polynomial, TooLargeError, X, by_symbols, combine, symbol
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.graph import Node
from flatnet.importing.graphs.operands import scaled, shifted
from flatnet.importing.graphs.plumbing import reduced_axes
from flatnet.importing.graphs.spellings import Meaning, recognise
from flatnet.network.operations import Normalize
from flatnet.network.steps import Scale

REDUCTIONS = {"ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL2"}
_UNARY = {"Neg", "Abs", "Sqrt", "Reciprocal", "Exp", "Log", "Tanh", "Erf", "Sigmoid", "Softplus", "Relu", "Elu"}
_OPERANDS = dict.fromkeys(_UNARY, 1) | {"Where": 3, "Clip": 3, "clip": 3}
_OPERANDS |= dict.fromkeys(("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Less", "Greater"), 2)
ALGEBRAIC = {*_OPERANDS, *REDUCTIONS, "HardSigmoid"}

_MOST_NODES = 100
_MOST_FORKS = 3  # LayerNorm has two: it uses x twice, and then x - mean twice.
_MOST_LEADING_NODES = 3  # After the last join, such as GELU's factor of a half.


class _Vector(NamedTuple):
    """A constant with a value for each feature."""

    name: str


class _Term(NamedTuple):
    """One node, with a tensor's name or a constant for each operand."""

    order: int
    operator: str
    operands: tuple[str | float | _Vector, ...]
    axes: tuple[int, ...] | None = None
    reduced: int = 1
    """How many values lie along those axes."""


class Recogniser:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self._terms: dict[str, _Term] = {}
        self._vectors: dict[str, Array] = {}
        self._polynomials: dict[tuple[str, str], Polynomial] = {}

    def improved(self, node: Node, operands: Sequence[Any], result: Flow) -> Flow:
        """Return the result as one function of an earlier tensor if it is one, and otherwise as it is."""
        term = self._term(node, operands, result)
        if term is None:
            return result
        name = node.outputs[0]
        self._terms[name] = term
        for root, region in reversed(list(self._regions(name))):
            start, terms = self._values[root], [self._terms[each] for each in region]
            axes = {each.axes for each in terms if each.axes is not None}
            if start.fault or start.places.shape != result.places.shape or len(axes) > 1:
                continue
            along = axes.pop() if axes else ()
            constants = {each for term in terms for each in term.operands if isinstance(each, float)}
            count = math.prod(start.places.shape[axis] for axis in along)
            try:
                found, gain, offset = self._without_vectors(self._polynomial(name, root))
            except TooLargeError, ArithmeticError:
                continue
            # A function times a constant is needed only where the nodes have no meaning one by one.
            if meaning := recognise(found, constants, count, start.dtype, any_factor=result.fault is not None):
                flow = _applied(start, meaning, along)
                flow = flow if gain is None else scaled(flow, gain)
                flow = flow if offset is None else shifted(flow, offset)
                return replace(flow, widest=max(start.widest, start.dtype))
        return result

    def _without_vectors(self, found: Polynomial) -> tuple[Polynomial, Array | None, Array | None]:
        """Write a polynomial as ``function * gain + offset`` if it has vectors in it, and can be written so."""
        functions, offsets = [], []
        for symbols, part in by_symbols(found).items():
            vector = math.prod(self._vectors[name].astype(FLOAT64) ** power for name, power in symbols)
            if symbols and part.terms.keys() == {()}:
                offsets.append(vector * part.terms[()])
            else:
                functions.append((part, np.asarray(vector) if symbols else None))
        if len(functions) != 1:
            return found, None, None
        return *functions[0], np.asarray(sum(offsets)) if offsets else None

    def _term(self, node: Node, operands: Sequence[Any], result: Flow) -> _Term | None:
        first, order = operands[0], len(self._terms)
        if isinstance(first, Flow) and _is_copy(node, first, result):
            return _Term(order, "Identity", node.inputs[:1])
        if isinstance(first, Flow) and node.operator in REDUCTIONS:
            axes = reduced_axes(first.places.ndim, *operands[1:], **node.attributes)
            return _Term(order, node.operator, node.inputs[:1], axes, math.prod(first.places.shape[at] for at in axes))
        operator, given = node.operator, list(zip(node.inputs, operands, strict=True))
        if operator == "HardSigmoid":
            slope, offset = node.attributes.get("alpha", 0.2), node.attributes.get("beta", 0.5)
            return _Term(order, operator, (node.inputs[0], float(slope), float(offset)))
        if operator == "Clip" and node.attributes.keys() == {"min", "max"}:  # Before opset 11.
            return _Term(order, operator, (node.inputs[0], node.attributes["min"], node.attributes["max"]))
        if operator == "Clip" and all(each is None for each in operands[2:]):
            operator, given = "Max", given[:2]
        if node.attributes or len(given) != _OPERANDS.get(operator):
            return None
        rows = [each.places // each.chain.width for _, each in given if isinstance(each, Flow)]
        if any((each != rows[0]).any() for each in rows[1:]):
            return None
        # flatnet's own export gives steps a vector of constants, even for one feature, and formulas a scalar.
        most_axes = 0 if result.is_literal else result.places.ndim
        terms: list[str | float | _Vector] = []
        for name, each in given:
            if isinstance(each, Flow):
                terms.append(name)
            elif each is not None and each.size == 1 and each.ndim <= most_axes:
                terms.append(float(each.item()))
            elif each is not None and result.fault and operator in ("Add", "Sub", "Mul"):
                # TensorFlow applies LayerNorm's gain and offset before the normalisation is complete.
                self._vectors[str(name)] = each
                terms.append(_Vector(str(name)))
            else:
                return None
        return _Term(order, operator, tuple(terms))

    def _regions(self, name: str) -> Iterator[tuple[str, list[str]]]:
        """Yield each earlier tensor that forks, and through which every path to this one goes, with the nodes since."""
        frontier, region, forks, has_forked = {name}, list[str](), 0, False
        while forks < _MOST_FORKS and len(region) < _MOST_NODES:
            latest = max(frontier, key=lambda each: self._terms[each].order if each in self._terms else -1)
            if latest not in self._terms or (not (forks or has_forked) and len(region) > _MOST_LEADING_NODES):
                return
            tensors = [each for each in self._terms[latest].operands if isinstance(each, str)]
            frontier, has_forked = frontier - {latest} | set(tensors), has_forked or len(tensors) > 1
            region.append(latest)
            if has_forked and len(frontier) == 1:
                yield next(iter(frontier)), region.copy()
                forks, has_forked = forks + 1, False

    def _polynomial(self, name: str, root: str) -> Polynomial:
        if name == root:
            return X
        if (name, root) not in self._polynomials:
            term = self._terms[name]
            operands = (self._operand(each, root) for each in term.operands)
            self._polynomials[name, root] = combine(term.operator, *operands, count=term.reduced)
        return self._polynomials[name, root]

    def _operand(self, operand: str | float | _Vector, root: str) -> Polynomial | float:
        if isinstance(operand, _Vector):
            return symbol(operand.name)
        return self._polynomial(operand, root) if isinstance(operand, str) else operand


def _is_copy(node: Node, given: Flow, result: Flow) -> bool:
    if node.operator in ("Reshape", "Squeeze", "Unsqueeze"):  # A row's one statistic has no order to lose.
        return given.places.size == given.rows
    return node.operator in ("Identity", "Cast", "Expand") and given.dtype == result.dtype


def _applied(flow: Flow, meaning: Meaning, axes: tuple[int, ...]) -> Flow:
    for operation in meaning:
        if isinstance(operation, Scale):
            flow = flow.then(Scale(np.full(flow.chain.width, operation.values)))
        elif isinstance(operation, Normalize):
            flow = flow.then_along(axes, operation)
        else:
            flow = flow.then(operation)
    return flow
