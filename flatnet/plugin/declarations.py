"""A backend or a format is given only what it declared, so that flatnet can grow without its computing the wrong thing."""

from collections.abc import Collection, Iterable

from flatnet.core.activations import ACTIVATIONS, FIRST_ACTIVATIONS


def declared_activations(declared: Collection[str]) -> Collection[str]:
    """`ACTIVATIONS` grows with flatnet, so a plugin that points to it has vouched only for those it began with."""
    return FIRST_ACTIVATIONS if declared is ACTIVATIONS else declared


def first_undeclared(used: Iterable[str], declared: Collection[str]) -> str | None:
    return next((name for name in used if name not in declared), None)
