"""Archives that Stable-Baselines3 itself saved, against its own `predict`."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.envs import FakeImageEnv
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import flatnet
from tests.fuzzing import FACTOR, changed_json, is_foreseen
from tests.helpers import cli, forward, process

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = np.random.default_rng(0).normal(0, 2, (50, 4)).astype("float32")
OBSERVATIONS = spaces.Box(-np.inf, np.inf, (4,))
ACTIONS = spaces.Box(np.float32([-0.123456, 0]), np.float32([0.2, 3.14159]))


class Still(gymnasium.Env):
    def __init__(self, actions, observations=OBSERVATIONS):
        self.action_space, self.observation_space = actions, observations

    def reset(self, **options):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def saved(algorithm, actions=ACTIONS, observations=OBSERVATIONS, use_sde=False, **settings):
    options = {"use_sde": True} if use_sde else {}
    options |= {} if algorithm in ("PPO", "A2C", "TRPO", "MaskablePPO") else {"buffer_size": 10}
    settings = {"net_arch": [7, 5]} | settings
    policy = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    model = getattr(sb3 if hasattr(sb3, algorithm) else sb3_contrib, algorithm)(
        policy, Still(actions, observations), policy_kwargs=settings, seed=0, **options
    )
    for parameter in model.policy.parameters():
        nn.init.normal_(parameter, 0, 0.6)
    model.save("m.zip")
    return model


def entries():
    with zipfile.ZipFile("m.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(contents):
    with zipfile.ZipFile("m.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        *((name, {}) for name in ("PPO", "A2C", "SAC", "TD3", "DDPG", "TQC", "TRPO")),
        ("TQC", {"use_sde": True, "n_quantiles": 3}),
        ("PPO", {"activation_fn": nn.LeakyReLU, "net_arch": {"pi": [6], "vf": [3, 3]}}),
        ("PPO", {"net_arch": [], "share_features_extractor": False}),
        ("PPO", {"use_sde": True, "squash_output": True, "activation_fn": nn.GELU}),
        ("SAC", {"use_sde": True, "clip_mean": 0.5, "activation_fn": nn.SiLU}),
        ("TD3", {"activation_fn": nn.Tanh, "actions": spaces.Box(-1, 1, (3,))}),
        ("SAC", {"observations": spaces.Box(-9, 9, (2, 2))}),
    ],
)
def test_the_deterministic_action(algorithm, settings):
    with np.printoptions(precision=2):  # The file's text then has too few digits of the bounds.
        model = saved(algorithm, **settings)
    wanted, _ = model.predict(ROWS.reshape(-1, *model.observation_space.shape), deterministic=True)
    np.testing.assert_allclose(forward(flatnet.load("m.zip"), ROWS), wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("algorithm", "scores"),
    [("PPO", "logits"), ("A2C", "logits"), ("MaskablePPO", "logits"), ("DQN", "Q-values"), ("QRDQN", "Q-values")],
)
def test_discrete_actions(algorithm, scores):
    model = saved(algorithm, spaces.Discrete(3))
    np.savetxt("x.csv", ROWS, delimiter=",")
    done = cli("run", "m.zip", "x.csv", "--predict")
    assert list(map(int, done.stdout.split())) == model.predict(ROWS, deterministic=True)[0].tolist()
    assert f"The outputs are {scores}" in done.stderr
    if scores == "Q-values":
        rows = torch.from_numpy(ROWS)
        wanted = (model.q_net(rows) if algorithm == "DQN" else model.quantile_net(rows).mean(dim=1)).detach()
        np.testing.assert_allclose(forward(flatnet.load("m.zip"), ROWS), wanted, atol=1e-5)


@pytest.mark.parametrize("actions", [*map(spaces.MultiDiscrete, ([3, 2, 4], [2] * 1001)), spaces.MultiBinary(3)])
@pytest.mark.parametrize("algorithm", ["PPO", "MaskablePPO"])
def test_actions_with_several_parts(actions, algorithm):
    wanted = saved(algorithm, actions).predict(ROWS, deterministic=True)[0].astype(int)
    assert flatnet.prepare(flatnet.load("m.zip")).predict(ROWS).tolist() == wanted.tolist()


@pytest.mark.parametrize("algorithm", ["PPO", "SAC", "TQC"])
@pytest.mark.parametrize("widths", [{"z": 1, "a": 3}, dict.fromkeys("dbca", 1)])
def test_a_dict_of_vectors_goes_in_its_own_order(algorithm, widths):
    model = saved(algorithm, observations=spaces.Dict([(key, spaces.Box(-9, 9, (n,))) for key, n in widths.items()]))
    parts = dict(zip(widths, np.split(ROWS, np.cumsum(list(widths.values()))[:-1], axis=1), strict=True))
    reading = flatnet.read("m.zip")
    np.testing.assert_allclose(forward(reading.network, ROWS), model.predict(parts, deterministic=True)[0], atol=1e-5)
    assert reading.network.input_names == tuple(widths) or "'z' (1), 'a' (3) side by side" in reading.notes[0]


@pytest.mark.parametrize("keys", [None, ["a"]])
def test_a_dict_with_vec_normalize(keys):
    space = spaces.Dict([("z", spaces.Box(0, 9, (1,))), ("a", spaces.Box(-3, 1, (3,)))])
    environment = VecNormalize(DummyVecEnv([lambda: Still(ACTIONS, space)]), clip_obs=0.8, norm_obs_keys=keys)
    environment.reset()
    for _ in range(9):
        environment.step(np.zeros((1, 2)))
    environment.save("norm.pkl")
    parts = environment.normalize_obs({"z": ROWS[:, :1], "a": ROWS[:, 1:]})
    wanted, _ = saved("PPO", observations=space).predict(parts, deterministic=True)
    np.testing.assert_allclose(forward(flatnet.load("m.zip", preprocess="norm.pkl"), ROWS), wanted, atol=1e-5)


def test_a_continuous_action_has_no_classes():
    saved("PPO")
    assert "no classes" in cli("run", "m.zip", "x.csv", "--predict", status=2).stderr


def test_bounds_that_print_alike():
    with np.printoptions(precision=1, suppress=True):
        model = saved("PPO", spaces.Box(np.float32([-0.02, -0.01]), np.float32([0.03, 0.04])))
    wanted, _ = model.predict(ROWS, deterministic=True)
    np.testing.assert_allclose(forward(flatnet.load("m.zip"), ROWS), wanted, atol=1e-6)


def test_a_policy_that_needs_its_vec_normalize_is_refused_without_it():
    saved("SAC")
    assert "does not show whether" in cli("convert", "m.zip", "m.json").stderr
    environment = VecNormalize(DummyVecEnv([lambda: Still(ACTIONS)]), clip_obs=0.8)
    model = sb3.PPO("MlpPolicy", environment, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32)
    model.save("m.zip")
    environment.save("v.pkl")
    assert "--preprocess; or give --input-mean 0" in cli("convert", "m.zip", "m.json", status=2).stderr
    wanted, _ = model.predict(environment.normalize_obs(ROWS), deterministic=True)
    for scaler in ("v.pkl", environment):
        np.testing.assert_allclose(forward(flatnet.load("m.zip", preprocess=scaler), ROWS), wanted, atol=1e-6)
    environment.norm_obs = False
    wanted, _ = model.predict(ROWS, deterministic=True)
    for options in ({"preprocess": environment}, {"input_mean": 0}):
        np.testing.assert_allclose(forward(flatnet.load("m.zip", **options), ROWS), wanted, atol=1e-6)


class OwnExtractor(sb3.common.torch_layers.FlattenExtractor):
    pass


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation_fn": nn.Hardshrink}, "Hardshrink"),
        ({"activation_fn": lambda: nn.LeakyReLU(0.3)}, "Its activation is <function"),
        ({"features_extractor_class": OwnExtractor}, "OwnExtractor"),
        ({"observations": spaces.Discrete(4)}, "Discrete space"),
        ({"observations": FakeImageEnv().observation_space}, "images"),
    ],
)
def test_refusals_by_name(settings, message):
    saved("PPO", **settings)
    with pytest.raises(flatnet.UnsupportedError, match=message):
        flatnet.load("m.zip")


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    model, contents = saved("SAC"), entries()
    data = json.loads(contents["data"])
    trap = base64.b64encode(pickle.dumps(Trap())).decode()
    for name, field in data.items():
        if isinstance(field, dict) and ":serialized:" in field and name != "action_space":
            field[":serialized:"] = trap
    rewrite(contents | {"data": json.dumps(data)})
    np.testing.assert_allclose(
        forward(flatnet.load("m.zip"), ROWS), model.predict(ROWS, deterministic=True)[0], atol=1e-5
    )
    data["action_space"][":serialized:"] = trap
    rewrite(contents | {"data": json.dumps(data)})
    cli("inspect", "m.zip", status=2)
    torch.save(Trap(), "policy.pth")
    rewrite(contents | {"policy.pth": Path("policy.pth").read_bytes()})
    cli("inspect", "m.zip", status=2)
    assert not Path("unpickled").exists()


def test_bad_archives(monkeypatch):
    saved("PPO")
    contents, whole = entries(), Path("m.zip").read_bytes()
    Path("cut.zip").write_bytes(whole[: len(whole) // 2])
    assert "cut short" in cli("inspect", "cut.zip", status=2).stderr
    rewrite({"data": contents["data"]})
    assert "no policy.pth" in cli("inspect", "m.zip", status=2).stderr
    rewrite({"big": bytes(2**27 + 1)})
    rewrite(contents | {"policy.pth": Path("m.zip").read_bytes()})
    assert "limit" in cli("inspect", "m.zip", status=2).stderr
    monkeypatch.setenv("FLATNET_DISABLE_PLUGINS", "flatnet-torch")
    assert "plugin flatnet-torch" in process("inspect", "m.zip", status=2).stderr


def test_changed_data_is_read_or_refused_with_a_reason():
    saved("SAC", activation_fn=nn.ELU)
    contents = entries()
    data = json.loads(contents["data"])
    used = {key: data[key] for key in ("policy_class", "policy_kwargs", "action_space", "observation_space")}

    @settings(max_examples=150 * FACTOR)
    @given(st.data())
    def check(draws):
        rewrite(contents | {"data": json.dumps(changed_json(draws, used, ["[1 2 3]", "[nan 1]", "float64"]))})
        try:
            assert flatnet.load("m.zip").sizes == (4, 7, 5, 2)
        except flatnet.FlatnetError as error:
            assert is_foreseen(error)  # noqa: PT017

    check()
