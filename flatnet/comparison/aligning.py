"""Put a second model's inputs and outputs in the first one's order, where their names show what that is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flatnet.base.errors import ModelError
from flatnet.comparison.pairs import Other
from flatnet.importing.chains.reordering import reordered, with_columns_in_order
from flatnet.network.names import places_of, quoted
from flatnet.network.network import Network


def in_order_of(network: Network, other: Other) -> tuple[Other, list[str]]:
    """Return the other model, and notes on how its inputs and outputs were matched."""
    if (second := other.network) is None:
        return other, []
    inputs, input_note = _order(network.input_names, second.input_names, "inputs")
    outputs, output_note = _order(network.output_names, second.output_names, "outputs")
    notes = [f"{other.name} has {note}." for note in (input_note, output_note) if note]
    if replace(network.decision, labels=None) != replace(second.decision, labels=None):
        notes.append(
            f"Only scores were compared. The first model predicts {network.decision}; {other.name}, {second.decision}."
        )
    if inputs is None and outputs is None:
        return other, notes
    inputs, outputs = inputs or list(range(second.column_count)), outputs or list(range(second.sizes[-1]))
    runtime = other.runtime
    if runtime is not None and (forward := runtime.forward) is not None:
        runtime = replace(runtime, forward=lambda batch: forward(batch[:, np.argsort(inputs)])[:, outputs])
    aligned = reordered(second, range(second.sizes[0]) if second.encoder else inputs, outputs)
    if second.encoder:
        aligned = aligned.with_encoder(with_columns_in_order(second, inputs).encoder)
    return Other(other.name, aligned, runtime), notes


def _order(ours: Sequence[str] | None, theirs: Sequence[str] | None, side: str) -> tuple[list[int] | None, str]:
    """Return where each of our names is among theirs, unless that changes nothing."""
    if ours is None or theirs is None or len(ours) != len(theirs):
        return None, ""
    matches = places_of(ours, theirs)
    places = [found[0] for found in matches if len(found) == 1]
    if len(places) < len(ours):
        if any(found and place not in found for place, found in enumerate(matches)):
            raise ModelError(
                f"The two models' {side} line up neither by name nor by position: {quoted(ours)} against "
                f"{quoted(theirs)}."
            )
        return None, f"other names for its {side}, so they were compared by position"
    if places == sorted(places):
        return None, ""
    return places, f"its {side} in another order, so they were compared by name"
