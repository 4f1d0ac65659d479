"""Ways to look at a network."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from flatnet import plotting
from flatnet.api.arguments import Batch, ColumnNames, OnNote, TableOptions, opened, require_network, warn
from flatnet.base.arrays import Array
from flatnet.base.files import PathLike, as_path, replacing
from flatnet.inspection.summary import Inspection, summarise
from flatnet.inspection.tracing import trace_layers
from flatnet.model_files.opening import Model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.network.inputs import input_rows
from flatnet.network.network import Network
from flatnet.verification.subject import read_with_rows


def trace(network: Network, batch: ArrayLike) -> list[Array]:
    """Return what each layer gives after its activation, as arrays ``[rows, neurons]``. The last is the outputs."""
    rows = input_rows(batch, require_network(network), network.dtype)
    return [layer.outputs for layer in trace_layers(network, rows)]


def inspect(
    model: Model,
    inputs: Batch | None = None,
    *,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Inspection:
    """Describe a model's layers and weights and, with ``inputs``, what each layer does on them."""
    options = ModelOptions.of(model_options)
    with opened(model, options, None, [inputs]) as file:
        contents = file.read()
        reading, rows = read_with_rows(file, contents, options, TableOptions(columns, header).narrowing(inputs))
    inspection = summarise(file, contents, reading, options)
    return inspection if rows is None else inspection.traced(rows)


def plot(
    model: Model,
    output: PathLike,
    inputs: Batch | None = None,
    *,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    on_note: OnNote = warn,
    **model_options: Unpack[ModelKeywords],
) -> None:
    """Draw a network with one or two inputs, with any ``inputs`` as points on top. It needs matplotlib."""
    path, options = as_path(output), ModelOptions.of(model_options)
    with opened(model, options, path, [inputs]) as file:
        reading, points = read_with_rows(file, file.read(), options, TableOptions(columns, header).narrowing(inputs))
    for note in reading.notes:
        on_note(note)
    network = reading.network
    plotting.check_plottable(network, path)
    with replacing(path) as draft:
        plotting.plot(network, np.empty((0, network.sizes[0])) if points is None else points, draft)
