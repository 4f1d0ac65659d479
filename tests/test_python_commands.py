"""Python can do what the command line can."""

import ast
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import flatnet
from tests.helpers import (
    FIXTURES,
    IRIS,
    IRIS_ROWS,
    ROOT,
    TRUTH_TABLE,
    XOR,
    XOR_FILE,
    XOR_INPUTS,
    cli,
    forward,
    make,
    write,
)

PARAMS, INPUTS, EXPECTED = (FIXTURES / f"iris_{name}" for name in ("params.txt", "inputs.csv", "expected.csv"))
RECIPE = {"sizes": [4, 8, 3], "layout": "sklearn-packed", "activation": "relu", "output_activation": "softmax"}


def test_convert_writes_what_the_command_writes_and_reports_on_it():
    report = flatnet.convert(PARAMS, "ours.onnx", dtype="float32", inputs=INPUTS, **RECIPE)
    cli("convert", IRIS[0], "theirs.onnx", *IRIS[1:], "--dtype", "float32")
    assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes()
    assert report.ok
    assert report.network == flatnet.load("ours.onnx")
    assert [(each.name, each.status, each.rows) for each in report.results] == [("ours.onnx", "passed", 30)]
    assert str(report).startswith("Wrote ours.onnx: 4,8,3 (relu then softmax; float32).\nRan ours.onnx on 30 rows")
    assert json.loads(json.dumps(report.to_json()))["results"][0]["worst"]["error"] < 1e-5


def test_converts_advice_can_be_pasted_into_python():
    network = make([3, 4, 2], "tanh", "softmax", "float32")
    report = flatnet.convert(network, "flat.txt", to_layout="keras")
    keywords = report.notes[-1].removeprefix("To read it back, give: ")
    assert eval(f"flatnet.load('flat.txt', {keywords})") == network


def test_a_conversion_that_would_spoil_the_outputs_raises_and_writes_nothing():
    network = flatnet.Network([1, 1], [1, 0], input_steps=[flatnet.Shift(-1.7e9 - 0.3)])
    write("net.onnx", "old")
    with pytest.raises(flatnet.ConversionError, match=r"accept that in flatnet.convert with atol=\d") as caught:
        flatnet.convert(network, "net.onnx", dtype="float32")
    assert Path("net.onnx").read_text() == "old"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda: flatnet.convert("net.json", "net.json"),
        lambda: flatnet.run("net.json", "rows.csv", "rows.csv"),
        lambda: flatnet.run(flatnet.Network(*XOR), "rows.csv", "rows.csv"),
        lambda: flatnet.detect(XOR[1], TRUTH_TABLE, "net.json", output="net.json"),
    ],
)
def test_no_input_is_overwritten(call):
    write("net.json", XOR_FILE.read_text())
    write("rows.csv", "0,1\n")
    with pytest.raises(flatnet.UsageError, match="also an input"):
        call()


def test_verify_on_paths_gives_the_commands_report():
    report = flatnet.verify(PARAMS, INPUTS, EXPECTED, "numpy", **RECIPE)
    assert report.ok
    assert report.to_json() == json.loads(cli("verify", *IRIS, *IRIS_ROWS, "--backend", "numpy", "--json").stdout)
    assert not flatnet.verify(PARAMS, INPUTS, EXPECTED, "numpy", **RECIPE | {"layout": "keras"}).ok


def test_verify_runs_an_original_file_in_its_own_runtime():
    flatnet.save(flatnet.Network(*XOR), "xor.onnx")
    report = flatnet.verify("xor.onnx", backends=[])
    assert [(each.kind, each.status) for each in report.results] == [("backend", "passed"), ("original", "passed")]


def test_verify_compares_files_and_networks_in_any_mix():
    network = flatnet.Network(*XOR)
    flatnet.save(network, "xor.onnx")
    model = onnx.load("xor.onnx")
    model.graph.node[1].op_type = "Tanh"
    onnx.save(model, "bent.onnx")
    flatnet.save(network, "xor.txt")
    for first in (XOR_FILE, network):
        assert flatnet.verify(first, other="xor.onnx").ok
        assert flatnet.verify("xor.txt", other=first).ok
        assert flatnet.verify(first, other="bent.onnx").verdict == "disagree"
    with pytest.raises(flatnet.UsageError, match="give the second as other="):
        flatnet.verify(network, network)


def test_detect_on_paths_saves_what_it_found():
    assert flatnet.detect(PARAMS, INPUTS, EXPECTED, output="found.json").ok
    assert flatnet.load("found.json") == flatnet.load(PARAMS, **RECIPE)


def test_what_detect_prints_can_be_pasted_into_python():
    scaled = flatnet.load(PARAMS, **RECIPE, input_mean=[1, 2, 0.5, 0])
    rows = np.loadtxt(INPUTS, delimiter=",", skiprows=1)
    found = flatnet.detect(PARAMS, rows, forward(scaled, rows), input_mean=[1, 2, 0.5, 0])
    keywords = re.search("The best of .* readings: (.*)", str(found))[1]
    assert eval(f"flatnet.load(PARAMS, {keywords})") == scaled
    assert flatnet.load(PARAMS, **found.candidates[0].keywords) == scaled
    assert found.to_json()["candidates"][0]["options"].endswith("--input-mean 1.0,2.0,0.5,0.0")


