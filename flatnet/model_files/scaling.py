"""Scaling that lives outside a model's file: the means and deviations of its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flatnet.base.arrays import FLOAT64
from flatnet.compute.numpy_operations import undo
from flatnet.model_files.statistics import Numbers, Statistic, read_statistic
from flatnet.network.network import Network
from flatnet.network.steps import Clip, Scale, Shift, Step

_MOST_DEVIATIONS = 1000
"""A mean further from zero than this many deviations leaves float32 under four digits for the variation around it."""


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
    def sides(self) -> list[str]:
        """``input``, ``output``, both or neither."""
        statistics = {"input": self.input_mean or self.input_std, "output": self.output_mean or self.output_std}
        return [side for side, statistic in statistics.items() if statistic]

    @property
    def files(self) -> list[Path]:
        return [statistic.file for statistic in self.given if statistic.file]

    @property
    def input_names(self) -> tuple[str, ...] | None:
        return _names(self.input_mean, self.input_std)

    @property
    def output_names(self) -> tuple[str, ...] | None:
        return _names(self.output_mean, self.output_std)

    def in_order(self, input_names: Sequence[str] | None, output_names: Sequence[str] | None) -> Scaling:
        """Put numbers that have names in the order of these, or else in one order of their own."""
        inputs, outputs = input_names or self.input_names, output_names or self.output_names
        return Scaling(
            self.input_mean and self.input_mean.in_order(inputs),
            self.input_std and self.input_std.in_order(inputs),
            self.output_std and self.output_std.in_order(outputs),
            self.output_mean and self.output_mean.in_order(outputs),
        )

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
        before, after = self.input_steps(network.sizes[0]), self.output_steps(network.sizes[-1])
        if is_far_out(before) or is_far_out(after, on_outputs=True):
            network = network.astype(FLOAT64)
        return network.with_steps([*before, *network.input_steps], [*network.output_steps, *after])


def read_scaling(
    input_mean: Numbers | None, input_std: Numbers | None, output_std: Numbers | None, output_mean: Numbers | None
) -> Scaling:
    return Scaling(
        read_statistic("input_mean", input_mean),
        read_statistic("input_std", input_std),
        read_statistic("output_std", output_std),
        read_statistic("output_mean", output_mean),
    )


def _names(*statistics: Statistic | None) -> tuple[str, ...] | None:
    """A single number may serve for all the features, so its name is none of theirs."""
    return next((each.names for each in statistics if each and each.names and len(each.names) > 1), None)


@np.errstate(all="ignore")
def is_far_out(steps: Sequence[Step], *, on_outputs: bool = False) -> bool:
    """Whether zero, in the user's own units, is too many deviations from the mean."""
    arithmetic = [step for step in steps if not isinstance(step, Clip)]
    zero = np.zeros(1)
    for step in reversed(arithmetic) if on_outputs else arithmetic:
        zero = undo(zero, step) if on_outputs else zero + step.values if isinstance(step, Shift) else zero * step.values
    return bool((np.abs(zero) > _MOST_DEVIATIONS).any())
