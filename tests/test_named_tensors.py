"""Files of named tensors, which record neither the order in which layers run nor what else is part of the network."""

import json
import re

import numpy as np
import pytest

import flatnet
from tests.helpers import cli, make
from tests.test_containers import B1, B2, NET, STATED, W1, W2, tensors

FLAGS = ["--activation", "relu", "--output-activation", "identity"]


def state_dict(network, names, prefix=""):
    pairs = zip(names, network.layers, strict=True)
    return {
        f"{prefix}{name}.{role}": part
        for name, layer in pairs
        for role, part in (("weight", layer.weights), ("bias", layer.biases))
    }


def test_named_tensors_give_the_sizes_in_natural_order():
    network = make([3] * 13, dtype="float32")
    path = tensors(state_dict(network, range(0, 24, 2), "net."))
    assert flatnet.load(path, **STATED) == network
    with pytest.raises(flatnet.UsageError, match="does not guess"):
        flatnet.load(path)
    with pytest.raises(flatnet.UsageError, match="contradicts"):
        flatnet.load(path, layout="keras", **STATED)


def test_kernels_are_inputs_by_outputs():
    named = {"dense/kernel": W1.T, "dense/bias": B1, "dense_1/kernel": W2.T, "dense_1/bias": B2}
    assert flatnet.load(tensors(named), **STATED) == NET


def test_shapes_place_differently_named_layers_or_the_user_must():
    network = make([3, 4, 5, 2])
    assert flatnet.load(tensors(state_dict(network, ["input", "hidden", "final"])), **STATED) == network
    square = make([3, 3, 3])
    path = tensors(state_dict(square, ["encoder", "decoder"]))
    with pytest.raises(flatnet.ModelError, match="several orders"):
        flatnet.load(path, **STATED)
    assert flatnet.load(path, key="encoder,decoder", **STATED) == square


def test_an_unnumbered_layer_is_not_taken_to_be_the_first():
    network = make([4, 8, 8, 4])
    np.savez("w.npz", **state_dict(network, ["fc1", "fc2", "fc"]))
    with pytest.raises(flatnet.ModelError, match="several orders"):
        flatnet.load("w.npz", **STATED)
    assert flatnet.load("w.npz", sizes="4,8,8,4", **STATED) == network


def test_several_stacks_need_a_key():
    actor, critic = make([4, 8, 4]), make([4, 8, 1], seed=1)
    path = tensors(state_dict(actor, [0, 2], "actor.") | state_dict(critic, [0, 2], "critic."))
    with pytest.raises(flatnet.ModelError, match="several stacks"):
        flatnet.load(path, **STATED)
    assert flatnet.load(path, key="critic", **STATED) == critic


def test_no_tensor_is_ignored():
    path = tensors(state_dict(NET, [0, 3]) | {"1.weight": B1, "1.bias": B1, "1.running_mean": B1})
    with pytest.raises(flatnet.UnsupportedError, match=r"1\.running_mean"):
        flatnet.load(path, **STATED)


def suggested_keys(path):
    return re.findall(r"--key (\S+) (?:or|to read)", cli("inspect", path, *FLAGS, status=2).stderr)


def test_the_order_of_declaration_is_not_the_order_of_execution():
    network = make([3, 4, 4, 4])
    named = state_dict(network, ["inp", "hidden", "last"])
    np.savez("w.npz", **{name: named[name] for name in sorted(named, key=lambda name: "hidden" in name)})
    assert suggested_keys("w.npz") == []
    assert flatnet.load("w.npz", key="inp,hidden,last", sizes=network.sizes, **STATED) == network
    facts = json.loads(cli("inspect", "w.npz", "--key", "inp,hidden,last", *FLAGS, "--json").stdout)
    assert facts["layers"][1]["tensors"] == ["hidden.weight", "hidden.bias"]
    assert "hidden.weight, hidden.bias" in cli("inspect", "w.npz", "--key", "inp,hidden,last", *FLAGS).stdout


@pytest.mark.parametrize("last_width", [8, 1])
@pytest.mark.parametrize(
    "heads",
    [
        "fc21 fc22",
        "fc2_1 fc2_2",
        "head1 head2",
        "heads.0 heads.1",
        "actor critic",
        "pi v",
        "fc_adv fc_val",
        "out_1 out_2",
    ],
)
def test_heads_side_by_side_are_not_put_in_series(heads, last_width):
    network, (first, second) = make([4, 8, 8, last_width]), heads.split()
    np.savez("w.npz", **state_dict(network, ["fc1", first, second]))
    with pytest.raises(flatnet.ModelError, match="key="):
        flatnet.load("w.npz", **STATED)
    assert flatnet.load("w.npz", key=["fc1", second], **STATED).sizes == (4, 8, last_width)


@pytest.mark.parametrize(
    "names",
    [
        "fc1 fc2 fc3",
        "net.0 net.4 net.7",
        "fc9 fc10 fc11",
        "layer_1 layer_2 layer_3",
        "head.0 head.2 head.4",
        "blocks.0.0 blocks.0.2 blocks.1.0",
        "actor.value1 actor.value2 actor.value3",
    ],
)
def test_plain_numbering_settles_the_order(names):
    network = make([3, 3, 3, 3])
    np.savez("w.npz", **dict(reversed(state_dict(network, names.split()).items())))
    assert flatnet.load("w.npz", **STATED) == network


