"""The integer headers on the host: their accuracy, their budget, and what their checks catch."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings

import flatnet
import flatnet_c
from tests.helpers import cli, forward, general_networks, make, rows_for
from tests.raw_model import ROWS, raw_model

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")

NET = make([5, 40, 40, 3], "tanh", "softmax", "float32", steps=True)
FORMATS = pytest.mark.parametrize("format", ["c-int16", "c-int8"])
MOST_LOSS = {"c-int16": 0.001, "c-int8": 0.02}
ANY_LOSS = ("--atol", "1e30")  # Every layer of c-int8 then keeps 8 bits.


def convert(network, format, *options, rows=None, status=0):
    flatnet.save(network, "m.json")
    np.save("x.npy", rows_for(network, 200) if rows is None else rows)
    return cli("convert", "m.json", "net.h", "--to", format, "--inputs", "x.npy", *options, status=status).stderr


def outputs(rows):
    return flatnet_c.CFormat().execute(Path("net.h")).forward(np.asarray(rows))


def loss(network, rows):
    wanted = forward(network, rows)
    return np.sqrt(np.mean(np.square(outputs(rows) - wanted)) / wanted.var(axis=0).mean())


def unseen(network, count=200):
    return np.random.default_rng(99).normal(size=(count, network.sizes[0]))


def stated(what):
    return re.search(rf"{what}: (.*)", Path("net.h").read_text())[1]


def edit(old, new):
    text = Path("net.h").read_text()
    assert old in text
    Path("net.h").write_text(text.replace(old, new, 1))


def cancelling(gap):
    """Its output is a small difference of the first layer's large sums."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(8, 4))
    first = np.r_[weights, weights + gap * random.normal(size=(8, 4))], np.zeros(16), "identity"
    return flatnet.Network.from_layers([first, ([[1] * 8 + [-1] * 8], [0], "identity")])


@FORMATS
@pytest.mark.parametrize("activation", ["relu", "relu6", "leaky_relu", "tanh", "sigmoid", "gelu"])
def test_the_loss_on_other_rows(format, activation):
    network = make([9, 33, 30, 4], activation, dtype="float32")
    convert(network, format)
    assert 0 < loss(network, unseen(network)) < MOST_LOSS[format]


@FORMATS
@pytest.mark.parametrize("scale", [1e-20, 1e3, 1e30])
def test_rows_far_outside_the_inputs_are_as_accurate(format, scale):
    layers = make([9, 33, 30, 4]).layers
    network = flatnet.Network.from_layers([(each.weights, 0 * each.biases, each.activation) for each in layers])
    convert(network, format)
    assert loss(network, scale * unseen(network)) < MOST_LOSS[format]


@FORMATS
def test_the_biases_outlive_a_huge_row_that_turns_every_neuron_off(format):
    convert(flatnet.Network.from_layers([([[1], [2]], [0, 0], "relu"), ([[1, 1]], [0.3], "identity")]), format)
    np.testing.assert_allclose(outputs([[-1e30], [0]]), 0.3, rtol=1e-6)


@pytest.mark.parametrize(("activation", "exact"), [("tanh", np.tanh), ("sigmoid", lambda z: 1 / (1 + np.exp(-z)))])
def test_the_table_is_as_close_as_the_docs_say(activation, exact):
    convert(flatnet.Network.from_layers([([[1]], [0], activation)]), "c-int16")
    rows = np.r_[np.arange(-15, 15, 2**-10), -80, 80][:, None]  # The layer holds these exactly.
    np.testing.assert_allclose(outputs(rows), exact(rows), atol=4e-5, rtol=0)
    np.testing.assert_allclose(outputs(rows), exact(rows), atol=2e-9, rtol=2e-4 if activation == "sigmoid" else 1e-3)


@FORMATS
@pytest.mark.parametrize("width", [3, 256, 257, 5000])
def test_sums_cannot_overflow(format, width, monkeypatch):
    monkeypatch.setenv("CC", "cc -fsanitize=undefined -fno-sanitize-recover")
    signs = np.array([[1], [1], [-1], [1], [1], [-1], [-1], [-1]])
    network = flatnet.Network.from_layers([(signs * np.ones(width), np.zeros(8), "identity")])
    rows = np.r_[0, 1e30, 1e-25, np.linspace(-2, 2, 41)][:, None] * np.ones(width)
    convert(network, format, *ANY_LOSS, rows=rows[:1])
    np.testing.assert_allclose(outputs(rows), forward(network, rows), rtol=0.01)
    assert np.isnan(outputs([[np.inf] * width, [np.nan] + [1] * (width - 1)])).all()


