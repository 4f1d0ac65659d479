"""What `convert` checks before it writes, and the scaling options that all commands share."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import flatnet
from tests.helpers import XOR_FILE, cli, forward, make, numbers, process, rows_for, write

NET = make([2, 6, 1])
TIMESTAMP = [flatnet.Shift([-1.7e9, 0]), flatnet.Scale([1 / 60, 1])]


def with_the_scaler_folded_in():
    first, last = NET.layers
    weights = first.weights / [60, 1]
    return flatnet.Network.from_layers([(weights, first.biases - 1.7e9 * weights[:, 0], "relu"), last])


@pytest.mark.parametrize("target", ["out.onnx", "out.json"])
@pytest.mark.parametrize(
    "network",
    [
        NET.with_steps(TIMESTAMP),
        NET.with_steps((), [flatnet.Scale(60), flatnet.Shift(1.7e9)]),
        with_the_scaler_folded_in(),
    ],
    ids=["input", "output", "folded"],
)
def test_narrowing_that_ruins_the_outputs_writes_nothing_unless_accepted(network, target):
    flatnet.save(network, "net.json")
    said = cli("convert", "net.json", target, "--dtype", "float32", status=1).stderr
    assert not Path(target).exists()
    cli("convert", "net.json", target, "--dtype", "float32", "--atol", said.partition("--atol ")[2].split(".\n")[0])
    assert flatnet.load(target).dtype == "float32"


@pytest.mark.parametrize(
    "network",
    [
        make([5, 9, 3], steps=True),
        make([4, 4], last="softmax").with_steps([flatnet.Scale(1e6)]),
        flatnet.Network([1, 2], [1, 0, 25, 100.1], ["sigmoid"]),
        flatnet.Network([1, 1], [0, 100.1]),
        NET.with_steps(TIMESTAMP).astype("float32"),
    ],
)
def test_narrowing_that_does_no_harm_is_written(network):
    flatnet.save(network, "net.json")
    cli("convert", "net.json", "out.json", "--dtype", "float32")


def test_narrowing_is_judged_on_the_users_rows():
    flatnet.save(flatnet.Network([2, 1], [1, -1, 0]), "difference.json")
    narrow = ["convert", "difference.json", "out.onnx", "--dtype", "float32", "--inputs"]
    cli(*narrow, write("rows.csv", "end,start\n1700000005,1700000001\n1700000050,1700000020\n"), status=1)
    assert "on 2 rows" in cli(*narrow, write("rows.csv", "end,start\n5,1\n50,20\n")).stderr


def test_convert_says_what_it_assumed():
    said = cli("convert", XOR_FILE, "a.json", "--output-activation", "identity").stderr
    assert "Assumed --activation relu.\nThe layout and activations are unchecked" in said
    assert "unchecked" not in cli("convert", "a.json", "b.json").stderr


def test_no_command_overwrites_a_models_external_data():
    flatnet.save(NET, "m.onnx")
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    for name in ("w.csv", "w.png"):
        Path(name).symlink_to("w.bin")
    before, rows = Path("w.bin").read_bytes(), write("rows.csv", "0.5,1\n")
    for args in (
        ["convert", "m.onnx", "w.bin"],
        ["run", "m.onnx", rows, "-o", "w.csv"],
        ["plot", "m.onnx", "-o", "w.png"],
    ):
        assert "also an input" in cli(*args, status=2).stderr
    assert Path("w.bin").read_bytes() == before


def test_a_plugins_format_names_its_companions_and_adds_notes(install):
    source = """
        import flatnet
        class Pair(flatnet.Format):
            name, suffixes = "pair", (".pair",)
            def companions(self, path): return [path.with_suffix(".json")]
            def read(self, path, output=None): return flatnet.Reading(flatnet.load("m.json"), notes=("Half only.",))
        @flatnet.hookimpl
        def flatnet_formats(): return [Pair()]
    """
    install("flatnet-pair", source)
    flatnet.save(NET, "m.json")
    assert "also an input" in process("convert", write("m.pair", "x"), "m.json", status=2).stderr
    assert "Half only." in process("convert", "m.pair", "other.json").stderr


MEAN, STD = np.array([-10.0, 3]), np.array([2, 0.25])
SCALING = ["--input-mean", "-10,3", "--input-std", "std.txt", "--output-std", "7", "--output-mean", "mean.npy"]


@pytest.fixture
def scaled_rows():
    write("std.txt", ",0\nage,2.0\ndose,0.25\n")
    np.save("mean.npy", [100.0])
    rows = rows_for(NET, 30) * STD + MEAN
    expected = forward(NET, (rows - MEAN) / STD) * 7 + 100
    np.savetxt("x.csv", rows, delimiter=",")
    np.savetxt("y.csv", expected, delimiter=",")
    return rows, expected


@pytest.mark.parametrize("model", ["net.json", "net.onnx"])
def test_scaling_options_in_every_command(scaled_rows, model):
    rows, expected = scaled_rows
    flatnet.save(NET, model)
    assert numbers(cli("run", model, "x.csv", "--no-round", *SCALING).stdout) == pytest.approx(expected)
    cli("verify", model, "--inputs", "x.csv", "--expected", "y.csv", "--backend", "numpy", *SCALING)
    cli("convert", model, "scaled.onnx", *SCALING)
    cli("verify", model, "scaled.onnx", *SCALING)
    cli("verify", "scaled.onnx", model, *SCALING)
    cli("plot", model, "-o", "net.png", *SCALING)
    assert "after: scale by 7" in cli("inspect", model, *SCALING).stdout
    assert "also an input" in cli("run", model, "x.csv", "-o", "std.txt", *SCALING, status=2).stderr
    in_python = flatnet.load(model, input_mean=MEAN, input_std=Path("std.txt"), output_std=7, output_mean="100")
    assert in_python == flatnet.load("scaled.onnx")
    assert forward(in_python, rows) == pytest.approx(expected)


def test_detect_searches_inside_the_scaling(scaled_rows):
    rows, expected = scaled_rows
    np.save("w.npy", NET.to_flat("keras"))
    args = ["detect", "w.npy", "--inputs", "x.csv", "--expected", "y.csv"]
    cli(*args, status=1)
    best = json.loads(cli(*args, *SCALING, "-o", "found.json", "--json").stdout)["candidates"][0]
    assert forward(flatnet.load("found.json"), rows) == pytest.approx(expected)
    assert numbers(cli("run", "w.npy", "x.csv", *best["options"].split()).stdout) == pytest.approx(expected, abs=1e-4)
    found = flatnet.detect(NET.params, rows, expected, input_mean=MEAN, input_std=STD, output_std=7, output_mean=100)
    assert found.network == flatnet.load("found.json")


def test_a_mean_that_float32_cannot_hold_widens_the_network():
    flatnet.save(NET.astype("float32"), "net.json")
    assert flatnet.load("net.json", input_mean=MEAN, input_std=STD).dtype == "float32"
    wide = flatnet.load("net.json", input_mean=[1.7e9, 0], input_std=[60, 1])
    assert flatnet.prepare(wide, "numpy")([[1.7e9 + 30, 1]]) == pytest.approx(forward(NET, [[0.5, 1]]), abs=1e-6)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--input-mean", "1,2,3", "3 numbers, but the network has 2 inputs"),
        ("--output-std", "1,5", "2 numbers, but the network has 1 output"),
        ("--input-std", "1,0", "above zero"),
        ("--input-mean", "1e999", "finite"),
        ("--input-mean", "1;2", "There is no 1;2"),
    ],
)
def test_bad_scaling(option, value, message):
    assert message in cli("inspect", XOR_FILE, option, value, status=2).stderr
