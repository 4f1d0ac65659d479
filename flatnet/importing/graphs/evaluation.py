"""Run the nodes behind one tensor, with a `Flow` in place of the input."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import FlatnetError, LimitError, UnsupportedError
from flatnet.base.wording import excerpt, listing
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs import plumbing
from flatnet.importing.graphs.calling import call
from flatnet.importing.graphs.constants import ON_CONSTANTS, SHAPED
from flatnet.importing.graphs.flow import Flow
from flatnet.importing.graphs.graph import LOOKUPS, Graph, Node
from flatnet.importing.graphs.operators import HANDLERS
from flatnet.importing.graphs.recognising import ALGEBRAIC, REDUCTIONS, Recogniser

_PLUMBING = {*plumbing.MOVES, "Shape", "Split"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}
_CASTING = {"Cast", "CastLike", "ai.onnx.ml.Scaler", "ai.onnx.ml.Normalizer", "ai.onnx.ml.FeatureVectorizer"}
_KNOWN = {*HANDLERS, *_PLUMBING, *ALGEBRAIC}
_SHAPE_KEEPING = {"Expand", "RandomNormalLike", "RandomUniformLike", "Cos", "Floor", "Sign"}


class Refusal(UnsupportedError):
    """A node that breaks the chain, and how many nodes were followed before it."""

    def __init__(self, message: str, progress: int = 0) -> None:
        super().__init__(message)
        self.progress = progress


def refusal(subject: str, reason: str, progress: int = 0) -> Refusal:
    return Refusal(f"It is not a chain of dense layers: the {subject} {reason}.", progress)


def carrying_nodes(graph: Graph, nodes: list[Node], tensor: str) -> list[Node]:
    """List the nodes through which the input's numbers, and not only their shape, reach a tensor. All must be known."""
    needed, used = {tensor}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.data_inputs)
            used.append(node)
    carried, carrying, unknown = set(graph.inputs), [], []
    for node in reversed(used):
        is_carrying = not carried.isdisjoint(node.data_inputs)
        if is_carrying:
            carried.update(filter(None, node.outputs))
            carrying.append(node)
        if node.operator not in _KNOWN and (is_carrying or node.operator not in ON_CONSTANTS):
            unknown.append(node)
    if unknown:
        *earlier, node = unknown
        others = [name for name in dict.fromkeys(each.operator for each in earlier) if name != node.operator]
        also = f". Before it, {listing(others)} would break the chain too" if others else ""
        raise refusal(node.title, f"is not an operator that flatnet imports{also}")
    return carrying


@np.errstate(all="ignore")
def evaluate(graph: Graph, nodes: list[Node], starts: Mapping[str, Flow], tensor: str) -> Flow:
    run = _Run(graph, starts)
    for progress, node in enumerate(nodes):
        run.step(node, progress)
    if not isinstance(result := run.values.get(tensor), Flow):
        raise refusal(graph.producers[tensor].title, "gives an output that flatnet does not follow", len(nodes))
    if result.fault:
        raise result.fault
    return result


def as_refusal(node: Node, error: Exception, progress: int) -> Refusal:
    reason = str(error)
    if not isinstance(error, NotAChainError):  # Operands that the operator's specification rules out.
        detail = " ".join(reason.split())[: None if isinstance(error, FlatnetError) else 200].rstrip(".")
        reason = f"cannot be applied to its inputs ({detail})"
    refused = refusal(node.title, reason, progress)
    refused.__cause__ = error
    return refused


