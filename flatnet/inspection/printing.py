"""An inspection's facts, as text for people."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.wording import aligned, counted, excerpt, listing
from flatnet.inspection.tracing import LayerTrace
from flatnet.network.encoder import Code, Column, Encoder, Number, Part, plain
from flatnet.network.encoding import apply_rules
from flatnet.network.network import Network

_FIGURES = ("min", "max", "mean", "std", "zeros")
_SHOWN_ROWS = 8


def model_lines(facts: dict[str, Any], network: Network) -> Iterator[str]:
    yield from facts["notes"]
    for side in ("input", "output"):
        if side == "input" and network.encoder:
            yield from _encoder_lines(network.encoder, network.input_names)
        elif names := facts[f"{side}_names"]:
            yield f"{side.capitalize()}s: {', '.join(map(repr, names))}"
    if network.decision != network.usual_decision:
        yield f"Prediction: {network.decision}"
    yield from _plain_lines(facts) if network.is_plain else _operation_lines(facts)


def _encoder_lines(encoder: Encoder, names: Sequence[str] | None) -> list[str]:
    rows = [["column", "inputs", "as", "unknown", "missing"]]
    for title, column in zip(names or range(1, len(encoder.columns) + 1), encoder.columns, strict=True):
        parts = [_part_cells(column, part) for part in column.parts] or [["", "not used", "", ""]]
        rows += [[repr(title), *cells] for cells in parts]
    return ["", aligned(rows), ""]


def _part_cells(column: Column, part: Part) -> list[str]:
    """Inputs count from 1 here, as columns and layers do."""
    inputs = listing((place + 1 for place in sorted(part.own_inputs)), 4)
    if isinstance(part, Number):
        rules = (" ".join([name, *(f"{value:.6g}" for value in constants)]) for name, *constants in part.rules)
        missing = float(apply_rules(np.array(np.nan), part.rules))
        return [inputs, ", ".join(["number", *rules]), "", f"{missing:.6g}" if np.isfinite(missing) else "error"]

    def outcome(setting: tuple[int, float] | None) -> str:
        if setting is None or isinstance(part, Code):
            return "error" if setting is None else f"{setting[1]:.6g}"
        return f"input {setting[0] + 1}" if setting[1] else "all 0"

    categories = listing((excerpt(plain(category), 24) for category in column.categories), 4)
    return [inputs, f"{part.kind.replace('_', '-')} of {categories}", *map(outcome, part.settings[-2:])]


def trace_lines(rows: Array, layers: Sequence[LayerTrace]) -> Iterator[str]:
    table = [["layer", "dead", "saturated"]]
    for number, layer in enumerate(layers, 1):
        width = layer.outputs.shape[1]
        table.append([str(number), _neurons(layer.dead, width), _neurons(layer.saturated, width)])
    yield from ("", f"Neurons that are dead or saturated throughout {counted(len(rows), 'row')}:", "", aligned(table))
    for place, row in enumerate(rows[:_SHOWN_ROWS]):
        yield from ("", f"row {place + 1}: {listing(row)}")
        yield from (f"  layer {number}: {listing(layer.outputs[place])}" for number, layer in enumerate(layers, 1))
    if len(rows) > _SHOWN_ROWS:
        yield from ("", f"These are the first {_SHOWN_ROWS} rows. The JSON form has every value of every row.")


def _neurons(numbers: list[int], width: int) -> str:
    return f"{len(numbers)} of {width}: {listing(numbers)}" if numbers else "none"


def _figures(layer: dict[str, Any]) -> list[str]:
    return [*(f"{layer['weights'][name]:.3g}" for name in _FIGURES[:-1]), str(layer["weights"]["zeros"])]


def _span(places: list[int] | None) -> str:
    return "-" if places is None else f"{places[0]}:{places[1]}"


def _plain_lines(facts: dict[str, Any]) -> list[str]:
    rows = [["layer", "shape", "activation", "parameters", "weights at", "biases at", *_FIGURES]]
    for number, layer in enumerate(facts["layers"], 1):
        spans = [_span(layer[part]["range"]) for part in ("weights", "biases")]
        shape = f"{layer['inputs']} -> {layer['outputs']}"
        rows.append([str(number), shape, layer["activation"], str(layer["parameters"]), *spans, *_figures(layer)])
    if any(layer["tensors"] for layer in facts["layers"]):
        names = ["tensors", *(", ".join(layer["tensors"]) for layer in facts["layers"])]
        rows = [[*row, name] for row, name in zip(rows, names, strict=True)]
    return [
        f"{counted(facts['parameters'], 'parameter')}. Places are start:stop in the {facts['layout']} layout; "
        "statistics are of the weights.",
        "",
        *(f"before: {_phrase(step)}" for step in facts["input_steps"]),
        aligned(rows, right=(3, 6, 7, 8, 9, 10)),
        *(f"after: {_phrase(step)}" for step in facts["output_steps"]),
    ]


def _operation_lines(facts: dict[str, Any]) -> list[str]:
    rows = [["layer", "operation", "parameters", *_FIGURES]]
    layers = enumerate(facts["layers"], 1)

    def add_line(text: str) -> None:
        rows.append(["", text, "", *("" for _ in _FIGURES)])

    def add(operations: list[dict[str, Any]], indent: str) -> None:
        for operation in operations:
            if operation["kind"] == "dense":
                number, layer = next(layers)
                shape = f"{indent}dense {layer['inputs']} -> {layer['outputs']}"
                rows.append([str(number), shape, str(layer["parameters"]), *_figures(layer)])
            elif operation["kind"] == "residual":
                add_line(f"{indent}residual: {'the sum of' if operation['shortcut'] else 'its input plus'}")
                add(operation["shortcut"], indent + "  ")
                if operation["shortcut"]:
                    add_line(f"{indent}and")
                add(operation["body"], indent + "  ")
            else:
                add_line(indent + _phrase(operation, most=2))

    add(facts["operations"], "")
    summary = f"{counted(facts['parameters'], 'parameter')} in dense layers. Statistics are of the weights."
    return [summary, "", aligned(rows, right=range(2, 8))]


def _phrase(operation: dict[str, Any], most: int = 6) -> str:
    def values(name: str) -> str:
        return listing(("open" if value is None else f"{value:.6g}" for value in operation[name]), most)

    match operation["kind"]:
        case "activation":
            return str(operation["name"])
        case "clip":
            return f"clip from {values('low')} to {values('high')}"
        case "prelu":
            return f"prelu with slopes {values('slopes')}"
        case "shift" | "scale" as kind:
            return f"{kind} by {values('values')}"
        case kind:
            return f"{kind} with epsilon {operation['epsilon']:g}"
