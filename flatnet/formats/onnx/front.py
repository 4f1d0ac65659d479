"""Cut the nodes that encode raw columns off the front of a graph, so that the rest is read as any other graph is."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import LimitError, UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.formats.onnx.encoder_nodes import HANDLERS, ML, Row, cast, label_encoder, label_table, table_lookup
from flatnet.formats.onnx.export import default_column_names
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.chains.reordering import behind
from flatnet.importing.columns.assembling import assembled, used_columns
from flatnet.importing.columns.features import Feature, Raw
from flatnet.importing.graphs.calling import call
from flatnet.importing.graphs.columns import are_column_names
from flatnet.importing.graphs.evaluation import as_refusal, move
from flatnet.importing.graphs.graph import Graph, Node, Port
from flatnet.importing.graphs.outputs import choose_output
from flatnet.interfaces.format import Reading

_LOOKUPS = (f"{ML}LabelEncoder", f"{ML}OneHotEncoder")
_ENCODING = {*_LOOKUPS, f"{ML}Imputer", "IsNaN", "Equal", "Where", "Log"}
_MOVING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Concat", "Gather", "Slice"}
_PASSING_ON = {*_MOVING, "Cast", f"{ML}ArrayFeatureExtractor"}
_TRIAL_ROWS = 3

_Column = tuple[str, int]
"""A graph input's name, and a place in its row."""


@dataclass(frozen=True)
class Front:
    ports: dict[str, Port]
    """The graph's own inputs."""
    columns: list[_Column]
    """All that those hold. A raw column is known by its place in this list."""
    rows: dict[str, Row]
    """The tensors that are the graph's inputs now."""
    is_literal: bool
    exporter: str
    narrows: bool
    """Whether any value on the way is a float32."""
    takes_nan_as_text: set[int]
    """The columns in which a missing value must be given as "nan", since that is a category and "" is none."""

    def features(self, tensors: tuple[str, ...]) -> tuple[list[Feature], list[int], list[str] | None]:
        """Return what these tensors hold, the raw columns that the model then has, and any names of those."""
        features = [feature for name in tensors for feature in self.rows[name].features]
        used = set(used_columns(features))
        used_ports = {self.columns[int(place)][0] for place in used}
        kept = [place for place, (port, _) in enumerate(self.columns) if self.is_literal or port in used_ports]
        names = [self.columns[place][0] for place in kept]
        if self.is_literal:
            return features, kept, None if names == default_column_names(len(names)) else names
        are_named = len(set(names)) == len(names) and are_column_names(list(self.ports), self.exporter)
        return features, kept, names if are_named else None

    def before(self, reading: Reading) -> Reading:
        """Put the encoder in front of what was read from the rest of the graph."""
        features, kept, names = self.features(reading.inputs)
        encoder, chain = assembled(features, kept)
        rest = reading.network
        network = behind(chain.links_since(None), rest, rest.dtype).with_encoder(encoder)
        network = network.with_names(names, rest.output_names).with_decision(rest.recorded_decision)
        ports = Counter(self.columns[place][0] for place in kept)
        return replace(reading, network=network, inputs=tuple(ports), input_widths=tuple(ports.values()))


def cut_front(graph: Graph, output: str | None) -> Front | None:
    """Make the graph start where its encoding ends. Leave it as it is if the output needs no encoder."""
    nodes = _front_nodes(graph)
    if not nodes or _reads_as_it_is(graph, output):
        return None
    run = _Run(graph)
    for node in nodes:
        run.step(node)
    inside = set(nodes)
    taken = {name for node in graph.producers.values() if node not in inside for name in node.inputs}
    rows = {name: row for name, row in run.rows.items() if name in taken or name in graph.outputs}
    narrows = any(row.element == "FLOAT" for row in run.rows.values())
    front = Front(dict(graph.inputs), run.columns, rows, graph.is_literal, graph.exporter, narrows, run.nan_as_text)
    graph.start_from({name: Port(name, [run.batch, *row.shape], row.element) for name, row in rows.items()}, nodes)
    return front


def _reads_as_it_is(graph: Graph, output: str | None) -> bool:
    try:
        choose_output(graph, output)
    except UnsupportedError:
        return False
    return True


def _front_nodes(graph: Graph) -> list[Node]:
    """List in order the nodes that encode, all that those need, and those that only pass such values on."""
    if _ENCODING.isdisjoint(node.operator for node in graph.producers.values()):
        return []
    candidates = _reached(graph, lambda node: node.operator in (*HANDLERS, *_LOOKUPS, *_PASSING_ON))
    needed: set[str] = set()
    for node in reversed(candidates):
        if node.operator in _ENCODING or not needed.isdisjoint(node.outputs):
            needed.update((*node.inputs, *node.outputs))
    if not needed:
        return []
    return _reached(graph, lambda node: node.operator in _PASSING_ON or not needed.isdisjoint(node.outputs))


def _reached(graph: Graph, is_followed: Callable[[Node], bool]) -> list[Node]:
    """List the nodes that such nodes alone lead to from the inputs. Their other operands must be constants."""
    reached, nodes = set(graph.inputs), []
    for node in dict.fromkeys(graph.producers.values()):
        others = [name for name in node.inputs if name and name not in reached]
        is_reached = not reached.isdisjoint(node.inputs) and len(node.outputs) == 1
        if is_reached and is_followed(node) and all(_constant(graph, name) is not None for name in others):
            reached.update(node.outputs)
            nodes.append(node)
    return nodes


