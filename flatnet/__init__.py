"""Read, run, convert and verify multilayer perceptrons that are held as one flat list of numbers."""

from flatnet.api import detect, load, network_forward, prepare, prepare_population, read, save, verify
from flatnet.core import limits
from flatnet.core.activations import ACTIVATIONS, Activation, spellable
from flatnet.core.cores import default_threads
from flatnet.core.errors import (
    DataError,
    FileError,
    FlatnetError,
    LimitError,
    ModelError,
    PluginError,
    UnsupportedError,
    UsageError,
)
from flatnet.core.layouts import Layout
from flatnet.core.network import Layer, Network
from flatnet.core.operations import Dense, Normalize, Operation, PRelu, Residual
from flatnet.core.population import Population
from flatnet.core.stages import Stage
from flatnet.core.steps import Clip, Scale, Shift, Step
from flatnet.detection.result import Detection
from flatnet.estimators import from_sklearn
from flatnet.graphs.builder import GraphBuilder
from flatnet.plugin.backend import Backend
from flatnet.plugin.format import Arrays, Executable, Format, Reading
from flatnet.plugin.hooks import hookimpl
from flatnet.running.choosing import get_backend
from flatnet.running.prepared import Prepared, PreparedPopulation
from flatnet.verification.report import Report
from flatnet.verification.samples import Sample, sample

__version__ = "0.2.0"

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Arrays",
    "Backend",
    "Clip",
    "DataError",
    "Dense",
    "Detection",
    "Executable",
    "FileError",
    "FlatnetError",
    "Format",
    "GraphBuilder",
    "Layer",
    "Layout",
    "LimitError",
    "ModelError",
    "Network",
    "Normalize",
    "Operation",
    "PRelu",
    "PluginError",
    "Population",
    "Prepared",
    "PreparedPopulation",
    "Reading",
    "Report",
    "Residual",
    "Sample",
    "Scale",
    "Shift",
    "Stage",
    "Step",
    "UnsupportedError",
    "UsageError",
    "default_threads",
    "detect",
    "from_sklearn",
    "get_backend",
    "hookimpl",
    "limits",
    "load",
    "network_forward",
    "prepare",
    "prepare_population",
    "read",
    "sample",
    "save",
    "spellable",
    "verify",
]
