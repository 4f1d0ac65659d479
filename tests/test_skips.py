"""Concatenated skips, against ONNX Runtime, and R nnet's skip against its formula."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flatnet
from tests.graphs import Graph, assert_imports_right
from tests.helpers import cli, forward


def count(network):
    layers = []
    flatnet.map_operations(network.operations, lambda each: layers.append(each) or [each])
    return sum(isinstance(each, flatnet.Dense) for each in layers)


def test_the_layer_after_a_skip_is_split_between_its_sides():
    g = Graph()
    joined = g.Concat(g.x, g.Relu(g.dense(g.x, 4, 5)), axis=1)
    block, activation = assert_imports_right(g, g.save(g.Tanh(g.dense(joined, 9, 3)))).operations
    assert [each.weights.shape for each in (*block.shortcut, *block.body[::2])] == [(3, 4), (5, 4), (3, 5)]
    assert activation == "tanh"


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("keeps_list", [True, False])
def test_a_densenet_grows_with_its_depth_and_no_faster(order, keeps_list):
    g = Graph()
    parts, width = [g.x], 4
    for _ in range(12):
        joined = g.Concat(*order(parts), axis=1)
        parts, width = [*(parts if keeps_list else [joined]), g.Tanh(g.dense(joined, width, 2))], width + 2
    network = assert_imports_right(g, g.save(g.dense(g.Concat(*order(parts), axis=1), width, 3)))
    assert count(network) <= 4 * 12


@settings(max_examples=40)
@given(st.data())
def test_any_joins_of_earlier_tensors(data):
    g = Graph()
    tensors = [(g.x, 4)]
    for _ in range(data.draw(st.integers(2, 4))):
        chosen = [tensors[-1], *data.draw(st.lists(st.sampled_from(tensors), max_size=2))]
        chosen = data.draw(st.permutations(list(dict.fromkeys(chosen))))
        joined, width = g.Concat(*(name for name, _ in chosen), axis=1), sum(width for _, width in chosen)
        if data.draw(st.booleans()):
            joined = g.Add(g.Mul(joined, g.w(width)), g.w(width))
        outputs, activation = data.draw(st.integers(1, 3)), data.draw(st.sampled_from(["Relu", "Tanh", "Identity"]))
        tensors.append((getattr(g, activation)(g.dense(joined, width, outputs)), outputs))
    assert_imports_right(g, g.save(tensors[-1][0]))
    cli("verify", "model.onnx", "--backend", "numpy")


def test_nnet_with_skip():
    random = np.random.default_rng(0)
    hidden, last, rows = random.normal(size=(5, 4)), random.normal(size=(2, 9)), random.normal(size=(7, 3))
    np.savetxt("w.txt", [*hidden.ravel(), *last.ravel()])
    stated = {"sizes": [3, 5, 2], "layout": "r-nnet", "activation": "sigmoid", "output_activation": "tanh"}
    inner = 1 / (1 + np.exp(-np.c_[np.ones(7), rows] @ hidden.T))
    wanted = np.tanh(np.c_[np.ones(7), inner, rows] @ last.T)
    np.testing.assert_allclose(forward(flatnet.load("w.txt", skip=True, **stated), rows), wanted)
    for changes, message in [
        ({}, "If nnet had skip = TRUE, give skip=True"),
        ({"skip": True, "sizes": [3, 4, 2]}, "need one list of 32 numbers, but it has 38"),
        ({"skip": True, "layout": "keras"}, "needs layout='r-nnet'"),
    ]:
        with pytest.raises(flatnet.FlatnetError, match=message):
            flatnet.load("w.txt", **stated | changes)


def test_scaling_beside_a_list_with_a_skip_is_not_dropped():
    np.savez("w.npz", w=np.ones(38), x_mean=np.ones(3), x_std=np.ones(3))
    stated = {"sizes": [3, 5, 2], "layout": "r-nnet", "activation": "sigmoid", "output_activation": "identity"}
    with pytest.raises(flatnet.UsageError, match="x_mean, x_std seem to scale the inputs"):
        flatnet.load("w.npz", skip=True, **stated)
    assert flatnet.read("w.npz", skip=True, input_mean=0, **stated).notes == (
        "Left out of the network: x_mean, x_std.",
    )
