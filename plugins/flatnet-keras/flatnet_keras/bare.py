"""A file of weights alone. It does not record the activations, so flatnet asks the user for them."""

from collections.abc import Iterator
from typing import Any

import flatnet
from flatnet_keras.hdf5 import Hdf5, texts
from flatnet_keras.weights import CONTAINERS, Lazy, split_name

# Layers with no weights that the user's activations can stand for, or that do nothing in inference.
_HARMLESS = {"activation", "relu", "leakyrelu", "elu", "softmax", "inputlayer", "flatten", "identity"}
_HARMLESS |= {"dropout", "alphadropout", "gaussiandropout", "gaussiannoise", "activityregularization"}
# Keras 2 records only a layer's name. Unless the user chose one, these show a layer that changes the numbers.
_TELLING = {"add", "subtract", "multiply", "average", "maximum", "minimum", "dot", "concatenate", "lambda"}
_TELLING |= {"rescaling", "normalization", "layernormalization", "unitnormalization", "permute"}
_TRAINING = ("optimizer", "metrics")


def legacy_layers(store: Hdf5, group: Any) -> dict[str, dict[str, Lazy]]:
    """Return each layer's weights by name, both in the model's order."""
    layers = {name: group[name] for name in texts(group.attrs["layer_names"])}
    return {
        name: {weight: store.lazy(layer[weight]) for weight in texts(layer.attrs["weight_names"])}
        for name, layer in layers.items()
    }


def bare_weights(store: Hdf5) -> flatnet.Arrays:
    if "layer_names" in store.root.attrs:
        layers = dict(_named_layers(legacy_layers(store, store.root)))
    else:
        tree = store.tree()
        layers = dict(_numbered_layers({name: part for name, part in tree.items() if name not in _TRAINING}, ""))
    if not layers:
        raise flatnet.ModelError("It is an HDF5 file, but holds neither a Keras model nor a model's weights.")
    named: dict[str, Any] = {}
    for name, weights in layers.items():
        arrays = [read() for read in weights]
        if [array.ndim for array in arrays] not in ([2], [2, 1]):
            raise _refusal(name)
        named |= {f"{name}/{role}": array for role, array in zip(("kernel", "bias"), arrays, strict=False)}
    return flatnet.Arrays(named, ordered=True)


def _named_layers(layers: dict[str, dict[str, Lazy]]) -> Iterator[tuple[str, list[Lazy]]]:
    """The file lists the layers in the order they run. Numbers say so to flatnet, where their names might not."""
    for name, weights in layers.items():
        is_dense = all(each.removesuffix(":0").endswith(("kernel", "bias")) for each in weights) and len(weights) < 3
        if not is_dense or (not weights and (split_name(name)[0] in _TELLING or name.startswith("tf."))):
            raise _refusal(name)
    for number, weights in enumerate(filter(None, layers.values()), 1):
        yield f"layer_{number}", list(weights.values())


def _numbered_layers(group: dict[str, Any], path: str) -> Iterator[tuple[str, list[Lazy]]]:
    """Within ``layers``, each is named for its class. Elsewhere, it is named for a subclassed model's attribute."""
    for name, part in group.items():
        if name == "vars" or not isinstance(part, dict):
            continue
        kind, is_named_for_class = split_name(name)[0], path.rstrip("/").rpartition("/")[2] in CONTAINERS
        if is_named_for_class and kind not in {*_HARMLESS, "dense", "sequential", "functional"}:
            raise _refusal(path + name)
        if variables := part.get("vars"):
            yield path + name, [variables[number] for number in sorted(variables, key=int)]
        yield from _numbered_layers(part, f"{path}{name}/")


def _refusal(name: str) -> flatnet.UnsupportedError:
    return flatnet.UnsupportedError(
        f"It holds weights alone, and its layer {name!r:.80} is not a Dense layer, so they do not say what the model "
        'computes. Save the whole model, with model.save("model.keras").'
    )
