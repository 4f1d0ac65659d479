"""Read a graph's own rule for predictions from the nodes between its scores and its labels."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import Array
from flatnet.base.errors import FlatnetError
from flatnet.importing.graphs.evaluation import carrying_nodes
from flatnet.importing.graphs.graph import DENSE, LOOKUPS, Graph, Node
from flatnet.importing.graphs.routes import Route, find_route
from flatnet.network.decision import NO_CLASSES, Decision
from flatnet.network.network import Network
from flatnet.network.operations import Operation

_ZIP_MAP = "ai.onnx.ml.ZipMap"
_DECIDING = {"ArgMax", "ArgMin", "TopK", "Hardmax", "Round", "Sign", "ai.onnx.ml.Binarizer"}
_DECIDING |= {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_KEEPING_ORDER = ("softmax", "log_softmax", "sigmoid", "exp")
_BOOL, _STRING = 9, 8  # ONNX's numbers for these types.


class _Unfollowed(Exception):
    """A label is chosen from the scores in a way that no `Decision` holds."""


def with_own_decision(network: Network, graph: Graph, chosen: str, route: Route) -> tuple[Network, list[str]]:
    """Return the network with the graph's classes and decision, and a note if those cannot be followed."""
    try:
        decision = _decision(network, graph, chosen, route)
    except _Unfollowed as error:
        note = f"flatnet does not follow how its {error} chooses a label, so it gives the scores and predicts no class."
        return network.with_decision(NO_CLASSES), [note]
    if decision is None:
        return network, []
    labels = decision.labels or ()
    if decision.kind == "largest" and labels and len(set(labels)) == len(labels):
        network = network.with_names(outputs=labels)
    return network.with_decision(decision), []


def _decision(network: Network, graph: Graph, chosen: str, route: Route) -> Decision | None:
    tails = [tail for name in dict.fromkeys([chosen, *graph.outputs]) if (tail := graph.tail(name))]
    for tail in tails:
        if tail[-1].operator != _ZIP_MAP and (decision := _from_tail(network, graph, tail, route)):
            return decision
    if choices := [node for node in _after_last_layer(graph, route.tensor) if node.operator in _DECIDING]:
        raise _Unfollowed(choices[0].title)
    for *_, node in tails:
        is_own_map = node.operator == _ZIP_MAP and graph.same(node.inputs[0], route.tensor)
        if is_own_map and (labels := _map_keys(node, network.sizes[-1])):
            return Decision("largest", labels)
    is_regressor = graph.exporter == "skl2onnx" and not tails and not network.gives_probabilities
    return NO_CLASSES if is_regressor or chosen.endswith("continuous_actions") else None  # The last is ML-Agents's.


def _after_last_layer(graph: Graph, scores: str) -> list[Node]:
    """List what else the graph computes from the network's last dense layer, short of any further layer."""
    nodes = list(dict.fromkeys(graph.producers.values()))  # A graph lists each node after its inputs.
    needed, reached, others = {scores}, set[str](), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            reached = reached or (set(node.outputs) if node.operator in DENSE else set())
    for node in nodes:
        if node.operator not in DENSE and not reached.isdisjoint(node.data_inputs):
            reached.update(node.outputs)
            if needed.isdisjoint(node.outputs):
                others.append(node)
    return others


def _map_keys(node: Node, width: int) -> tuple[Any, ...] | None:
    keys = node.attributes.get("classlabels_strings") or node.attributes.get("classlabels_int64s")
    if not isinstance(keys, list) or len(keys) != width:
        return None
    return tuple(key.decode(errors="replace") if isinstance(key, bytes) else key for key in keys)


