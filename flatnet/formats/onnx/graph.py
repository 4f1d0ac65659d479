"""An ONNX file as named nodes and constants, walked backwards from one tensor."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper

from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.core.errors import ModelError, UnsupportedError
from flatnet.core.wording import excerpt
from flatnet.formats.onnx.loading import load_model, load_tensor
from flatnet.formats.onnx.recipes import PRODUCER

STANDARD_DOMAINS = ("", "ai.onnx")
WHOLE_NUMBERS = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
LOOKUPS = ("Gather", "ai.onnx.ml.ArrayFeatureExtractor")

_FIRST_OPSET = 6
_NODE_WORK = 500
"""The values that take about as long as visiting one node."""
_COMMUTATIVE = ("Mul", "Min", "Max")
_LABEL_PLUMBING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_LABELLING = ("ArgMax", "ai.onnx.ml.Binarizer")
_LITERALS = {
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), "float32"),
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), "int64"),
}

# An operator followed by its operands: further patterns, numbers, the input X, or a named constant.
_Pattern: TypeAlias = "tuple[_Pattern, ...] | str | float"
X = "x"

# The groups of nodes that are read as one, each under a name that no operator has. Formulas whose constants are single
# numbers need no entry here: `recognising` finds them however they are written.
_COMPOSITES: list[tuple[str, _Pattern]] = [
    ("prelu", ("Where", ("Less", X, 0.0), ("Mul", X, "slopes"), X)),
    ("clip", ("Min", ("Max", X, "low"), "high")),
    ("both_classes", ("Concat", ("Sub", 1.0, X), X)),  # scikit-learn's binary classifiers.
    # PyTorch's Categorical distribution, and so the discrete policies of Stable-Baselines3.
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X))),
    ("log_softmax", ("Sub", X, ("ReduceLogSumExp", X, "axes"))),
]


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    title: str
    """How messages name this node."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    proto: NodeProto | None = None
    """None for a group of nodes that is read as one."""

    @property
    def data_inputs(self) -> tuple[str, ...]:
        """The inputs whose numbers matter, and not just their shape or type."""
        return self.inputs[: {"Shape": 0, "CastLike": 1}.get(self.operator)]


class _Match(NamedTuple):
    tensors: dict[str, str]
    """What each of a pattern's names stands for."""
    attributes: dict[str, Any]


