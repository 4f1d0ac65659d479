"""The discrete actions of Unity's ML-Agents, which its graphs mask and then draw at random.

Each branch is ``logits * mask - (1 - mask) * 1e8``, then Softmax, Log and Multinomial. With every action allowed, the
best action is simply the largest logit. So the graph is given one output, with the logits of all branches.
"""

import operator
from contextlib import suppress
from dataclasses import replace

from onnx import helper

from flatnet.formats.onnx.onnx_graph import OnnxGraph
from flatnet.importing.graphs.graph import Node
from flatnet.interfaces.format import Reading
from flatnet.network.decision import Decision

_MASKS, _ACTIONS, _LOGITS = "action_masks", "discrete_actions", "discrete_logits"
_BEST = "deterministic_discrete_actions"
_ARITHMETIC = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_DEEPEST = 6  # Nodes between the masks and a branch.


class _UnlikeError(Exception):
    """The graph is not as ML-Agents writes it, and is left as it is."""


def unmask(graph: OnnxGraph) -> tuple[int, ...]:
    """Put the logits in place of all that depends on the masks. Return the size of each branch, if there are any."""
    if _MASKS not in graph.inputs or _ACTIONS not in graph.outputs or _LOGITS in graph.producers:
        return ()
    try:
        logits = [_logits_of_draw(graph, drawn) for drawn in _node(graph, _ACTIONS, "Concat").inputs]
        if _BEST in graph.outputs and logits != [
            _logits_of_best(graph, each) for each in _node(graph, _BEST, "Concat").inputs
        ]:
            raise _UnlikeError
        sizes = tuple(_size(graph, each) for each in logits)
    except _UnlikeError:
        return ()
    masked = {_MASKS}
    for name, node in list(graph.producers.items()):  # A graph lists each node after its inputs.
        if not masked.isdisjoint(node.inputs):
            masked.add(name)
            del graph.producers[name]
    graph.producers[_LOGITS] = Node("Concat", "join of the branches", tuple(logits), (_LOGITS,), {"axis": 1})
    graph.outputs = [_LOGITS if name == _ACTIONS else name for name in graph.outputs if name not in masked - {_ACTIONS}]
    graph.model.graph.node.append(helper.make_node("Concat", logits, [_LOGITS], axis=1))
    graph.model.graph.output.add(name=_LOGITS)
    return sizes


def output_for(asked: str | None, sizes: tuple[int, ...]) -> str | None:
    """To ask for the discrete actions is to ask for their logits."""
    return _LOGITS if sizes and asked in (_ACTIONS, _BEST) else asked


def with_branches(reading: Reading, sizes: tuple[int, ...]) -> Reading:
    if not sizes or reading.output != _LOGITS:
        return reading
    decision = Decision("groups", groups=sizes) if len(sizes) > 1 else Decision("largest")
    note = f"The outputs are the logits of each branch ({', '.join(map(str, sizes))}), with every action allowed."
    return replace(reading, network=reading.network.with_decision(decision), notes=(*reading.notes, note))


def _node(graph: OnnxGraph, tensor: str, wanted: str) -> Node:
    node = graph.producers.get(graph.original(tensor))
    if node is None or node.operator != wanted or not node.inputs or node.attributes.get("axis", 1) not in (1, -1):
        raise _UnlikeError
    return node


def _logits_of_draw(graph: OnnxGraph, tensor: str) -> str:
    return _logits_behind(graph, _node(graph, tensor, "Multinomial").inputs[0])


def _logits_of_best(graph: OnnxGraph, tensor: str) -> str:
    choice = _node(graph, tensor, "ArgMax")
    if "axis" not in choice.attributes or choice.attributes.get("select_last_index"):
        raise _UnlikeError
    return _logits_behind(graph, choice.inputs[0])


def _logits_behind(graph: OnnxGraph, tensor: str) -> str:
    with suppress(_UnlikeError):
        tensor = _node(graph, tensor, "Log").inputs[0]
    match _node(graph, _node(graph, tensor, "Softmax").inputs[0], "Sub").inputs:
        case (allowed, penalty) if _when_all_allowed(graph, penalty) == 0:
            match _node(graph, allowed, "Mul").inputs:
                case (logits, mask) if _when_all_allowed(graph, mask) == 1:
                    return logits
    raise _UnlikeError


def _when_all_allowed(graph: OnnxGraph, tensor: str, depth: int = 0) -> float:
    """The one number that fills a tensor when the masks are all ones."""
    tensor = graph.original(tensor)
    if tensor == _MASKS:
        return 1
    if (constant := graph.constant(tensor)) is not None and constant.size == 1:
        return float(constant.item())
    node = graph.producers.get(tensor)
    if node and node.inputs and depth < _DEEPEST:
        if node.operator in ("Slice", "Split"):
            return _when_all_allowed(graph, node.inputs[0], depth + 1)
        if node.operator in _ARITHMETIC and len(node.inputs) == 2:
            first, second = (_when_all_allowed(graph, each, depth + 1) for each in node.inputs)
            return float(_ARITHMETIC[node.operator](first, second))
    raise _UnlikeError


def _size(graph: OnnxGraph, logits: str) -> int:
    layer = _node(graph, logits, "Gemm")
    weights = graph.constant(graph.original(layer.inputs[1])) if len(layer.inputs) > 1 else None
    if weights is None or weights.ndim != 2:
        raise _UnlikeError
    return int(weights.shape[0 if layer.attributes.get("transB") else 1])
