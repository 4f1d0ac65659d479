"""Read, run, convert and verify multilayer perceptrons that are held as one flat list of numbers."""

from flatnet.api.checking import detect, verify
from flatnet.api.converting import convert
from flatnet.api.looking import inspect, plot, plugins, trace
from flatnet.api.networks import load, network_forward, prepare, prepare_population, read, save
from flatnet.api.scoring import run
from flatnet.core import limits
from flatnet.core.activations import ACTIVATIONS, Activation, spellable
from flatnet.core.cores import default_threads
from flatnet.core.decision import Decision
from flatnet.core.errors import (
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
from flatnet.core.input_rules import InputRules
from flatnet.core.layouts import Layout
from flatnet.core.network import Layer, Network
from flatnet.core.operations import Dense, Normalize, Operation, PRelu, Residual
from flatnet.core.population import Population
from flatnet.core.spelling import option
from flatnet.core.stages import Stage
from flatnet.core.steps import Clip, Scale, Shift, Step
from flatnet.detection.result import Detection
from flatnet.estimators import from_sklearn
from flatnet.formats.options import ModelKeywords
from flatnet.graphs.builder import GraphBuilder
from flatnet.inspection.summary import Inspection
from flatnet.plugin.backend import Backend
from flatnet.plugin.format import Arrays, Executable, Format, Reading
from flatnet.plugin.hooks import hookimpl
from flatnet.plugin.listing import Plugins
from flatnet.running.choosing import get_backend
from flatnet.running.prepared import Prepared, PreparedPopulation
from flatnet.verification.conversion import Conversion
from flatnet.verification.report import Report
from flatnet.verification.samples import Sample, sample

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
