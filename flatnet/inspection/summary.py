"""The facts about a model that `inspect` reports."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, as_batch
from flatnet.base.wording import json_ready, printable
from flatnet.formats.json_operations import describe, describe_plain
from flatnet.inspection.printing import model_lines, trace_lines
from flatnet.inspection.tracing import LayerTrace, trace_layers
from flatnet.interfaces.format import Arrays, Reading
from flatnet.model_files.interpreting import remarks
from flatnet.model_files.opening import ModelFile
from flatnet.model_files.options import ModelOptions
from flatnet.network.inputs import as_inputs
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.network import Network
from flatnet.network.operations import Dense, dense_layers


@dataclass(frozen=True, eq=False)
class Inspection:
    name: str
    network: Network
    facts: dict[str, Any] = field(repr=False)
    rows: Array | None = field(default=None, repr=False)
    layers: tuple[LayerTrace, ...] = field(default=(), repr=False)
    """What each layer does on the rows, if any were given."""

    def traced(self, inputs: Array) -> Inspection:
        """Take the model's own columns, which are raw if it has an encoder."""
        network = self.network
        rows = as_batch(as_inputs(inputs, network), network.sizes[0], network.dtype, "The batch of inputs")
        return replace(self, rows=rows, layers=tuple(trace_layers(self.network, rows)))

    def to_json(self) -> dict[str, Any]:
        if self.rows is None:
            return dict(self.facts)
        trace = [
            {"dead": layer.dead, "saturated": layer.saturated, "outputs": json_ready(layer.outputs.tolist())}
            for layer in self.layers
        ]
        return {**self.facts, "trace": trace}

    def __str__(self) -> str:
        lines = [
            f"{self.name} ({self.facts['format']}): {self.network}",
            *model_lines(self.facts, self.network),
        ]
        if self.rows is not None:
            lines += trace_lines(self.rows, self.layers)
        return printable("\n".join(lines))


def summarise(file: ModelFile, contents: Reading | Arrays, reading: Reading, options: ModelOptions) -> Inspection:
    network = reading.network
    facts: dict[str, Any] = {"format": file.format.name, "dtype": network.dtype.name, "sizes": list(network.sizes)}
    layers = [_layer(layer, options.bias) for layer in dense_layers(network.operations)]
    if network.is_plain:
        layout = as_layout(contents.layout or options.layout) if isinstance(contents, Arrays) else NATIVE
        facts |= {"layout": layout.name, **describe_plain(network)}
        _add_plain_facts(layers, reading, layout, options.bias)
    facts |= {"operations": list(map(describe, network.operations)), "layers": layers}
    facts |= {"parameters": sum(layer["parameters"] for layer in layers)}
    names = {"input": network.input_names, "output": network.output_names}
    facts |= {f"{side}_names": listed and list(listed) for side, listed in names.items()}
    facts |= {"encoder": network.encoder and network.encoder.to_json()}
    facts |= {"decision": network.decision.to_json(), "input_rules": network.input_rules.to_json()}
    facts |= {"graph_output": reading.output, "notes": remarks(reading)}
    return Inspection(file.name, network, facts)


def _layer(layer: Dense, bias: bool) -> dict[str, Any]:
    return {
        "inputs": layer.inputs,
        "outputs": layer.outputs,
        "parameters": layer.weights.size + (layer.outputs if bias else 0),
        "weights": {"range": None, **_statistics(layer.weights)},
        "biases": {"range": None, **_statistics(layer.biases)},
        "tensors": [],
    }


def _add_plain_facts(layers: list[dict[str, Any]], reading: Reading, layout: Layout, bias: bool) -> None:
    for layer, activation in zip(layers, reading.network.activations, strict=True):
        layer["activation"] = activation
    for layer, tensors in zip(layers, reading.tensors, strict=False):
        layer["tensors"] = list(tensors)
    start = 0
    for segment in layout.segments(reading.network.sizes, bias):
        stop = start + int(np.prod(segment.shape))
        for part in ("weights", "biases") if segment.holds == "both" else (segment.holds,):
            layers[segment.layer][part]["range"] = [start, stop]
        start = stop


def _statistics(values: Array) -> dict[str, float]:
    scale = float(np.abs(values).max()) or 1.0  # Squares of the values themselves could overflow.
    scaled = np.divide(values, scale, dtype=FLOAT64)
    return {
        "min": float(values.min()),
        "max": float(values.max()),
        "mean": scale * float(scaled.mean()),
        "std": scale * float(scaled.std()),
        "zeros": int(values.size - np.count_nonzero(values)),
    }
