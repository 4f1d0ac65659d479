"""What users may rely on. A change here needs an entry in CHANGELOG.md."""

import ast
import inspect
import tomllib
from collections import Counter

import pytest
from packaging.requirements import Requirement

import flatnet
import flatnet.testing
from tests.helpers import ROOT, process

NAMES = """ACTIVATIONS Activation Answers Arrays Backend Budget Clip Code Column Conversion ConversionError DataError
Decision Dense Detection Emitter Encoder Executable FileError FlatnetError Format GraphBuilder InputRules Inspection
Layer Layout LimitError ModelError ModelKeywords Network Normalize Number OneHot Operation PRelu PluginError Plugins
Population Prepared PreparedPopulation Reading Record Report Residual RowLoops Sample Scale Shift Stage Step
UnsupportedError UsageError as_inputs convert default_threads detect from_sklearn from_tensors get_backend hookimpl
inspect limits load map_operations network_forward option plot plugins prepare prepare_population read read_pickle run
sample save spellable trace verify"""

SIGNATURES = {
    flatnet.network_forward: (
        "(batch, sizes, params, *, activation='relu', output_activation='identity', backend='auto', decimals=4)"
    ),
    flatnet.load: "(path, **model_options)",
    flatnet.convert: (
        "(source, target, *, to=None, to_layout=None, inputs=None, atol=None, columns=None, header=None, "
        "**model_options)"
    ),
    flatnet.trace: "(network, batch)",
    flatnet.save: "(network, path, *, format=None, layout=None, bias=True)",
    flatnet.prepare: "(network, backend='auto', threads=None)",
    flatnet.prepare_population: (
        "(sizes, dtype='float32', backend='auto', threads=None, *, layout='native', bias=True, activation=None, "
        "output_activation=None)"
    ),
    flatnet.verify: (
        "(network, inputs=None, expected=None, backends=None, *, other=None, atol=None, rtol=None, columns=None, "
        "header=None, progress=None, **model_options)"
    ),
    flatnet.detect: (
        "(params, inputs, expected, sizes=None, *, atol=None, output=None, columns=None, header=None, progress=None, "
        "**model_options)"
    ),
    flatnet.Network.from_flat: "(sizes, params, layout='native', bias=True, activation=None, output_activation=None)",
    flatnet.Network.from_layers: "(layers, input_steps=(), output_steps=())",
    flatnet.Network.to_flat: "(self, layout='native', bias=True)",
    flatnet.Backend.network_forward: "(self, batch, sizes, params)",
    flatnet.Backend.prepare: "(self, network)",
    flatnet.Backend.prepare_population: "(self, population)",
    flatnet.Backend.estimate_seconds: "(self, sizes, work)",
    flatnet.Format.read: "(self, path, output=None)",
    flatnet.Format.companions: "(self, path)",
    flatnet.Format.write: "(self, network, path)",
    flatnet.Format.write_flat: "(self, params, path)",
}


def test_names():
    assert sorted(flatnet.__all__) == NAMES.split()
    assert flatnet.testing.__all__ == ["Conformance", "assert_conforms", "check_backend"]
    assert all(issubclass(getattr(flatnet, name), flatnet.FlatnetError) for name in NAMES.split() if "Error" in name)


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_signatures(function):
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    assert str(inspect.Signature(parameters)) == SIGNATURES[function]


def test_model_options():
    keywords = """activation bias categories dtype format graph_output input_mean input_names input_std key layers
    layout output_activation output_mean output_names output_std postprocess preprocess sizes skip threshold"""
    assert sorted(flatnet.ModelKeywords.__annotations__) == keywords.split()


def test_plugins_use_only_public_names():
    used = set()
    for path in [*ROOT.glob("plugins/*/flatnet_*/**/*.py"), *ROOT.glob("plugins/*/flatnet_*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "flatnet":
                used.add(node.attr)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not ast.unparse(node).startswith(("from flatnet ", "from flatnet.", "import flatnet.")), path
    assert {"Backend", "Format"} <= used <= set(flatnet.__all__)


@pytest.mark.parametrize("path", sorted(ROOT.glob("plugins/*/pyproject.toml")), ids=lambda path: path.parent.name)
def test_plugins_state_the_versions_that_they_work_with(path):
    requirements = map(Requirement, tomllib.loads(path.read_text())["project"]["dependencies"])
    (versions,) = (each.specifier for each in requirements if each.name == "flatnet-mlp")
    assert flatnet.__version__ in versions
    assert "99.0" not in versions


def test_a_light_call_imports_no_plugins_and_no_readers():
    program = "import sys, flatnet; flatnet.network_forward([[0, 1]], [2, 1], [1, 2, 3]); print(*sys.modules)"
    assert not {"pluggy", "importlib.metadata", "orjson"} & set(process(program, python=["-c"]).stdout.split())


def test_no_two_modules_share_a_name():
    names = Counter(path.name for path in (ROOT / "flatnet").rglob("[!_]*.py"))
    assert max(names.values()) == 1, names.most_common(3)


def test_the_first_use_may_come_from_several_threads_at_once():
    program = """if True:
        import threading, flatnet
        from concurrent.futures import ThreadPoolExecutor
        names = ["prepare", "GraphBuilder"]
        barrier = threading.Barrier(len(names))
        def first_use(name):
            barrier.wait()
            return getattr(flatnet, name).__name__
        assert list(ThreadPoolExecutor(len(names)).map(first_use, names)) == names"""
    for _ in range(10):
        process(program, python=["-c"])


def test_help_can_show_every_signature():
    """Python evaluates annotations for that, so none may name what is imported only for type checkers."""
    public = [getattr(flatnet, name) for name in flatnet.__all__]
    members = [member for each in public if inspect.isclass(each) for member in vars(each).values()]
    functions = [each for each in (*public, *members) if inspect.isfunction(each)]
    assert len(list(map(str, map(inspect.signature, functions)))) > 100
