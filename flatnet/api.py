"""The functions that Python users call."""

import os
from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import ArrayLike, DTypeLike

from flatnet.core.activations import Names, per_layer
from flatnet.core.arrays import FLOAT64, Array, as_batch, as_dtype, as_floats
from flatnet.core.errors import DataError, UsageError
from flatnet.core.layouts import Layout, as_layout
from flatnet.core.network import Network, flat_activations
from flatnet.core.population import Population
from flatnet.core.rounding import DECIMALS
from flatnet.core.sizes import SizesLike, as_sizes, check_bias, optional_sizes
from flatnet.core.wording import excerpt
from flatnet.detection.result import Detection
from flatnet.detection.search import search
from flatnet.detection.sources import vectors_and_clues
from flatnet.files.access import PathLike, as_path, replacing
from flatnet.formats.opening import open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import read_network
from flatnet.formats.scaling import Numbers, read_scaling
from flatnet.formats.writing import choose_target
from flatnet.plugin.backend import Backend, float64_network
from flatnet.plugin.format import Arrays
from flatnet.plugin.running import Prepared, PreparedPopulation, choose_backend
from flatnet.verification.comparison import FixedTolerance
from flatnet.verification.pairs import Other
from flatnet.verification.report import Report
from flatnet.verification.verify import Trial, judge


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
    if (activation, output_activation) == ("relu", "identity"):
        network = float64_network(sizes, params)
    else:
        widths = as_sizes(sizes)
        network = float64_network(widths, params, per_layer(len(widths) - 1, activation, output_activation))
    rows = as_batch(batch, network.sizes[0], FLOAT64)
    chosen = choose_backend(backend, network, len(rows))
    if decimals is None:
        unrounded: list[list[float]] = Prepared(network, chosen, None)(rows).tolist()
        return unrounded
    return chosen._rounded_rows(network, rows, decimals)


def load(
    path: PathLike,
    *,
    sizes: SizesLike | None = None,
    layout: str | Layout | None = None,
    bias: bool = True,
    activation: Names | None = None,
    output_activation: str | None = None,
    dtype: DTypeLike | None = None,
    format: str | None = None,
    key: str | Sequence[str] | None = None,
    graph_output: str | None = None,
    input_mean: Numbers | None = None,
    input_std: Numbers | None = None,
    output_std: Numbers | None = None,
    output_mean: Numbers | None = None,
) -> Network:
    """Read a model file. The keywords are the command line's model options; ``bias=False`` is ``--no-bias``."""
    return read_network(
        path,
        ModelOptions(
            optional_sizes(sizes),
            layout,
            check_bias(bias),
            activation,
            output_activation,
            dtype,
            format,
            key,
            graph_output,
            read_scaling(input_mean, input_std, output_std, output_mean),
        ),
    )


def save(
    network: Network,
    path: PathLike,
    *,
    format: str | None = None,
    layout: str | Layout | None = None,
    bias: bool = True,
) -> None:
    """Write a network, whole or not at all. ``layout`` and ``bias`` shape a bare vector."""
    target = choose_target(as_path(path), format, layout, check_bias(bias))
    with replacing(as_path(path)) as draft:
        target.write(_network(network), draft)


def prepare(network: Network, backend: str | Backend = "auto", threads: int | None = None) -> Prepared:
    """Return a function from a batch to unrounded outputs ``[rows, out]`` in the network's dtype."""
    return Prepared(_network(network), backend, threads)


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


def verify(
    network: Network,
    inputs: ArrayLike | None = None,
    expected: ArrayLike | None = None,
    backends: str | Sequence[str | Backend] | None = None,
    *,
    other: Network | None = None,
    atol: float | None = None,
    rtol: float | None = None,
) -> Report:
    """Check the backends, the producer's ``expected`` outputs and any ``other`` network against the reference."""
    second = None if other is None else Other("other", _network(other))
    width = _network(network).sizes[0]
    if backends is None and second is not None:
        backends = ()
    trial = Trial(
        inputs=None if inputs is None else as_batch(inputs, width, FLOAT64, "The batch of inputs"),
        expected=None if expected is None else _outputs(expected),
        backends=[backends] if isinstance(backends, str | Backend) else backends,
        fixed=FixedTolerance.of(atol, rtol),
        other=second,
    )
    return judge(network, trial)


def detect(
    params: ArrayLike | PathLike,
    inputs: ArrayLike,
    expected: ArrayLike,
    sizes: SizesLike | None = None,
    *,
    layout: str | Layout | None = None,
    activation: Names | None = None,
    output_activation: str | None = None,
    atol: float | None = None,
    input_mean: Numbers | None = None,
    input_std: Numbers | None = None,
    output_std: Numbers | None = None,
    output_mean: Numbers | None = None,
) -> Detection:
    """Find how to read a bare vector, or a file of one, from a few of its producer's inputs and outputs."""
    if isinstance(params, str | os.PathLike):
        with open_model(params) as file:
            contents = file.read()
    else:
        contents = Arrays({"": as_floats(params, "The parameter list")})
    scaling = read_scaling(input_mean, input_std, output_std, output_mean)
    options = ModelOptions(optional_sizes(sizes), layout, True, activation, output_activation, scaling=scaling)
    vectors, clues = vectors_and_clues(contents, options)
    rows = as_batch(inputs, None, FLOAT64, "The batch of inputs")
    return search(vectors, rows, _outputs(expected), replace(clues, atol=atol), lambda done, total: None)


def _network(network: Network) -> Network:
    if not isinstance(network, Network):
        raise UsageError(
            f"Expected a Network, but got {excerpt(network)}. flatnet.load and Network.from_flat make one."
        )
    return network


def _outputs(expected: ArrayLike) -> Array:
    subject = "The batch of expected outputs"
    values = as_floats(expected, subject, DataError)
    return as_batch(values[:, None] if values.ndim == 1 else values, None, FLOAT64, subject)
