"""An ONNX file as a `Graph`."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, ValueInfoProto, defs, helper

from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError
from flatnet.base.wording import excerpt
from flatnet.formats.description import FIRST_VERSIONS
from flatnet.formats.onnx.parsing import load_model, load_tensor
from flatnet.importing.chains.chain import NotAChainError
from flatnet.importing.graphs.calling import require_known
from flatnet.importing.graphs.constants import ON_CONSTANTS, result_size
from flatnet.importing.graphs.graph import Graph, Node, Port
from flatnet.importing.graphs.recipes import PRODUCER

_STANDARD_DOMAINS = ("", "ai.onnx")
_FIRST_OPSET = 6
_LITERALS = {
    **dict.fromkeys((AttributeProto.FLOAT, AttributeProto.FLOATS), "float32"),
    **dict.fromkeys((AttributeProto.INT, AttributeProto.INTS), "int64"),
}


class OnnxGraph(Graph):
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.model = model = load_model(path)
        opset = max((each.version for each in model.opset_import if each.domain in _STANDARD_DOMAINS), default=0)
        if not opset:
            raise ModelError("It is cut short, or does not say which opset it uses.")
        if opset < _FIRST_OPSET:
            raise ModelError(f"It uses opset {opset}, but flatnet reads opsets from {_FIRST_OPSET}.")
        self._initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        inputs = {port.name: _port(port) for port in model.graph.input if port.name not in self._initializers}
        outputs = list(dict.fromkeys(port.name for port in model.graph.output))
        if "" in outputs or "" in inputs or "" in self._initializers:
            raise ModelError("Its graph has an input, an output or an initializer with no name.")
        nodes = map(_node, model.graph.node)
        super().__init__(inputs, nodes, outputs, {}, opset, model.producer_name)
        if doubled := self.producers.keys() & self._initializers.keys():
            raise ModelError(f"Its graph defines the tensor {excerpt(min(doubled, key=str))} twice.")

    def description(self) -> dict[str, Any]:
        """Return what flatnet wrote into the model's metadata."""
        texts, description = {entry.key: entry.value for entry in self.model.metadata_props}, {}
        for field in FIRST_VERSIONS.keys() - {"encoder"}:
            try:
                description[field] = json.loads(texts.get(f"{PRODUCER}.{field}", "null"))
            except ValueError, RecursionError:
                raise ModelError(f"Its metadata {PRODUCER}.{field} is not JSON.") from None
        return description

    def constant(self, name: str) -> Array | None:
        """Return the value of an initializer or a Constant node. Each is loaded only when it is asked for."""
        if name not in self.constants:
            node = self.producers.get(name)
            if name in self._initializers:
                self.constants[name] = load_tensor(self._initializers[name], self.folder)
            elif node and node.operator == "Constant" and node.proto and len(node.proto.attribute) == 1:
                (attribute,) = node.proto.attribute
                if attribute.type == AttributeProto.TENSOR:
                    self.constants[name] = load_tensor(attribute.t, self.folder)
                elif attribute.type in _LITERALS:
                    self.constants[name] = np.array(helper.get_attribute_value(attribute), _LITERALS[attribute.type])
        return self.constants.get(name)

    def undefined(self, name: str) -> Exception:
        if any(sparse.values.name == name for sparse in self.model.graph.sparse_initializer):
            return UnsupportedError(f"Its tensor {excerpt(name)} is sparse, but flatnet reads only dense ones.")
        return super().undefined(name)

    def check_attributes(self, node: Node, *, strictly: bool) -> None:
        """Unless ``strictly``, an attribute from another opset is left to the handler, since its meaning is plain."""
        if node.proto is None or not node.attributes:
            return
        domain = "" if node.proto.domain in _STANDARD_DOMAINS else node.proto.domain
        kinds = _attribute_kinds(node.proto.op_type, domain, self.opset)
        if strictly:
            require_known(node, kinds.keys())
        for attribute in node.proto.attribute:
            found = AttributeProto.AttributeType.Name(attribute.type)
            wanted = kinds.get(attribute.name, found)
            if found == "UNDEFINED" or (found != wanted and (found, wanted) != ("INT", "FLOAT")):
                raise NotAChainError(f"has the attribute {attribute.name} with the wrong type, {found}")

    def compute_constant(self, node: Node, operands: list[Array]) -> list[Array]:
        if node.operator not in ON_CONSTANTS or node.proto is None or ("axis" in node.attributes and self.opset < 7):
            return super().compute_constant(node, operands)
        # Casts are common, and onnx's reference implementation is slow to import.
        if node.operator == "Cast":
            return [operands[0].astype(helper.tensor_dtype_to_np_dtype(node.attributes["to"]))]
        if node.operator == "CastLike":
            return [operands[0].astype(operands[1].dtype)]
        from onnx.reference import ReferenceEvaluator

        given = {name: operand for name, operand in zip(node.inputs, operands, strict=True) if name}
        limits.GRAPH_VALUES.check(result_size(node.operator, list(given.values())), f"The {node.title}")
        opset = self.opset
        if node.operator in ("QuantizeLinear", "DequantizeLinear"):
            opset = max(opset, 19)  # The evaluator has no earlier version of these, and that one means the same.
        # Given a node without a graph, the evaluator takes the newest opset, whichever it is told.
        graph = helper.make_graph([node.proto], "", [], list(map(helper.make_empty_tensor_value_info, node.outputs)))
        graph.node[0].domain = ""
        return [np.asarray(result) for result in ReferenceEvaluator(graph, opsets={"": opset}).run(None, given)]


def _port(port: ValueInfoProto) -> Port:
    tensor = port.type.tensor_type
    shape: list[int | None] = [None, None]
    if tensor.HasField("shape"):
        shape = [max(dim.dim_value, 0) or None for dim in tensor.shape.dim]
    is_known = tensor.elem_type in TensorProto.DataType.values()[1:]
    return Port(port.name, shape, TensorProto.DataType.Name(tensor.elem_type) if is_known else "no tensor")


def _node(proto: NodeProto) -> Node:
    operator = str(proto.op_type) if proto.domain in _STANDARD_DOMAINS else f"{proto.domain}.{proto.op_type}"
    title = f"{operator[:80]} node {excerpt(proto.name or next(iter(proto.output), ''), 80)}"
    if any(attribute.ref_attr_name for attribute in proto.attribute):
        raise ModelError(f"Its {title} refers to an attribute of a function, but is not in one.")
    attributes = {str(attribute.name): helper.get_attribute_value(attribute) for attribute in proto.attribute}
    return Node(operator, title, tuple(proto.input), tuple(proto.output), attributes, proto)


@lru_cache
def _attribute_kinds(operator: str, domain: str, opset: int) -> dict[str, str]:
    opset = min(opset, defs.onnx_opset_version())
    attributes = defs.get_schema(operator, opset, domain).attributes if defs.has(operator, opset, domain) else {}
    return {name: AttributeProto.AttributeType.Name(cast(int, each.type)) for name, each in attributes.items()}
