"""Pair named weight and bias tensors into layers, and chain them. Any tensor that would be left over is refused."""

import re
from collections.abc import Mapping
from itertools import chain

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.importing.arrays import rsl_rl
from flatnet.importing.arrays.leftovers import scaler_advice, shortest_keys
from flatnet.importing.arrays.likely_layers import layers_advice
from flatnet.importing.arrays.ordering import (
    NamedLayer,
    UnsettledError,
    chains,
    complete_chains,
    in_order,
    is_for_training,
    sizes_of,
)
from flatnet.importing.arrays.roles import dropped_within, is_reparametrised, modules_of, refuse_reparametrised
from flatnet.interfaces.format import Arrays
from flatnet.network.sizes import Sizes

_ROLE = re.compile(r"(?P<layer>.*?)[./_]?(?P<role>weight|kernel|bias)(?::0)?", re.IGNORECASE | re.DOTALL)


def has_layer_names(named: Mapping[str, Array]) -> bool:
    return any(
        array.ndim > 1 and (_role(name)[1] in ("weight", "kernel") or is_reparametrised(name))
        for name, array in named.items()
    )


def chain_layers(arrays: Arrays, groups: list[Mapping[str, Array]], sizes: Sizes | None) -> list[NamedLayer]:
    """Chain each group of tensors, then the groups one after another."""
    layers: list[NamedLayer] = []
    aside = rsl_rl.beside_the_layers(arrays.named)
    for group in groups:
        refuse_reparametrised(group)
        rsl_rl.refuse_squashing(group)
        paired, others = _paired({name: array for name, array in group.items() if name not in aside})
        if others:
            fault = f"These tensors are not part of a dense chain: {listing(others)}."
            raise UnsupportedError(f"{fault} {_list_advice(paired, others) or _key_advice(arrays, paired, others)}")
        try:
            layers += in_order(paired, sizes if len(groups) == 1 else None)
        except UnsettledError as error:
            advice = _key_advice(arrays, paired, others)
            raise ModelError(f"The layers {_listed(paired)} {error}. {advice}") from None
    if not chains(layers):
        raise ModelError(f"The layers {_listed(layers)} do not chain in this order, which {option('key')} gave.")
    modules = modules_of(arrays.named)
    if dropped := dropped_within(modules, (layer.name for layer in layers), sizes_of(layers)):
        tensors = {f"{name}.{role}": array for name in dropped for role, array in modules[name].items()}
        raise UsageError(
            f"{option('key')} leaves out {listing(dropped)}, which may lie between its layers. "
            f"{layers_advice(layers, tensors)} List one that forward never calls as {dropped[0]:.80}:unused."
        )
    return layers


def _list_advice(layers: list[NamedLayer], others: Mapping[str, Array]) -> str:
    try:
        return layers_advice(in_order(layers, None), others) if layers else ""
    except UnsettledError:
        return ""


def _role(name: str) -> tuple[str, str]:
    match = _ROLE.fullmatch(name)
    return (match["layer"], match["role"].lower()) if match else (name, "")


def _paired(named: Mapping[str, Array]) -> tuple[list[NamedLayer], dict[str, Array]]:
    """Return the dense layers, and the tensors that belong to none."""
    roles = {_role(name): name for name in named}
    layers = []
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
            tensors = (name, bias_name) if bias_name else (name,)
            layers.append(NamedLayer(layer, weights, biases.ravel(), role == "kernel", tensors))
    used = {name for layer in layers for name in layer.tensors}
    return layers, {name: array for name, array in named.items() if name not in used}


def _listed(layers: list[NamedLayer]) -> str:
    return listing((f"{layer.name} ({layer.inputs} to {layer.outputs})" for layer in layers), 12)


def _key_advice(arrays: Arrays, layers: list[NamedLayer], others: Mapping[str, Array]) -> str:
    """Suggest only keys that give a whole network: no layer could come before or after it, or lie within it.

    If any network is in doubt, suggest none, since it may be the one that the user wants.
    """
    networks = complete_chains(layers)
    choices, doubts, scalers = [], [], []
    for segments in [each for each in networks if not is_for_training(chain(*each))] or networks:
        chained = list(chain(*segments))
        choices.append(option("key", ",".join(key for segment in segments for key in _keys(segment, arrays))))
        scalers.append(scaler_advice(others, sizes_of(chained)))
        if acting := [name for name, array in others.items() if _may_act_within(name, array, chained)]:
            doubts.append(f"{listing(acting, 4)} may act on the network {_listed(chained)}.")
    advice = f"List with {option('key')} the layers, or the prefixes, of one network in the order in which they run."
    if choices and not doubts:
        advice = f"Give {' or '.join(choices[:8])} to read one whole network."
    elif others:
        advice = f"If they take part in the network, as BatchNorm's do, give {option('layers')}. Otherwise: {advice}"
    which = doubts[:1] if len(networks) > 1 else []
    return " ".join([*which, advice, *filter(None, dict.fromkeys(scalers))])


def _may_act_within(name: str, array: Array, layers: list[NamedLayer]) -> bool:
    """Whether a tensor could be a normalisation or a convolution on this chain's path."""
    if (array.ndim > 2 and _role(name)[1]) or name.endswith("_norm_eps"):
        return True
    if _role(name)[1] and array.size in (1, layers[0].inputs, layers[-1].outputs):
        return True
    is_optimiser_state = "optim" in name.lower()
    return not is_optimiser_state and array.ndim == 1 and any(array.size == layer.outputs for layer in layers[:-1])


def _keys(segment: list[NamedLayer], arrays: Arrays) -> list[str]:
    """One prefix for the segment, if there is one that takes in nothing else; otherwise a key for each layer."""

    def covering(layers: list[NamedLayer]) -> list[str]:
        names = [name for layer in layers for name in layer.tensors]
        return shortest_keys(names, arrays.named.keys() - set(names))

    whole = covering(segment)
    return whole if len(whole) == 1 else [layer.name for layer in segment]