def _constant(graph: Graph, name: str) -> Array | None:
    """skl2onnx spells a constant text as a LabelEncoder of a constant number."""
    node = graph.producers.get(name)
    if node is None or node.operator != _LOOKUPS[0] or (keys := graph.constant(next(iter(node.inputs), ""))) is None:
        return graph.constant(name)
    try:
        pairs, default = label_table(node.attributes)
        return np.array([dict(pairs).get(key, default) for key in keys.ravel().tolist()], object).reshape(keys.shape)
    except (NotAChainError, TypeError, ValueError, LookupError) as error:
        raise as_refusal(node, error, 0) from None


class _Run:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.rows: dict[str, Row] = {}
        self.columns: list[_Column] = []
        self.nan_as_text: set[int] = set()
        self.work = 0
        self.takers: dict[str, list[Node]] = defaultdict(list)
        for node in graph.producers.values():
            for name in node.inputs:
                self.takers[name].append(node)
        self.batch = next(iter(next(iter(graph.inputs.values())).shape), None)
        for port in graph.inputs.values():
            self._add_input(port)

    def _add_input(self, port: Port) -> None:
        if not port.shape or port.shape[0] != self.batch or None in port.shape[1:]:
            raise UnsupportedError(f"Its input {excerpt(port.name)} needs the others' batch size, and a fixed width.")
        shape = tuple(filter(None, port.shape[1:]))
        self._count(math.prod(shape) * (self.batch or 1))
        places = range(len(self.columns), len(self.columns) + math.prod(shape))
        self.rows[port.name] = Row([Feature(port.name, Raw(place)) for place in places], shape, port.element)
        self.columns += [(port.name, place) for place in range(len(places))]

    def _count(self, features: int) -> None:
        self.work += features
        limits.ENCODING_WORK.check(self.work, "The graph")

    def step(self, node: Node) -> None:
        operands = [self.rows[name] if name in self.rows else _constant(self.graph, name) for name in node.inputs]
        try:
            self.graph.check_attributes(node, strictly=False)
            with np.errstate(all="ignore"):
                row = self._result(node, operands)
        except LimitError, MemoryError:
            raise
        except Exception as error:
            raise as_refusal(node, error, 0) from error
        self._count(len(row.features))
        self.rows[node.outputs[0]] = row

    def _result(self, node: Node, operands: list[Any]) -> Row:
        takers, x = self.takers[node.outputs[0]], operands[0]
        if node.operator in _LOOKUPS:
            self._note_lookup(node, x)
        if node.operator == _LOOKUPS[0]:
            is_condition = all(
                taker.operator == "Cast" and taker.attributes.get("to") == TensorProto.BOOL for taker in takers
            )
            is_from_skl2onnx = self.graph.exporter == "skl2onnx"
            return label_encoder(x, node.attributes, is_condition=is_condition, is_from_skl2onnx=is_from_skl2onnx)
        if node.operator == "Cast":
            return cast(x, to=node.attributes["to"], is_looked_up=all(each.operator in _LOOKUPS for each in takers))
        if node.operator == "Gather" and not isinstance(x, Row):
            return call(table_lookup, node, *operands)  # type: ignore[no-any-return]
        if node.operator in _PASSING_ON:
            return self._moved(node, operands)
        return call(HANDLERS[node.operator], node, *operands)  # type: ignore[no-any-return]

    def _note_lookup(self, node: Node, x: Row) -> None:
        self._count(len(x.features) * node.proto.ByteSize() // 8)  # That is about its number of categories.
        texts = node.attributes.get("cats_strings") or node.attributes.get("keys_strings") or ()
        if b"nan" in texts and b"" not in texts:
            origins = (feature.origin for feature in x.features)
            self.nan_as_text |= {int(each.column) for each in origins if isinstance(each, Raw) and not each.rules}

    def _moved(self, node: Node, operands: list[Any]) -> Row:
        """Move the features' places in a small batch, and see that each row keeps its own."""
        rows = [each for each in operands if isinstance(each, Row)]
        if len(rows) != (len(operands) if node.operator == "Concat" else 1) or rows[0] is not operands[0]:
            raise NotAChainError("mixes the table's values with constants")
        features, count = [each for row in rows for each in row.features], self.batch or _TRIAL_ROWS
        self._count(len(features))
        whole = np.arange(count * len(features)).reshape(count, -1)
        parts = np.split(whole, np.cumsum([len(row.features) for row in rows])[:-1], axis=1)
        places = [part.reshape(count, *row.shape) for part, row in zip(parts, rows, strict=True)]
        if node.operator == f"{ML}ArrayFeatureExtractor":
            node = replace(node, operator="Gather", attributes={"axis": -1})
            operands = [operands[0], operands[1].ravel()]
        (moved,) = move(node, [*places, *operands[len(places) :]])
        own = moved.reshape(count, -1) - whole[:, :1] if moved.size and moved.shape[:1] == (count,) else None
        if own is None or (own != own[0]).any() or not 0 <= own.min() <= own.max() < len(features):
            raise NotAChainError("mixes the rows of a batch")
        return Row([features[place] for place in own[0]], moved.shape[1:], rows[0].element)
