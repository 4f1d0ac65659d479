"""Put a model's inputs in the order that the user states, where the file does not record its author's."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.importing.chains.reordering import reordered, with_columns_in_order
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Reading
from flatnet.network.input_rules import InputRules
from flatnet.network.names import places_of, quoted


def lacks_order(reading: Reading) -> bool:
    return not reading.is_ordered or reading.network.input_rules.needs_names


def in_stated_order(reading: Reading, stated: Sequence[str] | None) -> Reading:
    """Inputs that are named columns need no order, for as long as every batch names its columns too."""
    network = reading.network
    if network.encoder and stated is None:  # All that is written of it keeps the names, so no order needs telling.
        return reading
    if network.input_names and stated is None:
        note = f"It does not record the order of its inputs. flatnet's order is {quoted(network.input_names)}."
        return replace(reading, notes=(*reading.notes, note))
    names = network.input_names or reading.inputs
    widths = [1] * len(names) if network.input_names else reading.input_widths
    places = places_of(stated or (), names)
    if sorted(places) != [[place] for place in range(len(names))]:
        raise UsageError(
            f"It does not record in which order its author listed the inputs {quoted(names)}. "
            f"List those names with {option('input_names')}, in the order in which your rows hold them."
        )
    order = [place for (place,) in places]
    features = np.split(np.arange(network.column_count), np.cumsum(widths)[:-1])
    columns = np.concatenate([features[place] for place in order]).tolist()
    if network.encoder:
        ordered = with_columns_in_order(network, order).with_names(inputs=stated)
        return replace(reading, network=ordered, around=partial(_in_own_order, columns))
    types = network.input_rules.integer_types
    ordered = network.with_operations(reordered(network, columns, range(network.sizes[-1])).operations)
    ordered = ordered.with_input_rules(InputRules(integer_types=types and tuple(types[column] for column in columns)))
    return replace(
        reading,
        network=ordered.with_names(inputs=stated) if network.input_names else ordered,
        inputs=tuple(names[place] for place in order),
        input_widths=tuple(widths[place] for place in order),
        is_ordered=True,
        around=partial(_in_own_order, columns),
    )


def _in_own_order(columns: list[int], runtime: Forward) -> Forward:
    return lambda batch: runtime(batch[:, np.argsort(columns)])
