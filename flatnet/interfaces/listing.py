"""What is installed, as text for people and as JSON for programs."""

from typing import Any

from flatnet.base.wording import aligned
from flatnet.interfaces.format import Format, implements
from flatnet.registry.catalogues import Entry, Registry, registry

_SECTIONS = ("backends", "formats", "layouts")


class Plugins:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.problems = tuple(registry.problems)
        """A sentence on each plugin that could not be loaded, and on each name that two of them claim."""

    def to_json(self) -> dict[str, Any]:
        backends, formats, layouts = (catalogue.entries for catalogue in self._registry.catalogues.values())
        return {
            "backends": [_facts(entry, unavailable=entry.item.unavailable()) for entry in backends],
            "formats": [_facts(entry, **_format_facts(entry.item)) for entry in formats],
            "layouts": [_facts(entry, aliases=list(entry.item.aliases)) for entry in layouts],
            "problems": list(self.problems),
            "disabled": list(self._registry.disabled),
        }

    def __str__(self) -> str:
        facts = self.to_json()
        rows: list[tuple[str, ...]] = []
        for section in _SECTIONS:
            if rows:
                rows.append(("", "", "", ""))
            rows.append((section.capitalize(), "", "", ""))
            for each in facts[section]:
                rows.append((f"  {each['name']}", each["distribution"], _detail(each), each["description"]))
        disabled = f"\n\nDisabled: {', '.join(facts['disabled'])}" if facts["disabled"] else ""
        return aligned(rows) + disabled


def _facts(entry: Entry[Any], **more: object) -> dict[str, Any]:
    return {"name": entry.item.name, "distribution": entry.owner, "description": entry.item.description, **more}


def _format_facts(format: Format) -> dict[str, object]:
    return {
        "suffixes": list(format.suffixes),
        "reads": implements(format, "read"),
        "writes": implements(format, "write") or implements(format, "write_flat"),
    }


def _detail(facts: dict[str, Any]) -> str:
    if "reads" in facts:
        return " ".join(["/".join(verb for verb in ("read", "write") if facts[f"{verb}s"]), *facts["suffixes"][:2]])
    return facts.get("unavailable") or " ".join(f"or {alias}" for alias in facts.get("aliases", ()))


def plugins() -> Plugins:
    """List the installed backends, formats and layouts, and the plugins that could not be loaded."""
    return Plugins(registry())
