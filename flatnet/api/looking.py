"""Ways to look at a network, and at what is installed."""

from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from flatnet import plotting
from flatnet.api.arguments import Batch, ColumnNames, OnNote, TableOptions, opened, read_network, require_network, warn
from flatnet.core.arrays import Array, as_batch
from flatnet.core.frames import by_name
from flatnet.core.network import Network
from flatnet.files.access import PathLike, as_path, replacing
from flatnet.formats.opening import Model
from flatnet.formats.options import ModelKeywords, ModelOptions
from flatnet.inspection.summary import Inspection, summarise
from flatnet.inspection.tracing import trace_layers
from flatnet.plugin.listing import Plugins
from flatnet.plugin.registry import registry


def trace(network: Network, batch: ArrayLike) -> list[Array]:
    """Return what each layer gives after its activation, as arrays ``[rows, neurons]``. The last is the outputs."""
    rows = as_batch(by_name(batch, require_network(network).input_names), network.sizes[0], network.dtype)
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
        inspection = summarise(file, options)
    rows = TableOptions(columns, header).rows_for(inspection.network, inputs)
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
    path = as_path(output)
    network = read_network(model, ModelOptions.of(model_options), path, inputs, on_note)
    plotting.check_plottable(network, path)
    points = TableOptions(columns, header).rows_for(network, inputs)
    with replacing(path) as draft:
        plotting.plot(network, np.empty((0, network.sizes[0])) if points is None else points, draft)


def plugins() -> Plugins:
    """List the installed backends, formats and layouts, and the plugins that could not be loaded."""
    return Plugins(registry())
