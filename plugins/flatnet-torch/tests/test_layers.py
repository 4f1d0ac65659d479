"""State dicts with normalisations, pickled modules and rsl_rl's checkpoints, against the modules themselves."""

import re
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from rsl_rl.models import MLPModel
from tensordict import TensorDict
from torch import nn
from torch.nn import functional

import flatnet
from tests.fuzzing import FACTOR, assert_read_or_refused, damaged
from tests.helpers import cli, forward

ROWS = torch.randn(20, 4, generator=torch.Generator().manual_seed(0)) * 3


def trained(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        nn.init.normal_(parameter, 0, 0.7)
    module(ROWS)
    return module.eval()


def assert_matches(module, path="m.pt", **options):
    network = flatnet.load(path, **options)
    np.testing.assert_allclose(forward(network, ROWS), module(ROWS).detach(), atol=2e-5, rtol=2e-5)
    return network


class Own(nn.Module):
    def __init__(self, epsilon=1e-5):
        super().__init__()
        self.fc1, self.fc2, self.head = nn.Linear(4, 6), nn.Linear(6, 6), nn.Linear(6, 2)
        self.bn1, self.norm2 = nn.BatchNorm1d(6, epsilon), nn.LayerNorm(6, epsilon)

    def forward(self, x):
        return self.head(functional.relu(self.norm2(self.fc2(functional.relu(self.bn1(self.fc1(x)))))))


OWN = "fc1,bn1,relu,fc2,norm2,relu,head"


@pytest.mark.parametrize(
    "module",
    [
        Own(),
        nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 2)),
        nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2)),
        nn.Sequential(nn.Linear(4, 5), nn.PReLU(), nn.Linear(5, 5), nn.BatchNorm1d(5), nn.PReLU(), nn.Linear(5, 2)),
        nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(4, 5),
                a=nn.ReLU(),
                fc2=nn.Linear(5, 5),
                bn2=nn.BatchNorm1d(5),
                b=nn.ReLU(),
                fc3=nn.Linear(5, 2),
            )
        ),
    ],
)
def test_the_refusal_suggests_the_list(module):
    torch.save({"epoch": 3, "model": trained(module).state_dict()}, "m.pt")
    said = cli("inspect", "m.pt", "--activation", "relu", "--output-activation", "identity", status=2).stderr
    assert "from_module" in said
    assert_matches(module, layers=re.search(r"--layers (\S+)\. ", said)[1])


def test_names_under_a_key_and_epsilons():
    module = trained(Own(0.3))
    torch.save({"actor": module.state_dict(), "critic": Own().state_dict()}, "m.pt")
    assert_matches(module, key="actor", layers="fc1, bn1:0.3, ReLU, dropout, fc2, norm2:0.3, relu, head")
    network = flatnet.from_tensors(module.state_dict(), OWN.replace("bn1", "bn1:0.3").replace("norm2", "norm2:0.3"))
    np.testing.assert_allclose(forward(network, ROWS), module(ROWS).detach(), atol=2e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--key fc1,fc2,head --activation relu --output-activation identity", "--key leaves out bn1, norm2"),
        ("--layers fc1,relu,fc2,norm2,relu,head", "--layers leaves out bn1"),
        ("--layers fc1,bn1,rleu,fc2", "'rleu' in --layers is neither an activation nor one of its layers"),
        ("--layers fc2,bn1,fc1,norm2,head", "fc1.weight has the shape (6, 4), but what comes before it"),
        ("--layers fc1:0.1", "is not NAME, NAME:EPSILON or NAME:KIND"),
        ("--layers fc1,bn1:layer_norm", "which are not those of"),
        (f"--layers {OWN.replace('bn1', 'bn1:-1')}", "must be from 0"),
        (f"--layers {OWN} --activation relu", "lists the activations too"),
        ("--layers relu", "names no dense layer"),
    ],
)
def test_wrong_lists(options, message):
    torch.save(Own().state_dict(), "m.pt")
    assert message in cli("inspect", "m.pt", *options.split(), status=2).stderr


