"""Tell whether a graph's inputs are the named columns of a table."""

import re

from flatnet.importing.graphs.graph import Graph
from flatnet.importing.graphs.routes import Route

# What exporters call inputs that nobody named.
_AUTOMATIC = re.compile(
    r"(onnx::\w+|input_layer|inputs?|args?|keras_tensor|in|var)[._]?\d+(_\d+)?(:0)?|input|input_layer|\d+"
)
# What skl2onnx and its users call the one input that holds all the columns.
_WHOLE_ARRAY = re.compile(r"x|.*input.*|features?|data", re.IGNORECASE)


def column_inputs(graph: Graph, found: Route) -> list[str] | None:
    """A model exported from a DataFrame has an input for each column. Return those that the network uses."""
    if any(flow.places.size != flow.rows for flow in found.starts.values()):
        return None
    return list(found.starts) if are_column_names(list(map(str, graph.inputs)), graph.exporter) else None


def are_column_names(names: list[str], exporter: str) -> bool:
    """Of inputs that have one value each."""
    if len(names) == 1:
        return exporter == "skl2onnx" and not _WHOLE_ARRAY.fullmatch(names[0])
    return exporter == "skl2onnx" or not any(map(_AUTOMATIC.fullmatch, names))
