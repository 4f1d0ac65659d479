import json

import numpy as np
import pytest
from hypothesis import given, settings

import flatnet
from flatnet import Dense, Normalize, Residual
from tests.helpers import FIXTURES, TRUTH_TABLE, XOR, cli, forward, general_networks, make, rows_for, write


def test_the_sigmoid_fixture():
    hidden, output = flatnet.trace(flatnet.load(FIXTURES / "sigmoid.json"), [[2, 3]])
    assert hidden.tolist() == [pytest.approx([0.2689414213699951, 0.8175744761936437], abs=2e-16)]
    assert output.tolist() == [pytest.approx([0.4878441320948962], abs=2e-16)]
    shown = cli("inspect", FIXTURES / "sigmoid.json", "--inputs", "-", stdin="2,3\n").stdout
    assert "row 1: 2.0, 3.0\n  layer 1: 0.268941421369995" in shown


def test_xor():
    hidden, output = flatnet.trace(flatnet.Network(*XOR), TRUTH_TABLE)
    assert (hidden.tolist(), output.tolist()) == ([[0, 0], [1, 0], [1, 0], [2, 1]], [[0], [1], [1], [0]])


def test_each_layer_gives_what_the_network_cut_there_does():
    network = make([4, 6, 5, 3], "tanh", "softmax", "float32", steps=True)
    rows = rows_for(network)
    *hidden, last = flatnet.trace(network, rows)
    assert last.dtype == "float32"
    np.testing.assert_allclose(last, forward(network, rows), atol=1e-5)
    for count, got in enumerate(hidden, 1):
        start = flatnet.Network.from_layers(network.layers[:count], network.input_steps)
        np.testing.assert_allclose(got, forward(start, rows), atol=1e-5)


def test_a_layer_ends_where_a_block_begins_and_a_blocks_last_layer_has_its_sum():
    block = Residual([Normalize("l2_norm", 0), Dense([[5, 0], [0, -5]]), "relu"])
    network = flatnet.Network.from_operations([Dense([[3], [4]]), block, Dense([[1, 1]])])
    got = [layer.round(9).tolist() for layer in flatnet.trace(network, [[1]])]
    assert got == [[[3, 4]], [[6, 4]], [[10]]]


def test_a_final_block_with_no_layer_is_part_of_the_last_layer():
    network = flatnet.Network.from_operations([Dense([[1]]), Residual(["relu"]), flatnet.Shift(10)])
    assert [layer.tolist() for layer in flatnet.trace(network, [[1]])] == [[[12]]]


def test_the_model_and_the_inputs_cannot_both_be_piped():
    model = (FIXTURES / "xor.json").read_text()
    assert "not both" in cli("inspect", "-", "--inputs", "-", stdin=model, status=2).stderr


@settings(max_examples=60)
@given(general_networks())
def test_the_last_layer_gives_the_outputs(network):
    network, rows = network.astype("float64"), rows_for(network)
    layers = flatnet.trace(network, rows)
    assert len(layers) == network.stages[-1].layer
    np.testing.assert_allclose(layers[-1], forward(network, rows), rtol=1e-6, atol=1e-8)


def test_dead_and_saturated_neurons():
    first = [[1], [-1], [0]], [0, -5, 0], "relu"  # On for some rows; never on; always zero.
    second = [[0, 0, 0], [1, 0, 0], [100, 0, 0], [0, 0, 0]], [9, 0, -50, 2], "tanh"  # High; free; either end; short.
    flatnet.save(flatnet.Network.from_layers([first, second]), "net.json")
    write("rows.csv", "x\n-1\n2\nnan\n")
    trace = json.loads(cli("inspect", "net.json", "--inputs", "rows.csv", "--json").stdout)["trace"]
    assert [(layer["dead"], layer["saturated"]) for layer in trace] == [([2, 3], []), ([], [1, 3])]
    assert trace[0]["outputs"] == [[0, 0, 0], [2, 0, 0], ["nan"] * 3]
    assert "1      2 of 3: 2, 3  none" in cli("inspect", "net.json", "--inputs", "rows.csv").stdout


def test_no_rows_and_bad_rows():
    assert [layer.shape for layer in flatnet.trace(make([2, 5, 3], "relu", "softmax"), [])] == [(0, 5), (0, 3)]
    with pytest.raises(flatnet.DataError, match="3 values in each row"):
        flatnet.trace(flatnet.Network(*XOR), [[1, 2, 3]])
