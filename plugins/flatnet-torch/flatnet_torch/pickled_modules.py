"""Modules that ``torch.save`` pickled whole. Each is only a record of its class's name and its attributes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_torch import names

_CONTAINERS = ("_parameters", "_buffers", "_modules")
_NORMALIZATIONS = {"BatchNorm1d": "batch_norm", "SyncBatchNorm": "batch_norm", "LayerNorm": "layer_norm"}
_KINDS = {"Linear": "dense", "PReLU": "prelu", "RMSNorm": "rms_norm", **_NORMALIZATIONS}
_NO_EFFECT = ("Identity", "Dropout", "Dropout1d", "AlphaDropout", "FeatureAlphaDropout")
_USUAL_SETTINGS = {"Softplus": {"beta": 1}, "Hardtanh": {"min_val": -1, "max_val": 1}, "CELU": {"alpha": 1}}
# These have a LayerNorm's tensors, but compute something else. The setting keeps them from passing for one.
_TELLING_SETTINGS = {"GroupNorm": "num_groups", "InstanceNorm1d": "num_features"}


def is_module(node: Any) -> bool:
    return isinstance(node, flatnet.Record) and isinstance(node.state, dict) and "_modules" in node.state


def state_dict(module: flatnet.Record) -> dict[str, Any]:
    """Its tensors and submodules, with any settings of a normalisation that a real state dict would lose."""
    entries = {name: each for container in _CONTAINERS for name, each in module.state.get(container, {}).items()}
    if _is_torch_own(module):
        if module.name in _TELLING_SETTINGS or (module.name == "BatchNorm1d" and entries["running_mean"] is None):
            setting = _TELLING_SETTINGS.get(module.name, "num_features")
            return entries | {setting: _as_array(module.state[setting])}
        if (kind := _KINDS.get(module.name, "")).endswith("_norm"):
            epsilon = module.state["eps"]
            return entries | {f"{kind}_eps": _as_array(np.nan if epsilon is None else epsilon)}
        return entries
    if module.name == "EmpiricalNormalization" and "eps" in module.state:  # rsl_rl's.
        entries["eps"] = _as_array(module.state["eps"])
    # A module of the user's own may keep a mean and a deviation as plain attributes.
    return entries | {name: each for name, each in module.state.items() if _is_tensor(each)}


def is_standard_sequential(module: flatnet.Record) -> bool:
    """Whether the file holds all that it does: it is a Sequential, and has no class or hook of the user's."""
    return module.name == "Sequential" and _is_standard(module)


def _is_standard(module: flatnet.Record) -> bool:
    has_code = any(module.state.get(name) for name in ("forward", "_forward_hooks", "_forward_pre_hooks"))
    children = [child for child in module.state["_modules"].values() if child is not None]
    return _is_torch_own(module) and not has_code and all(map(_is_standard, children))


def layers_of(module: flatnet.Record, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield what a standard Sequential does, as `flatnet.from_tensors` takes it."""
    kind, settings = module.name, module.state
    if kind == "Sequential":
        for name, child in settings["_modules"].items():
            yield from layers_of(child, (*path, str(name)))
    elif kind in _KINDS:
        if len(settings.get("normalized_shape", [1])) != 1:
            raise _refusal(module, path, "normalises several axes")
        yield f"{'.'.join(path)}:{_KINDS[kind]}"
    elif kind == "Flatten":
        if (settings["start_dim"], settings["end_dim"]) != (1, -1):
            raise _refusal(module, path, "does not flatten each row as a whole")
    elif kind not in _NO_EFFECT:
        yield _activation(module, path)


def _activation(module: flatnet.Record, path: tuple[str, ...]) -> str:
    kind, settings = module.name, module.state
    if kind in ("Softmax", "LogSoftmax"):
        if settings.get("dim") not in (None, 1, -1):
            raise _refusal(module, path, "mixes the rows of a batch")
        return "softmax" if kind == "Softmax" else "log_softmax"
    if kind == "GELU":
        return "gelu_tanh" if settings.get("approximate") == "tanh" else "gelu"
    is_cut_early = kind == "Softplus" and settings["threshold"] < 20
    is_usual = all(settings[key] == value for key, value in _USUAL_SETTINGS.get(kind, {}).items())
    if kind not in names.BY_CLASS or is_cut_early or not is_usual:
        raise _refusal(module, path, "is not a layer that flatnet reads from a pickle, or not with these settings")
    name = names.BY_CLASS[kind]
    return f"{name}:{float(settings[names.SLOPES[name]])!r}" if name in names.SLOPES else name


def _is_torch_own(module: flatnet.Record) -> bool:
    return module.module.startswith("torch.nn.modules.")


def _is_tensor(node: Any) -> bool:
    return isinstance(node, np.ndarray) or (isinstance(node, flatnet.Record) and node.module == "torch._utils")


def _as_array(number: float) -> NDArray[Any]:
    return np.array(float(number))


def _refusal(module: flatnet.Record, path: tuple[str, ...], reason: str) -> flatnet.UnsupportedError:
    return flatnet.UnsupportedError(
        f"Its {module.name:.60} at {'.'.join(path):.60} {reason}. "
        "Load the model where you trust it, and try flatnet_torch.from_module."
    )
