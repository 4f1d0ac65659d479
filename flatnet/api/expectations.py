"""Take what a producer gave for some rows, its outputs or its labels, from memory or from a file."""

from collections.abc import Sequence

from flatnet.api.arguments import Batch, is_path
from flatnet.base.arrays import FLOAT64, Array, as_batch, as_floats
from flatnet.base.errors import DataError
from flatnet.base.files import as_path
from flatnet.network.frames import by_name, headings_of
from flatnet.network.names import named_row, places_of
from flatnet.network.network import Network
from flatnet.tables.classes import Labelled, labelled, labelled_parts, prediction_headings
from flatnet.tables.expected import read_expected, read_outputs
from flatnet.tables.label_column import label_cells
from flatnet.tables.table import Request

_EXPECTED = "The batch of expected outputs"


def expected_outputs(expected: Batch, width: int | None, names: Sequence[str] | None, rows: int) -> Array:
    if is_path(expected):
        return read_outputs(as_path(expected), Request(FLOAT64, width, names=names or ()), rows)
    # Under other headings altogether they go by position. If that is wrong, it shows as a disagreement.
    first_row = named_row(expected[0]) if isinstance(expected, list) and expected else None
    if headings := first_row.headings if first_row else headings_of(expected):
        is_named_alike = names and any(places_of(names, list(map(str, headings))))
        expected = by_name(expected, names if is_named_alike else None, _EXPECTED)
    values = as_floats(expected, _EXPECTED, DataError)
    return as_batch(values[:, None] if values.ndim == 1 else values, None, FLOAT64, _EXPECTED)


def expected_outputs_or_labels(expected: Batch, network: Network, rows: int, prefer_numbers: bool) -> Array | Labelled:
    if is_path(expected):
        return read_expected(as_path(expected), network, rows, prefer_numbers=prefer_numbers)
    labels = None
    if network.decision.has_parts and not prefer_numbers:
        labels = labelled_parts(expected_outputs(expected, None, prediction_headings(network), rows), network)
    elif network.decision.has_one_class and (cells := label_cells(expected, network)) is not None:
        labels = labelled(cells, network, rows, _EXPECTED, prefer_numbers=prefer_numbers)
    return expected_outputs(expected, None, network.output_names, rows) if labels is None else labels