def test_a_normalisation_that_forward_never_calls():
    module = trained(Own())
    torch.save(module.state_dict(), "m.pt")
    module.bn1 = nn.Identity()
    assert_matches(module, layers=OWN.replace("bn1", "bn1:unused"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrap", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm, nn.utils.spectral_norm])
@pytest.mark.parametrize("options", ["--layers 0,relu,2", "--activation relu --output-activation identity"])
def test_computed_weights_are_named_as_such(wrap, options):
    torch.save(nn.Sequential(wrap(nn.Linear(4, 5)), nn.ReLU(), wrap(nn.Linear(5, 2))).state_dict(), "m.pt")
    assert "weights of 0 are computed from other tensors" in cli("inspect", "m.pt", *options.split(), status=2).stderr


BETWEEN = [
    *(nn.ReLU(), nn.ReLU6(), nn.LeakyReLU(0.2), nn.ELU(0.5), nn.CELU(), nn.SELU(), nn.GELU(), nn.GELU("tanh")),
    *(nn.SiLU(), nn.Mish(), nn.Tanh(), nn.Sigmoid(), nn.Softplus(), nn.Softsign(), nn.Softmax(1), nn.LogSoftmax(-1)),
    *(nn.Hardswish(), nn.Hardsigmoid(), nn.Hardtanh(), nn.PReLU(), nn.PReLU(5), nn.Dropout(), nn.Flatten()),
    *(nn.BatchNorm1d(5, 0.1), nn.BatchNorm1d(5, affine=False), nn.LayerNorm(5, 0.1), nn.LayerNorm(5, bias=False)),
    *(nn.LayerNorm(5, 0.2, elementwise_affine=False), nn.RMSNorm(5), nn.RMSNorm(5, 0.3)),
    *(nn.RMSNorm(5, elementwise_affine=False), nn.Sequential(OrderedDict(fc=nn.Linear(5, 5, False), act=nn.Tanh()))),
]


@pytest.mark.parametrize("between", BETWEEN, ids=repr)
def test_a_pickled_sequential(between):
    module = trained(nn.Sequential(nn.Linear(4, 5), between, nn.Linear(5, 2)))
    torch.save(module, "m.pt")
    assert_matches(module)


def test_a_sequential_in_a_checkpoint_and_in_the_old_format():
    module = trained(nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Linear(5, 2)))
    torch.save({"model": module, "loss": torch.tensor(0.1)}, "m.pt", _use_new_zipfile_serialization=False)
    assert assert_matches(module).is_plain
    torch.save({"model": module, "x_mean": torch.zeros(4), "x_std": torch.ones(4)}, "m.pt")
    assert "seem to scale the inputs" in cli("inspect", "m.pt", status=2).stderr


def test_a_sequential_keeps_its_activations_wherever_it_lies():
    module = trained(nn.Sequential(nn.Linear(4, 5), nn.LeakyReLU(0.3), nn.Linear(5, 2), nn.Sigmoid()))
    other = nn.Sequential(nn.Linear(4, 3), nn.GLU(), nn.Linear(3, 1))
    for contents, key in [
        ({"actor": module, "critic": other, "state": module.state_dict()}, "actor"),
        ({"model": module, "criterion": nn.NLLLoss(), "optimizer": torch.optim.Adam(module.parameters())}, None),
        ([other, module], "1"),
        (nn.DataParallel(module), None),
    ]:
        torch.save(contents, "m.pt")
        assert_matches(module, key=key)
        with pytest.raises(flatnet.UsageError, match="contradicts"):
            flatnet.load("m.pt", key=key, activation="relu")


class Around(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.net = nn.Sequential(*layers)


@pytest.mark.parametrize("between", [nn.PReLU(), nn.LayerNorm(5, elementwise_affine=False)], ids=repr)
def test_nothing_between_the_layers_is_dropped(between):
    torch.save(Around(nn.Linear(4, 5), between, nn.Linear(5, 2)), "m.pt")
    for options in ("--layers net.0,net.2", "--key net.0,net.2 --activation relu --output-activation identity"):
        assert "leaves out net.1" in cli("inspect", "m.pt", *options.split(), status=2).stderr


def test_no_key_is_suggested_that_skips_a_block():
    torch.save(nn.Sequential(nn.Linear(4, 5), Around(nn.Linear(5, 5), nn.ReLU()), nn.Linear(5, 2)), "m.pt")
    assert "Give --key" not in cli("inspect", "m.pt", status=2).stderr


def test_the_kind_of_a_lone_vector_is_not_guessed():
    layers = OrderedDict(fc1=nn.Linear(4, 5), norm=nn.RMSNorm(5), act=nn.ReLU(), fc2=nn.Linear(5, 2))
    torch.save((module := trained(nn.Sequential(layers))).state_dict(), "m.pt")
    assert "--layers fc1,norm,relu,fc2." in cli("inspect", "m.pt", status=2).stderr
    assert "norm:rms_norm" in cli("inspect", "m.pt", "--layers=fc1,norm,relu,fc2", status=2).stderr
    assert_matches(module, layers="fc1,norm:rms_norm,relu,fc2")


@pytest.mark.parametrize(
    "between",
    [nn.Softmax(0), nn.Softplus(2), nn.Hardtanh(0, 2), nn.Flatten(0), nn.GLU(), nn.GroupNorm(1, 5), nn.Conv1d(5, 5, 1)],
    ids=repr,
)
def test_other_layers_are_refused_by_name(between):
    torch.save(nn.Sequential(nn.Linear(4, 5), between, nn.Linear(5, 2)), "m.pt")
    assert f"Its {type(between).__name__} at 1 " in cli("inspect", "m.pt", status=2).stderr


def doubled(module, inputs, output):
    return 2 * output


def test_a_module_with_code_of_its_own_is_a_state_dict():
    module = trained(Own(0.3))
    torch.save(module, "m.pt")
    assert "--layers" in cli("inspect", "m.pt", status=2).stderr
    assert_matches(module, layers=OWN)
    module.norm2 = nn.GroupNorm(2, 6)
    torch.save(module, "m.pt")
    assert "num_groups" in cli("inspect", "m.pt", "--layers", OWN, status=2).stderr
    hooked = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 2))
    hooked[0].register_forward_hook(doubled)
    torch.save(hooked, "m.pt")
    assert "--activation" in cli("inspect", "m.pt", status=2).stderr


