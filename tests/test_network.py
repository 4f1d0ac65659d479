import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flatnet
from flatnet import Network
from tests.helpers import LAYOUTS, XOR, assert_same_bits, make, networks

STATED = {"activation": "relu", "output_activation": "identity"}


def test_layers_are_views_in_the_native_order():
    network = Network([3, 2, 1], range(11))
    first, second = network.layers
    assert (first.weights.tolist(), first.biases.tolist(), first.activation) == ([[0, 1, 2], [3, 4, 5]], [6, 7], "relu")
    assert (second.weights.tolist(), second.biases.tolist(), second.activation) == ([[8, 9]], [10], "identity")
    assert np.shares_memory(first.weights, network.params)


@pytest.mark.parametrize("build", [Network, Network.from_flat])
def test_it_is_immutable_and_owns_its_numbers(build):
    params = np.array(XOR[1], float)
    network = build(XOR[0], params)
    params[:] = 7
    assert network.params.tolist() == XOR[1]
    for array in (network.params, network.layers[0].weights, pickle.loads(pickle.dumps(network)).params):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
    with pytest.raises(AttributeError):
        network.sizes = (1, 1)


@pytest.mark.parametrize(("given", "kept"), [("<f4", "f4"), (">f4", "f4"), (">f8", "f8"), ("f2", "f4"), ("i1", "f8")])
def test_dtype_is_kept_or_widened(given, kept):
    network = Network(XOR[0], np.array(XOR[1], given))
    assert (network.dtype, network.params.tolist()) == (np.dtype(kept), XOR[1])


# Weights are 1 to 6 and 9, 10; biases are 7, 8 and 11.
@pytest.mark.parametrize(
    ("layout", "flat"),
    [
        ("native", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
        ("TORCH", [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
        ("keras", [1, 4, 2, 5, 3, 6, 7, 8, 9, 10, 11]),
        ("sklearn-packed", [1, 4, 2, 5, 3, 6, 9, 10, 7, 8, 11]),
        ("matlab", [7, 8, 1, 4, 2, 5, 3, 6, 11, 9, 10]),
        ("flax", [7, 8, 1, 4, 2, 5, 3, 6, 11, 9, 10]),
        ("r-nnet", [7, 1, 2, 3, 8, 4, 5, 6, 11, 9, 10]),
        ("genann", [-7, 1, 2, 3, -8, 4, 5, 6, -11, 9, 10]),
        ("fann", [1, 2, 3, 7, 4, 5, 6, 8, 9, 10, 11]),
    ],
)
def test_each_layout_in_both_directions(layout, flat):
    network = Network([3, 2, 1], range(1, 12))
    assert Network.from_flat([3, 2, 1], flat, layout, **STATED) == network
    assert network.to_flat(layout).tolist() == flat


def test_flax_stores_layer_10_before_layer_2():
    network = Network.from_layers(([[layer]], [0], "identity") for layer in range(12))
    assert network.to_flat("flax", bias=False).tolist() == [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9]


def test_a_large_matrix_is_transposed_whole():
    weights = np.arange(300.0 * 517).reshape(300, 517)
    network = Network.from_flat([300, 517], weights.ravel(), "keras", bias=False, output_activation="identity")
    assert np.array_equal(network.layers[0].weights, weights.T)


@given(networks(steps=False, most_layers=12), st.sampled_from(LAYOUTS), st.booleans())
def test_layouts_round_trip(network, layout, bias):
    if not bias:
        network = Network.from_layers((each.weights, 0 * abs(each.biases), each.activation) for each in network.layers)
    *hidden, last = network.activations
    assert_same_bits(
        Network.from_flat(network.sizes, network.to_flat(layout, bias), layout, bias, hidden, last), network
    )


@pytest.mark.parametrize("stated", [{}, {"activation": "relu"}, {"output_activation": "identity"}])
def test_other_layouts_have_no_default_activations(stated):
    with pytest.raises(flatnet.UsageError, match="output_activation="):
        Network.from_flat(*XOR, "keras", **stated)


def test_activation_spellings():
    network = Network.from_flat([1] * 5, [0] * 8, activation="Linear, LOGISTIC,leaky_relu:0.2", output_activation="elu")
    parts = [(each.name, each.slope) for each in network.activations]
    assert parts == [("identity", 0), ("sigmoid", 0), ("leaky_relu", 0.2), ("elu", 1)]
    assert flatnet.Activation("leaky_relu").slope == 0.01


@pytest.mark.parametrize(
    ("sizes", "params", "options", "message"),
    [
        ([4, 8, 3], [0] * 64, {}, "holds 64 numbers, but sizes 4,8,3 need 67.*\n.*sizes 4,8,4 with bias=False"),
        ([4, 8, 3], [0] * 75, {}, "holds 75 numbers.*\n.*sizes 5,8,3"),
        ([2], [], {}, "at least one layer"),
        ([2, 0], [], {}, "Size 2 is 0"),
        ([-2, 1], [], {}, "Size 1 is -2"),
        ([2, 1.5], [], {}, "Size 2 is 1.5"),
        ([2, True], [], {}, "Size 2 is True"),
        ("2,two", [], {}, "Size 2 is 'two'"),
        (None, [], {}, "list of layer widths"),
        ([1, 1], [1, float("nan")], {}, "nan at index 1"),
        ([1, 1], [float("inf"), 1], {}, "inf at index 0"),
        ([1, 1], ["1", "2"], {}, "holds '1'"),
        ([1, 1], [1, None], {}, "holds None"),
        ([1, 1], [1, 2j], {}, "holds 2j"),
        ([1, 1], [1, 10**400], {}, "too large"),
        ([1, 2], [[1, 2], [3, 4]], {}, "one flat list"),
        (*XOR, {"activation": "rleu"}, "Did you mean relu"),
        (*XOR, {"activation": "relu,tanh"}, "names 2 activations.*1 hidden layer"),
        (*XOR, {"activation": "tanh:2"}, "has a slope"),
        (*XOR, {"activation": "elu:nan"}, "finite"),
        (*XOR, {"activation": 3}, "Unknown activation"),
        (*XOR, {"bias": "False"}, "True or False"),
        ([1, 1], [np.ones((1, 1)), np.ones(1)], {}, "Flatten and join"),
        (*XOR, {"layout": "kears"}, "Did you mean keras"),
    ],
)
def test_bad_networks_are_explained(sizes, params, options, message):
    with pytest.raises(flatnet.FlatnetError, match=message):
        Network.from_flat(sizes, params, **options)


@pytest.mark.parametrize(
    "steps",
    [lambda: [flatnet.Shift([1, 2, 3])], lambda: [flatnet.Scale(np.inf)], lambda: [flatnet.Clip(2, 1)], lambda: [3]],
)
def test_bad_steps(steps):
    with pytest.raises(flatnet.ModelError, match="step"):
        Network(*XOR).with_steps(steps())


@pytest.mark.parametrize("layers", [None, [], [([[1]], [0])], [([[1]], [0, 0], "relu")], [([[1, 1]], [0], "relu")] * 2])
def test_bad_layers(layers):
    with pytest.raises(flatnet.ModelError, match="ayer"):
        Network.from_layers(layers)


def test_nothing_is_lost_quietly():
    with pytest.raises(flatnet.ModelError, match="too large for float32"):
        Network([1, 1], [1e300, 0]).astype("float32")
    with pytest.raises(flatnet.UnsupportedError, match="biases"):
        make([2, 2]).to_flat(bias=False)
