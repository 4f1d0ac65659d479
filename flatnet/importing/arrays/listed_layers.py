"""A network from a state dict, and the user's list of what ``forward`` does with it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flatnet.activations.activation import ACTIVATIONS, Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT32, FLOAT64, Array, DType, as_floats
from flatnet.base.errors import FlatnetError, ModelError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, items, listing
from flatnet.importing.arrays.roles import (
    Module,
    dropped_within,
    fits,
    is_dense,
    kind_of,
    modules_of,
    refuse_reparametrised,
)
from flatnet.importing.chains.chain import Link, Product
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.network.network import Network
from flatnet.network.operations import Normalize, PRelu
from flatnet.network.steps import Clip, Scale, Shift

_EPSILON = 1e-5  # PyTorch's default for BatchNorm and LayerNorm.
_NO_EFFECT = ("dropout", "flatten")
_CLIPS = {"hard_sigmoid": (Scale(1 / 6), Shift(0.5), Clip(0, 1)), "hard_tanh": (Clip(-1, 1),)}
# The tensors that each kind of module may have. A pickled module also gives its epsilon.
_KINDS = {
    "dense": {"weight", "bias"},
    "batch_norm": {"weight", "bias", "running_mean", "running_var", "num_batches_tracked", "batch_norm_eps"},
    "layer_norm": {"weight", "bias", "layer_norm_eps"},
    "rms_norm": {"weight", "rms_norm_eps"},
    "prelu": {"weight"},
}
_NEEDED = {"dense": {"weight"}, "prelu": {"weight"}, "batch_norm": {"running_mean", "running_var"}}
_UNUSED = "unused"


class Listed(NamedTuple):
    network: Network
    used: list[str]
    """The names of the tensors in it."""


class _Item(NamedTuple):
    """One entry of the list: ``NAME[:KIND][:EPSILON]``."""

    text: str
    prefix: str | None
    """None for one with no tensors, such as an activation."""
    kind: str = ""
    epsilon: float | None = None


def from_tensors(tensors: Mapping[str, ArrayLike], layers: str | Sequence[str]) -> Network:
    """Build a network from a state dict. ``layers`` lists what ``forward`` does, as ``--layers`` does."""
    named = {str(name): as_floats(values, f"The tensor {name}") for name, values in tensors.items()}
    return listed_network(named, [""], layers).network


@np.errstate(all="ignore")
def listed_network(named: Mapping[str, Array], keys: Sequence[str], layers: str | Sequence[str]) -> Listed:
    """The names in ``layers`` may leave out any of the prefixes in ``keys``."""
    modules, texts = modules_of(named), items(layers)
    limits.OPERATIONS.check(len(texts), option("layers"))
    listed = [_item(text, modules, keys, named) for text in texts]
    prefixes = [each.prefix for each in listed if each.prefix is not None and each.kind != _UNUSED]
    if not (matrices := [modules[prefix]["weight"] for prefix in prefixes if is_dense(modules[prefix])]):
        raise UsageError(f"{option('layers')} names no dense layer. It has {_layer_names(modules)}.")
    dtype = FLOAT64 if any(matrix.dtype == FLOAT64 for matrix in matrices) else FLOAT32
    links, widths = list[Link](), [matrices[0].shape[1]]
    for item in listed:
        if item.kind != _UNUSED:
            module = {} if item.prefix is None else modules[item.prefix]
            links += _links(item, module, widths[-1], dtype)
            widths.append(len(module["weight"]) if is_dense(module) else widths[-1])
    if dropped := dropped_within(modules, [each.prefix for each in listed if each.prefix is not None], widths):
        raise UsageError(
            f"{option('layers')} leaves out {listing(dropped)}, which may lie between its layers. List each where "
            f"forward calls it or, if it never does, as {dropped[0]:.80}:{_UNUSED}."
        )
    used = [f"{prefix}.{role}".removeprefix(".") for prefix in prefixes for role in modules[prefix]]
    return Listed(Network.from_operations(as_operations(tidied(links, fold=True), dtype)), used)


def _layer_names(modules: Mapping[str, Module]) -> str:
    return listing((name for name, module in modules.items() if is_dense(module) or fits(module)), 20) or "none"


def _item(text: str, modules: Mapping[str, Module], keys: Sequence[str], named: Mapping[str, Array]) -> _Item:
    name, *settings = (part.strip() for part in text.split(":"))
    spellings = list(dict.fromkeys([*(f"{key.rstrip('./')}.{name}" for key in keys if key), name]))
    refuse_reparametrised(each for each in named if each.startswith(tuple(f"{prefix}." for prefix in spellings)))
    found = [prefix for prefix in spellings if prefix in modules and (prefix or len(modules) == 1)]
    if len(found) > 1:
        raise UsageError(f"{excerpt(name)} in {option('layers')} could be {' or '.join(found)}. Give its whole name.")
    if not found and name.lower() not in ("layer_norm", "rms_norm"):
        try:
            return _Item(text, None, name.lower() if name.lower() in (*_NO_EFFECT, *_CLIPS) else Activation(text))
        except FlatnetError:
            if name.lower() in ACTIVATIONS:
                raise
            raise UsageError(
                f"{excerpt(text)} in {option('layers')} is neither an activation nor one of its layers, which are "
                f"{_layer_names(modules)}. For anything else that forward does, use flatnet_torch.from_module."
            ) from None
    kind = name.lower() if not found else kind_of(modules[found[0]])
    if settings and settings[0].lower() in (*_KINDS, _UNUSED):
        kind = settings.pop(0).lower()
    try:
        if len(settings) > kind.endswith("_norm"):
            raise ValueError("Only a normalisation has an epsilon.")
        return _Item(text, found[0] if found else None, kind, *map(float, settings))
    except ValueError:
        raise UsageError(
            f"{excerpt(text)} in {option('layers')} is not NAME, NAME:EPSILON or NAME:KIND, like bn1:1e-3 or a:prelu."
        ) from None


def _links(item: _Item, module: Module, width: int, dtype: DType) -> Iterator[Link]:
    if isinstance(item.kind, Activation):
        yield from [item.kind] if item.kind != "identity" else []
    elif item.kind in _CLIPS:
        yield from (type(step)(*(np.full(width, each) for each in step.operands)) for step in _CLIPS[item.kind])
    elif item.kind not in _NO_EFFECT:
        _check(item, module, width)
        yield from _weighted(item, module, width, dtype)


def _check(item: _Item, module: Module, width: int) -> None:
    name = f"{item.prefix:.80}" if item.prefix else item.text
    if "weight" in module and module["weight"].ndim > 2:
        raise UnsupportedError(f"{name} has weights of shape {module['weight'].shape}, so it is no dense layer.")
    if not item.kind and fits(module):
        raise UsageError(
            f"{name} has one vector of weights and no bias, as several kinds of layer do. "
            f"List it as {item.text}:prelu, {item.text}:rms_norm or {item.text}:layer_norm."
        )
    if not _NEEDED.get(item.kind, set()) <= module.keys() <= _KINDS.get(item.kind, set()):
        raise UnsupportedError(
            f"{name} has {listing(module)}, which are not those of a Linear, BatchNorm1d, LayerNorm, "
            "RMSNorm or PReLU as listed. Read the live module with flatnet_torch.from_module."
        )
    for role, array in module.items():
        wanted: list[tuple[int, ...]] = [(width,), (1,)] if item.kind == "prelu" else [(width,)]
        if item.kind == "dense":
            outputs = module["weight"].shape[:1]
            wanted = [(*outputs, width)] if role == "weight" else [outputs]
        if array.shape not in ([()] if role.endswith(("_eps", "_tracked")) else wanted):
            raise ModelError(
                f"{name}.{role} has the shape {array.shape}, but what comes before it in {option('layers')} gives "
                f"{width} values. List the layers in the order in which forward calls them."
            )


def _weighted(item: _Item, module: Module, width: int, dtype: DType) -> Iterator[Link]:
    if item.kind == "dense":
        yield Product(module["weight"], module.get("bias"))
        return
    if item.kind == "prelu":
        slopes = module["weight"]
        yield PRelu(slopes) if slopes.size > 1 else Activation(f"leaky_relu:{float(slopes.item())!r}")
        return
    usual = float(np.finfo(dtype).eps) if item.kind == "rms_norm" else _EPSILON
    recorded = np.nan_to_num(module.get(f"{item.kind}_eps", np.nan), nan=usual)  # RMSNorm may leave it to the dtype.
    epsilon = float(recorded if item.epsilon is None else item.epsilon)
    normalize = Normalize(item.kind.replace("batch", "layer"), epsilon)  # It checks the epsilon.
    if item.kind == "batch_norm":
        yield Shift(-module["running_mean"])
        yield Scale(module.get("weight", 1) / np.sqrt(module["running_var"].astype(FLOAT64) + normalize.epsilon))
    else:
        yield normalize
        yield from [Scale(module["weight"])] if "weight" in module else []
    yield from [Shift(module["bias"])] if "bias" in module else []
