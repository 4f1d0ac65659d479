"""The deterministic policy in a Stable-Baselines3 archive. Its pickles are read as data."""

import base64
import io
import json
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_torch import checkpoints, names

_FAMILIES = {
    **{f"stable_baselines3.{name}.policies": name for name in ("common", "sac", "td3", "dqn")},
    "sb3_contrib.common.maskable.policies": "common",
    "sb3_contrib.tqc.policies": "sac",
    "sb3_contrib.qrdqn.policies": "qrdqn",
}
_EXTRACTORS = [f"stable_baselines3.common.torch_layers.{name}Extractor" for name in ("Flatten", "Combined")]
# The policy's settings that are followed below, or that have no effect on a deterministic action.
_SETTINGS = {"net_arch", "activation_fn", "squash_output", "use_sde", "clip_mean", "features_extractor_class"}
_SETTINGS |= {"ortho_init", "log_std_init", "full_std", "use_expln", "optimizer_class", "optimizer_kwargs", "n_critics"}
_SETTINGS |= {"share_features_extractor", "normalize_images", "n_quantiles", ":type:", ":serialized:"}
# The tensors of critics, of target networks and of exploration.
_UNUSED = re.compile(r"(mlp_extractor\.)?value_net\.|vf_features|critic|\w+_target\.|(actor\.)?log_std")


def read(path: Path) -> flatnet.Reading:
    text, weights = _unpacked(path)
    try:
        policy = _Policy(json.loads(text), weights)
        network = flatnet.Network.from_operations(policy.operations()).with_decision(policy.decision())
    except flatnet.FlatnetError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise flatnet.ModelError(f"Its data is damaged ({type(error).__name__}: {error!s:.200}).") from error
    reading = flatnet.Reading(network, tuple(policy.notes()), scaled_outside=policy.scaled_outside())
    return _with_parts(reading, policy.parts) if policy.parts else reading


def _with_parts(reading: flatnet.Reading, parts: dict[str, int]) -> flatnet.Reading:
    """The parts of a Dict lie side by side. If each is one value, they are named columns."""
    widths, network = tuple(parts.values()), reading.network
    if sum(widths) != network.sizes[0]:
        raise flatnet.ModelError(f"Its observations have {sum(widths)} values, but it takes {network.sizes[0]}.")
    named = network.with_names(inputs=list(parts)) if set(widths) == {1} else network
    return replace(reading, network=named, inputs=tuple(parts), input_widths=widths)


def _unpacked(path: Path) -> tuple[bytes, bytes]:
    """flatnet has already held the archive to its limit."""
    try:
        with zipfile.ZipFile(path) as archive:
            if missing := [name for name in ("data", "policy.pth") if name not in archive.namelist()]:
                raise flatnet.ModelError(f"It is not a Stable-Baselines3 model: it has no {missing[0]}.")
            text, weights = archive.read("data"), archive.read("policy.pth")
        if weights.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(weights)) as inner:
                unpacked = sum(entry.file_size for entry in inner.infolist())
            flatnet.limits.unpacked_bytes(path.stat().st_size).check(unpacked, "The file")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError) as error:
        raise flatnet.ModelError(f"It is a damaged archive, or is cut short ({error!s:.200}).") from None
    return text, weights


def _class_name(text: str) -> str:
    """Turn ``<class 'a.b.C'>`` into ``a.b.C``."""
    return text.removeprefix("<class '").removesuffix("'>")


def _shape_of(space: dict[str, Any]) -> list[int]:
    return list(map(int, re.findall(r"\d+", str(space.get("_shape", space.get("shape"))))))


def _unpickled(space: dict[str, Any]) -> Any:
    """The plain fields have only what Python printed. The pickle beside them has the exact values."""
    return flatnet.read_pickle(base64.b64decode(space[":serialized:"])).state


