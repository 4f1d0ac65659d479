# The public names. lazy_loader reads this file, and imports each one when it is first used.

from .activations.activation import ACTIVATIONS, Activation, spellable
from .api.converting import convert
from .api.detecting import detect
from .api.forward import network_forward
from .api.inspecting import inspect, plot, trace
from .api.networks import load, read, save
from .api.preparing import prepare, prepare_population
from .api.running import run
from .api.verifying import verify
from .backends.auto import get_backend
from .backends.prepared import Prepared, PreparedPopulation
from .base import limits
from .base.errors import (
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
from .base.option_names import option
from .base.threads import default_threads
from .detection.result import Detection
from .emitting.emitter import Emitter
from .emitting.loops import RowLoops
from .importing.arrays.listed_layers import from_tensors
from .importing.estimators.pipelines import from_sklearn
from .importing.graphs.builder import GraphBuilder
from .importing.pickles import read_pickle
from .importing.pickles.record import Record
from .inspection.summary import Inspection
from .interfaces.backend import Backend
from .interfaces.format import Answers, Arrays, Budget, Executable, Format, Reading
from .interfaces.listing import Plugins, plugins
from .model_files.options import ModelKeywords
from .network.decision import Decision
from .network.encoder import Code, Column, Encoder, Number, OneHot
from .network.input_rules import InputRules
from .network.inputs import as_inputs
from .network.layouts import Layout
from .network.network import Layer, Network
from .network.operations import Dense, Normalize, Operation, PRelu, Residual, map_operations
from .network.population import Population
from .network.stages import Stage
from .network.steps import Clip, Scale, Shift, Step
from .registry.hooks import hookimpl
from .verification.conversion import Conversion
from .verification.report import Report
from .verification.self_test import Sample, sample

__version__: str

__all__ = [
    "ACTIVATIONS",
    "Activation",
    "Answers",
    "Arrays",
    "Backend",
    "Budget",
    "Clip",
    "Code",
    "Column",
    "Conversion",
    "ConversionError",
    "DataError",
    "Decision",
    "Dense",
    "Detection",
    "Emitter",
    "Encoder",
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
    "Number",
    "OneHot",
    "Operation",
    "PRelu",
    "PluginError",
    "Plugins",
    "Population",
    "Prepared",
    "PreparedPopulation",
    "Reading",
    "Record",
    "Report",
    "Residual",
    "RowLoops",
    "Sample",
    "Scale",
    "Shift",
    "Stage",
    "Step",
    "UnsupportedError",
    "UsageError",
    "as_inputs",
    "convert",
    "default_threads",
    "detect",
    "from_sklearn",
    "from_tensors",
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
    "read_pickle",
    "run",
    "sample",
    "save",
    "spellable",
    "trace",
    "verify",
]
