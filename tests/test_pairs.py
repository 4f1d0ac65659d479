"""Whether two models are the same network."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import flatnet
from benchmarks.networks import random_network
from benchmarks.pair_study import study
from benchmarks.variants import DISGUISES, RARE_FAULTS
from tests.helpers import IRIS, XOR, XOR_FILE, cli, forward, make, rows_for
from tests.test_verify import nudged


def verdicts(first, second, **options):
    return {flatnet.verify(a, other=b, **options).verdict for a, b in ((first, second), (second, first))}


def test_two_files():
    network = make([4, 6, 6, 3], "tanh", steps=True)
    flatnet.save(network, "a.json")
    flatnet.save(network.astype("float32"), "narrow.onnx")
    cli("verify", "a.json", "narrow.onnx")
    cli("verify", "narrow.onnx", "a.json")
    for name in ("b.json", "b.onnx"):
        flatnet.save(nudged(network, 1), name)
        assert "first layer that differs is layer 2" in cli("verify", "a.json", name, status=1).stdout
    assert "cannot be compared" in cli("verify", "a.json", XOR_FILE, status=2).stderr


def test_options_describe_whichever_file_is_bare():
    cli("convert", IRIS[0], "iris.json", *IRIS[1:])
    cli("verify", IRIS[0], "iris.json", *IRIS[1:])
    cli("verify", "iris.json", *IRIS)
    cli("verify", IRIS[0], "iris.json", *IRIS[3:])


def test_reordered_neurons_are_the_same_network():
    network = make([4, 6, 3])
    first, second = network.layers
    shuffled = [(first.weights[::-1], first.biases[::-1], "relu"), (second.weights[:, ::-1], second.biases, "identity")]
    assert flatnet.verify(network, other=flatnet.Network.from_layers(shuffled)).ok


@pytest.mark.parametrize(("operator", "status"), [("Abs", 0), ("Neg", 1), ("NoSuchOperator", 2)])
def test_an_onnx_file_is_run_as_it_is(operator, status):
    flatnet.save(flatnet.Network(*XOR, ["relu", "relu"]), "a.json")
    flatnet.save(flatnet.load("a.json"), "b.onnx")
    model = onnx.load("b.onnx")
    model.graph.node[-1].output[0] = "inner"
    model.graph.node.append(onnx.helper.make_node(operator, ["inner"], ["output"]))
    Path("b.onnx").write_bytes(model.SerializeToString())
    cli("verify", "a.json", "b.onnx", status=status)
    cli("verify", "b.onnx", "a.json", status=status)


@pytest.mark.study
def test_a_slice_of_the_study():
    trials = study([*range(8), 12, 13, 31, 34, 35, 36, 38, 43])
    assert [trial for trial in trials if not trial[2]] == []
    assert {name for name, *_ in trials} == {*DISGUISES, *RARE_FAULTS}


@pytest.mark.study
def test_a_hunt_that_ends_where_rounding_is_amplified_raises_no_alarm():
    drawn, random = random_network(875), np.random.default_rng(875)
    network = flatnet.Network(drawn.sizes, drawn.params)
    DISGUISES["reordered"](network, random)
    assert flatnet.verify(network, other=DISGUISES["rescaled"](network, random)).ok


def test_only_the_very_same_numbers_are_identical():
    network = make([4, 6, 3], dtype="float32")
    assert flatnet.verify(network, other=network.astype("float64")).results[-1].reason == "identical"
    assert "identical" not in str(flatnet.verify(make([4, 6, 3]), other=network))


@pytest.mark.parametrize("bound", [1e3, 1e25])
@pytest.mark.parametrize("hidden", ["relu", "tanh"])
def test_a_far_clip_on_one_input_and_the_row_that_shows_it(bound, hidden):
    network = make([4, 8, 3], hidden)
    clipped = network.with_steps([flatnet.Clip(high=[np.inf, bound, np.inf, np.inf])])
    assert verdicts(network, clipped) == {"disagree"}
    row = [flatnet.verify(network, other=clipped).results[-1].worst.input]
    assert np.abs(forward(network, row) - forward(clipped, row)).max() > 0.01


def test_a_clip_that_can_never_act_is_no_difference():
    network = make([4, 8, 3], last="softmax")
    assert verdicts(network, network.with_steps((), [flatnet.Clip(0, 1)])) == {"agree"}


def test_a_tolerance_with_inputs_asks_about_those_inputs_alone():
    network = make([4, 8, 3])
    clipped, rows = network.with_steps([flatnet.Clip(-1e5, 1e5)]), rows_for(network)
    assert verdicts(network, clipped, inputs=rows) == verdicts(network, clipped, atol=1e-6) == {"disagree"}
    assert verdicts(network, clipped, inputs=rows, atol=1e-6) == {"agree"}
    printed = flatnet.Network(network.sizes, network.params.round(7))
    assert (verdicts(network, printed), verdicts(network, printed, atol=1e-3)) == ({"disagree"}, {"agree"})


def test_weights_that_provably_have_no_effect_may_differ():
    def network(unused=1.0, never_on=1.0, common=0.0):
        hidden = [[1, 2], [unused, 4], [-1, -never_on]], [0, 0, -1], "relu"
        last = [[1, 0, never_on], [-1, 0, 2]], [common, common], "softmax"
        return flatnet.Network.from_layers([([[1], [-1]], [0, 0], "relu"), hidden, last])

    for changed in (network(unused=5), network(never_on=3), network(common=7)):
        assert verdicts(network(), changed) == {"agree"}


def test_neurons_with_equal_outgoing_weights_may_change_places():
    first = make([3, 5]).layers[0]
    pair = (
        flatnet.Network.from_layers([(first.weights[::way], first.biases[::way], "tanh"), ([[1] * 5], [0], "identity")])
        for way in (1, -1)
    )
    assert verdicts(*pair) == {"agree"}


def test_a_weight_that_later_layers_damp_to_nothing_still_differs():
    network = make([3, 4, 4, 1], "tanh").with_steps((), [flatnet.Scale(1e-30), flatnet.Shift(1)])
    result = flatnet.verify(network, other=nudged(network, 1)).results[-1]
    assert (result.status, result.layer, result.worst) == ("failed", 2, None)


@pytest.mark.parametrize("seed", range(4))
def test_printed_weights_pass_with_a_tolerance(seed):
    network = make([6, 16, 12, 3], "tanh", seed=seed)
    assert verdicts(
        network, flatnet.Network(network.sizes, network.params.round(6), network.activations), atol=1e-3
    ) == {"agree"}


def test_a_factor_may_pass_through_layers_with_no_biases():
    def network(*factors):
        layers = zip(make([3, 5, 5, 2]).layers, factors, strict=True)
        return flatnet.Network.from_layers((each.weights * by, 0 * each.biases, each.activation) for each, by in layers)

    assert verdicts(network(1, 1, 1), network(2, 1, 0.5)) == {"agree"}


def test_the_users_rows_show_what_float32_loses():
    network = make([1, 6, 1]).with_steps([flatnet.Shift(-1.7e9)])
    rows = 1.7e9 + np.arange(5.0)[:, None]
    assert verdicts(network, network.astype("float32"), inputs=rows) == {"disagree"}


@pytest.mark.study
@pytest.mark.parametrize("seed", [60, 136, 236, 302])
def test_faults_that_are_within_the_derived_tolerance_or_among_many_dead_neurons(seed):
    trials = study([seed])
    assert {name for name, *_ in trials} & set(RARE_FAULTS)
    assert [trial for trial in trials if not trial[2]] == []


@pytest.mark.study
@pytest.mark.parametrize("seed", [553, 843, 2014, 3413])
def test_networks_that_amplify_rounding_raise_no_alarm(seed):
    network, random = random_network(seed), np.random.default_rng(seed)
    for disguise in DISGUISES.values():
        assert flatnet.verify(network, other=disguise(network, random)).verdict != "disagree"
