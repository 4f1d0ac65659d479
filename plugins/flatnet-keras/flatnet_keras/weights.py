"""Find a layer's weights. Each kind of file keeps them in its own way."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_keras.config import KerasLayer

type Lazy = Callable[[], NDArray[Any]]
"""An array that is read only if it is needed. A file may also hold an optimiser's."""
type Weights = Callable[[KerasLayer], dict[str, Lazy]]
"""Return a layer's weights under their roles."""

# What the group of a model's layers is called. Keras 2.12 and 2.13 use the second name.
CONTAINERS = ("layers", "_layer_checkpoint_dependencies")


def roles_of(layer: KerasLayer, *, is_merged: bool = False) -> list[str]:
    """Return Keras's names for a layer's weights, in Keras's order. Some files merge LoRA's into the kernel."""
    fields = layer.fields
    learned = [role for role, field in (("gamma", "scale"), ("beta", "center")) if fields.get(field, True)]
    match layer.kind:
        case "Dense":
            lora = ["lora_kernel_a", "lora_kernel_b"] if fields.get("lora_rank") and not is_merged else []
            return ["kernel", *(["bias"] if fields.get("use_bias", True) else []), *lora]
        case "BatchNormalization":
            for_training = ["moving_stddev", "renorm_mean", "renorm_stddev"] if fields.get("renorm") else []
            return [*learned, "moving_mean", "moving_variance", *for_training]
        case "LayerNormalization":
            return learned
        case "Normalization":
            return ["mean", "variance", "count"] if fields.get("mean") is None else []
        case "RMSNormalization":
            return ["scale"]
        case "PReLU":
            return ["alpha"]
    return []


def in_order(arrays: Sequence[Lazy], layer: KerasLayer, roles: Sequence[str]) -> dict[str, Lazy]:
    if len(arrays) != len(roles):
        raise flatnet.ModelError(
            f"Its {layer.title} should have {len(roles)} arrays of weights ({', '.join(roles)}), but has {len(arrays)}."
        )
    return dict(zip(roles, arrays, strict=True))


def split_path(name: str) -> tuple[tuple[str, ...], str]:
    """Turn ``model/dense/kernel:0`` into its scope and its role."""
    *scope, role = name.removesuffix(":0").split("/")
    return tuple(scope), role


class ByName:
    """Weights with names such as ``model/dense/kernel:0``: those of TF.js, and of a nested model in an .h5 file."""

    def __init__(self, named: Mapping[str, Lazy]) -> None:
        self._scopes: dict[str, dict[tuple[str, ...], dict[str, Lazy]]] = defaultdict(dict)
        for name, array in named.items():
            scope, role = split_path(name)
            self._scopes[scope[-1] if scope else ""].setdefault(scope, {})[role] = array

    def find(self, layer: KerasLayer) -> dict[str, Lazy]:
        """Return whatever weights have the layer's name."""
        scopes, names = self._scopes[layer.path[-1].name], tuple(place.name for place in layer.path)
        if len(scopes) > 1:  # Layers in different models may have one name.
            scopes = {scope: arrays for scope, arrays in scopes.items() if scope[-len(names) :] == names}
        return next(iter(scopes.values())) if len(scopes) == 1 else {}

    def __call__(self, layer: KerasLayer) -> dict[str, Lazy]:
        arrays, roles = self.find(layer), roles_of(layer)
        if arrays.keys() != set(roles):
            raise flatnet.ModelError(
                f"Its {layer.title} should have the weights {', '.join(roles)}, but has {', '.join(arrays) or 'none'}."
            )
        return arrays


class ByTurn:
    """The weights of a .keras file. A model's second Dense layer is ``layers/dense_1``, whatever its own name."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self._tree = tree

    def __call__(self, layer: KerasLayer) -> dict[str, Lazy]:
        group = self._tree
        for place in layer.path:
            siblings: dict[str, Any] = next((group[name] for name in CONTAINERS if name in group), {})
            if "layers" in group:
                refuse_gaps(siblings)
            alike = sorted((name for name in siblings if split_name(name)[0] == place.kind.lower()), key=split_name)
            if len(alike) != place.of:
                raise flatnet.ModelError(
                    f"Its config has {place.of} of {place.kind:.60} in one model, but its weights have {len(alike)}."
                )
            group = siblings[alike[place.turn]]
        return in_order(by_number(group.get("vars", {})), layer, roles_of(layer, is_merged=True))


def refuse_gaps(layers: Collection[str]) -> None:
    """A Sequential may list one layer object twice. Keras counts it twice but saves it once, which skips a number."""
    numbered = set(map(split_name, layers))
    for name in layers:
        kind, number = split_name(name)
        if number and (kind, number - 1) not in numbered:
            raise flatnet.UnsupportedError(
                f"Its weights skip the layer before {name!r:.80}. That happens when a Sequential lists one layer "
                "twice, and the file does not say which. Build it as a functional model, and save that whole."
            )


def by_number(variables: Mapping[str, Lazy]) -> list[Lazy]:
    """List a group ``vars``, whose arrays are called 0, 1 and so on."""
    return [variables[number] for number in sorted(variables, key=int)]


def split_name(name: str) -> tuple[str, int]:
    """Turn ``p_re_lu_2`` into its class in lower case and its number."""
    number = re.search(r"_([0-9]{1,9})$", name)
    return name[: number.start() if number else None].replace("_", "").lower(), int(number[1]) if number else 0
