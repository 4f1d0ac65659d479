""".nnet, FANN and genann, against each tool's documented arithmetic."""

import numpy as np
import pytest
from scipy.special import expit

import flatnet
from tests.helpers import write

ROWS = np.array([[0.5, -1.0], [30.0, 0.25], [-7.0, 9.0]])
W1, B1 = np.array([[1.0, -2.0], [0.5, 0.25], [-1.0, 3.0]]), np.array([0.1, -0.2, 0.3])
W2, B2 = np.array([[2.0, -1.0, 0.5]]), np.array([-0.4])

NNET = """// A comment, with 2 numbers: 1
2,2,1,3,
2,3,1,
0,
-1,-2,
10,2,
4.5,0,7,
11,4,100,
1,-2,
0.5,0.25,
-1,3,
0.1,
-0.2,
0.3,
2,-1,0.5,
-0.4,
"""


def outputs(name, text, **options):
    return flatnet.prepare(flatnet.load(write(name, text), **options), "numpy")(ROWS)


@pytest.mark.parametrize("text", [NNET, NNET.replace(",\n", "\r\n")])
def test_nnet_clips_then_scales(text):
    scaled = (ROWS.clip([-1, -2], [10, 2]) - [4.5, 0]) / [11, 4]
    np.testing.assert_allclose(outputs("a.nnet", text), (np.maximum(scaled @ W1.T + B1, 0) @ W2.T + B2) * 100 + 7)


def fann(hidden=5, last=3, network_type=0, scaling="scale_included=0", edit=lambda connections: connections):
    neurons = ["(0, 0, 0)"] * 3 + [f"(3, {hidden}, {steepness})" for steepness in (0.5, 1, 2)] + [f"(0, {hidden}, 0)"]
    neurons += [f"(4, {last}, 0.75)", f"(0, {last}, 0)"]
    rows = [(0, row) for row in np.c_[W1, B1]] + [(3, row) for row in np.c_[W2, B2]]
    connections = edit([f"({start + place}, {weight})" for start, row in rows for place, weight in enumerate(row)])
    return (
        f"FANN_FLO_2.1\nnum_layers=3\nconnection_rate=1.000000\nnetwork_type={network_type}\n"
        f"layer_sizes=3 4 2 \n{scaling}\n"
        f"neurons (num_inputs, activation_function, activation_steepness)={' '.join(neurons)} \n"
        f"connections (connected_to_neuron, weight)={' '.join(connections)} \n"
    )


def fann_sum(rows):
    return 0.75 * (np.tanh([0.5, 1, 2] * (rows @ W1.T + B1)) @ W2.T + B2)


def test_fann_steepness():
    np.testing.assert_allclose(outputs("a.net", fann()), expit(2 * fann_sum(ROWS)))
    np.testing.assert_allclose(outputs("renamed.txt", fann(last=0)), fann_sum(ROWS))


def test_fann_holds_a_linear_output_within_150_over_its_steepness():
    assert outputs("a.net", fann(last=0).replace("(6, -0.4)", "(6, 1000)")).tolist() == [[200]] * 3


@pytest.mark.parametrize(("code", "slope"), [(18, 0), (19, 0.01)])
def test_fann_relu_and_leaky_relu(code, slope):
    sums = [0.5, 1, 2] * (ROWS @ W1.T + B1)
    sums = 0.75 * (np.maximum(sums, slope * sums) @ W2.T + B2)
    np.testing.assert_allclose(outputs("a.net", fann(hidden=code, last=code)), np.maximum(sums, slope * sums))


@pytest.mark.parametrize(
    ("code", "steepness", "lowest", "highest"),
    [(18, 0.75, 0, 200), (19, 0.75, -2, 200), (5, 100, np.tanh(-1.5), np.tanh(1.5)), (3, 100, expit(-3), expit(3))],
)
def test_fann_holds_the_sum_before_any_output_activation(code, steepness, lowest, highest):
    text = fann(last=code).replace("0.75)", f"{steepness})")
    np.testing.assert_allclose(outputs("a.net", text.replace("(6, -0.4)", "(6, -1000)")), lowest)
    np.testing.assert_allclose(outputs("a.net", text.replace("(6, -0.4)", "(6, 1000)")), highest)


