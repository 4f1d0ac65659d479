"""Write a network as an ONNX graph. The same network always gives the same bytes."""

import json
from collections.abc import Callable
from typing import Any

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT32
from flatnet.formats.description import description_of
from flatnet.formats.onnx.encoder_export import write_encoder
from flatnet.formats.onnx.model_builder import ModelBuilder
from flatnet.importing.graphs.recipes import PRODUCER, normalization, primitives
from flatnet.network.network import Network
from flatnet.network.operations import NORMALIZATIONS, Dense, Normalize, PRelu, name_of
from flatnet.network.steps import Clip, PerFeature

INPUT, OUTPUT = "input", "output"

# The activations that have an operator of their own. Any other is spelled out from its formula.
OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softmax": "Softmax", "log_softmax": "LogSoftmax"}
# ONNX Runtime has no float64 kernels for these, and their attributes are float32.
_IN_FLOAT32 = {"leaky_relu": "LeakyRelu", "elu": "Elu", "selu": "Selu", "softplus": "Softplus", "softsign": "Softsign"}


def export(network: Network) -> bytes:
    steps = [stage.operation for stage in network.stages if isinstance(stage.operation, PerFeature)]
    size = network.param_count * network.dtype.itemsize + sum(each.nbytes for step in steps for each in step.operands)
    limits.ONNX_BYTES.check(size, f"This network, at {size:,} bytes in {network.dtype},")
    columns = _column_names(network) if network.encoder else [INPUT]
    builder = ModelBuilder(network.dtype, columns)
    graph, output = builder.model.graph, builder.free_name(OUTPUT)
    for field, value in description_of(network).items():
        if field != "encoder":  # The graph itself holds that.
            builder.model.metadata_props.add(key=f"{PRODUCER}.{field}", value=json.dumps(value))
    if network.encoder:
        slots = {0: write_encoder(builder, network.encoder, columns)}
    else:
        slots = {0: INPUT}
        builder.port(graph.input, INPUT, network.sizes[0], builder.element)
    builder.port(graph.output, output, network.sizes[-1], builder.element)
    for stage in network.stages:
        operation = stage.operation
        builder.scope = f"layer{stage.layer}" if stage.layer else INPUT
        if not isinstance(operation, Dense):
            builder.scope += f".{name_of(operation).partition(':')[0]}"
        slots[stage.target] = _WRITERS[operation.kind](builder, operation, *(slots[slot] for slot in stage.sources))
    graph.node[-1].output[0] = output
    serialised: bytes = builder.model.SerializeToString(deterministic=True)
    return serialised


def default_column_names(count: int) -> list[str]:
    return [f"x{place}" for place in range(count)]


def _column_names(network: Network) -> list[str]:
    """ONNX takes no empty name. The metadata has the real ones."""
    names = network.input_names
    return list(names) if names and all(names) else default_column_names(network.column_count)


def _dense(graph: ModelBuilder, layer: Dense, x: str) -> str:
    return graph.node(
        "Gemm", x, graph.constant("weight", layer.weights), graph.constant("bias", layer.biases), transB=1
    )


def _activation(graph: ModelBuilder, activation: Activation, x: str) -> str:
    name = activation.name
    if name in OPERATORS:
        return graph.node(OPERATORS[name], x)
    if graph.dtype == FLOAT32 and name in _IN_FLOAT32:
        attributes: dict[str, Any] = {"alpha": activation.slope} if name in ("leaky_relu", "elu") else {}
        return graph.node(_IN_FLOAT32[name], x, **attributes)
    if graph.dtype == FLOAT32 and name == "silu":  # Runtimes fuse this form, but some lack a float64 kernel for that.
        return graph.node("Mul", x, graph.node("Sigmoid", x))
    return str(activation.spell(primitives(graph.node, graph.dtype), graph.dtype, x, activation.slope))


def _prelu(graph: ModelBuilder, step: PRelu, x: str) -> str:
    slopes = graph.constant("slopes", step.slopes)
    if graph.dtype == FLOAT32:
        return graph.node("PRelu", x, slopes)
    return str(Activation("leaky_relu").spell(primitives(graph.node, graph.dtype), graph.dtype, x, slopes))


def _clip(graph: ModelBuilder, step: Clip, x: str) -> str:
    """ONNX's own Clip takes one pair of bounds for all features."""
    return graph.node("Min", graph.node("Max", x, graph.constant("low", step.low)), graph.constant("high", step.high))


def _normalize(graph: ModelBuilder, norm: Normalize, x: str) -> str:
    return str(normalization(norm.kind, graph.node, x, norm.epsilon))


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