def _pickled():
    torch.save(nn.Sequential(nn.Linear(1, 1), nn.LayerNorm(1), nn.ELU()), "m.pt", _use_new_zipfile_serialization=False)
    return Path("m.pt").read_bytes()


def test_fuzz():
    @settings(max_examples=150 * FACTOR)
    @given(damaged([_pickled()]))
    def read(data):
        Path("m.pt").write_bytes(data)
        assert_read_or_refused("m.pt")

    read()


def rsl_model(outputs, scale):
    observations = TensorDict({"policy": ROWS * scale + 1}, batch_size=[20])
    distribution = {"class_name": "GaussianDistribution"} if outputs > 1 else None
    model = MLPModel(observations, {"own": ["policy"]}, "own", outputs, [7, 5], "elu", True, None, distribution)
    model.update_normalization(observations)
    return model.eval()


def test_rsl_rl_checkpoints():
    actor, critic = rsl_model(3, 0.01), rsl_model(1, 5)
    torch.save({"actor_state_dict": actor.state_dict(), "critic_state_dict": critic.state_dict(), "iter": 9}, "m.pt")
    stated = {"activation": "elu", "output_activation": "identity"}
    for key, model in [("actor_state_dict", actor), ("actor_state_dict.mlp", actor), ("critic_state_dict", critic)]:
        assert_matches(lambda rows, model=model: model(TensorDict({"policy": rows}, [20])), key=key, **stated)
    actor.obs_normalizer.eps = 0.5
    torch.save(nn.ModuleDict({"obs_normalizer": actor.obs_normalizer, "mlp": actor.mlp}), "m.pt")
    assert_matches(lambda rows: actor(TensorDict({"policy": rows}, [20])), **stated)
    actor.obs_normalizer.eps = 0.01
    # Before release 3, the normalisers were saved beside the model.
    older = {
        "model_state_dict": nn.ModuleDict({"actor": actor.mlp, "critic": critic.mlp}).state_dict(),
        "obs_norm_state_dict": actor.obs_normalizer.state_dict(),
        "critic_obs_norm_state_dict": critic.obs_normalizer.state_dict(),
    }
    torch.save(older, "m.pt")
    assert_matches(lambda rows: actor(TensorDict({"policy": rows}, [20])), key="model_state_dict.actor", **stated)
