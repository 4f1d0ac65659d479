"""``flatnet plugins``"""

from typing import Any

from flatnet.cli.console import show, show_json, warn_about_plugins
from flatnet.cli.options import AsJson
from flatnet.core.wording import aligned
from flatnet.plugin.format import Format, implements
from flatnet.plugin.registry import Entry, registry


def plugins(as_json: AsJson = False) -> None:
    """List the installed backends, formats and layouts.

    \b
    Examples:
      flatnet plugins
      FLATNET_DISABLE_PLUGINS=flatnet-jit flatnet plugins
    """
    found = registry()
    sections = {
        "backends": [_facts(entry, unavailable=entry.item.unavailable()) for entry in found.backends.entries],
        "formats": [
            _facts(entry, suffixes=list(entry.item.suffixes), **_abilities(entry.item))
            for entry in found.formats.entries
        ],
        "layouts": [_facts(entry, aliases=list(entry.item.aliases)) for entry in found.layouts.entries],
    }
    if as_json:
        show_json({**sections, "problems": found.problems, "disabled": found.disabled})
        return
    rows: list[tuple[str, ...]] = []
    for title, entries in sections.items():
        rows += [("", "", "", "")] * bool(rows) + [(title.capitalize(), "", "", "")]
        rows += [(f"  {each['name']}", each["distribution"], _detail(each), each["description"]) for each in entries]
    show(aligned(rows) + (f"\n\nDisabled: {', '.join(found.disabled)}" if found.disabled else ""))
    warn_about_plugins()


def _facts(entry: Entry[Any], **more: object) -> dict[str, Any]:
    return {"name": entry.item.name, "distribution": entry.owner, "description": entry.item.description, **more}


def _abilities(format: Format) -> dict[str, bool]:
    return {
        "reads": implements(format, "read"),
        "writes": implements(format, "write") or implements(format, "write_flat"),
    }


def _detail(facts: dict[str, Any]) -> str:
    if "reads" in facts:
        return " ".join(["/".join(verb for verb in ("read", "write") if facts[f"{verb}s"]), *facts["suffixes"][:2]])
    return facts.get("unavailable") or " ".join(f"or {alias}" for alias in facts.get("aliases", ()))
