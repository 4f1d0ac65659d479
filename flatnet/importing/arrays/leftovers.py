"""Account for the arrays of a file that did not go into the network."""

import re
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.interfaces.format import Arrays
from flatnet.network.sizes import Sizes

_CENTRES = {"mean", "means", "mu", "avg", "average", "min", "offset", "shift", "center", "centre"}
_SPREADS = {"std", "stds", "stddev", "sd", "var", "variance", "sigma", "scale", "max", "range", "gain"}
_SIDES = {
    "input": {"x", "in", "input", "inputs", "obs", "observation", "feature", "features"},
    "output": {"y", "out", "output", "outputs", "target", "targets", "label"},
}
# Statistics of training, of an agent's critic, and the tensors of other layers.
_NO_SCALING = {"reward", "return", "fitness", "score", "loss", "value", "critic", "log", "exp", "weight", "bias"}


def account_for_leftovers(
    arrays: Arrays, used: Collection[str], sizes: Sizes, scaled: Collection[str]
) -> tuple[str, ...]:
    """Return a note that names them. Refuse to drop what looks like the network's scaling, unless that was given."""
    taken = {name: arrays.named[name] for name in used}
    left = {name: array for name, array in arrays.named.items() if name not in taken}
    if len(taken) == 1:  # A raw file offers the same bytes in two dtypes.
        (vector,) = taken.values()
        left = {name: array for name, array in left.items() if not np.may_share_memory(array, vector)}
    if advice := scaler_advice(left, sizes, scaled):
        raise UsageError(f"The network would leave out part of the file. {advice}")
    return (f"Left out of the network: {listing(shortest_keys(left, taken), 20)}.",) if left else ()


def scaler_advice(named: Mapping[str, Array], sizes: Sizes, scaled: Collection[str] = ()) -> str:
    """Say how to give any scaling that these arrays seem to hold, except on the sides that are already ``scaled``."""
    inputs, outputs = _statistics(named, "input", sizes[0]), _statistics(named, "output", sizes[-1])
    either = set(inputs) & set(outputs)
    has_inputs, has_outputs = "input" in scaled, "output" in scaled
    missing = {
        "input": [name for name in inputs if not (has_inputs or (has_outputs and name in either))],
        "output": [name for name in outputs if not (has_outputs or name in either)],
    }
    return " ".join(
        f"{listing(names)} seem to scale the {side}s, but the file does not say how. Save the means and deviations "
        f"that your code uses, and give {option(side + '_mean')} and {option(side + '_std')}; "
        f"or {option(side + '_mean', 0)} if it uses none."
        for side, names in missing.items()
        if names
    )


def _statistics(named: Mapping[str, Array], side: str, width: int) -> list[str]:
    """Find a centre together with a spread for this many features, or either alone if its name gives the side."""
    foreign = _NO_SCALING | _SIDES["output" if side == "input" else "input"]
    fitting = [name for name, array in named.items() if array.size in (1, width) and not words(name) & foreign]
    centres, spreads = (
        [name for name in fitting if words(re.split("[./]", name)[-1]) & kind] for kind in (_CENTRES, _SPREADS)
    )
    found = list(dict.fromkeys(centres + spreads))
    return found if centres and spreads else [name for name in found if words(name) & _SIDES[side]]


def words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def shortest_keys(wanted: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    """Cover the ``wanted`` names with the shortest prefixes that take in no ``unwanted`` one."""
    spoiled = {prefix for name in unwanted for prefix in _prefixes(name)}
    keys = (next((prefix for prefix in _prefixes(name) if prefix not in spoiled), name) for name in wanted)
    return list(dict.fromkeys(keys))


def _prefixes(name: str) -> list[str]:
    return [name[: mark.start()] for mark in re.finditer("[./]|$", name) if mark.start()]
