"""Scaling that lives outside a model's file: the means and deviations of its inputs and its outputs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from flatnet.core.arrays import FLOAT64, Array, as_floats, require_finite
from flatnet.core.errors import UsageError
from flatnet.core.network import Network
from flatnet.core.spelling import option
from flatnet.core.steps import Scale, Shift, Step
from flatnet.core.wording import counted, items, listing
from flatnet.files.access import PathLike
from flatnet.files.text import NUMBER
from flatnet.formats.opening import open_model
from flatnet.plugin.format import Arrays

Numbers: TypeAlias = ArrayLike | PathLike
"""One number, several, text that lists them with commas, or the path of a file of them."""

_MOST_DEVIATIONS = 1000
"""A mean further from zero than this many deviations leaves float32 under four digits for the variation around it."""


@dataclass(frozen=True)
class Statistic:
    """The numbers that one option gave."""

    keyword: str
    values: Array
    file: Path | None

    def for_width(self, width: int) -> Array:
        if len(self.values) not in (1, width):
            features = counted(width, "input" if self.keyword.startswith("input") else "output")
            raise UsageError(
                f"{option(self.keyword)} gives {len(self.values)} numbers, but the network has {features}. "
                "Give one for each, or one for all."
            )
        return np.broadcast_to(self.values, width)

    def as_text(self) -> str:
        """Spell it so that the option would take it again, in Python or in the shell."""
        return str(self.file) if self.file else ",".join(map(repr, self.values.tolist()))


@dataclass(frozen=True)
class Scaling:
    """The network gets ``(x - input_mean) / input_std``, and the result is ``y * output_std + output_mean``."""

    input_mean: Statistic | None = None
    input_std: Statistic | None = None
    output_std: Statistic | None = None
    output_mean: Statistic | None = None

    @property
    def given(self) -> list[Statistic]:
        statistics = [self.input_mean, self.input_std, self.output_std, self.output_mean]
        return [statistic for statistic in statistics if statistic]

    @property
    def files(self) -> list[Path]:
        return [statistic.file for statistic in self.given if statistic.file]

    def input_steps(self, width: int) -> list[Step]:
        steps: list[Step] = []
        if self.input_mean:
            steps.append(Shift(-self.input_mean.for_width(width)))
        if self.input_std:
            steps.append(Scale(1 / self.input_std.for_width(width)))
        return steps

    def output_steps(self, width: int) -> list[Step]:
        steps: list[Step] = []
        if self.output_std:
            steps.append(Scale(self.output_std.for_width(width)))
        if self.output_mean:
            steps.append(Shift(self.output_mean.for_width(width)))
        return steps

    def around(self, network: Network) -> Network:
        """Put the scaling outside the network's own steps. Widen a float32 network that it would not fit into."""
        if not self.given:
            return network
        inputs, outputs = network.sizes[0], network.sizes[-1]
        if _is_far_out(self.input_mean, self.input_std, inputs) or _is_far_out(
            self.output_mean, self.output_std, outputs
        ):
            network = network.astype(FLOAT64)
        return network.with_steps(
            [*self.input_steps(inputs), *network.input_steps], [*network.output_steps, *self.output_steps(outputs)]
        )


def read_scaling(
    input_mean: Numbers | None, input_std: Numbers | None, output_std: Numbers | None, output_mean: Numbers | None
) -> Scaling:
    return Scaling(
        _statistic("input_mean", input_mean),
        _statistic("input_std", input_std),
        _statistic("output_std", output_std),
        _statistic("output_mean", output_mean),
    )


def _is_far_out(mean: Statistic | None, std: Statistic | None, width: int) -> bool:
    deviations = std.for_width(width) if std else 1
    return mean is not None and bool((np.abs(mean.for_width(width)) / _MOST_DEVIATIONS > deviations).any())


def _statistic(keyword: str, given: Numbers | None) -> Statistic | None:
    if given is None:
        return None
    name, file = option(keyword), None
    if isinstance(given, str) and all(map(NUMBER.fullmatch, items(given))):
        values = np.array([float(word) for word in items(given)])
    elif isinstance(given, str | os.PathLike):
        file = Path(given)
        values = _read(name, file)
    else:
        values = as_floats(given, name)
    if values.ndim > 1 and values.size not in values.shape:
        raise UsageError(f"{name} has the shape {values.shape}, but must be one list of numbers.")
    require_finite(values, name)
    if keyword.endswith("std") and (values < np.finfo(FLOAT64).tiny).any():
        raise UsageError(
            f"{name} holds {values.min():g}, but a deviation must be above zero. For a constant feature, give 1."
        )
    return Statistic(keyword, values.astype(FLOAT64).ravel(), file)


def _read(name: str, path: Path) -> Array:
    if not path.exists():
        raise UsageError(f"{name} takes a number, numbers with commas between them, or a file. There is no {path}.")
    with open_model(path) as file:
        contents = file.read()
    if not isinstance(contents, Arrays) or not contents.named:
        raise UsageError(f"{name} needs a file of numbers, but {path} is not one.")
    if len(contents.named) > 1:
        raise UsageError(f"{name} needs a file with one list of numbers, but {path} has {listing(contents.named)}.")
    (values,) = contents.named.values()
    return as_floats(values, str(path))