def test_suggested_keys_reach_from_the_input_to_the_action():
    policy, value = make([5, 8, 8, 2]), make([5, 8, 8, 1], seed=1)
    named = state_dict(policy, ["mlp_extractor.policy_net.0", "mlp_extractor.policy_net.2", "action_net"])
    named |= state_dict(value, ["mlp_extractor.value_net.0", "mlp_extractor.value_net.2", "value_net"])
    np.savez("w.npz", log_std=np.zeros(2), **named)
    assert [flatnet.load("w.npz", key=key, **STATED) for key in suggested_keys("w.npz")] == [policy]
    said = cli("convert", "w.npz", "a.json", "--key", "mlp_extractor.policy_net", *FLAGS).stderr
    assert "Left out of the network: log_std, action_net, mlp_extractor.value_net, value_net." in said


def test_a_head_is_suggested_with_its_own_trunk_and_not_with_a_target_networks():
    actor, target = make([5, 8, 8, 2]), make([5, 8, 8, 2], seed=1)
    names = ["latent.0", "latent.2", "mu"]
    np.savez("w.npz", **state_dict(actor, names, "actor."), **state_dict(target, names, "actor_target."))
    assert [flatnet.load("w.npz", key=key, **STATED) for key in suggested_keys("w.npz")] == [actor]


@pytest.mark.parametrize("critics", [("qf1.", "qf2."), ("first.", "second.")])
def test_critics_are_not_suggested_in_place_of_an_actor_that_is_in_doubt(critics):
    """TD3's actor has buffers that rescale its action."""
    named = state_dict(make([3, 8, 8, 2]), ["fc1", "fc2", "fc_mu"], "actor.")
    named |= {"actor.action_scale": np.ones(2), "actor.action_bias": np.zeros(2)}
    for critic in critics:
        named |= state_dict(make([5, 8, 8, 1]), ["fc1", "fc2", "fc3"], critic)
    np.savez("w.npz", **named)
    assert suggested_keys("w.npz") == []
    assert "action_bias may act on the network actor.fc1" in cli("inspect", "w.npz", *FLAGS, status=2).stderr


@pytest.mark.parametrize(("last_width", "nested"), [(3, 1), (3, 2), (5, 1)])
def test_a_nested_keras_model_that_could_run_between_two_layers_is_neither_dropped_nor_placed(last_width, nested):
    shapes = {"layers/dense": (4, 5), "layers/dense_1": (5, last_width)}
    shapes |= {f"layers/sequential/layers/{name}": (5, 5) for name in ("dense", "dense_1")[:nested]}
    np.savez("w.npz", **{f"{name}/kernel": np.ones(shape) for name, shape in shapes.items()})
    assert suggested_keys("w.npz") == []


def test_no_key_is_suggested_that_would_drop_a_normalisation():
    np.savez("w.npz", **state_dict(NET, ["net.0", "net.3"]), **{"norm.weight": B1, "norm.bias": B1})
    assert suggested_keys("w.npz") == []


@pytest.mark.parametrize("scaler", [("obs_rms.mean", "obs_rms.var"), ("norm._mean", "norm._std"), ("mu", "sigma")])
def test_a_scaler_in_the_file_is_never_dropped_unasked(scaler):
    statistics = dict.fromkeys(scaler, np.ones(3))
    np.savez("named.npz", **state_dict(NET, ["mlp.0", "mlp.2"]), **statistics)
    np.savez("flat.npz", params=NET.params, **statistics)
    assert "--input-mean" in cli("inspect", "named.npz", *FLAGS, status=2).stderr
    for path, options in (("named.npz", {"key": "mlp"}), ("flat.npz", {"sizes": NET.sizes})):
        with pytest.raises(flatnet.UsageError, match=f"{scaler[0]}, {scaler[1]} seem to scale the inputs"):
            flatnet.load(path, **options, **STATED)
        assert flatnet.load(path, input_mean=1, **options, **STATED) == NET.with_steps([flatnet.Shift(-1)])


@pytest.mark.parametrize(
    ("statistics", "sides"),
    [
        ({"running_mean_std.running_mean": 3, "running_mean_std.running_var": 3}, ["input"]),
        ({"mean": 1, "std": 1}, ["input"]),
        ({"input_scale": 3}, ["input"]),
        ({"x_mean": 3, "x_std": 3, "y_mean": 3, "y_std": 3}, ["input", "output"]),
        ({"mean_reward": 1, "std_reward": 1, "log_std": 3, "other.mu.bias": 3, "other.sigma.bias": 3}, []),
    ],
)
def test_each_sides_scaling_must_be_given_and_nothing_else(statistics, sides):
    network = make([3, 4, 3])
    np.savez("w.npz", params=network.params, **{name: np.ones(size) for name, size in statistics.items()})
    given = []
    for side in sides:
        assert f"give --{side}-mean" in cli("inspect", "w.npz", "--sizes", "3,4,3", *given, status=2).stderr
        given += [f"--{side}-mean", "0"]
    cli("inspect", "w.npz", "--sizes", "3,4,3", *given)


def test_no_key_is_suggested_for_part_of_a_network():
    encoder, decoder = make([9, 6, 2]), make([6, 2, 5, 9])
    np.savez("w.npz", **state_dict(encoder, ["fc1", "fc2"]), **state_dict(decoder, ["fc3", "fc4", "fc5"]))
    assert suggested_keys("w.npz") == []
    np.savez("w.npz", **state_dict(NET, ["net.0", "net.2"]), **{"net.1.weight": np.ones(1)})
    assert suggested_keys("w.npz") == []
    np.savez("w.npz", **state_dict(NET, ["actor_mlp.0", "mu"]), **state_dict(make([4, 1]), ["value"]))
    assert suggested_keys("w.npz") == ["actor_mlp,mu"]
