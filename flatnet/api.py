"""The functions that Python users call."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import ArrayLike, DTypeLike

from flatnet.core.activations import Names, per_layer
from flatnet.core.arrays import FLOAT64, Array, as_batch, as_dtype, as_floats
from flatnet.core.classes import Labelled, has_classes, labelled
from flatnet.core.errors import DataError, UsageError
from flatnet.core.flat import flat_plan
from flatnet.core.frames import by_name, headings_of
from flatnet.core.layouts import Layout, as_layout
from flatnet.core.names import NamesLike, places_of
from flatnet.core.network import Network, as_vector, flat_activations
from flatnet.core.population import Population
from flatnet.core.rounding import DECIMALS, check_decimals
from flatnet.core.sizes import SizesLike, as_sizes, check_bias
from flatnet.core.wording import excerpt
from flatnet.detection.result import Detection
from flatnet.detection.search import search
from flatnet.detection.sources import vectors_and_clues
from flatnet.files.access import PathLike, as_path, replacing
from flatnet.formats.opening import open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import read_file
from flatnet.formats.scaling import Numbers
from flatnet.formats.writing import choose_target
from flatnet.plugin.backend import Backend, as_float64, rounding
from flatnet.plugin.format import Arrays, Reading
from flatnet.running.choosing import AUTO, choose_backend
from flatnet.running.prepared import Prepared, PreparedPopulation
from flatnet.tables.labels import label_cells
from flatnet.verification.comparison import FixedTolerance
from flatnet.verification.pairs import Other
from flatnet.verification.report import Report
from flatnet.verification.verify import Checks, verify_network

_LIGHT_WORK = 10**9  # Multiplications. On so few, no backend makes up for the time that it takes to prepare.
_EXPECTED = "The batch of expected outputs"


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
    input_names: NamesLike | None = None,
    output_names: NamesLike | None = None,
) -> Network:
    """Read a model file. The keywords are the command line's model options; ``bias=False`` is ``--no-bias``."""
    options = ModelOptions.of(
        sizes,
        (input_mean, input_std, output_std, output_mean),
        (input_names, output_names),
        layout=layout,
        bias=check_bias(bias),
        activation=activation,
        output_activation=output_activation,
        dtype=dtype,
        format=format,
        key=key,
        graph_output=graph_output,
    )
    return read_file(path, options).network


def read(path: PathLike, *, format: str | None = None, graph_output: str | None = None) -> Reading:
    """Read a file that describes itself, and return the network with the notes that the commands would print."""
    return read_file(path, ModelOptions(format=format, graph_output=graph_output))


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
    if loss := target.lost_names(network):
        warnings.warn(loss, stacklevel=2)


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
    """Check the backends, ``expected`` outputs or labels, and any ``other`` network against the reference."""
    second = None if other is None else Other("other", _network(other))
    network, fixed = _network(network), FixedTolerance.of(atol, rtol)
    if backends is None and second is not None:
        backends = ()
    trial = Checks(
        inputs=None if inputs is None else _inputs(inputs, network.sizes[0], network.input_names),
        backends=[backends] if isinstance(backends, str | Backend) else backends,
        fixed=fixed,
        other=second,
    )
    if expected is not None:
        rows = 0 if trial.inputs is None else len(trial.inputs)
        trial = replace(trial, expected=_outputs_or_labels(expected, network, rows, fixed is not None))
    return verify_network(network, trial)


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
    input_names: NamesLike | None = None,
    output_names: NamesLike | None = None,
) -> Detection:
    """Find how to read a bare vector, or a file of one, from a few of its producer's inputs and outputs."""
    if isinstance(params, str | os.PathLike):
        with open_model(params) as file:
            contents = file.read()
    else:
        contents = Arrays({"": as_floats(params, "The parameter list")})
    options = ModelOptions.of(
        sizes,
        (input_mean, input_std, output_std, output_mean),
        (input_names, output_names),
        layout=layout,
        activation=activation,
        output_activation=output_activation,
    )
    vectors, clues = vectors_and_clues(contents, options)
    rows, outputs = _inputs(inputs, None, options.input_names), _outputs(expected, options.output_names)
    return search(vectors, rows, outputs, replace(clues, atol=atol), lambda done, total: None).named(options)


def _network(network: Network) -> Network:
    if not isinstance(network, Network):
        raise UsageError(
            f"Expected a Network, but got {excerpt(network)}. flatnet.load and Network.from_flat make one."
        )
    return network


def _inputs(inputs: ArrayLike, width: int | None, names: Sequence[str] | None) -> Array:
    subject = "The batch of inputs"
    return as_batch(by_name(inputs, names, subject), width, FLOAT64, subject)


def _outputs(expected: ArrayLike, names: Sequence[str] | None) -> Array:
    # Under other headings altogether they go by position. If that is wrong, it shows as a disagreement.
    if names and any(places_of(names, list(map(str, headings_of(expected) or ())))):
        expected = by_name(expected, names, _EXPECTED)
    values = as_floats(expected, _EXPECTED, DataError)
    return as_batch(values[:, None] if values.ndim == 1 else values, None, FLOAT64, _EXPECTED)


def _outputs_or_labels(expected: ArrayLike, network: Network, rows: int, prefer_numbers: bool) -> Array | Labelled:
    labels = None
    if has_classes(network) and (cells := label_cells(expected, network)) is not None:
        labels = labelled(cells, network, rows, _EXPECTED, prefer_numbers=prefer_numbers)
    return _outputs(expected, network.output_names) if labels is None else labels
