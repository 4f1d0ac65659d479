"""Chain named weight and bias tensors into layers, refusing any tensor that would be left over."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise, permutations

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.errors import ModelError, UnsupportedError
from flatnet.core.wording import listing

_ROLE = re.compile(r"(?P<layer>.*?)[./_]?(?P<role>weight|kernel|bias)(?::0)?", re.IGNORECASE | re.DOTALL)
_MOST_GROUPS = 6


@dataclass(frozen=True)
class NamedLayer:
    name: str
    weights: Array
    biases: Array
    by_input: bool
    """Whether the file holds the matrix inputs x outputs, as a Keras or Flax kernel."""


def has_layer_names(named: Mapping[str, Array]) -> bool:
    return any(_role(name)[1] in ("weight", "kernel") and array.ndim > 1 for name, array in named.items())


def chain_layers(groups: list[Mapping[str, Array]], ordered: bool) -> list[NamedLayer]:
    """Chain each group of tensors, then the groups one after another."""
    layers = [layer for group in groups for layer in _in_order(_paired(group), ordered)]
    if not _chains(layers):
        raise _unclear(layers, "do not chain in this order")
    return layers


def _role(name: str) -> tuple[str, str]:
    match = _ROLE.fullmatch(name)
    return (match["layer"], match["role"].lower()) if match else (name, "")


def _paired(named: Mapping[str, Array]) -> list[NamedLayer]:
    roles = {_role(name): name for name in named}
    layers, used = [], set()
    for (layer, role), name in roles.items():
        if role in ("weight", "kernel") and named[name].ndim == 2:
            weights = named[name].T if role == "kernel" else named[name]
            bias_name = roles.get((layer, "bias"))
            biases = named[bias_name] if bias_name else np.zeros(len(weights), weights.dtype)
            if biases.size != len(weights) or biases.size not in biases.shape:
                raise ModelError(
                    f"{name} has shape {named[name].shape}, which does not go with {bias_name} of shape "
                    f"{biases.shape}: a weight is outputs x inputs, and a kernel is inputs x outputs."
                )
            layers.append(NamedLayer(layer, weights, biases.ravel(), role == "kernel"))
            used |= {name, bias_name}
    if others := [name for name in named if name not in used]:
        stacks = {_stack(layer.name) for layer in layers} - {""}
        choices = sorted(stack for stack in stacks if not any(name.startswith(f"{stack}.") for name in others))
        advice = f" To read only a part of the file, give --key with one of: {listing(choices)}." if choices else ""
        raise UnsupportedError(f"These tensors are not part of a dense chain: {listing(others)}.{advice}")
    return layers


def _in_order(layers: list[NamedLayer], ordered: bool) -> list[NamedLayer]:
    """Numbered layers follow their numbers. Others need their shapes, or the writer's order, to place them."""
    groups: dict[str, list[NamedLayer]] = {}
    for layer in layers:
        # Keras calls its layers dense, dense_1 and so on. Elsewhere, fc may as well come after fc1 as before it.
        family = re.sub(r"_?\d+", "" if layer.by_input else "#", layer.name)
        groups.setdefault(family, []).append(layer)
    runs = [sorted(group, key=lambda layer: _natural(layer.name)) for group in groups.values()]
    if sum(len(run) > 1 for run in runs) > 1:
        raise _unclear(layers, "form several stacks")
    if ordered and _chains(as_written := list(chain(*runs))):
        return as_written
    orders = permutations(runs) if len(runs) <= _MOST_GROUPS else ()
    fitting = [order for order in (list(chain(*order)) for order in orders) if _chains(order)]
    if len(fitting) != 1:
        raise _unclear(layers, "could chain in several orders" if fitting else "do not form one chain")
    return fitting[0]


def _natural(name: str) -> list[tuple[int, str]]:
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if part.isdigit() else (0, part) for part in re.split(r"(\d+)", name)
    ]


def _chains(layers: Iterable[NamedLayer]) -> bool:
    return all(len(before.weights) == after.weights.shape[1] for before, after in pairwise(layers))


def _stack(name: str) -> str:
    return name[: max(0, name.rfind("."), name.rfind("/"))]


def _unclear(layers: list[NamedLayer], fault: str) -> ModelError:
    shapes = (f"{layer.name} ({layer.weights.shape[1]} to {len(layer.weights)})" for layer in layers)
    stacks = list(dict.fromkeys(_stack(layer.name) or layer.name for layer in layers))
    return ModelError(
        f"The layers {listing(shapes, 12)} {fault}. Choose with --key: one prefix, such as {stacks[0]}, "
        "or several prefixes or layers in order, with commas between them."
    )
