"""Follow a Sequential or a functional model, layer by layer. Keras 2, Keras 3 and TF.js share this."""

import re
from collections import Counter
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

import flatnet
from flatnet_keras.config import MODELS, KerasLayer, Position, as_damage
from flatnet_keras.layers import Call, Constant, Context, Tensor, apply_layer
from flatnet_keras.weights import Weights

_CallId = tuple[str, int]
"""A layer's name, and which of its calls it is."""


class _Source(NamedTuple):
    """One of the tensors that a call gave."""

    call: _CallId
    place: int


class _Inbound(NamedTuple):
    operands: list[_Source | Constant]
    keywords: dict[str, Any]


def read_model(config: Any, weights: Weights, version: int | None, output: str | None) -> flatnet.Reading:
    context = Context(flatnet.GraphBuilder(), weights, version)
    with as_damage("config"):
        model = KerasLayer.of(config)
        if model.kind not in MODELS or not model.is_keras_own:
            raise model.refusal(
                "is a class of its own, whose code is not in the file. If it is a chain of Dense layers, "
                'give flatnet what model.save_weights("model.weights.h5") writes'
            )
        outputs = _Follower(context).model(model, None)
        # Given a list in place of a dict, Keras goes by the sorted keys, and not by the order they were written in.
        keys = list(_keyed_sources(model.fields.get("input_layers")))
    reading = context.graph.read({name: each.name for name, each in outputs}, output, is_ordered=keys == sorted(keys))
    return replace(reading, narrow_dtype=min(context.mixed_policies, default=""))


class _Follower:
    def __init__(self, context: Context) -> None:
        self._context, self._calls = context, 0
        self._input_types: dict[str, str] = {}

    def model(self, model: KerasLayer, inputs: list[Tensor] | None) -> list[tuple[str, Tensor]]:
        """Return each output under its layer's name. The outermost model has no ``inputs``, and declares its own."""
        layers = layers_of(model)
        if not layers:
            raise flatnet.ModelError(f"Its {model.title} has no layers.")
        follow = self._sequential if model.kind == "Sequential" else self._functional
        return follow(model, layers, inputs)

    def _sequential(
        self, model: KerasLayer, layers: list[KerasLayer], inputs: list[Tensor] | None
    ) -> list[tuple[str, Tensor]]:
        tensors = [self._input("input", layers[0], model)] if inputs is None else inputs
        for layer in layers:
            if layer.kind != "InputLayer":
                tensors = self._call(layer, list(tensors), {})
            else:
                self._check_cast(layer, *tensors)
        (last,) = tensors
        return [(layers[-1].path[-1].name or "output", last)]

    def _functional(
        self, model: KerasLayer, layers: list[KerasLayer], inputs: list[Tensor] | None
    ) -> list[tuple[str, Tensor]]:
        by_name = {layer.path[-1].name: layer for layer in layers}
        inbound: dict[_CallId, _Inbound] = {}
        for layer, entry in zip(layers, model.fields["layers"], strict=True):
            for number, node in enumerate(entry.get("inbound_nodes") or []):
                inbound[layer.path[-1].name, number] = _inbound(node)

        def settled(source: _Source) -> _Source:
            """Versions of Keras differ on whether a nested model's first call is 0 or 1."""
            name, number = source.call
            if by_name[name].kind in MODELS and (name, 1) in inbound:
                raise by_name[name].refusal("is called more than once")
            return source._replace(call=(name, number if (name, 1) in inbound else 0))

        starts, ends = (list(map(settled, _sources(model.fields[key]))) for key in ("input_layers", "output_layers"))
        if inputs is None:
            keyed = _keyed_sources(model.fields["input_layers"])
            starts = list(map(settled, keyed.values())) or starts
            names = list(keyed) or [start.call[0] for start in starts]
            inputs = [self._input(name, by_name[each.call[0]], model) for name, each in zip(names, starts, strict=True)]
        for start, tensor in zip(starts, inputs, strict=True):
            self._check_cast(by_name[start.call[0]], tensor)
        results = {start.call: [tensor] for start, tensor in zip(starts, inputs, strict=True)}
        operands = {
            call: [settled(each) if isinstance(each, _Source) else each for each in node.operands]
            for call, node in inbound.items()
        }
        needs = {call: [each.call for each in given if isinstance(each, _Source)] for call, given in operands.items()}
        for call in TopologicalSorter(needs).static_order():
            if call not in results:
                given = [
                    results[each.call][each.place] if isinstance(each, _Source) else each for each in operands[call]
                ]
                results[call] = self._call(by_name[call[0]], given, inbound[call].keywords)
        names = _distinct([end.call[0] for end in ends])
        return [(name, results[end.call][end.place]) for name, end in zip(names, ends, strict=True)]

    def _input(self, name: str, first: KerasLayer, model: KerasLayer) -> Tensor:
        """Keras casts any numbers to the first layer's dtype."""
        while first.kind in MODELS:
            first = layers_of(first)[0]
        shapes = (first.fields.get("batch_shape"), first.fields.get("batch_input_shape"))
        shape = next(filter(None, (*shapes, model.fields.get("build_input_shape"))), [None, None])
        extents = [None, *shape[1:]]
        if not all(extent is None or (type(extent) is int and extent > 0) for extent in extents):
            raise flatnet.ModelError(f"Its input has the shape {shape!r:.60}.")
        dtype = self._input_types[name] = _input_type(first)
        return Tensor(self._context.graph.input(name, extents, dtype), len(extents))

    def _check_cast(self, input_layer: KerasLayer, tensor: Tensor) -> None:
        """A nested model casts what it is given too. Only the outermost inputs can be held to whole numbers."""
        dtype = _input_type(input_layer)
        if not dtype.startswith("float") and self._input_types.get(tensor.name) != dtype:
            raise input_layer.refusal(f"casts values within the model to {dtype}")

    def _call(self, layer: KerasLayer, operands: list[Tensor | Constant], keywords: dict[str, Any]) -> list[Tensor]:
        self._calls += 1
        flatnet.limits.OPERATIONS.check(self._calls, "The model")
        if layer.is_operator:  # Keras 2 passes its settings in the call.
            layer, keywords = replace(layer, fields=layer.fields | keywords), {}
        for key, value in keywords.items():
            if value is not None and value is not False:
                raise layer.refusal(f"is called with {key:.40}={value!r:.40}, which flatnet does not follow")
        if layer.kind in MODELS and layer.is_keras_own:
            tensors = [each for each in operands if isinstance(each, Tensor)]
            return [tensor for _, tensor in self.model(layer, tensors)]
        return [apply_layer(Call(self._context, layer, operands))]