@FORMATS
def test_inputs_and_outputs_in_very_different_units(format):
    units, (first, last) = np.array([1e-3, 1, 1e5]), make([3, 16, 3]).layers
    layers = [
        (first.weights / units, first.biases, "relu"),
        (last.weights * units[:, None], last.biases * units, "identity"),
    ]
    network = flatnet.Network.from_layers(layers)
    convert(network, format, rows=units * rows_for(network, 200))
    wanted = forward(network, rows := units * unseen(network))
    assert (np.std(outputs(rows) - wanted, axis=0) < MOST_LOSS[format] * wanted.std(axis=0)).all()


@pytest.mark.parametrize(("centre", "weight"), [(101_325, 0.1), (1.7e9, 0)])
def test_an_input_far_from_zero_needs_no_rows(centre, weight):
    first, last = make([4, 32, 2]).layers
    weights, offsets = first.weights * [weight, 1, 1, 1], np.array([centre, 0, 0, 0])
    network = flatnet.Network.from_layers([(weights, first.biases - weights @ offsets, "relu"), last]).astype("float32")
    flatnet.convert(network, "net.h", to="c-int16")
    assert loss(network.astype("float64"), (offsets + unseen(network) * [10, 1, 1, 1]).astype("float32")) < 0.001


@FORMATS
def test_rows_that_show_nothing_are_refused(format):
    assert "no rows" in convert(NET, format, rows=np.empty((0, 5)), status=2)
    assert "No row gives finite outputs" in convert(NET, format, rows=np.full((9, 5), np.nan), status=1)
    assert not Path("net.h").exists()


@settings(max_examples=25)
@given(general_networks())
def test_any_operations_agree_with_the_exact_model(network):
    assume(np.abs(forward(network, rows_for(network, 200))).max() < 1e30)  # An overflow is rightly refused.
    for format in MOST_LOSS:
        assert "agrees with an exact model" in convert(network, format, *ANY_LOSS)


@FORMATS
def test_a_residual_block_keeps_its_input(format):
    inner, outer = (flatnet.Dense(each.weights, each.biases) for each in make([6, 6, 6]).layers)
    block = flatnet.Residual([flatnet.Activation("relu"), inner, flatnet.Activation("tanh")])
    network = flatnet.Network.from_operations([outer, *[block] * 30, outer])
    convert(network, format)
    assert loss(network, unseen(network)) < MOST_LOSS[format]


def test_raw_columns_and_an_encoder_that_was_edited():
    network = raw_model("float32")
    assert flatnet.convert(network, "net.h", to="c-int8", inputs=ROWS * 4).ok
    assert flatnet.convert(network, "net.h", to="c-int16").ok
    edit("inputs[i] = 0;", "inputs[i] = 1e-3f;")
    assert not flatnet.verify(network, other="net.h")


def test_int8_names_both_ways_out_without_rows():
    flatnet.save(NET, "m.json")
    said = cli("convert", "m.json", "net.h", "--to", "c-int8", status=2).stderr
    assert ("--inputs" in said, "--to c-int16" in said, Path("net.h").exists()) == (True, True, False)


def test_the_loss_is_that_of_the_rows_that_the_rounding_did_not_use():
    said, judged = convert(NET, "c-int8"), rows_for(NET, 200)[::2]
    got, wanted = outputs(judged), forward(NET, judged)
    error = np.sqrt(np.mean(np.square(got - wanted)))
    assert f"on 100 rows that the rounding did not use: the root-mean-square error is {error:.2g}," in said
    assert f"same in {(got.argmax(1) == wanted.argmax(1)).sum()} of 100" in said
    assert f"error is {error:.2g}," in stated("did not use")
    assert "too few" not in said


@pytest.mark.parametrize("count", [1, 2, 98])
def test_too_few_rows_are_said_to_be(count):
    assert "too few rows" in convert(NET, "c-int8", rows=rows_for(NET, count))