class Graph:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.model = model = load_model(path)
        self.opset = max((each.version for each in model.opset_import if each.domain in STANDARD_DOMAINS), default=0)
        if not self.opset:
            raise ModelError("It is cut short, or does not say which opset it uses.")
        if self.opset < _FIRST_OPSET:
            raise ModelError(f"It uses opset {self.opset}, but flatnet reads opsets from {_FIRST_OPSET}.")
        self.is_literal = model.producer_name == PRODUCER
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = {port.name: port for port in model.graph.input if port.name not in self.initializers}
        self.outputs = list(dict.fromkeys(port.name for port in model.graph.output))
        if "" in self.outputs or "" in self.inputs or "" in self.initializers:
            raise ModelError("Its graph has an input, an output or an initializer with no name.")
        self.producers: dict[str, Node] = {}
        self._arrays: dict[str, Array] = {}
        self._copies: dict[str, str] = {}
        self._work = 0
        for node in map(_node, model.graph.node):
            for name in filter(None, node.outputs):
                if name in self.producers or name in self.initializers or name in self.inputs:
                    raise ModelError(f"Its graph defines the tensor {excerpt(name)} twice.")
                self.producers[name] = node
            if node.operator == "Identity" and len(node.inputs) == len(node.outputs) == 1:
                self._copies[node.outputs[0]] = self.original(node.inputs[0])

    def visit(self, values: int = 0) -> None:
        """Count the work on one node. Many outputs, many nodes and large shapes multiply, though each is in bounds."""
        self._work += _NODE_WORK + values
        limits.GRAPH_WORK.check(self._work, "The graph")

    def has_whole_numbers(self, port: str) -> bool:
        """Whether an input holds integers or booleans, as a DataFrame's column may."""
        return self.inputs[port].type.tensor_type.elem_type in WHOLE_NUMBERS

    def original(self, name: str) -> str:
        """Name a tensor by what it is a copy of."""
        return self._copies.get(name, name)

    def same(self, first: str, second: str) -> bool:
        return self.original(first) == self.original(second)

    def constant(self, name: str) -> Array | None:
        """Return the value of an initializer or a Constant node."""
        if name not in self._arrays:
            node = self.producers.get(name)
            if name in self.initializers:
                self._arrays[name] = load_tensor(self.initializers[name], self.folder)
            elif node and node.operator == "Constant" and node.proto and len(node.proto.attribute) == 1:
                (attribute,) = node.proto.attribute
                if attribute.type == AttributeProto.TENSOR:
                    self._arrays[name] = load_tensor(attribute.t, self.folder)
                elif attribute.type in _LITERALS:
                    self._arrays[name] = np.array(helper.get_attribute_value(attribute), _LITERALS[attribute.type])
        return self._arrays.get(name)

    def scores(self, name: str) -> tuple[str, bool]:
        """Return the numbers under a classifier's tail, and whether the output was a label."""
        if tail := self.tail(name):
            return tail[-1].inputs[0], tail[-1].operator in _LABELLING
        return name, False

    def tail(self, name: str) -> list[Node]:
        """List the nodes from an output back to one that labels or maps scores, if they only pass its result on."""
        nodes = []
        for _ in self.producers:
            node = self.producers.get(name)
            if node is None or not node.inputs or not all(node.inputs):
                break
            nodes.append(node)
            if node.operator in ("ai.onnx.ml.ZipMap", *_LABELLING):
                return nodes
            is_lookup = node.operator in LOOKUPS and self.constant(node.inputs[0]) is not None
            if node.operator not in _LABEL_PLUMBING and not is_lookup:
                break
            self.visit()
            name = node.inputs[-1 if is_lookup else 0]
        return []

    def nodes_behind(self, tensor: str) -> list[Node]:
        """List the nodes that a tensor depends on, each after its inputs."""
        order: list[Node] = []
        done: set[str] = {""}
        entered: set[str] = set()
        stack: list[tuple[str, Node | None]] = [(tensor, None)]
        while stack:
            name, node = stack.pop()
            if node:
                order.append(node)
                done.update(node.outputs)
            elif name in done or name in self.inputs or self.constant(name) is not None:
                continue
            elif name in entered:
                raise ModelError(f"Its graph has a cycle through the {self.producers[name].title}.")
            elif name in self.producers:
                entered.add(name)
                node = self._composite(name) or self.producers[name]
                self.visit(len(node.inputs) + len(node.outputs))
                stack += [(name, node), *((operand, None) for operand in reversed(node.inputs))]
            elif any(sparse.values.name == name for sparse in self.model.graph.sparse_initializer):
                raise UnsupportedError(f"Its tensor {excerpt(name)} is sparse, but flatnet reads only dense ones.")
            else:
                raise ModelError(f"Its graph uses the tensor {excerpt(name)}, which nothing defines.")
        return order

    def _composite(self, name: str) -> Node | None:
        node = self.producers[name]
        for operator, pattern in _COMPOSITES if name not in self._copies else ():
            for tensors, attributes in self._matches(pattern, name, _Match({}, {})):
                return Node(operator, node.title, (tensors.pop(X), *tensors.values()), node.outputs, attributes)
        return None

    def _matches(self, pattern: _Pattern, name: str, match: _Match) -> Iterator[_Match]:
        """Yield each way in which a tensor is the pattern."""
        name = self.original(name)
        if isinstance(pattern, str):
            if match.tensors.get(pattern, name) == name and (pattern == X) == (self.constant(name) is None):
                yield match._replace(tensors=match.tensors | {pattern: name})
        elif not isinstance(pattern, tuple):
            value = self.constant(name)
            if value is not None and value.size == 1 and value.ndim <= 1 and value.item() == pattern:
                yield match
        elif (node := self.producers.get(name)) and (node.operator, len(node.inputs)) == (pattern[0], len(pattern) - 1):
            for operands in (node.inputs, node.inputs[::-1]) if node.operator in _COMMUTATIVE else (node.inputs,):
                ways = [match._replace(attributes=match.attributes | node.attributes)]
                for part, operand in zip(pattern[1:], operands, strict=True):
                    ways = [more for way in ways for more in self._matches(part, operand, way)]
                yield from ways


def _node(proto: NodeProto) -> Node:
    operator = str(proto.op_type) if proto.domain in STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
    title = f"{operator[:80]} node {excerpt(proto.name or next(iter(proto.output), ''), 80)}"
    if any(attribute.ref_attr_name for attribute in proto.attribute):
        raise ModelError(f"Its {title} refers to an attribute of a function, but is not in one.")
    attributes = {str(attribute.name): helper.get_attribute_value(attribute) for attribute in proto.attribute}
    return Node(operator, title, tuple(proto.input), tuple(proto.output), attributes, proto)
