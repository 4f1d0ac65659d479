"""Find the names of a network's inputs and outputs in an ONNX file."""

import json
import re
from collections.abc import Sequence
from typing import Any

from onnx import TensorProto

from flatnet.core.errors import ModelError
from flatnet.core.network import Network
from flatnet.formats.onnx.graph import LOOKUPS, Graph
from flatnet.formats.onnx.recipes import INPUT_NAMES, OUTPUT_NAMES
from flatnet.formats.onnx.tracing import Trace

# What exporters call inputs that nobody named.
_AUTOMATIC = re.compile(r"(onnx::\w+|inputs?|args?|keras_tensor|in|var)[._]?\d+(_\d+)?(:0)?|input|\d+")
# What skl2onnx and its users call the one input that holds all the columns.
_WHOLE_ARRAY = re.compile(r"x|.*input.*|features?|data", re.IGNORECASE)


def named(network: Network, graph: Graph, found: Trace) -> Network:
    inputs = _recorded(graph, INPUT_NAMES) or column_inputs(graph, found)
    return network.with_names(
        inputs, _recorded(graph, OUTPUT_NAMES) or _classes(graph, found.tensor, network.sizes[-1])
    )


def _recorded(graph: Graph, key: str) -> list[Any] | None:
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


def column_inputs(graph: Graph, found: Trace) -> list[str] | None:
    """A model exported from a DataFrame has an input for each column. Return those that the network uses."""
    if any(flow.places.size != flow.rows for flow in found.starts.values()):
        return None
    names, is_from_skl2onnx = list(map(str, graph.inputs)), graph.model.producer_name == "skl2onnx"
    if len(names) == 1:
        are_columns = is_from_skl2onnx and not _WHOLE_ARRAY.fullmatch(names[0])
    else:
        are_columns = is_from_skl2onnx or not any(map(_AUTOMATIC.fullmatch, names))
    return list(found.starts) if are_columns else None


def _classes(graph: Graph, scores: str, width: int) -> Sequence[object] | None:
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
