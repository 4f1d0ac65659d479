"""Follow a TFLite model from its inputs to its outputs, for a batch of any size that it takes."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import flatnet
from flatnet_tflite.model import Model, Operator, as_damage
from flatnet_tflite.operators import Call, apply_operator, data_inputs

_NEAR = (
    "This is the float network with the model's weights. It is near the integer model, not equal to it: nothing is "
    "rounded or saturated between its layers, and it takes and gives real numbers."
)


def read(path: Path, output: str | None, *, dequantize: bool) -> flatnet.Reading:
    with as_damage():
        return read_model(Model(path.read_bytes()), output, dequantize=dequantize)


def read_model(model: Model, output: str | None, *, dequantize: bool) -> flatnet.Reading:
    in_integers = computes_in_integers(model)
    if in_integers and not dequantize:
        raise flatnet.UnsupportedError(
            "It computes in integers, and no float network gives the same outputs. To read the float network with "
            f"the same weights, which is near but not equal, give {flatnet.option('format', 'tflite-dequantized')}."
        )
    graph, names = flatnet.GraphBuilder(), port_names(model)
    values: dict[int, Any] = {}
    for tensor in model.inputs:
        if model.type(tensor) != "FLOAT32" and not model.quantization(tensor):
            raise flatnet.UnsupportedError(f"Its input {names[tensor]!r} is {model.type(tensor)}, not FLOAT32.")
        shape: list[int | None] = [*input_shape(model, tensor)]
        if len(shape) > 1 and has_open_batch(model):
            shape[0] = None
        values[tensor] = graph.input(names[tensor], shape)
    for operator in _needed(model):
        graph.title = f"{operator.kind} operator {model.name(operator.outputs[0])!r:.80}"
        values |= zip(operator.outputs, apply_operator(Call(graph, model, operator, values)), strict=True)
    computed = {names[tensor]: values[tensor] for tensor in model.outputs if isinstance(values.get(tensor), str)}
    reading = graph.read(computed, output, is_ordered=False)  # The converter shuffles the inputs.
    return replace(reading, notes=(*reading.notes, _NEAR)) if in_integers else reading


def port_names(model: Model) -> dict[int, str]:
    ports = [*model.inputs, *model.outputs]
    signed = model.signature_names()
    names = {tensor: signed.get(tensor) or model.name(tensor) for tensor in ports}
    return names if len(set(names.values())) == len(names) else {tensor: f"tensor {tensor}" for tensor in ports}


def has_open_batch(model: Model) -> bool:
    return all(0 in model.open_axes(tensor) for tensor in model.inputs)


def input_shape(model: Model, tensor: int) -> list[int]:
    """An input of unknown width is declared as [1, 1]. Its first layer, or its scaling, shows how wide it is."""
    shape = model.shape(tensor)
    if math.prod(shape) != 1:
        return shape
    for operator in model.operators:
        if tensor in operator.inputs and operator.kind in ("FULLY_CONNECTED", "ADD", "SUB", "MUL", "DIV"):
            others = [each for each in operator.inputs[:2] if each != tensor]
            width = max((extent for each in others for extent in model.shape(each)[-1:]), default=1)
            if width > 1 or operator.kind == "FULLY_CONNECTED":
                return [*shape[:-1], width]
            tensor = operator.outputs[0]
    return shape


def _needed(model: Model) -> list[Operator]:
    """List, in order, the operators whose numbers reach an output. Those that only work out shapes are left out."""
    wanted, needed = set(model.outputs), []
    for operator in reversed(model.operators):
        if not wanted.isdisjoint(operator.outputs):
            wanted.update(data_inputs(operator))
            needed.append(operator)
    return needed[::-1]


def computes_in_integers(model: Model) -> bool:
    return any(_rounds(model, operator) for operator in _needed(model))


def _rounds(model: Model, operator: Operator) -> bool:
    """Weights that are widened before use are exact. A layer that is given integer ones quantises its inputs too."""
    if operator.kind in ("DENSIFY", "DEQUANTIZE"):
        before = model.producers.get(operator.inputs[0])
        if model.is_constant(operator.inputs[0]) or (before and before.kind == "DENSIFY"):
            return False
    tensors = [tensor for tensor in (*operator.inputs, *operator.outputs) if tensor >= 0]
    return any(model.quantization(tensor) for tensor in tensors)
