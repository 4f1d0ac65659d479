"""An ONNX file as plain nodes and constants, walked backwards from one tensor."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, external_data_helper, helper, numpy_helper

from flatnet.core import limits
from flatnet.core.arrays import Array
from flatnet.core.errors import ModelError
from flatnet.core.wording import excerpt
from flatnet.formats.onnx.recipes import COMPOSED, STEPS, Recipe, X

_FIRST_OPSET = 6
_COMMUTATIVE = ("Mul", "Min", "Max")
# Groups of nodes that are read as one, under a name that no operator has.
_COMPOSITES: dict[str, Recipe] = {**COMPOSED, "clip": STEPS["clip"], "both_classes": ("Concat", ("Sub", 1.0, X), X)}
_LABEL_PLUMBING = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "ai.onnx.ml.ArrayFeatureExtractor")


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    title: str
    """How messages name this node."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    proto: onnx.NodeProto | None = None


class Graph:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.model = model = _load(path)
        self.opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
        if not self.opset:
            raise ModelError("It is cut short, or does not say which opset it uses.")
        if self.opset < _FIRST_OPSET:
            raise ModelError(f"It uses opset {self.opset}, but flatnet reads opsets from {_FIRST_OPSET}.")
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = {port.name: port for port in model.graph.input if port.name not in self.initializers}
        self.outputs = [port.name for port in model.graph.output]
        self.producers: dict[str, Node] = {}
        self._arrays: dict[str, Array] = {}
        for node in map(_node, model.graph.node):
            for name in filter(None, node.outputs):
                if name in self.producers or name in self.initializers or name in self.inputs:
                    raise ModelError(f"Its graph defines the tensor {excerpt(name)} twice.")
                self.producers[name] = node

    def constant(self, name: str) -> Array | None:
        """Return the value of an initializer or a Constant node."""
        if name not in self._arrays:
            node = self.producers.get(name)
            if name in self.initializers:
                self._arrays[name] = self._array(self.initializers[name])
            elif node and node.operator == "Constant" and len(node.attributes) == 1:
                ((kind, value),) = node.attributes.items()
                dtype = np.float32 if "float" in kind else None
                self._arrays[name] = self._array(value) if kind == "value" else np.array(value, dtype)
        return self._arrays.get(name)

    def _array(self, tensor: TensorProto) -> Array:
        if external_data_helper.uses_external_data(tensor):
            location = external_data_helper.ExternalDataInfo(tensor).location
            data = (self.folder / location).resolve()
            if not data.is_relative_to(self.folder.resolve()):
                raise ModelError(f"Its external data {excerpt(location, 80)} lies outside the model's folder.")
            if not data.is_file():
                raise ModelError(f"Its external data {excerpt(location, 80)} is missing. Keep it beside the model.")
        try:
            return numpy_helper.to_array(tensor, str(self.folder))
        except (ValueError, TypeError, KeyError, onnx.checker.ValidationError) as error:
            raise ModelError(f"Its tensor {excerpt(tensor.name)} is damaged or cut short: {error}") from None

    def scores(self, name: str) -> tuple[str, bool]:
        """Return the numbers under a classifier's ZipMap or ArgMax, and whether the output was a label."""
        tensor = name
        for _ in self.producers:
            node = self.producers.get(tensor)
            if node is None or not node.inputs:
                break
            if node.operator in ("ai.onnx.ml.ZipMap", "ArgMax"):
                return node.inputs[0], node.operator == "ArgMax"
            is_lookup = node.operator == "Gather" and node.inputs[0] in self.initializers
            if node.operator not in _LABEL_PLUMBING and not is_lookup:
                break
            tensor = node.inputs[-1 if is_lookup or node.operator.endswith("Extractor") else 0]
        return name, False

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
                raise ModelError(f"Its graph has a cycle through {self.producers[name].title}.")
            elif name not in self.producers:
                raise ModelError(f"Its graph uses the tensor {excerpt(name)}, which nothing defines.")
            else:
                entered.add(name)
                node = self._composite(name) or self.producers[name]
                stack += [(name, node), *((operand, None) for operand in reversed(node.inputs))]
        return order

    def _composite(self, name: str) -> Node | None:
        node = self.producers[name]
        for operator, recipe in _COMPOSITES.items():
            if (bound := next(self._matches(recipe, name, {}), None)) and self.constant(bound[X]) is None:
                operands = (bound.pop(X), *bound.values())
                return Node(operator, node.title, operands, node.outputs, node.attributes)
        return None

    def _matches(self, recipe: Recipe, name: str, bound: dict[str, str]) -> Iterator[dict[str, str]]:
        """Yield each way in which a tensor is the recipe, as the tensors that its names stand for."""
        if isinstance(recipe, str):
            if bound.get(recipe, name) == name and (recipe == X or self.constant(name) is not None):
                yield bound | {recipe: name}
        elif not isinstance(recipe, tuple):
            value = self.constant(name)
            if value is not None and value.size == 1 and value.ndim <= 1 and value.item() == recipe:
                yield bound
        elif (node := self.producers.get(name)) and (node.operator, len(node.inputs)) == (recipe[0], len(recipe) - 1):
            if node.attributes.keys() - ({"axis"} if node.operator == "Concat" else set()):
                return
            for operands in (node.inputs, node.inputs[::-1]) if node.operator in _COMMUTATIVE else (node.inputs,):
                ways = [bound]
                for part, operand in zip(recipe[1:], operands, strict=True):
                    ways = [more for way in ways for more in self._matches(part, operand, way)]
                yield from ways


def _load(path: Path) -> onnx.ModelProto:
    limits.ONNX_BYTES.check(path.stat().st_size, "The file")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ModelError("It is not an ONNX model, or is cut short.") from None
    if not model.graph.output:
        raise ModelError("It is not an ONNX model, or is cut short: it has no graph with an output.")
    limits.GRAPH_NODES.check(len(model.graph.node), "The graph")
    return model


def _node(proto: onnx.NodeProto) -> Node:
    operator = proto.op_type if proto.domain in ("", "ai.onnx") else f"{proto.domain}.{proto.op_type}"
    name = proto.name or next(iter(proto.output), "")
    attributes = {
        attribute.name: helper.get_attribute_value(attribute) if attribute.type != AttributeProto.UNDEFINED else None
        for attribute in proto.attribute
    }
    return Node(
        operator, f"{operator} node {excerpt(name, 80)}", tuple(proto.input), tuple(proto.output), attributes, proto
    )