@pytest.mark.parametrize(
    ("code", "steepest", "function"),
    [(0, 2, lambda z: z), (18, 2, lambda z: z.clip(0)), (19, 2, lambda z: np.maximum(z, z / 100)), (5, 100, np.tanh)],
)
def test_fann_holds_hidden_sums_too(code, steepest, function):
    text = fann(hidden=code, last=0).replace(f"(3, {code}, 2)", f"(3, {code}, {steepest})").replace("0.75)", "0.01)")
    outputs("a.net", text)
    rows, steepness = np.r_[ROWS, 1000 * ROWS, -1000 * ROWS], np.array([0.5, 1, steepest])
    sums = (steepness * (rows @ W1.T + B1)).clip(-150 / steepness, 150 / steepness)
    np.testing.assert_allclose(flatnet.prepare(flatnet.load("a.net"))(rows), 0.01 * (function(sums) @ W2.T + B2))


def scaled_fann(deviation_in="3 4", deviation_out="5"):
    lines = ["mean_in=1 2", f"deviation_in={deviation_in}", "new_min_in=0 0", "factor_in=0.5 0.5"]
    lines += ["mean_out=10", f"deviation_out={deviation_out}", "new_min_out=0.25", "factor_out=0.125"]
    return fann(scaling="\n".join(["scale_included=1", *(f"scale_{line}" for line in lines)]))


def test_fann_scaling():
    inner = expit(2 * fann_sum(((ROWS - [1, 2]) / [3, 4] + 1) * 0.5))
    np.testing.assert_allclose(outputs("a.net", scaled_fann()), ((inner - 0.25) / 0.125 - 1) * 5 + 10)


def test_fann_does_not_scale_a_constant_column():
    rows = np.c_[((ROWS[:, 0] - 1) / 3 + 1) * 0.5, ROWS[:, 1]]
    np.testing.assert_allclose(outputs("a.net", scaled_fann("3 0", "0")), expit(2 * fann_sum(rows)))


@pytest.mark.parametrize(("name", "options"), [("a.ann", {}), ("a.txt", {"format": "genann"})])
def test_genann_negates_its_biases(name, options):
    text = "2 1 3 1 " + " ".join(map(str, [*np.c_[-B1, W1].ravel(), *np.c_[-B2, W2].ravel()]))
    np.testing.assert_allclose(outputs(name, text, **options), expit(expit(ROWS @ W1.T + B1) @ W2.T + B2))
    got = outputs(name, text, output_activation="identity", **options)
    np.testing.assert_allclose(got, expit(ROWS @ W1.T + B1) @ W2.T + B2)
    with pytest.raises(flatnet.UsageError, match="contradicts"):
        outputs(name, text, layout="keras", **options)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.net", fann(hidden=4), "SIGMOID_STEPWISE"),
        ("a.net", fann(last=7), "GAUSSIAN"),
        ("a.net", fann().replace("(3, 5, 1)", "(3, 3, 1)"), "mixes"),
        ("a.net", fann(last=20), "function 20"),
        ("a.net", fann().replace("0.75)", "-0.75)"), "Layer 2 has a negative steepness"),
        ("a.net", fann(network_type=1), "shortcut"),
        ("a.net", fann(edit=lambda connections: connections[1:]).replace("(3, 5, 0.5)", "(2, 5, 0.5)"), "sparse"),
        ("a.net", fann().replace("(3, 2.0)", "(0, 2.0)"), "not layer to layer"),
        ("a.net", fann().replace("FLO", "FIX"), "fixed-point"),
        ("a.net", fann()[:-20], "connections"),
        ("a.nnet", NNET[:-6], "need 23"),
        ("a.nnet", NNET.replace("11,4,", "0,4,"), "range"),
        ("a.ann", "2 1 3 1 0.5", "need 13"),
        ("a.ann", "0.5 1 3 1", "whole numbers"),
    ],
)
def test_refusals_name_the_cause(name, text, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        flatnet.load(write(name, text))