def _from_tail(network: Network, graph: Graph, tail: list[Node], route: Route) -> Decision | None:
    """Return None if the label is chosen from other numbers than the network's, such as another head's."""
    *afterwards, choice = tail
    own, own_network = route, network
    if not graph.same(choice.inputs[0], route.tensor):
        try:
            own = _route_to(graph, choice.inputs[0])
            own_network = own.network()
        except FlatnetError:
            return None
        if _before_last_activations(own_network) != _before_last_activations(network):
            return None
    try:
        if choice.operator == "ArgMax":
            decision = _largest(choice, own)
            if decision.kind == "groups" and own_network != network:
                raise _Unfollowed(choice.title)
        else:
            decision = _above(_threshold_for(network, own_network, _threshold(graph, choice, own)), network.sizes[-1])
        return _with_labels(decision, graph, choice, afterwards[::-1], network.sizes[-1])
    except FlatnetError, ArithmeticError, LookupError, TypeError, ValueError:
        raise _Unfollowed(choice.title) from None


def _route_to(graph: Graph, tensor: str) -> Route:
    nodes = graph.nodes_behind(tensor)
    used = {name for node in carrying_nodes(graph, nodes, tensor) for name in node.data_inputs}
    if not (sources := [name for name in graph.inputs if name in used]):
        raise FlatnetError("No input reaches it.")
    return find_route(graph, nodes, sources, tensor)


def _before_last_activations(network: Network) -> list[Operation]:
    """Leave out the last activations that keep the order of the scores."""
    operations = list(network.operations)
    while isinstance(operations[-1], Activation) and operations[-1] in _KEEPING_ORDER:
        operations.pop()
    return operations


def _largest(node: Node, route: Route) -> Decision:
    """The axis must run through all of a row's scores, or through equal groups of neighbours."""
    rows, width = len(route.result_places), route.chain.width
    # In the shape of the scores' tensor, with row * width + score in place of each number.
    places = np.argsort(route.result_places, axis=None).reshape(route.end.places.shape)
    vectors = np.moveaxis(places, node.attributes.get("axis", 0), -1)
    size = np.size(vectors, -1)
    if width % size or (size == 1 < width) or not np.array_equal(vectors.ravel(), np.arange(rows * width)):
        raise _Unfollowed(node.title)
    last_wins = bool(node.attributes.get("select_last_index", 0))
    if size == width:
        return Decision("largest", last_wins=last_wins)
    return Decision("groups", groups=(size,) * (width // size), last_wins=last_wins)


def _threshold(graph: Graph, node: Node, route: Route) -> float:
    if node.operator == "ai.onnx.ml.Binarizer":
        return float(node.attributes.get("threshold", 0.0))
    bound = np.asarray(graph.constant(node.inputs[1]), route.end.dtype)
    return float((np.nextafter(bound, -np.inf) if node.operator == "GreaterOrEqual" else bound).item())


def _threshold_for(network: Network, compared: Network, threshold: float) -> float:
    """Restate a threshold on the ``compared`` network's scores as one on the network's, if a sigmoid lies between."""
    if network == compared:
        return threshold
    if compared.operations == (*network.operations, "sigmoid"):
        return math.log(threshold / (1 - threshold))
    if network.operations == (*compared.operations, "sigmoid"):
        return 1 / (1 + math.exp(-threshold))
    raise ValueError("No one threshold means the same.")


def _above(threshold: float, width: int) -> Decision:
    return Decision("threshold" if width == 1 else "multi_label", threshold=threshold)


def _with_labels(decision: Decision, graph: Graph, choice: Node, afterwards: list[Node], width: int) -> Decision:
    """Take each class's number through the casts and the lookups that follow the choice."""
    numbers = np.arange(decision.class_count(width))
    labels: Array = numbers.astype(bool) if choice.operator.startswith("Greater") else numbers
    for node in afterwards:
        if node.operator in LOOKUPS:
            table = np.asarray(graph.constant(node.inputs[0]))
            labels = table.reshape(max(table.shape))[labels.astype(int)]
        elif node.operator == "Cast":
            kind = {_BOOL: bool, _STRING: str}.get(node.attributes["to"])
            labels = labels.astype(kind or (int if labels.dtype == bool else labels.dtype))
    if decision.has_parts:
        if not np.array_equal(labels, numbers):
            raise _Unfollowed(choice.title)
        return decision
    return decision if labels is numbers else replace(decision, labels=tuple(labels.tolist()))
