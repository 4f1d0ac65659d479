"""A file of weights alone. It does not record the activations, so flatnet asks the user for them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import flatnet
from flatnet_keras.hdf5 import Hdf5, texts
from flatnet_keras.weights import CONTAINERS, Lazy, by_number, refuse_gaps, split_name

# Layers with no weights that the user's activations can stand for, or that do nothing in inference.
_HARMLESS = {"activation", "relu", "leakyrelu", "elu", "softmax", "inputlayer", "flatten", "identity"}
_HARMLESS |= {"dropout", "alphadropout", "gaussiandropout", "gaussiannoise", "activityregularization"}
# Often a file records only a layer's name. Unless the user chose one, these show a layer that changes the numbers.
_TELLING = {"add", "subtract", "multiply", "average", "maximum", "minimum", "dot", "concatenate", "lambda"}
_TELLING |= {"rescaling", "normalization", "layernormalization", "unitnormalization", "permute"}
_TRAINING = ("optimizer", "metrics")


def legacy_layers(store: Hdf5, prefix: str) -> dict[str, dict[str, Lazy]]:
    """Return each layer's weights by name, both in the model's order."""
    layers = {}
    for name in texts(store.attributes(prefix.rstrip("/"))["layer_names"]):
        weights = texts(store.attributes(prefix + name)["weight_names"])
        layers[name] = {weight: store.lazy(f"{prefix}{name}/{weight}") for weight in weights}
    return layers


def bare_weights(store: Hdf5, path: Path) -> flatnet.Arrays:
    tree = {name: part for name, part in store.tree().items() if name not in _TRAINING}
    if tree.get("vars") or tree.get("top_level_model_weights"):
        raise _refusal("a weight of the model's own, outside any layer")
    if "layer_names" in store.attributes():
        layers = dict(_named_layers(legacy_layers(store, "")))
    else:
        _refuse_shard(tree, path)
        _refuse_telling(store.recorded_names())
        layers = dict(_numbered_layers(tree, ""))
    if not layers:
        raise flatnet.ModelError("It is an HDF5 file, but holds neither a Keras model nor a model's weights.")
    named: dict[str, Any] = {}
    for name, weights in layers.items():
        arrays = [read() for read in weights]
        ranks = [array.ndim for array in arrays]
        if ranks[0] == 2 and (arrays[0].dtype.kind != "f" or 0 in ranks):  # float8 keeps single scales.
            raise flatnet.UnsupportedError(
                f"Its layer {name!r:.80} is quantised: it holds scales beside its weights. "
                "Save the model as it was before quantising."
            )
        if ranks not in ([2], [2, 1]):
            raise _not_dense(name)
        named |= {f"{name}/{role}": array for role, array in zip(("kernel", "bias"), arrays, strict=False)}
    return flatnet.Arrays(named, ordered=True)


def _refuse_shard(tree: dict[str, Any], path: Path) -> None:
    """Only the first shard has the model's own ``vars``, and only its name or the index show that it is not all."""
    stem, is_first, _ = path.name.rpartition("_00000.weights.h5")
    index = path.with_name(f"{stem}.weights.json")
    is_only_shard = index.is_file() and f"{stem}_00001".encode() not in index.read_bytes()
    if (is_first and not is_only_shard) or ("layers" in tree and "vars" not in tree):
        raise one_shard()


def one_shard() -> flatnet.UnsupportedError:
    return flatnet.UnsupportedError(
        "It is one shard of a model's weights, or their index, and so lacks some of them. "
        'Save the whole model, with model.save("model.keras"), or its weights without max_shard_size.'
    )


def _named_layers(layers: dict[str, dict[str, Lazy]]) -> Iterator[tuple[str, list[Lazy]]]:
    """The file lists the layers in the order they run. Numbers say so to flatnet, where their names might not."""
    _refuse_telling(name for name, weights in layers.items() if not weights)
    scopes: dict[tuple[str, str], list[Lazy]] = {}  # A nested model lists the weights of all its layers.
    for name, weights in layers.items():
        for path, array in weights.items():
            scope, _, role = path.removesuffix(":0").rpartition("/")
            if role not in ("kernel", "bias"):
                raise _not_dense(name)
            scopes.setdefault((name, scope), []).append(array)
    for name, count in Counter(name for name, _ in scopes).items():
        if count > 1:
            raise _refusal(f"the nested model {name!r:.80}, whose layers are not recorded")
    for number, arrays in enumerate(scopes.values(), 1):
        yield f"layer_{number}", arrays


def _refuse_telling(names: Iterable[str]) -> None:
    for name in names:
        if split_name(name)[0] in _TELLING or name.startswith("tf."):
            raise _not_dense(name)


def _numbered_layers(group: dict[str, Any], path: str) -> Iterator[tuple[str, list[Lazy]]]:
    """Within ``layers``, each is named for its class. Elsewhere, it is named for a subclassed model's attribute."""
    for name, part in group.items():
        if name == "layers" and group.keys() <= {"layers", "vars"}:  # Otherwise attributes hold the missing ones.
            refuse_gaps(part)
        if name == "vars" or not isinstance(part, dict):
            continue
        kind, is_named_for_class = split_name(name)[0], path.rstrip("/").rpartition("/")[2] in CONTAINERS
        if is_named_for_class and kind not in {*_HARMLESS, "dense", "sequential", "functional"}:
            raise _not_dense(path + name)
        if variables := part.get("vars"):
            # Only among Keras's own names does one with no number come first.
            label = name if is_named_for_class or name[-1:].isdigit() else f"{name}_attribute"
            yield path + label, by_number(variables)
        elif is_named_for_class and kind == "dense":
            raise one_shard()
        yield from _numbered_layers(part, f"{path}{name}/")


def _not_dense(name: str) -> flatnet.UnsupportedError:
    return _refusal(f"the layer {name!r:.80}, which is not a Dense layer")


def _refusal(obstacle: str) -> flatnet.UnsupportedError:
    return flatnet.UnsupportedError(
        f"It holds weights alone, which do not say what the model computes, since it has {obstacle}. "
        'Save the whole model, with model.save("model.keras").'
    )
