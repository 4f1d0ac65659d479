"""Account for the arrays of a file that did not go into the network."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from flatnet.core.arrays import Array
from flatnet.core.errors import UsageError
from flatnet.core.sizes import Sizes
from flatnet.core.wording import listing
from flatnet.formats.scaling import Scaling
from flatnet.plugin.format import Arrays

_CENTRES = {"mean", "means", "mu", "avg", "average", "min", "offset", "center", "centre"}
_SPREADS = {"std", "stds", "stddev", "sd", "var", "variance", "sigma", "scale", "max", "range", "gain"}


def account_for_leftovers(arrays: Arrays, used: Collection[str], sizes: Sizes, scaling: Scaling) -> tuple[str, ...]:
    """Return a note that names them. Refuse to drop what looks like the network's scaling, unless that was given."""
    taken = {name: arrays.named[name] for name in used}
    left = {name: array for name, array in arrays.named.items() if name not in taken}
    if len(taken) == 1:  # A raw file offers the same bytes in two dtypes.
        (vector,) = taken.values()
        left = {name: array for name, array in left.items() if not np.may_share_memory(array, vector)}
    answered = {sizes[0]} if scaling.input_mean or scaling.input_std else set()
    answered |= {sizes[-1]} if scaling.output_mean or scaling.output_std else set()
    for side, width in (("input", sizes[0]), ("output", sizes[-1])):
        if width not in answered and (advice := scaler_advice(left, side, width)):
            raise UsageError(f"The network would leave out part of the file. {advice}")
    return (f"Left out of the network: {listing(shortest_keys(left, taken), 20)}.",) if left else ()


def scaler_advice(named: Mapping[str, Array], side: str, width: int) -> str:
    """Say how to give the scaling, if these arrays hold a centre and a spread for each of ``width`` features."""
    fitting = {name: words(name) for name, array in named.items() if array.size == width}
    centres = [name for name, parts in fitting.items() if parts & _CENTRES]
    spreads = [name for name, parts in fitting.items() if parts & _SPREADS and name not in centres]
    if not (centres and spreads):
        return ""
    return (
        f"{listing(centres + spreads)} seem to scale the {side}s, but the file does not say how. Save the means and "
        f"deviations that your code uses, and give --{side}-mean and --{side}-std; or --{side}-mean 0 if it uses none."
    )


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def shortest_keys(wanted: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    """Cover the ``wanted`` names with the shortest prefixes that take in no ``unwanted`` one."""
    spoiled = {prefix for name in unwanted for prefix in _prefixes(name)}
    keys = (next((prefix for prefix in _prefixes(name) if prefix not in spoiled), name) for name in wanted)
    return list(dict.fromkeys(keys))


def _prefixes(name: str) -> list[str]:
    return [name[: mark.start()] for mark in re.finditer("[./]|$", name) if mark.start()]
