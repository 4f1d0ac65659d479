"""The model_meta.json that ml5.js saves beside a model: its columns, their ranges and categories, and its classes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import flatnet
from flatnet_keras.config import as_damage, parse


def meta_file(model: Path) -> Path | None:
    """A browser that saves a second copy calls the two files model (1).json and model_meta (1).json."""
    stem, space, number = model.stem.partition(" (")
    names = [f"{stem}_meta{space}{number}.json", *([] if space else ["model_meta.json"])]
    found = [model.with_name(name) for name in names if model.with_name(name).is_file()]
    is_anothers = found and found[0].name == "model_meta.json" and stem != "model" and model.with_stem("model").exists()
    return found[0] if found and not is_anothers else None


def with_meta(reading: flatnet.Reading, path: Path) -> flatnet.Reading:
    with as_damage(path.name):
        meta = parse(path.read_bytes())
        is_normalized = bool(meta.get("isNormalized"))
        network = _with_outputs(reading.network, meta["outputs"], is_normalized, path.name)
        network = _with_inputs(network, meta["inputs"], is_normalized, path.name)
    return replace(reading, network=network, notes=(*reading.notes, f"Applied {path.name}, as ml5.js does."))


def _legend(column: dict[str, Any]) -> list[str] | None:
    """List a column's categories in the order of their one-hot places, or None if it holds numbers."""
    if column["dtype"] == "number":
        return None
    if column["dtype"] != "string":
        raise flatnet.UnsupportedError(
            f"Its ml5.js model takes {column['dtype']!r:.40}, but flatnet takes numbers and text."
        )
    places = {category: vector.index(1) for category, vector in column["legend"].items()}
    if sorted(places.values()) != list(range(len(places))):
        raise ValueError("a legend is not one-hot")
    return sorted(places, key=places.__getitem__)


def _with_inputs(network: flatnet.Network, inputs: dict[str, Any], is_normalized: bool, name: str) -> flatnet.Network:
    """ml5.js takes each number from its range to 0 to 1, and does not clip it."""
    columns, ranges = [], list[tuple[float, float]]()
    for column in inputs.values():
        start = len(ranges)
        if (legend := _legend(column)) is None:
            columns.append(flatnet.Column((flatnet.Number(start),)))
            ranges.append((column["min"], column["max"]) if is_normalized else (0, 1))
        else:
            places = {category: start + number for number, category in enumerate(legend)}
            missing = places.pop("", None)
            columns.append(flatnet.Column((flatnet.OneHot((*places.values(), None, missing)),), tuple(places)))
            ranges += [(0, 1)] * len(legend)
    _require_width(name, len(ranges), network.sizes[0], "inputs")
    if is_normalized:
        low, high = np.array(ranges, float).T
        if (high <= low).any():
            raise flatnet.ModelError(f"In {name}, an input's max is not above its min, so ml5.js gives only NaN.")
        if (np.abs(low) > 1000 * (high - low)).any():  # float32 would lose such a value's variation.
            network = network.astype("float64")
        steps = [flatnet.Shift(-low), flatnet.Scale(1 / (high - low)), *network.input_steps]
        network = network.with_steps(steps, network.output_steps)
    has_text = any(column.lookups for column in columns)
    encoder = flatnet.Encoder(tuple(columns), len(ranges)) if has_text else None
    return network.with_encoder(encoder).with_names(inputs=list(inputs))


def _with_outputs(network: flatnet.Network, outputs: dict[str, Any], is_normalized: bool, name: str) -> flatnet.Network:
    legends = list(map(_legend, outputs.values()))
    if len(legends) == 1 and legends[0] is not None:
        _require_width(name, len(legends[0]), network.sizes[-1], "classes")
        return network.with_names(outputs=legends[0])
    if any(legends):
        raise flatnet.UnsupportedError(
            f"In {name}, text is one of several outputs, but ml5.js predicts only one label."
        )
    _require_width(name, len(outputs), network.sizes[-1], "outputs")
    if is_normalized:
        low, high = np.array([(column["min"], column["max"]) for column in outputs.values()], float).T
        steps = [*network.output_steps, flatnet.Scale(high - low), flatnet.Shift(low)]
        network = network.with_steps(network.input_steps, steps)
    return network.with_decision(flatnet.Decision("none")).with_names(outputs=list(outputs))


def _require_width(name: str, described: int, own: int, what: str) -> None:
    if described != own:
        raise flatnet.ModelError(
            f"The {name} beside it describes {described} {what}, but the model has {own}. They do not belong together."
        )