def _width(kind: str, space: dict[str, Any]) -> int:
    shape = _shape_of(space)
    if kind not in ("Box", "MultiBinary") or (len(shape) == 3 and "uint8" in str(space.get("dtype"))):
        what = "images" if kind == "Box" else f"a {kind:.40} space"
        raise flatnet.UnsupportedError(f"Its observations have {what}, which the policy encodes before its layers.")
    return math.prod(shape)


def _parts_of(observations: dict[str, Any]) -> dict[str, int]:
    """Return the width of each part of a Dict, in the space's own order. Other spaces have no parts."""
    kind = _class_name(observations[":type:"]).rpartition(".")[2]
    if kind != "Dict":
        _width(kind, observations)
        return {}
    return {str(key): _width(part.name, part.state) for key, part in _unpickled(observations)["spaces"].items()}


class _Policy:
    def __init__(self, data: dict[str, Any], weights: bytes) -> None:
        self._data, self._settings = data, data.get("policy_kwargs") or {}
        self._module = str(data["policy_class"].get("__module__"))
        self._family = _FAMILIES.get(self._module)
        self._space = data["action_space"]
        self._space_kind = _class_name(self._space[":type:"]).rpartition(".")[2]
        self.parts = _parts_of(data["observation_space"])
        self._check_settings()
        self._tensors = checkpoints.tensors_in(weights)

    def _check_settings(self) -> None:
        extractor = _class_name(str(self._settings.get("features_extractor_class", "")))
        if extractor not in ("", *_EXTRACTORS):
            raise flatnet.UnsupportedError(f"Its features extractor is {extractor:.80}, whose code is not in the file.")
        for key, value in self._settings.items():
            if key not in _SETTINGS and str(value) not in ("None", "{}"):
                raise flatnet.UnsupportedError(
                    f"Its policy has {key:.40}={value!r:.40}, which flatnet does not follow."
                )

    def operations(self) -> list[flatnet.Operation | str]:
        if self._family is None:
            raise flatnet.UnsupportedError(
                f"Its policy is from {self._module:.80}, but flatnet reads those of PPO, A2C, TRPO, MaskablePPO, SAC, "
                "TQC, TD3, DDPG, DQN and QR-DQN."
            )
        families = {"common": self._actor_critic, "sac": self._sac, "td3": self._td3, "dqn": self._dqn}
        operations = (families | {"qrdqn": self._qrdqn})[self._family]()
        if left := [name for name in self._tensors if not _UNUSED.match(name)]:
            raise flatnet.UnsupportedError(f"Its policy has the tensor {left[0]!r:.80}, which an MlpPolicy does not.")
        return operations

    def _actor_critic(self) -> list[flatnet.Operation | str]:
        hidden = [*self._stack("mlp_extractor.shared_net"), *self._stack("mlp_extractor.policy_net")]
        layers = self._activated([*hidden, self._layer("action_net")], "tanh")
        if self._space_kind != "Box":
            return layers
        if self._is_set("squash_output"):
            # Only gSDE's distribution has the tanh. Early releases allowed the setting without it.
            return [*layers, *(["tanh"] if self._data.get("use_sde") else []), *self._rescaling()]
        return [*layers, flatnet.Clip(self._space_array("low"), self._space_array("high"))]

    def _sac(self) -> list[flatnet.Operation | str]:
        is_clipped = "actor.mu.0.weight" in self._tensors  # As with gSDE.
        last = self._layer("actor.mu.0" if is_clipped else "actor.mu")
        layers = self._activated([*self._stack("actor.latent_pi"), last], "relu")
        if not is_clipped:
            return [*layers, "tanh", *self._rescaling()]
        most = np.tanh(float(self._settings.get("clip_mean", 2)))  # A clip before the tanh is the same as this after.
        return [*layers, "tanh", flatnet.Clip(-most, most), *self._rescaling()]

    def _td3(self) -> list[flatnet.Operation | str]:
        return [*self._activated(self._stack("actor.mu"), "relu"), "tanh", *self._rescaling()]

    def _dqn(self) -> list[flatnet.Operation | str]:
        return self._activated(self._stack("q_net.q_net"), "relu")

    def _qrdqn(self) -> list[flatnet.Operation | str]:
        """The last layer gives quantiles x actions. An action's Q-value is the mean of its quantiles."""
        *hidden, last = self._stack("quantile_net.quantile_net")
        actions = int(_unpickled(self._space)["n"])
        weights = last.weights.reshape(-1, actions, last.inputs).mean(axis=0, dtype=np.float64)
        biases = last.biases.reshape(-1, actions).mean(axis=0, dtype=np.float64)
        mean = flatnet.Dense(weights.astype(last.weights.dtype), biases.astype(last.weights.dtype))
        return self._activated([*hidden, mean], "relu")

    def _is_set(self, setting: str) -> bool:
        """Where any setting is a class, all of them are saved as text."""
        return str(self._settings.get(setting)) == "True"

    def _layer(self, name: str) -> flatnet.Dense:
        return flatnet.Dense(self._tensors.pop(f"{name}.weight"), self._tensors.pop(f"{name}.bias"))

    def _stack(self, name: str) -> list[flatnet.Dense]:
        """Every second module of these is an activation."""
        layers: list[flatnet.Dense] = []
        while f"{name}.{2 * len(layers)}.weight" in self._tensors:
            layers.append(self._layer(f"{name}.{2 * len(layers)}"))
        return layers

    def _activated(self, layers: list[flatnet.Dense], usual: str) -> list[flatnet.Operation | str]:
        """The file names an activation only if it is not the algorithm's usual one."""
        activation = usual
        if "activation_fn" in self._settings:
            module, _, name = _class_name(self._settings["activation_fn"]).rpartition(".")
            if not module.startswith("torch.nn.modules.") or names.BY_CLASS.get(name) not in flatnet.ACTIVATIONS:
                given = self._settings["activation_fn"]
                raise flatnet.UnsupportedError(f"Its activation is {given!s:.80}, which flatnet does not have.")
            activation = names.BY_CLASS[name]
        operations: list[flatnet.Operation | str] = [part for layer in layers for part in (layer, activation)]
        return operations[:-1]

    def _rescaling(self) -> list[flatnet.Operation]:
        """From -1 to 1 onto the action's bounds."""
        low, high = self._space_array("low"), self._space_array("high")
        if (low == -1).all() and (high == 1).all():
            return []
        return [flatnet.Scale((high - low) / 2), flatnet.Shift((high + low) / 2)]

    def _space_array(self, name: str) -> NDArray[Any]:
        return np.asarray(_unpickled(self._space)[name], np.float64).ravel()

    def decision(self) -> flatnet.Decision:
        if self._space_kind == "MultiDiscrete":
            return flatnet.Decision("groups", groups=tuple(map(int, self._space_array("nvec"))))
        if self._space_kind == "MultiBinary" and ".maskable." in self._module:  # Each bit has a logit for 0 and for 1.
            return flatnet.Decision("groups", groups=(2,) * math.prod(_shape_of(self._space)))
        if self._space_kind == "MultiBinary":
            return flatnet.Decision("multi_label", threshold=0)
        return flatnet.Decision("none" if self._space_kind == "Box" else "largest")

    def notes(self) -> Iterator[str]:
        if self._space_kind != "Box":
            scores = "Q-values" if self._family in ("dqn", "qrdqn") else "logits"
            yield f"The outputs are {scores}. The prediction is the action."
        if ".maskable." in self._module:
            yield "Every action is allowed. To mask some, take the largest logit among the others."
        if self._family != "common" or "_last_original_obs" not in self._data:
            yield (
                "The file does not show whether the policy was trained with VecNormalize. "
                f"If it was, give the .pkl that it saved with {flatnet.option('preprocess')}."
            )

    def scaled_outside(self) -> dict[str, str]:
        """PPO and A2C keep the observation from before normalising only if there was a VecNormalize."""
        was_used = self._family == "common" and self._data.get("_last_original_obs") is not None
        return {"input": "It was trained with a VecNormalize, which saves a .pkl of its own."} if was_used else {}
