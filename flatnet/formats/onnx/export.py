"""Write a network as an ONNX graph. The same network always gives the same bytes."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import AttributeProto, ModelProto, TensorProto

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT32
from flatnet.formats.description import description_of
from flatnet.importing.graphs.recipes import NORMALIZATIONS, PRODUCER, primitives
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Normalize, PRelu, name_of
from flatnet.network.steps import Clip, PerFeature

OPSET, IR_VERSION = 13, 7
INPUT, OUTPUT = "input", "output"

# The activations that have an operator of their own. Any other is spelled out from its formula.
OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softmax": "Softmax", "log_softmax": "LogSoftmax"}
# ONNX Runtime has no float64 kernels for these, and their attributes are float32.
_IN_FLOAT32 = {"leaky_relu": "LeakyRelu", "elu": "Elu", "selu": "Selu", "softplus": "Softplus", "softsign": "Softsign"}


def export(network: Network) -> bytes:
    steps = [stage.operation for stage in network.stages if isinstance(stage.operation, PerFeature)]
    size = network.param_count * network.dtype.itemsize + sum(each.nbytes for step in steps for each in step.operands)
    limits.ONNX_BYTES.check(size, f"This network, at {size:,} bytes in {network.dtype},")
    builder, slots = _Builder(network), {0: INPUT}
    for stage in network.stages:
        operation = stage.operation
        builder.scope = f"layer{stage.layer}" if stage.layer else INPUT
        if not isinstance(operation, Dense):
            builder.scope += f".{name_of(operation).partition(':')[0]}"
        slots[stage.target] = _WRITERS[operation.kind](builder, operation, *(slots[slot] for slot in stage.sources))
    builder.model.graph.node[-1].output[0] = OUTPUT
    serialised: bytes = builder.model.SerializeToString(deterministic=True)
    return serialised


class _Builder:
    def __init__(self, network: Network) -> None:
        self.dtype = network.dtype
        self.element = TensorProto.FLOAT if network.dtype == FLOAT32 else TensorProto.DOUBLE
        self.model = ModelProto(ir_version=IR_VERSION, producer_name=PRODUCER)
        self.model.opset_import.add(domain="", version=OPSET)
        for field, value in description_of(network).items():
            self.model.metadata_props.add(key=f"{PRODUCER}.{field}", value=json.dumps(value))
        graph = self.model.graph
        graph.name = "mlp"
        for ports, name, width in ((graph.input, INPUT, network.sizes[0]), (graph.output, OUTPUT, network.sizes[-1])):
            tensor = ports.add(name=name).type.tensor_type
            tensor.elem_type = self.element
            tensor.shape.dim.add(dim_param="batch")
            tensor.shape.dim.add(dim_value=width)
        self.scope = ""
        """What the names of new nodes and constants start with."""
        self._uses: Counter[str] = Counter()
        self._numbers: dict[float, str] = {}

    def constant(self, label: str, values: ArrayLike) -> str:
        name, array = self._name(label), np.asarray(values, self.dtype.newbyteorder("<"))
        self.model.graph.initializer.add(name=name, dims=array.shape, data_type=self.element, raw_data=array.tobytes())
        return name

    def node(self, operator: str, *operands: str | float, **attributes: Any) -> str:
        inputs = [operand if isinstance(operand, str) else self._number(operand) for operand in operands]
        if operator.startswith("Reduce"):
            attributes["axes"] = [-1]
        name = self._name(operator.lower())
        fields = [_attribute(key, value) for key, value in sorted(attributes.items())]
        self.model.graph.node.add(op_type=operator, input=inputs, output=[name], name=name, attribute=fields)
        return name

    def _number(self, value: float) -> str:
        if value not in self._numbers:
            self._numbers[value] = self.constant("constant", value)
        return self._numbers[value]

    def _name(self, label: str) -> str:
        name = f"{self.scope}.{label}"
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}_{self._uses[name]}"


def _attribute(name: str, value: int | float | list[int]) -> AttributeProto:
    if isinstance(value, list):
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value)
    if isinstance(value, int):
        return AttributeProto(name=name, type=AttributeProto.INT, i=value)
    return AttributeProto(name=name, type=AttributeProto.FLOAT, f=value)


def _dense(graph: _Builder, layer: Dense, x: str) -> str:
    return graph.node(
        "Gemm", x, graph.constant("weight", layer.weights), graph.constant("bias", layer.biases), transB=1
    )


def _activation(graph: _Builder, activation: Activation, x: str) -> str:
    name = activation.name
    if name in OPERATORS:
        return graph.node(OPERATORS[name], x)
    if graph.dtype == FLOAT32 and name in _IN_FLOAT32:
        attributes = {"alpha": activation.slope} if name in ("leaky_relu", "elu") else {}
        return graph.node(_IN_FLOAT32[name], x, **attributes)
    if graph.dtype == FLOAT32 and name == "silu":  # Runtimes fuse this form, but some lack a float64 kernel for that.
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    return str(activation.spell(primitives(graph.node, graph.dtype), graph.dtype, x, activation.slope))


def _prelu(graph: _Builder, step: PRelu, x: str) -> str:
    slopes = graph.constant("slopes", step.slopes)
    if graph.dtype == FLOAT32:
        return graph.node("PRelu", x, slopes)
    return str(Activation("leaky_relu").spell(primitives(graph.node, graph.dtype), graph.dtype, x, slopes))


def _clip(graph: _Builder, step: Clip, x: str) -> str:
    """ONNX's own Clip takes one pair of bounds for all features."""
    return graph.node("Min", graph.node("Max", x, graph.constant("low", step.low)), graph.constant("high", step.high))


def _normalize(graph: _Builder, norm: Normalize, x: str) -> str:
    return str(NORMALIZATIONS[norm.kind](graph.node, x, norm.epsilon))


_WRITERS: dict[str, Callable[..., str]] = {
    "dense": _dense,
    "activation": _activation,
    "shift": lambda graph, step, x: graph.node("Add", x, graph.constant("values", step.values)),
    "scale": lambda graph, step, x: graph.node("Mul", x, graph.constant("values", step.values)),
    "clip": _clip,
    "prelu": _prelu,
    **dict.fromkeys(NORMALIZATIONS, _normalize),
    "residual": lambda graph, _, shortcut, body: graph.node("Add", shortcut, body),
}
