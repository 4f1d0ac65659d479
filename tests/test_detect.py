import json

import numpy as np
import pytest

import flatnet
from tests.helpers import IRIS, IRIS_ROWS, LAYOUTS, TRUTH_TABLE, XOR, cli, forward, make, rows_for, write


def search(network, layout="native", bias=True, params=lambda flat: flat, **options):
    rows = rows_for(network, 12)
    return flatnet.detect(params(network.to_flat(layout, bias)), rows, forward(network, rows), **options)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "shape", [([3, 2], "relu", "softmax"), ([4, 7, 1], "tanh", "sigmoid"), ([5, 9, 6, 3], "elu", "identity")]
)
def test_the_whole_recipe_is_recovered(layout, shape):
    best = search(network := make(*shape), layout).candidates[0]
    assert best.network == network
    assert layout in (best.layout, *best.same_layouts)


def test_three_hidden_layers_and_mixed_activations():
    assert search(network := make([6, 12, 9, 5, 2], "silu"), "keras").network == network
    assert search(network := make([4, 6, 5, 3], ["tanh", "leaky_relu:0.2"]), "fann").network == network


@pytest.mark.parametrize(
    "name", ["gelu", "gelu_tanh", "selu", "softplus", "softsign", "mish", "relu6", "hard_swish", "sin", "exp"]
)
@pytest.mark.study
def test_the_rarer_activations_are_found_in_any_place(name):
    for hidden, last in [(name, "identity"), ("relu", name), (["silu", name], "identity")]:
        drawn = make([4, 7, 5, 3], hidden, last)
        network = flatnet.Network(drawn.sizes, drawn.params * (4 if name == "relu6" else 1), drawn.activations)
        assert search(network, "keras").network == network


def test_a_named_activation_keeps_the_rarer_ones_out():
    assert not search(make([4, 7, 3], "gelu"), activation="relu,silu").ok
    assert not search(make([4, 7, 3], "relu", "softplus"), output_activation="identity").ok


def test_deeper_networks_need_their_sizes():
    network = make([3] + [4] * 11 + [2], "tanh")
    assert search(network, "flax", sizes=network.sizes).candidates[0].layout == "flax"


def test_a_binary_classifiers_two_columns():
    network = make([2, 6, 1], last="sigmoid")
    rows = rows_for(network, 12)
    np.savetxt("in.csv", rows)
    np.savetxt("out.csv", np.c_[1 - forward(network, rows), forward(network, rows)])
    np.save("w.npy", network.params)
    for sizes in ([], ["--sizes", "2,6,1"]):
        cli("detect", "w.npy", "--inputs", "in.csv", "--expected", "out.csv", "-o", "net.json", *sizes)
        assert flatnet.load("net.json") == network
    cli("verify", "net.json", "--inputs", "in.csv", "--expected", "out.csv", "--backend", "pure")
    assert (
        "2 columns, but the network gives 1"
        in cli("verify", "net.json", "--inputs", "in.csv", "--expected", "in.csv", status=2).stderr
    )


def test_no_biases():
    network = flatnet.Network.from_layers(
        (each.weights, 0 * each.biases, each.activation) for each in make([4, 6, 2]).layers
    )
    best = search(network, "keras", bias=False).candidates[0]
    assert (best.network, best.bias, best.layout) == (network, False, "keras")


@pytest.mark.parametrize(
    "printed", [lambda flat: flat.round(3), lambda flat: [float(f"{value:.4g}") for value in flat]]
)
def test_printed_precision_is_allowed_for(printed):
    found = search(make([4, 8, 3], "tanh"), params=printed)
    assert (found.network.sizes, found.network.activations) == ((4, 8, 3), ("tanh", "identity"))


def test_full_precision_is_not_given_that_allowance():
    assert not search(make([4, 8, 3], "tanh"), params=lambda flat: flat + 3e-4).ok


def test_the_simplest_of_equal_fits_comes_first():
    found = flatnet.detect(XOR[1], TRUTH_TABLE, [0, 1, 1, 0])
    assert found.network == flatnet.Network(*XOR)
    assert "output_activation='relu'" in str(found)
    assert "Several readings fit" in str(found)


def test_the_command_writes_a_file_that_verifies():
    said = cli("detect", IRIS[0], *IRIS_ROWS, "-o", "iris.json").stdout
    assert "--sizes 4,8,3 --layout sklearn-packed --activation relu --output-activation softmax" in said
    assert "\nno " in said
    cli("verify", "iris.json", *IRIS_ROWS, "--backend", "numpy")


def test_no_fit_is_exit_code_1(tmp_path):
    params = write("w.txt", " ".join(map(str, np.random.default_rng(0).normal(size=67))))
    report = json.loads(cli("detect", params, *IRIS_ROWS, "--json", "-o", "out.json", status=1).stdout)
    assert (report["ok"], report["candidates"][0]["fits"]) == (False, False)
    assert not (tmp_path / "out.json").exists()
    assert "need 75" in cli("detect", params, *IRIS_ROWS, "--sizes", "4,9,3", status=2).stderr
