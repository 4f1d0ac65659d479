"""The weights of a whole model in an .h5 file. Each of the outermost model's layers has a group, which lists them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import flatnet
from flatnet_keras.config import MODELS, KerasLayer, Position
from flatnet_keras.models import layers_of
from flatnet_keras.weights import ByName, Lazy, in_order, roles_of, split_path

_TRAINED = ("kernel", "bias", "lora_kernel_a", "lora_kernel_b", "gamma", "beta", "scale", "alpha")


class LegacyWeights:
    def __init__(self, config: Any, groups: dict[str, dict[str, Lazy]]) -> None:
        self._config, self._groups = config, groups

    def __call__(self, layer: KerasLayer) -> dict[str, Lazy]:
        if len(layer.path) > 1:
            return self._nested[layer.path[0]](layer)
        group, roles = self._groups.get(layer.path[0].name, {}), roles_of(layer)
        arrays = in_order(list(group.values()), layer, roles)
        # Frozen weights come last, as LoRA's kernel does, so names are the better guide where the file has Keras's.
        named = {split_path(name)[1]: array for name, array in group.items()}
        return named if named.keys() == arrays.keys() else arrays

    @cached_property
    def _nested(self) -> dict[Position, _Nested]:
        models = [layer for layer in layers_of(KerasLayer.of(self._config)) if layer.kind in MODELS]
        return {model.path[0]: _Nested(model, self._groups.get(model.path[0].name, {})) for model in models}


class _Nested:
    """A nested model's group has the weights of all its layers: first those that are trained, and then the rest.

    Keras loads them by position, so their names may lack the layer's, or have one that it no longer has. But the
    config does not record every way to freeze a weight, so names are used wherever they are complete.
    """

    def __init__(self, model: KerasLayer, group: Mapping[str, Lazy]) -> None:
        self._model, self._group, self._by_name = model, group, ByName(group)
        self._layers = list(_leaves(model))
        self._unnamed_roles = {role for each in self._layers if not self._by_name.find(each) for role in roles_of(each)}

    def __call__(self, layer: KerasLayer) -> dict[str, Lazy]:
        if self._unnamed_roles.isdisjoint(roles_of(layer)):
            return self._by_name(layer)
        return self._by_position[layer.path]

    @cached_property
    def _by_position(self) -> dict[tuple[Position, ...], dict[str, Lazy]]:
        wanted = [(layer, role) for layer in self._layers for role in roles_of(layer)]
        wanted.sort(key=lambda pair: not _is_trained(*pair))
        if [role for _, role in wanted] != [split_path(name)[1] for name in self._group]:
            raise flatnet.ModelError(
                f"The weights of its {self._model.title} have neither the names nor the order of its layers. "
                'It may have a layer that flatnet does not read. If not, save it with model.save("model.keras").'
            )
        found: dict[tuple[Position, ...], dict[str, Lazy]] = defaultdict(dict)
        for (layer, role), array in zip(wanted, self._group.values(), strict=True):
            found[layer.path][role] = array
        return found


def _leaves(model: KerasLayer) -> Iterator[KerasLayer]:
    for layer in layers_of(model):
        yield from _leaves(layer) if layer.kind in MODELS else [layer]


def _is_trained(layer: KerasLayer, role: str) -> bool:
    is_adapted = role == "kernel" and layer.fields.get("lora_rank")
    return role in _TRAINED and bool(layer.fields.get("trainable", True)) and not is_adapted
