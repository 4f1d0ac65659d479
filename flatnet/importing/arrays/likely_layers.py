"""Suggest a ``--layers`` for a state dict that has normalisations."""

from collections.abc import Mapping

from flatnet.base.arrays import Array
from flatnet.base.option_names import option
from flatnet.importing.arrays.ordering import NamedLayer, numbers_in
from flatnet.importing.arrays.roles import Module, modules_of, width_within


def layers_advice(layers: list[NamedLayer], others: Mapping[str, Array]) -> str:
    """``layers`` are in order. Say nothing unless they are PyTorch's, and some ``others`` fit between them."""
    modules = {name: module for name, module in modules_of(others).items() if width_within(module)}
    waiting = sorted(modules, key=numbers_in)
    if not layers or any(layer.by_input for layer in layers):
        return ""

    def taken(width: int, before: list[int] | None = None) -> list[str]:
        fitting = (name for name in waiting if width_within(modules[name]) in (width, 1))
        if (name := next((each for each in fitting if before is None or numbers_in(each) < before), None)) is None:
            return []
        waiting.remove(name)
        return [name + _kind(modules[name])]

    first = layers[0]
    listed = taken(first.inputs, numbers_in(first.name) if first.inputs == first.outputs else None)
    for layer in layers:
        after = taken(layer.outputs)
        activation = [] if layer is layers[-1] or any(each.endswith(":prelu") for each in after) else ["relu"]
        # In a Sequential, a gap in the numbers shows that the activation comes first.
        is_late = after and _gap(layer.name, after[0].partition(":")[0]) > 1
        listed += [layer.name, *activation, *after] if is_late else [layer.name, *after, *activation]
    if len(waiting) == len(modules):
        return ""
    return (
        f"A state dict does not record what forward does, so list it, perhaps as {option('layers', ','.join(listed))}. "
        "Check the order and the activations against your code, and end with any output activation. For anything "
        "else that forward does, such as a skip connection, use flatnet_torch.from_module."
    )


def _kind(module: Module) -> str:
    return "" if module.keys() & {"bias", "running_mean"} else ":rms_norm" if "eps" in module else ":prelu"


def _gap(first: str, second: str) -> int:
    """How far apart two modules of one Sequential are. For any others, 0."""
    (parent, _, before), (other_parent, _, after) = first.rpartition("."), second.rpartition(".")
    are_siblings = parent == other_parent and before.isdecimal() and after.isdecimal()
    return int(after[:18]) - int(before[:18]) if are_siblings else 0
