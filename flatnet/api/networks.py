"""Load and save networks."""

import warnings
from dataclasses import replace
from typing import Unpack

from flatnet.api.arguments import require_network
from flatnet.base.files import PathLike, as_path, replacing
from flatnet.compute.narrowing import narrowed
from flatnet.interfaces.format import Reading
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import open_model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.model_files.writing import choose_target
from flatnet.network.layouts import Layout
from flatnet.network.network import Network
from flatnet.network.sizes import check_bias


def load(path: PathLike, **model_options: Unpack[ModelKeywords]) -> Network:
    """Read a model file. The keywords are the command line's model options; ``bias=False`` is ``--no-bias``."""
    reading = read(path, **model_options)
    if reading.overlooked:
        warnings.warn(reading.overlooked, stacklevel=2)
    return reading.network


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
