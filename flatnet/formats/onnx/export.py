"""Write a network as an ONNX graph. The same network always gives the same bytes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, helper

from flatnet.core import limits
from flatnet.core.activations import Activation
from flatnet.core.arrays import FLOAT64
from flatnet.core.network import Network
from flatnet.core.steps import Clip, Step
from flatnet.formats.onnx.recipes import COMPOSED, OPERATORS, STEPS, USUAL_SILU, Recipe, X

OPSET, IR_VERSION = 13, 7
INPUT, OUTPUT = "input", "output"


def export(network: Network) -> bytes:
    steps = (*network.input_steps, *network.output_steps)
    size = network.params.nbytes + sum(values.nbytes for step in steps for values in step.operands)
    limits.ONNX_BYTES.check(size, f"This network, at {size:,} bytes in {network.dtype},")
    builder = _Builder(network)
    value = builder.steps("input", INPUT, network.input_steps)
    for number, layer in enumerate(network.layers, 1):
        scope = f"layer{number}"
        operands = builder.constant(f"{scope}.weight", layer.weights), builder.constant(f"{scope}.bias", layer.biases)
        value = builder.node("Gemm", f"{scope}.dense", [value, *operands], transB=1)
        value = builder.activation(scope, value, layer.activation)
    builder.steps("output", value, network.output_steps)
    builder.model.graph.node[-1].output[0] = OUTPUT
    serialised: bytes = builder.model.SerializeToString(deterministic=True)
    return serialised


class _Builder:
    def __init__(self, network: Network) -> None:
        self.dtype, self.element = network.dtype, helper.np_dtype_to_tensor_dtype(network.dtype)
        self.model = ModelProto(ir_version=IR_VERSION, producer_name="flatnet")
        self.model.opset_import.add(domain="", version=OPSET)
        graph = self.model.graph
        graph.name = "mlp"
        graph.input.append(helper.make_tensor_value_info(INPUT, self.element, ["batch", network.sizes[0]]))
        graph.output.append(helper.make_tensor_value_info(OUTPUT, self.element, ["batch", network.sizes[-1]]))
        self._constants: set[str] = set()

    def constant(self, name: str, values: ArrayLike) -> str:
        if name not in self._constants:
            self._constants.add(name)
            array = np.asarray(values, self.dtype.newbyteorder("<"))
            self.model.graph.initializer.add(
                name=name, dims=array.shape, data_type=self.element, raw_data=array.tobytes()
            )
        return name

    def node(self, operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.model.graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def activation(self, scope: str, value: str, activation: Activation) -> str:
        name = activation.name
        if name == "identity":
            return value
        if name in COMPOSED and self.dtype == FLOAT64:
            return self.spell(COMPOSED[name], f"{scope}.{name}", value, {"slope": activation.slope})
        if name == "silu":
            return self.spell(USUAL_SILU, f"{scope}.{name}", value, {})
        attributes = {"alpha": activation.slope} if name in COMPOSED else {}
        return self.node(OPERATORS[name], f"{scope}.{name}", [value], **attributes)

    def steps(self, side: str, value: str, steps: tuple[Step, ...]) -> str:
        for number, step in enumerate(steps, 1):
            constants = {"low": step.low, "high": step.high} if isinstance(step, Clip) else {"values": step.values}
            value = self.spell(STEPS[step.kind], f"{side}_step{number}.{step.kind}", value, constants)
        return value

    def spell(self, recipe: Recipe, scope: str, value: str, constants: Mapping[str, ArrayLike]) -> str:
        if isinstance(recipe, tuple):
            operands = [self.spell(operand, scope, value, constants) for operand in recipe[1:]]
            return self.node(str(recipe[0]), f"{scope}.{str(recipe[0]).lower()}", operands)
        if isinstance(recipe, str):
            return value if recipe == X else self.constant(f"{scope}.{recipe}", constants[recipe])
        return self.constant(f"constant_{recipe:g}", recipe)
