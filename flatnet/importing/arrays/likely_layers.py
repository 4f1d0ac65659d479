"""Suggest a ``--layers`` for a state dict that has normalisations."""

import re
from collections.abc import Iterator, Mapping

from flatnet.base.arrays import Array
from flatnet.base.option_names import option
from flatnet.importing.arrays.ordering import NamedLayer, numbers_in
from flatnet.importing.arrays.roles import Module, fits, kind_of, modules_of


def layers_advice(layers: list[NamedLayer], others: Mapping[str, Array]) -> str:
    """``layers`` are in order. Say nothing unless they are PyTorch's, and some ``others`` fit between them."""
    if any(layer.by_input for layer in layers):
        return ""
    modules, gaps = modules_of(others), [list[str]() for _ in range(len(layers) + 1)]
    for name in sorted(modules, key=numbers_in):
        if (gap := _likely_gap(name, modules[name], layers, gaps)) is not None:
            gaps[gap].append(name)
    if not any(gaps):
        return ""
    listed = [_entry(name, modules[name]) for name in gaps[0]]
    for layer, after in zip(layers, gaps[1:], strict=True):
        entries = [_entry(name, modules[name]) for name in after]
        if layer is not layers[-1] and not any(entry.endswith(":prelu") for entry in entries):
            # In a Sequential, a gap in the numbers shows that the activation comes first.
            entries.insert(0 if after and _distance(layer.name, after[0]) > 1 else len(entries), "relu")
        listed += [layer.name, *entries]
    return (
        f"A state dict does not record what forward does, so list it, perhaps as {option('layers', ','.join(listed))}. "
        "That is a guess: check the order and the activations against your code, and end with any output activation. "
        "For anything else that forward does, such as a skip connection, use flatnet_torch.from_module."
    )


def _likely_gap(name: str, module: Module, layers: list[NamedLayer], taken: list[list[str]]) -> int | None:
    """Return how many layers come before a module."""
    widths = [layers[0].inputs, *(layer.outputs for layer in layers)]
    possible = [gap for gap, width in enumerate(widths) if fits(module, width)]
    return next((gap for gap in _guesses(name, layers, taken) if gap in possible), None)


def _guesses(name: str, layers: list[NamedLayer], taken: list[list[str]]) -> Iterator[int]:
    if siblings := [place for place, layer in enumerate(layers) if _distance(layer.name, name)]:
        earlier = [place for place in siblings if _distance(layers[place].name, name) > 0]
        yield earlier[-1] + 1 if earlier else siblings[0]
    for place, layer in enumerate(layers):  # bn2 goes with fc2: after it, if it fits there.
        if numbers_in(name) and numbers_in(layer.name) == numbers_in(name):
            yield from (place + 1, place)
    gaps = [*range(1, len(layers) + 1), 0]
    yield from sorted(gaps, key=lambda gap: len(taken[gap]))


def _entry(name: str, module: Module) -> str:
    """A lone vector gets no kind unless it is plainly a PReLU's, so that the user must say which it is."""
    is_prelu = not kind_of(module) and (module["weight"].size == 1 or re.search("relu|act", name, re.IGNORECASE))
    return f"{name}:prelu" if is_prelu else name


def _distance(first: str, second: str) -> int:
    """How far one module of a Sequential is after another. For any others, 0."""
    (parent, _, before), (other_parent, _, after) = first.rpartition("."), second.rpartition(".")
    are_siblings = parent == other_parent and before.isdecimal() and after.isdecimal()
    return int(after[:18]) - int(before[:18]) if are_siblings else 0
