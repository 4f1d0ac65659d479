"""Every choice of hidden widths that takes a given number of parameters."""

from collections.abc import Iterator

import numpy as np

from flatnet.network.sizes import Sizes


def fitting_sizes(inputs: int, outputs: int, count: int, hidden_layers: int, bias: bool) -> Iterator[Sizes]:
    if hidden_layers == 0:
        if (inputs + bias) * outputs == count:
            yield inputs, outputs
    elif hidden_layers == 1:
        width, rest = divmod(count - bias * outputs, inputs + bias + outputs)
        if width > 0 and not rest:
            yield inputs, width, outputs
    elif hidden_layers == 2:
        first = np.arange(1, count // (inputs + bias) + 1)
        second, rests = np.divmod(count - bias * outputs - (inputs + bias) * first, first + bias + outputs)
        for place in np.flatnonzero((second > 0) & (rests == 0)):
            yield inputs, int(first[place]), int(second[place]), outputs
    else:
        for width in range(1, count // (inputs + bias + 1) + 1):
            for later in fitting_sizes(width, outputs, count - (inputs + bias) * width, hidden_layers - 1, bias):
                yield inputs, *later
