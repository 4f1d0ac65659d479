"""From a user's batch, in whatever form, to the rows that a network's operations take."""

from typing import Any

from flatnet.base.arrays import FLOAT64, Array, DType, as_batch
from flatnet.network.frames import by_name
from flatnet.network.input_rules import NO_RULES
from flatnet.network.network import Network
from flatnet.network.raw_columns import checked_table, encoded


def input_rows(batch: Any, network: Network, dtype: DType, subject: str = "The batch") -> Array:
    """Return a batch as the network's inputs: encoded, or else held to the network's input rules."""
    if network.encoder:
        return encoded(batch, network, network.encoder, dtype, subject).rows()
    rules, names = network.input_rules, network.input_names
    rows = as_batch(by_name(batch, names, subject, needs_names=rules.needs_names), network.sizes[0], dtype, subject)
    rules.check_values(rows, names)
    return rows


def raw_rows(batch: Any, network: Network, subject: str) -> Array:
    """Return a batch as one array of the model's own columns, in order. With an encoder, it holds text and floats."""
    if network.encoder:
        return checked_table(batch, network, network.encoder, subject)
    return input_rows(batch, network, FLOAT64, subject)


def as_inputs(rows: Array, network: Network) -> Array:
    """Encode what `raw_rows` gave. Without an encoder, those are the inputs already."""
    return input_rows(rows, network.with_input_rules(NO_RULES), FLOAT64) if network.encoder else rows
