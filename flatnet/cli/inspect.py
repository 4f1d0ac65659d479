"""``flatnet inspect``"""

from typing import Any

import numpy as np

from flatnet.cli.console import show, show_json, warn_about_plugins
from flatnet.cli.options import AsJson, Model
from flatnet.core.arrays import FLOAT64, Array
from flatnet.core.layouts import NATIVE, Layout, as_layout
from flatnet.core.sizes import count_params
from flatnet.core.wording import aligned, counted, listing
from flatnet.formats.json import describe_network
from flatnet.formats.opening import open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import interpret
from flatnet.plugin.format import Arrays, Reading
from flatnet.verification.files import remarks


def inspect(model: Model, options: ModelOptions, as_json: AsJson = False) -> None:
    """Show a model's layers, index ranges and weights.

    \b
    Examples:
      flatnet inspect model.onnx
      flatnet inspect params.txt --sizes 4,8,3 --json
    """
    warn_about_plugins()
    with open_model(model, options.format, options.graph_output) as file:
        contents = file.read()
        reading = interpret(file, contents, options)
    network = reading.network
    layout = as_layout(contents.layout or options.layout) if isinstance(contents, Arrays) else NATIVE
    facts = {"format": file.format.name, "layout": layout.name, **describe_network(network)}
    facts |= {"parameters": count_params(network.sizes, options.bias), "layers": _layers(reading, layout, options.bias)}
    facts |= {"graph_output": reading.output, "notes": remarks(reading)}
    if as_json:
        show_json(facts)
    else:
        show(f"{file.name} ({file.format.name}): {network}\n{_described(facts)}")


def _layers(reading: Reading, layout: Layout, bias: bool) -> list[dict[str, Any]]:
    network = reading.network
    layers: list[dict[str, Any]] = [
        {
            "inputs": layer.weights.shape[1],
            "outputs": len(layer.biases),
            "activation": layer.activation,
            "parameters": layer.weights.size + bias * len(layer.biases),
            "weights": {"range": None, **_statistics(layer.weights)},
            "biases": {"range": None, **_statistics(layer.biases)},
            "tensors": list(reading.tensors[number]) if reading.tensors else [],
        }
        for number, layer in enumerate(network.layers)
    ]
    start = 0
    for block in layout.blocks(network.sizes, bias):
        stop = start + int(np.prod(block.shape))
        for part in ("weights", "biases") if block.holds == "both" else (block.holds,):
            layers[block.layer][part]["range"] = [start, stop]
        start = stop
    return layers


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


def _described(facts: dict[str, Any]) -> str:
    rows: list[tuple[str, ...]] = [
        ("layer", "shape", "activation", "parameters", "weights at", "biases at", "min", "max", "mean", "std", "zeros")
    ]
    for number, layer in enumerate(facts["layers"], 1):
        weights = layer["weights"]
        spans = ("{}:{}".format(*span) if (span := layer[part]["range"]) else "-" for part in ("weights", "biases"))
        figures = (f"{weights[name]:.3g}" for name in ("min", "max", "mean", "std"))
        shape = f"{layer['inputs']} -> {layer['outputs']}"
        rows.append(
            (str(number), shape, layer["activation"], str(layer["parameters"]), *spans, *figures, str(weights["zeros"]))
        )
    if any(layer["tensors"] for layer in facts["layers"]):
        names = ["tensors", *(", ".join(layer["tensors"]) for layer in facts["layers"])]
        rows = [(*row, name) for row, name in zip(rows, names, strict=True)]
    lines = [
        *facts["notes"],
        f"{counted(facts['parameters'], 'parameter')}. Places are start:stop in the {facts['layout']} layout; "
        "statistics are of the weights.",
        "",
    ]
    lines += [f"before: {_step(step)}" for step in facts["input_steps"]]
    lines += [aligned(rows, right=(3, 6, 7, 8, 9, 10))]
    return "\n".join(lines + [f"after: {_step(step)}" for step in facts["output_steps"]])


def _step(step: dict[str, Any]) -> str:
    def values(name: str) -> str:
        return listing(("open" if value is None else f"{value:.6g}" for value in step[name]), 6)

    return (
        f"clip from {values('low')} to {values('high')}"
        if step["kind"] == "clip"
        else f"{step['kind']} by {values('values')}"
    )