class _Run:
    def __init__(self, graph: Graph, starts: Mapping[str, Flow]) -> None:
        self.graph = graph
        self.values: dict[str, Any] = {"": None, **starts}
        self.recogniser = Recogniser(self.values)
        self.whole = {name for name in starts if graph.inputs[name].has_whole_numbers}
        """The tensors that hold an input's integers or booleans, not yet cast."""
        self.varying: dict[str, Array | None] = {}
        """The constants that depend on the batch size: what each would be for an endless batch, if that is known."""
        self.tiled: set[str] = set()
        """Those of them, such as ``zeros_like(x)``, of which only the shape depends on it."""

    def step(self, node: Node, progress: int) -> None:
        if spelled := self._with_own_statistics(node):
            for each in spelled:
                self.step(each, progress)
            return
        given = (self.values.get(name) for name in node.data_inputs)
        fault = next((each.fault for each in given if isinstance(each, Flow) and each.fault), None)
        try:
            self._step(node, progress, fault)
        except LimitError, MemoryError:
            raise
        except Exception as error:
            refused = fault or as_refusal(node, error, progress)
            raise refused from refused.__cause__

    def _with_own_statistics(self, node: Node) -> list[Node]:
        """Spell out a BatchNormalization whose statistics the graph computes, as for Keras 2's LayerNormalization."""
        if node.operator != "BatchNormalization" or node.attributes.keys() - {"epsilon", "momentum"}:
            return []
        match [self.values.get(name, self.graph.constant(name)) for name in node.inputs], node.outputs:
            case [Flow() as x, np.ndarray() as gain, np.ndarray() as offset, Flow(), Flow()], (output,):
                if (gain != 1).any() or offset.any() or not self._same_numbers(node.inputs):
                    return []
            case _:
                return []
        shape, epsilon, mean, variance, centred, padded, deviation = (f"\0{output} {part}" for part in range(7))
        self.values[shape] = np.array([1, -1] + [1] * (x.places.ndim - 2))
        self.values[epsilon] = np.array(node.attributes.get("epsilon", 1e-5), x.dtype)
        steps = [
            ("Reshape", (node.inputs[3], shape), mean),
            ("Reshape", (node.inputs[4], shape), variance),
            ("Sub", (node.inputs[0], mean), centred),
            ("Add", (variance, epsilon), padded),
            ("Sqrt", (padded,), deviation),
            ("Div", (centred, deviation), output),
        ]
        return [Node(operator, node.title, inputs, (result,)) for operator, inputs, result in steps]

    def _step(self, node: Node, progress: int, fault: Exception | None) -> None:
        operands = [self.values[name] if name in self.values else self._constant(name) for name in node.inputs]
        flow = next((each for each in operands[: len(node.data_inputs)] if isinstance(each, Flow)), None)
        self._follow_whole_numbers(node)
        self.graph.check_attributes(node, strictly=flow is None and node.operator in ON_CONSTANTS)
        results: list[Any]
        if flow:
            results = self._follow_or_defer(node, flow, operands, progress, fault)
            self.graph.visit(sum(result.places.size for result in results))
        else:
            results = self._compute(node, [each.stand_in() if isinstance(each, Flow) else each for each in operands])
            self.graph.visit(sum(result.size for result in results if result.base is None))
            self._note_variation(node, operands, results)
        self.values.update((name, result) for name, result in zip(node.outputs, results, strict=False) if name)

    def _follow_whole_numbers(self, node: Node) -> None:
        if self.whole.isdisjoint(node.inputs) or node.operator == "Shape":
            return
        if node.operator in _PLUMBING or node.operator in LOOKUPS:
            self.whole.update(filter(None, node.outputs))
        elif node.operator not in _CASTING or not self.whole.isdisjoint(node.inputs[len(node.data_inputs) :]):
            raise NotAChainError("computes in whole numbers, but flatnet computes in float32 or float64")

    def _constant(self, name: str) -> Array:
        if (value := self.graph.constant(name)) is None:
            raise NotAChainError("needs a second input, or an output that flatnet does not follow")
        if value.dtype.kind in "cOSU":
            raise NotAChainError(f"takes the tensor {excerpt(name)}, which does not hold real numbers")
        return value

    def _compute(self, node: Node, operands: list[Any]) -> list[Array]:
        if node.operator in _PLUMBING and node.operator != "Expand":
            return move(node, operands)
        return self.graph.compute_constant(node, operands)

    def _for_endless_batch(self, node: Node, operands: list[Any]) -> list[Any] | None:
        if any(name in self.varying and self.varying[name] is None for name in node.inputs):
            return None
        return [
            operand.stand_in(endless=True) if isinstance(operand, Flow) else self.varying.get(name, operand)
            for name, operand in zip(node.inputs, operands, strict=True)
        ]

    def _same_numbers(self, names: tuple[str, ...]) -> bool:
        """Whether these tensors hold the same numbers for a batch of any size."""
        return all(name in self.tiled or name not in self.varying for name in names)

    def _note_variation(self, node: Node, operands: list[Any], results: list[Array]) -> None:
        """Record which of the constants that a node has just computed depend on the batch size."""
        if node.operator != "Shape" and self.varying.keys().isdisjoint(node.data_inputs):
            return
        numbers = node.inputs[:-1] if node.operator in SHAPED else node.inputs
        if node.operator in SHAPED | _ARITHMETIC and self._same_numbers(numbers):
            self.tiled.update(node.outputs)
        endless = self._for_endless_batch(node, operands)
        if endless is None or node.operator in SHAPED:
            self.varying |= dict.fromkeys(filter(None, node.outputs))
            return
        for name, usual, other in zip(node.outputs, results, self._compute(node, endless), strict=False):
            if name and not np.array_equal(usual, other):
                self.varying[name] = other

    def _follow_or_defer(
        self, node: Node, flow: Flow, operands: list[Any], progress: int, fault: Exception | None
    ) -> list[Flow]:
        """A node that has no meaning by itself is a fault only if its numbers reach the output as they are.

        It may be part of a function that later nodes complete, or only its shape may be wanted.
        """
        try:
            if fault and node.operator in ALGEBRAIC:
                results = [_shaped_like_result(node, operands)]
            else:
                results = self._follow(node, flow, operands)
        except NotAChainError as error:
            if node.operator not in ALGEBRAIC | _SHAPE_KEEPING:
                raise
            results, fault = [_shaped_like_result(node, operands)], fault or as_refusal(node, error, progress)
        results = [replace(result, fault=fault) for result in results] if fault else results
        if node.operator in ("Expand", "Reshape") or self.varying.keys().isdisjoint(node.inputs):
            try:
                results[0] = self.recogniser.improved(node, operands, results[0])
            except NotAChainError as error:  # It is a known function, but used in a way that no network can hold.
                results[0] = replace(results[0], fault=as_refusal(node, error, progress))
        return results

    def _follow(self, node: Node, flow: Flow, operands: list[Any]) -> list[Flow]:
        takes_size = node.operator in ("Reshape", "Expand", "Slice")
        takes_tiles = node.operator in _ARITHMETIC and self._same_numbers(node.inputs)
        if not (takes_size or takes_tiles or self.varying.keys().isdisjoint(node.data_inputs)):
            raise NotAChainError("computes with the size of the batch")
        if node.operator == "Concat" and len(operands) > 1 and all(isinstance(each, Flow) for each in operands):
            return [call(_concat, node, *operands)]
        if node.operator in _PLUMBING:
            if flow is not operands[0] or (node.operator == "Concat" and len(operands) > 1):
                raise NotAChainError("mixes the network's values with constants")
            parts = move(node, [flow.places, *operands[1:]])
            self._check_choice(node, flow, operands, parts[0])
            return [flow.moved(part) for part in parts]
        if node.operator == "BatchNormalization" and any(node.outputs[1:]):
            raise NotAChainError("is in training mode, where it takes statistics from the batch")
        if node.operator not in HANDLERS:
            raise NotAChainError("is not part of any activation or normalisation that flatnet knows")
        result: Flow = call(HANDLERS[node.operator], node, self.graph.opset, *operands)
        if result.chain is not flow.chain and any(each is not None and each.dtype == FLOAT64 for each in operands):
            result = replace(result, widest=FLOAT64)
        return [result]

    def _check_choice(self, node: Node, flow: Flow, operands: list[Any], kept: Array) -> None:
        """A Slice or Gather that keeps each row of the trial batch may still drop rows of a larger one."""
        if node.operator not in ("Slice", "Gather"):
            return
        is_open = np.not_equal(flow.stand_in(endless=True).shape, flow.places.shape)
        if node.operator == "Gather":
            if is_open[node.attributes.get("axis", 0)]:
                raise NotAChainError("picks rows of a batch")
            if len(np.unique(kept)) < kept.size:
                raise NotAChainError("repeats features")
        elif (endless := self._for_endless_batch(node, operands)) is None:
            raise NotAChainError("computes with the size of the batch")
        elif move(node, endless)[0].shape != tuple(np.where(is_open, endless[0].shape, kept.shape)):
            raise NotAChainError("keeps only some rows of a batch, or features that depend on its size")


