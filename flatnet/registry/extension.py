"""What backends, formats and layouts have in common. It is all that the registry knows of them."""

from typing import ClassVar

from flatnet.base.errors import PluginError


class Extension:
    """Something that a plugin offers by name."""

    offered_as: ClassVar[str]
    """``backend``, ``format`` or ``layout``. The hook that offers it is named after this."""
    name: str

    def check_declarations(self) -> None:
        """Raise PluginError if it cannot be registered as it is."""
        for names in ("suffixes", "aliases", "dtypes", "activations", "operations"):
            if isinstance(getattr(self, names, ()), str):
                raise PluginError(f"The {names} of its {self.offered_as} {self.name} must be a tuple, not one string.")
