"""Write an encoder as ONNX nodes. A case that the producer refuses makes ONNX Runtime fail, in a node named for it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from flatnet.formats.onnx.model_builder import ML_DOMAIN, ModelBuilder
from flatnet.network.encoder import NO_INPUT, Code, Column, Encoder, Number, OneHot

_REFUSAL = "unknown_category_or_missing_value"


def write_encoder(graph: ModelBuilder, encoder: Encoder, names: Sequence[str]) -> str:
    """Add an input for each column, and return the tensor that holds the network's inputs."""
    encoder.require_exact(graph.dtype)
    tensors: list[str] = []
    places: list[int] = []
    for name, column in zip(names, _with_every_input(encoder), strict=True):
        graph.port(graph.model.graph.input, name, 1, TensorProto.STRING if column.is_text else graph.element)
        graph.scope = f"column.{name}"
        for part in column.parts:
            tensor, own = _PARTS[part.kind](graph, column, part, name)
            tensors.append(tensor)
            places += own
    graph.scope = "encoder"
    joined = graph.node("Concat", *tensors, axis=1)
    if places == list(range(encoder.width)):
        return joined
    order = np.argsort(places)[-encoder.width :]  # Any that stand for no input come first, and are left out.
    return graph.node("Gather", joined, graph.constant("order", order, np.int64), axis=1)


def _with_every_input(encoder: Encoder) -> list[Column]:
    """Spell the inputs that are always 0 as parts of one column."""
    columns = list(encoder.columns)
    is_set = {place for column in columns for part in column.parts for place in part.own_inputs}
    at, column = next((at, each) for at, each in enumerate(columns) if each.parts)
    zeros = [
        Code(place, (0.0,) * (column.missing + 1))
        if column.lookups
        else Number(place, (("is_missing",), ("clip", 0, 0)))
        for place in range(encoder.width)
        if place not in is_set
    ]
    columns[at] = replace(column, parts=(*column.parts, *zeros))
    return columns


def _number(graph: ModelBuilder, _: Column, part: Number, x: str) -> tuple[str, list[int]]:
    for name, *constants in part.rules:
        x = _RULES[name](graph, x, *constants)
    return x, [part.input]


def _log1p(graph: ModelBuilder, x: str) -> str:
    """ONNX has no such operator, and in float32 the sum would lose the digits of a small x."""
    wide = graph.node("Add", graph.node("Cast", x, to=TensorProto.DOUBLE), graph.constant("one", 1, np.float64))
    return graph.node("Cast", graph.node("Log", wide), to=graph.element)


_RULES: dict[str, Callable[..., str]] = {
    "fill": lambda graph, x, value: graph.node("Where", graph.node("IsNaN", x), value, x),
    "replace": lambda graph, x, marker, value: graph.node("Where", graph.node("Equal", x, marker), value, x),
    "is_missing": lambda graph, x: graph.node("Cast", graph.node("IsNaN", x), to=graph.element),
    "equals": lambda graph, x, marker: graph.node("Cast", graph.node("Equal", x, marker), to=graph.element),
    "log": lambda graph, x: graph.node("Log", x),
    "log1p": _log1p,
    "shift": lambda graph, x, value: graph.node("Add", x, value),
    "scale": lambda graph, x, value: graph.node("Mul", x, value),
    "clip": lambda graph, x, low, high: graph.node("Clip", x, low, high),
}


def _labelled(graph: ModelBuilder, column: Column, x: str, numbers: list[int]) -> str:
    """Give each case its number."""
    *known, unknown, missing = numbers
    keys: dict[str, Any] = {"keys_strings": [*column.categories, ""]}
    if not column.is_text:  # Keys of float64, and NaN as a key, came with version 4.
        graph.use_domain(ML_DOMAIN, 4)
        keys = {"keys_tensor": numpy_helper.from_array(np.array([*column.categories, np.nan], graph.dtype))}
    graph.use_domain(ML_DOMAIN, 2)
    return graph.node(f"{ML_DOMAIN}.LabelEncoder", x, values_int64s=[*known, missing], default_int64=unknown, **keys)


def _code(graph: ModelBuilder, column: Column, part: Code, x: str) -> tuple[str, list[int]]:
    count = len(part.values)
    places = _labelled(graph, column, x, [count if each is None else case for case, each in enumerate(part.values)])
    values = graph.constant("values", [each or 0 for each in part.values])
    return graph.node("Gather", values, places, label=_REFUSAL), [part.input]


def _one_hot(graph: ModelBuilder, column: Column, part: OneHot, x: str) -> tuple[str, list[int]]:
    inputs = sorted({each for each in part.inputs if each is not None})
    places = _labelled(graph, column, x, [NO_INPUT - 1 if each is None else each for each in part.inputs])
    hot = graph.node(f"{ML_DOMAIN}.OneHotEncoder", places, cats_int64s=inputs, zeros=0, label=_REFUSAL)
    return graph.node("Cast", graph.node("Flatten", hot), to=graph.element), inputs


_PARTS: dict[str, Callable[..., tuple[str, list[int]]]] = {"number": _number, "code": _code, "one_hot": _one_hot}
