"""Load, save and run networks."""

import warnings
from dataclasses import replace
from typing import Unpack

from numpy.typing import ArrayLike, DTypeLike

from flatnet.activations.activation import Names, per_layer
from flatnet.api.arguments import require_network
from flatnet.backends.auto import AUTO, choose_backend
from flatnet.backends.prepared import Prepared, PreparedPopulation
from flatnet.base.arrays import FLOAT64, as_batch, as_dtype
from flatnet.base.files import PathLike, as_path, replacing
from flatnet.compute.narrowing import narrowed
from flatnet.interfaces.backend import Backend, rounding
from flatnet.interfaces.format import Reading
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import open_model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.model_files.writing import choose_target
from flatnet.network.flat_lists import as_float64, as_vector
from flatnet.network.layouts import Layout, as_layout
from flatnet.network.network import Network, flat_activations
from flatnet.network.population import Population
from flatnet.network.sizes import SizesLike, as_sizes, check_bias
from flatnet.rounding.decimals import DECIMALS, check_decimals
from flatnet.rounding.flat import flat_plan

_LIGHT_WORK = 10**9  # Multiplications. On so few, no backend makes up for the time that it takes to prepare.


def network_forward(
    batch: ArrayLike,
    sizes: SizesLike,
    params: ArrayLike,
    *,
    activation: Names = "relu",
    output_activation: str = "identity",
    backend: str | Backend = "auto",
    decimals: int | None = DECIMALS,
) -> list[list[float]]:
    """Run a batch, one row for each example, through a flat list in the native layout.

    The work is done in float64, and rounded once at the end. ``decimals=None`` leaves it unrounded.
    """
    sizes = as_sizes(sizes)
    activations = per_layer(len(sizes) - 1, activation, output_activation)
    vector, rows = as_vector(as_float64(params), sizes), as_batch(batch, sizes[0], FLOAT64)
    outputs = None
    if backend == AUTO and decimals is not None and 0 < len(rows) * len(vector) <= _LIGHT_WORK:
        outputs = flat_plan(sizes, activations).rounded_outputs(vector, rows, check_decimals(decimals))
    if outputs is None:
        network = Network(sizes, vector, activations)
        chosen = choose_backend(backend, network, len(rows))
        run = Prepared(network, chosen, None) if decimals is None else rounding(chosen, network, decimals)
        outputs = run(rows)
    lists: list[list[float]] = outputs.tolist()
    return lists


def load(path: PathLike, **model_options: Unpack[ModelKeywords]) -> Network:
    """Read a model file. The keywords are the command line's model options; ``bias=False`` is ``--no-bias``."""
    return read(path, **model_options).network


def read(path: PathLike, **model_options: Unpack[ModelKeywords]) -> Reading:
    """Like `load`, but return the network together with the notes that the commands would print."""
    options = ModelOptions.of(model_options)
    with open_model(as_path(path), options.format, options.graph_output) as file:
        reading = interpret(file, file.read(), options)
    return replace(reading, network=narrowed(reading.network, options.dtype, None))


def save(
    network: Network,
    path: PathLike,
    *,
    format: str | None = None,
    layout: str | Layout | None = None,
    bias: bool = True,
) -> None:
    """Write a network, whole or not at all. ``layout`` and ``bias`` shape a bare vector."""
    target = choose_target(as_path(path), format, layout, check_bias(bias), "format")
    with replacing(as_path(path)) as draft:
        target.write(require_network(network), draft)
    for note in target.dropped(network):
        warnings.warn(note, stacklevel=2)


def prepare(network: Network, backend: str | Backend = "auto", threads: int | None = None) -> Prepared:
    """Return a function from a batch to unrounded outputs ``[rows, out]`` in the network's dtype."""
    return Prepared(require_network(network), backend, threads)


def prepare_population(
    sizes: SizesLike,
    dtype: DTypeLike = "float32",
    backend: str | Backend = "auto",
    threads: int | None = None,
    *,
    layout: str | Layout = "native",
    bias: bool = True,
    activation: Names | None = None,
    output_activation: str | None = None,
) -> PreparedPopulation:
    """Return a function from a batch and parameters ``[members, n]`` to outputs ``[members, rows, out]``.

    The batch is ``[rows, in]``, shared by all members, or ``[members, rows, in]``.
    """
    sizes, layout = as_sizes(sizes), as_layout(layout)
    activations = flat_activations(sizes, layout, activation, output_activation)
    return PreparedPopulation(
        Population(sizes, as_dtype(dtype), activations, layout, check_bias(bias)), backend, threads
    )