def _concat(*flows: Flow, axis: int = 1) -> Flow:
    return flows[0].beside(flows[1:], axis)


def _shaped_like_result(node: Node, operands: list[Any]) -> Flow:
    flow: Flow = max((each for each in operands if isinstance(each, Flow)), key=lambda each: each.places.size)
    if node.operator in REDUCTIONS:
        axes = call(plumbing.reduced_axes, node, flow.places.ndim, *operands[1:])
        reduced = flow.places.min(axes, keepdims=True)
        return flow.moved(reduced if node.attributes.get("keepdims", 1) else reduced.squeeze(axes))
    shapes = [each.places.shape if isinstance(each, Flow) else each.shape for each in operands if each is not None]
    shape = np.broadcast_shapes(*([shapes[0], tuple(operands[1].tolist())] if node.operator == "Expand" else shapes))
    limits.GRAPH_VALUES.check(math.prod(shape), f"The {node.title}")
    return flow.moved(np.broadcast_to(flow.places, shape))


def move(node: Node, operands: list[Any]) -> list[Array]:
    if node.operator == "Split":
        return list(call(plumbing.split, node, len(node.outputs), *operands))
    return [
        np.asarray(call(plumbing.shape if node.operator == "Shape" else plumbing.MOVES[node.operator], node, *operands))
    ]
