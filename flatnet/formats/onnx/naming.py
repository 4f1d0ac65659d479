"""Find the names of a network's inputs and outputs in an ONNX file."""

import json
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from flatnet.core.errors import ModelError
from flatnet.core.network import Network
from flatnet.formats.onnx.graph import OnnxGraph
from flatnet.graphs.graph import LOOKUPS
from flatnet.graphs.recipes import INPUT_NAMES, OUTPUT_NAMES


def named(network: Network, graph: OnnxGraph, scores: str) -> Network:
    inputs = _recorded(graph, INPUT_NAMES) or network.input_names
    return network.with_names(inputs, _recorded(graph, OUTPUT_NAMES) or _classes(graph, scores, network.sizes[-1]))


def _recorded(graph: OnnxGraph, key: str) -> list[Any] | None:
    """Return the names that flatnet wrote into the model's metadata."""
    for entry in graph.model.metadata_props:
        if entry.key == key:
            try:
                names = json.loads(entry.value)
            except (ValueError, RecursionError):
                names = None
            if not isinstance(names, list):
                raise ModelError(f"Its metadata {key} is not a JSON list of names.")
            return names
    return None


def _classes(graph: OnnxGraph, scores: str, width: int) -> Sequence[object] | None:
    """Return the labels that the graph gives to the top score, or under which it maps the scores."""
    for output in graph.model.graph.output:
        tail = graph.tail(output.name)
        if not tail or tail[-1].operator != "ArgMax" or not graph.same(tail[-1].inputs[0], scores):
            continue
        for node in tail:
            labels = graph.constant(node.inputs[0]) if node.operator in LOOKUPS else None
            if labels is not None and labels.shape == (width,):
                is_boolean = output.type.tensor_type.elem_type == TensorProto.BOOL
                return _distinct((labels.astype(bool) if is_boolean else labels).tolist())
    for node in graph.producers.values():
        if node.operator == "ai.onnx.ml.ZipMap" and node.inputs and graph.same(node.inputs[0], scores):
            listed = node.attributes.get("classlabels_strings") or node.attributes.get("classlabels_int64s")
            if isinstance(listed, list) and len(listed) == width:
                return _distinct(
                    [each.decode(errors="replace") if isinstance(each, bytes) else each for each in listed]
                )
    return None


def _distinct(labels: list[object]) -> list[object] | None:
    """Several scores may stand for one label, which then names none of them."""
    return labels if len(set(labels)) == len(labels) else None