def test_carrying_errors_gains_where_inputs_vary_together():
    network, mixing = make([60, 8]), np.random.default_rng(0).normal(size=(5, 60))
    rows, others = np.split(np.random.default_rng(1).normal(size=(600, 5)) @ mixing, 2)
    convert(network, "c-int8", *ANY_LOSS, rows=rows[:1])
    alone = loss(network, others)
    convert(network, "c-int8", *ANY_LOSS, rows=rows)
    assert loss(network, others) < alone / 2


def test_only_the_layer_that_needs_them_gets_16_bits():
    convert(network := cancelling(0.05), "c-int8")
    assert stated("Bits in each layer") == "16, 8."
    assert loss(network, unseen(network)) < 0.02
    convert(network, "c-int8", *ANY_LOSS)
    assert stated("Bits in each layer") == "8, 8."


@FORMATS
@pytest.mark.parametrize("compiler", ["cc", "no-such-compiler"])
def test_a_header_that_loses_too_much_is_written_only_if_that_is_accepted(format, compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    said = convert(cancelling(1e-4), format, status=1)
    assert ("more than 2%" in said, Path("net.h").exists()) == (True, False)
    enough = float(re.search(r"--atol (\S+)\.\n", said)[1])
    convert(cancelling(1e-4), format, "--atol", enough / 2, status=1)
    convert(cancelling(1e-4), format, "--atol", enough)


def test_a_large_output_does_not_hide_that_a_small_one_is_ruined():
    first, last = cancelling(1e-4).layers
    network = flatnet.Network.from_layers([first, (np.r_[last.weights, 100 * np.eye(1, 16)], [0, 0], "identity")])
    assert "output 1 is off by" in convert(network, "c-int16", status=1)


def test_verify_holds_the_loss_to_the_same_limit():
    convert(cancelling(1e-4), "c-int8", "--atol", "1")
    assert "give some with --inputs" in cli("verify", "m.json", "net.h").stdout
    assert "its loss failed" in cli("verify", "m.json", "net.h", "--inputs", "x.npy", status=1).stdout
    cli("verify", "m.json", "net.h", "--inputs", "x.npy", "--atol", "1")


@FORMATS
def test_verify_sees_the_smallest_changes(format):
    convert(NET, format)
    first, *rest = NET.layers
    retrained = flatnet.Network.from_layers([(first.weights * 1.0001, first.biases, "tanh"), *rest])
    assert "other weights" in str(
        flatnet.verify(retrained.astype("float32").with_steps(NET.input_steps), other="net.h")
    )
    edit("half = (int32_t)1 << shift >> 1;", "half = 0;")
    cli("verify", "m.json", "net.h", status=1)
    convert(NET, format)
    table = re.search(r"net_layer2_from0.*\n *(-?\d+)", Path("net.h").read_text())
    edit(table[0], table[0].removesuffix(table[1]) + str(int(table[1]) + 1))
    assert "tables were edited" in cli("verify", "m.json", "net.h", status=1).stdout


@FORMATS
def test_the_self_test_sees_an_error_of_a_thousandth(format):
    def status():
        subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "main.c"], check=True)
        return subprocess.run("./a.out").returncode

    Path("main.c").write_text('#define NET_SELF_TEST\n#include "net.h"\nint main(void) { return !!net_self_test(); }\n')
    convert(make([30, 200, 4], dtype="float32"), format, *ANY_LOSS)
    assert status() == 0
    edit("*y++ = each.value;", "*y++ = 1.001f * each.value;")
    assert status() == 1


def test_narrowing_is_guarded():
    network = make([2, 6, 1]).with_steps([flatnet.Shift([-1.7e9, 0]), flatnet.Scale([1 / 60, 1])])
    assert "In float32" in convert(network, "c-int16", rows=rows_for(network, 50) * [60, 1] + [1.7e9, 0], status=1)


@pytest.mark.parametrize(("format", "share"), [("c-int16", 0.5), ("c-int8", 0.25)])
def test_the_flash(format, share):
    convert(network := make([17, 256, 256, 6], dtype="float32"), format, *ANY_LOSS)
    assert share < int(stated("Flash").split()[0]) / (4 * network.param_count) < share + 0.025


def test_a_layer_past_the_limit_is_refused():
    with pytest.raises(flatnet.LimitError, match="16,384"):
        flatnet.save(make([2**14 + 1, 1]), "net.h", format="c-int16")