def test_standard_streams_that_carry_only_text_are_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("0,1\n"))
    with pytest.raises(flatnet.FileError, match="Cannot read standard input: it carries only text"):
        flatnet.run(XOR_FILE, "-", "out.csv")
    monkeypatch.setattr("sys.stdout", io.StringIO())
    with pytest.raises(flatnet.FileError, match="Cannot write standard output: it carries only text"):
        flatnet.run(XOR_FILE, XOR_INPUTS, "-")


def test_run_streams_a_file():
    write("rows.csv", "id,b,a\n=x,1,0\ny,1,1\n")
    seen = []
    with pytest.warns(UserWarning, match="formulas"):
        rows = flatnet.run(
            XOR_FILE, "rows.csv", "out.csv", keep="id", columns=["a", 2], progress=lambda *at: seen.append(at)
        )
    assert (rows, seen[-1][0]) == (2, 2)
    assert Path("out.csv").read_text() == "id,output_1\n'=x,1.0\ny,0.0\n"


def test_inspect_plot_and_plugins():
    assert f"{flatnet.inspect(XOR_FILE, XOR_INPUTS)}\n" == cli("inspect", XOR_FILE, "--inputs", XOR_INPUTS).stdout
    flatnet.plot(flatnet.Network(*XOR), "xor.png", TRUTH_TABLE)
    assert Path("xor.png").read_bytes().startswith(b"\x89PNG")
    assert {"pure", "numpy", "onnx"} <= {each["name"] for each in flatnet.plugins().to_json()["backends"]}


MISTAKES = [
    (lambda: flatnet.load(PARAMS), "sizes='4,8,3', or run flatnet.detect"),
    (lambda: flatnet.load(PARAMS, sizes=[4, 8, 3], layout="keras"), "both activation= and output_activation="),
    (lambda: flatnet.Network([2, 2, 1], [0] * 6), "with bias=False"),
    (lambda: flatnet.load(XOR_FILE, sizes=[2, 1]), "which sizes='2,1' contradicts"),
    (lambda: flatnet.load(XOR_FILE, input_std=0), "input_std= holds 0"),
    (lambda: flatnet.load(XOR_FILE, graph_output="y"), "graph_output= applies"),
    (lambda: flatnet.load(XOR_FILE, size=[2, 1]), "Did you mean sizes"),
    (lambda: flatnet.save(flatnet.Network(*XOR), "net.xyz"), "Give format= with"),
    (lambda: flatnet.convert(XOR_FILE, "net.xyz"), "Give to= with"),
    (lambda: flatnet.verify(XOR_FILE, atol=-1), "atol= must be"),
    (lambda: flatnet.verify(XOR_FILE, INPUTS), "Pick the inputs with columns="),
    (lambda: flatnet.verify(XOR_FILE, TRUTH_TABLE, columns="1,2"), "only to inputs that are in a file"),
    (lambda: flatnet.verify(XOR), "Expected a Network or the path"),
    (lambda: flatnet.run(XOR_FILE, XOR_INPUTS, "out.csv", decimals=2, round=False), "decimals= and round=False"),
    (lambda: flatnet.verify(XOR_FILE, backends=3), "Unknown backend 3"),
    (lambda: flatnet.verify(XOR_FILE, backends=flatnet.Backend), r"Pass Backend\(\) instead"),
    (lambda: flatnet.verify(XOR_FILE, progress=True), "progress= must be a function"),
    (lambda: flatnet.detect(PARAMS, INPUTS, EXPECTED, progress=True), "progress= must be a function"),
    (lambda: flatnet.run(XOR_FILE, XOR_INPUTS, "out.csv", progress=True), "progress= must be a function"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_an_error_in_python_names_the_keyword(call, message):
    with pytest.raises(flatnet.FlatnetError, match=message) as caught:
        call()
    assert "--" not in str(caught.value)


def test_no_message_outside_the_command_line_spells_a_flag_itself():
    """The C header's own text is exempt: its reader has only the command line's advice to go by."""
    sources = [*ROOT.glob("flatnet/**/*.py"), *ROOT.glob("plugins/*/flatnet_*/*.py")]
    for path in sources:
        if "cli" not in path.relative_to(ROOT).parts and path.parts[-2:] != ("flatnet_c", "header.py"):
            tree = ast.parse(path.read_text())
            docstrings = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
            texts = [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in docstrings]
            flags = [flag for text in texts for flag in re.findall(r"--[a-z]{2}[\w-]*", str(text.value))]
            assert set(flags) <= {"--no-", "--rows"}, path  # The second is C's decrement.


def test_format_is_not_taken_for_the_format_to_write():
    with pytest.raises(flatnet.UsageError, match="give to="):
        flatnet.convert(flatnet.Network([1, 1], [2, 0]), "net.bin", format="onnx")
    assert not Path("net.bin").exists()
