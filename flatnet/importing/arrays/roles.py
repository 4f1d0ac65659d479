"""What the tensors of a state dict are for, as far as their names show."""

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile

from flatnet.base.arrays import Array
from flatnet.base.errors import UnsupportedError

type Module = dict[str, Array]
"""The tensors that share a prefix, under the last part of their names."""

_REPARAMETRISED = re.compile(r"(.*?)\.?(?:weight_(?:g|v|orig)|parametrizations\.weight\.original[01]?)", re.DOTALL)


def modules_of(named: Mapping[str, Array]) -> dict[str, Module]:
    modules: dict[str, Module] = {}
    for name, array in named.items():
        prefix, _, role = name.rpartition(".")
        modules.setdefault(prefix, {})[role] = array
    return modules


def is_dense(module: Module) -> bool:
    return "weight" in module and module["weight"].ndim == 2


def kind_of(module: Module) -> str:
    """Empty for a lone vector of weights, which PReLU and RMSNorm both have."""
    if recorded := next((role for role in module if role.endswith("_norm_eps")), None):  # From a pickled module.
        return recorded.removesuffix("_eps")
    if "running_mean" in module:
        return "batch_norm"
    return "dense" if is_dense(module) else "layer_norm" if "bias" in module else ""


def fits(module: Module, width: int | None = None) -> bool:
    """Whether it is a normalisation or a PReLU, and one that could act on this many features."""
    vector = module.get("running_mean", module.get("weight"))
    if vector is None:
        return any(role.endswith("_norm_eps") for role in module)
    return vector.ndim == 1 and (width in (None, vector.size) or (vector.size == 1 and len(module) == 1))


def is_reparametrised(name: str) -> bool:
    return _REPARAMETRISED.fullmatch(name) is not None


def refuse_reparametrised(names: Iterable[str]) -> None:
    if found := next(filter(None, map(_REPARAMETRISED.fullmatch, names)), None):
        raise UnsupportedError(
            f"The weights of {found[1] or 'its layer':.80} are computed from other tensors, as by weight_norm, "
            "spectral_norm or pruning. Read the live module with flatnet_torch.from_module, or make them plain weights "
            "before you save, as torch.nn.utils.parametrize.remove_parametrizations does."
        )


def dropped_within(modules: Mapping[str, Module], used: Iterable[str], sizes: Iterable[int]) -> list[str]:
    """List the normalisations that were left out, but fit the network and are named no nearer to another one."""
    taken, widths = set(used), set(sizes)
    left = {name: module for name, module in modules.items() if name not in taken}
    other_layers = [name for name, module in left.items() if "weight" in module and module["weight"].ndim > 1]
    return [
        name
        for name, module in left.items()
        if any(fits(module, width) for width in widths) and _nearness(name, taken) >= _nearness(name, other_layers)
    ]


def _nearness(name: str, others: Iterable[str]) -> int:
    """The most words that a name begins with in common with one of the others."""
    own = re.split("[._/]", name)
    pairs = (zip(own, re.split("[._/]", other), strict=False) for other in others)
    return max((len(list(takewhile(lambda pair: pair[0] == pair[1], each))) for each in pairs), default=0)
