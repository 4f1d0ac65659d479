"""Find the installed plugins. One that is broken is reported, and takes nothing else down."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import pluggy

from flatnet.base.errors import PluginError, describe, unknown_name
from flatnet.base.wording import excerpt
from flatnet.registry import hooks
from flatnet.registry.extension import Extension

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

DISABLE_VARIABLE = "FLATNET_DISABLE_PLUGINS"
OWN_DISTRIBUTION = "flatnet-mlp"


@dataclass(frozen=True)
class Entry[Item: Extension]:
    item: Item
    owner: str


@dataclass
class Catalogue[Item: Extension]:
    """The backends, the formats or the layouts, by name."""

    kind: str
    problems: list[str]
    entries: list[Entry[Item]] = field(default_factory=list)
    _claims: dict[str, list[Entry[Item]]] = field(default_factory=dict)

    def check(self, item: Any) -> None:
        is_of_kind = isinstance(item, Extension) and item.offered_as == self.kind
        if not is_of_kind or not isinstance(getattr(item, "name", None), str):
            raise PluginError(f"It offers {excerpt(item, 80)}, which is not a named {self.kind.title()} instance.")
        item.check_declarations()

    def add(self, item: Item, owner: str) -> None:
        self.entries.append(Entry(item, owner))
        for name in (item.name, *getattr(item, "aliases", ())):
            claims = self._claims.setdefault(name.lower(), [])
            claims.append(self.entries[-1])
            if len(claims) > 1:
                self.problems.append(self._clash(name.lower()))

    def get(self, name: str) -> Item:
        claims = self._claims.get(str(name).strip().lower())
        if not claims:
            error = unknown_name(self.kind, name, self._claims)
            raise type(error)("\n".join([str(error), *self.problems]))
        if len(claims) > 1:
            raise PluginError(self._clash(name.strip().lower()))
        return claims[0].item

    def __iter__(self) -> Iterator[Item]:
        return iter(self._uncontested)

    @cached_property
    def _uncontested(self) -> list[Item]:
        """Where a name is claimed twice, only a built-in still serves calls that do not ask for it by name."""
        return [
            entry.item
            for entry in self.entries
            if entry.owner == OWN_DISTRIBUTION or len(self._claims[entry.item.name.lower()]) == 1
        ]

    def _clash(self, name: str) -> str:
        owners = " and ".join(entry.owner for entry in self._claims[name])
        return (
            f"The {self.kind} {name} is registered by both {owners}. Uninstall one, or name it in {DISABLE_VARIABLE}."
        )


class Registry:
    """Everything that the installed plugins offer, the built-in ones first."""

    def __init__(self) -> None:
        from importlib.metadata import entry_points

        self.problems: list[str] = []
        self.disabled: list[str] = []
        self.catalogues = {kind: Catalogue[Any](kind, self.problems) for kind in ("backend", "format", "layout")}
        unwanted = {_normalised(name) for name in re.split(r"[,\s]+", os.environ.get(DISABLE_VARIABLE, ""))}
        found = [(point.dist.name if point.dist else point.name, point) for point in entry_points(group="flatnet")]
        for owner, point in sorted(found, key=lambda pair: (pair[0] != OWN_DISTRIBUTION, pair[0])):
            if {_normalised(owner), _normalised(point.name)} & unwanted:
                self.disabled.append(owner)
                continue
            try:
                self._load(point, owner)
            except (Exception, SystemExit) as error:
                self.problems.append(f"The plugin {owner} could not be loaded. {describe(error)}")

    def _load(self, point: EntryPoint, owner: str) -> None:
        # A manager for each plugin tells whose items, and whose faults, are whose.
        manager = pluggy.PluginManager("flatnet")
        manager.add_hookspecs(hooks)
        manager.register(point.load(), owner)
        manager.check_pending()
        catalogues = self.catalogues.values()
        callers = [getattr(manager.hook, f"flatnet_{catalogue.kind}s") for catalogue in catalogues]
        if not any(caller.get_hookimpls() for caller in callers):
            raise PluginError("It implements no hook. Is @flatnet.hookimpl missing?")
        offers = [
            (catalogue, item)
            for catalogue, caller in zip(catalogues, callers, strict=True)
            for items in caller()
            for item in items
        ]
        for catalogue, item in offers:
            catalogue.check(item)
        for catalogue, item in offers:
            catalogue.add(item, owner)


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


@cache
def registry() -> Registry:
    return Registry()


def installed[Item: Extension](kind: type[Item]) -> Catalogue[Item]:
    """Return every `Backend`, every `Format` or every `Layout`."""
    return registry().catalogues[kind.offered_as]