def _input_type(first: KerasLayer) -> str:
    dtype = first.fields.get("dtype")
    is_integer = first.kind == "InputLayer" and re.fullmatch("u?int(8|16|32|64)|bool", str(dtype))
    return str(dtype) if is_integer else first.dtype


def layers_of(model: KerasLayer) -> list[KerasLayer]:
    entries = model.fields["layers"]
    flatnet.limits.JSON_DEPTH.check(len(model.path), "The model")
    totals, turns = Counter(entry["class_name"] for entry in entries), Counter[str]()
    layers = []
    for entry in entries:
        kind, fields = entry["class_name"], entry["config"]
        name = entry.get("name") or (fields.get("name", "") if isinstance(fields, dict) else "")
        layers.append(KerasLayer.of(entry, (*model.path, Position(str(name), str(kind), turns[kind], totals[kind]))))
        turns[kind] += 1
    return layers


def _is_source(node: Any) -> bool:
    return isinstance(node, list) and len(node) >= 3 and isinstance(node[0], str) and type(node[1]) is int


def _sources(node: Any) -> list[_Source]:
    """Find ``[layer, call, tensor]`` in any nesting of lists and dicts. Keras takes a dict in the order of its keys."""
    if _is_source(node):
        return [_Source((node[0], node[1]), node[2])]
    if isinstance(node, dict) and "class_name" in node:
        return _sources(node["config"]["keras_history" if node["class_name"] == "__keras_tensor__" else "value"])
    if not isinstance(node, list | dict):
        raise flatnet.UnsupportedError(f"Its config has {node!r:.40} where a layer's output belongs.")
    parts = [node[key] for key in sorted(node)] if isinstance(node, dict) else node
    return [source for part in parts for source in _sources(part)]


def _keyed_sources(node: Any) -> dict[str, _Source]:
    """If a model's inputs are a dict, return each under its key, in the order they were written."""
    if isinstance(node, list) and len(node) == 1:
        return _keyed_sources(node[0])
    if not isinstance(node, dict) or "class_name" in node:
        return {}
    keyed: dict[str, _Source] = {}
    for key, part in node.items():
        sources = _sources(part)
        keyed |= {key if len(sources) == 1 else f"{key}/{each.call[0]}": each for each in sources}
    return keyed


def _operands(node: Any) -> list[_Source | Constant]:
    if isinstance(node, dict) and node.get("class_name") in ("__numpy__", "__tensor__"):
        node = node["config"]["value"]
    first = node
    while isinstance(first, list) and first:
        first = first[0]
    return [np.array(node, np.float64)] if type(first) in (int, float) else list(_sources(node))


def _inbound(node: Any) -> _Inbound:
    if isinstance(node, dict) and "args" in node:  # Keras 3.
        keywords = dict(node["kwargs"])
        arguments = [*node["args"], *([keywords.pop("inputs")] if "inputs" in keywords else [])]
        return _Inbound([each for argument in arguments for each in _operands(argument)], keywords)
    # Keras 2 lists the keywords beside each tensor. TensorFlow's operators get their second operand among them.
    entries = [node] if _is_source(node) else list(node.values() if isinstance(node, dict) else node)
    keywords = {key: value for entry in entries for given in entry[3:4] for key, value in given.items()}
    keywords.pop("name", None)
    operands = _operands(node[2] if entries[0][0] == "_CONSTANT_VALUE" else node)
    return _Inbound(operands + (_operands(keywords.pop("y")) if "y" in keywords else []), keywords)


def _distinct(names: list[str]) -> list[str]:
    """A nested model may give several of the outputs."""
    totals = Counter(names)
    return [name if totals[name] == 1 else f"{name}_{number}" for number, name in enumerate(names, 1)]
