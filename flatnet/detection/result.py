"""What a search found."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from flatnet.base.option_names import for_the_shell, option, option_list
from flatnet.base.wording import aligned, printable
from flatnet.network.network import Network
from flatnet.network.sizes import with_commas

_SHOWN = 6


@dataclass(frozen=True)
class Candidate:
    """One reading of the vector, and how far its outputs are from the expected ones."""

    network: Network = field(repr=False)
    layout: str
    bias: bool
    error: float
    fits: bool
    key: str | None = None
    """The array of the file that holds the vector, where there was a choice."""
    same_layouts: tuple[str, ...] = ()
    """Other names for this very ordering."""
    scaling: tuple[tuple[str, str], ...] = ()
    """The keyword and the value of each scaling option that the search was given."""

    @property
    def activation(self) -> str | None:
        hidden = self.network.activations[:-1]
        return ",".join(hidden[:1] if len(set(hidden)) == 1 else hidden) or None

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords with which `load` reads the vector in this way."""
        values = {
            "sizes": with_commas(self.network.sizes),
            "layout": self.layout,
            "bias": None if self.bias else False,
            "key": self.key or None,
            "activation": self.activation,
            "output_activation": self.network.activations[-1],
            **dict(self.scaling),
        }
        return {keyword: value for keyword, value in values.items() if value is not None}

    @property
    def options(self) -> str:
        """The same for the command line."""
        with for_the_shell():
            return option_list(self.keywords)

    def to_json(self) -> dict[str, Any]:
        return {
            "sizes": list(self.network.sizes),
            "layout": self.layout,
            "same_layouts": list(self.same_layouts),
            "bias": self.bias,
            "activation": self.activation,
            "output_activation": self.network.activations[-1],
            "key": self.key,
            "error": self.error if math.isfinite(self.error) else None,
            "fits": self.fits,
            "options": self.options,
        }


@dataclass(frozen=True)
class Detection:
    candidates: tuple[Candidate, ...]
    """Best first: the readings that fit, then the closest of the others."""
    tried: int

    @property
    def ok(self) -> bool:
        return bool(self.candidates) and self.candidates[0].fits

    def __bool__(self) -> bool:
        return self.ok

    @property
    def network(self) -> Network | None:
        """The best reading, if it fits."""
        return self.candidates[0].network if self.ok else None

    def finished(self, finish: Callable[[Network], Network]) -> Detection:
        """Change the network of each reading that fits."""
        changed = (replace(each, network=finish(each.network)) if each.fits else each for each in self.candidates)
        return replace(self, candidates=tuple(changed))

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "ok": self.ok,
            "tried": self.tried,
            "candidates": [each.to_json() for each in self.candidates],
        }

    def __str__(self) -> str:
        if not self.candidates:
            return (
                "No network of up to three hidden layers has this many parameters. "
                f"Check the vector, or give {option('sizes')}."
            )
        best, fitting = self.candidates[0], sum(each.fits for each in self.candidates)
        shown = self.candidates[: max(2, min(fitting + 1, _SHOWN))]
        rows = [("fits" if each.fits else "no", f"{each.error:.1e}", option_list(each.keywords)) for each in shown]
        lines = [aligned([("", "error", "reading"), *rows]), ""]
        if not self.ok:
            lines.append(
                f"None of {self.tried:,} readings fits. Check that the rows belong to this vector and that the inputs "
                f"are scaled as in training ({option('input_mean')}, {option('input_std')}). "
                f"Past three hidden layers, give {option('sizes')}; for an inexact producer, {option('atol')}."
            )
        else:
            lines.append(f"The best of {self.tried:,} readings: {option_list(best.keywords)}")
        if self.ok and best.same_layouts:
            lines.append(f"For these sizes, {best.layout} is the same order as {', '.join(best.same_layouts)}.")
        if fitting > 1:
            lines.append(
                "Several readings fit these rows, and the simplest is first. More varied rows may tell them apart."
            )
        return printable("\n".join(lines))
