"""What stands in for an object in a pickle."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(eq=False, repr=False)
class Record:
    """The class or function that would have made an object, and what it would have been given."""

    module: str
    name: str
    arguments: tuple[Any, ...] | None = None
    """None if the pickle only names it, as it does a function."""
    state: Any = None
    """For most objects, a dict of their attributes."""
    entries: dict[Any, Any] = field(default_factory=dict)
    """What it holds, if it is a kind of dict."""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def __repr__(self) -> str:
        return f"<{self.module[:80]}.{self.name[:80]}>"
