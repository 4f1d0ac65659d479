"""Read, run, convert and verify multilayer perceptrons that are held as one flat list of numbers."""

from flatnet.activations.activation import ACTIVATIONS, Activation, spellable
from flatnet.api.converting import convert
from flatnet.api.inspecting import inspect, plot, plugins, trace
from flatnet.api.networks import load, network_forward, prepare, prepare_population, read, save
from flatnet.api.running import run
from flatnet.api.verifying import detect, verify
from flatnet.backends.auto import get_backend
from flatnet.backends.prepared import Prepared, PreparedPopulation
from flatnet.base import limits
from flatnet.base.errors import (
    ConversionError,
    DataError,
    FileError,
    FlatnetError,
    LimitError,
    ModelError,
    PluginError,
    UnsupportedError,
    UsageError,
)
from flatnet.base.option_names import option
from flatnet.base.threads import default_threads
from flatnet.detection.result import Detection
from flatnet.importing.estimators import from_sklearn
from flatnet.importing.graphs.builder import GraphBuilder
from flatnet.inspection.summary import Inspection
from flatnet.interfaces.backend import Backend
from flatnet.interfaces.format import Arrays, Executable, Format, Reading
from flatnet.interfaces.listing import Plugins
from flatnet.model_files.options import ModelKeywords
from flatnet.network.decision import Decision
from flatnet.network.input_rules import InputRules
from flatnet.network.layouts import Layout
from flatnet.network.network import Layer, Network
from flatnet.network.operations import Dense, Normalize, Operation, PRelu, Residual, map_operations
from flatnet.network.population import Population
from flatnet.network.stages import Stage
from flatnet.network.steps import Clip, Scale, Shift, Step
from flatnet.registry.hooks import hookimpl
from flatnet.verification.conversion import Conversion
from flatnet.verification.report import Report
from flatnet.verification.self_test import Sample, sample

__version__ = "0.2.0"

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Arrays",
    "Backend",
    "Clip",
    "Conversion",
    "ConversionError",
    "DataError",
    "Decision",
    "Dense",
    "Detection",
    "Executable",
    "FileError",
    "FlatnetError",
    "Format",
    "GraphBuilder",
    "InputRules",
    "Inspection",
    "Layer",
    "Layout",
    "LimitError",
    "ModelError",
    "ModelKeywords",
    "Network",
    "Normalize",
    "Operation",
    "PRelu",
    "PluginError",
    "Plugins",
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
    "convert",
    "default_threads",
    "detect",
    "from_sklearn",
    "get_backend",
    "hookimpl",
    "inspect",
    "limits",
    "load",
    "map_operations",
    "network_forward",
    "option",
    "plot",
    "plugins",
    "prepare",
    "prepare_population",
    "read",
    "run",
    "sample",
    "save",
    "spellable",
    "trace",
    "verify",
]
