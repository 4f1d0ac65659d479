"""The order in which named layers run, which a file of tensors does not record.

The order in which they are stored is only that of their declaration. So an order is taken from plain numbering or from
the shapes, and never from the file.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, permutations, takewhile
from typing import TypeAlias

from flatnet.core.arrays import Array
from flatnet.core.sizes import Sizes
from flatnet.formats.leftovers import words

_MOST_RUNS = 8  # To try in every order.
_MOST_PARTS = 16  # To suggest keys for.
_LONGEST_GAP = 8  # An nn.Sequential also numbers the activations, and whatever else lies between its layers.
_SIDE_BY_SIDE = {"head", "heads", "branch", "branches", "expert", "experts", "tower", "towers", "out", "output"}
_POLICY = {"actor", "action", "policy", "pi", "adv", "advantage"}
_VALUE = {"critic", "value", "val", "vf", "qf", "v"}


class UnsettledError(Exception):
    """Why layers have no one order. The message follows a list of them."""


@dataclass(frozen=True, eq=False)
class NamedLayer:
    name: str
    weights: Array
    biases: Array
    by_input: bool
    """Whether the file holds the matrix inputs x outputs, as a Keras or Flax kernel."""
    tensors: tuple[str, ...]

    @property
    def inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def outputs(self) -> int:
        return len(self.weights)


Run: TypeAlias = list[NamedLayer]
"""Layers whose numbers put them one after another."""


def sizes_of(layers: list[NamedLayer]) -> Sizes:
    return layers[0].inputs, *(layer.outputs for layer in layers)


def chains(layers: Iterable[NamedLayer]) -> bool:
    return all(before.outputs == after.inputs for before, after in pairwise(layers))


def in_order(layers: list[NamedLayer], sizes: Sizes | None) -> list[NamedLayer]:
    runs: list[Run] = []
    for family in _families(layers):
        own_runs = _runs(family)
        for first, second in pairwise(layer.name for layer in family):
            # Neighbouring numbers in a family that is otherwise not plainly numbered are like fc21 and fc22 after fc1.
            if _look_parallel(first, second) or (len(own_runs) > 1 and _counts_on(first, second)):
                raise UnsettledError(f"may not be one chain: {first} and {second} could be side by side")
        runs += own_runs
    if sum(len(run) > 1 for run in runs) > 1:
        raise UnsettledError("form several stacks")
    if _mixes_policy_and_value(layers):
        raise UnsettledError("hold both a policy and a value")
    if len(runs) > _MOST_RUNS:
        raise UnsettledError("are not numbered in one sequence")
    orders = (list(chain(*order)) for order in permutations(runs))
    fitting = [order for order in orders if chains(order)]
    if len(fitting) > 1:
        fitting = [order for order in fitting if sizes_of(order) == sizes] or fitting
    if len(fitting) != 1:
        raise UnsettledError("could chain in several orders" if fitting else "do not form one chain")
    return fitting[0]


def complete_chains(layers: list[NamedLayer]) -> list[list[Run]]:
    """List the chains of runs that nothing else could precede or follow, such as a policy's trunk with each head."""
    splits = [_split_where_broken(run) for family in _families(layers) for run in _runs(family)]
    runs = list(chain(*splits))
    are_twins = all(part[0].inputs == parts[0][0].inputs for parts in splits for part in parts)
    if len(runs) > _MOST_PARTS or not are_twins:
        return []
    links = _links(runs)

    def continued(path: list[Run]) -> Iterator[list[Run]]:
        following = [second for first, second in links if first is path[-1]]
        if not following:
            yield path
        # A run that takes the same width as the one before it could as well be beside it, and then nothing is certain.
        elif all(run not in path and run[0].inputs != path[-1][0].inputs for run in following):
            for run in following:
                yield from continued([*path, run])

    def is_start(run: Run) -> bool:
        if len(run) == 1:  # A lone layer that anything could feed is more likely a head, whatever their names.
            return not any(other is not run and other[-1].outputs == run[0].inputs for other in runs)
        return not any(second is run for _, second in links)

    starts = filter(is_start, runs)
    return list(islice((path for start in starts for path in continued([start])), _MOST_PARTS))


def _families(layers: list[NamedLayer]) -> list[list[NamedLayer]]:
    """Group the layers whose names differ only in their numbers, each group in the order of those numbers."""
    families: dict[str, list[NamedLayer]] = {}
    for layer in layers:
        # Keras calls its layers dense, dense_1 and so on. Elsewhere, fc may as well come after fc1 as before it.
        families.setdefault(re.sub(r"_?\d+", "" if layer.by_input else "#", layer.name), []).append(layer)
    return [sorted(family, key=lambda layer: numbers_in(layer.name)) for family in families.values()]


def numbers_in(name: str) -> list[int]:
    return [int(digits[:18]) for digits in re.findall("[0-9]+", name)]


def _runs(family: list[NamedLayer]) -> list[Run]:
    """A family is one run if its numbering is plain throughout. Otherwise its numbers say nothing."""
    is_plain = all(_counts_on(first.name, second.name) for first, second in pairwise(family))
    return [family] if is_plain else [[layer] for layer in family]


def _counts_on(first: str, second: str) -> bool:
    if _look_parallel(first, second):
        return False
    gaps = (after - before for before, after in zip(numbers_in(first), numbers_in(second), strict=False))
    return next((gap for gap in gaps if gap), 1) <= _LONGEST_GAP


def _look_parallel(first: str, second: str) -> bool:
    """Whether two names of one family are like head1 and head2, or fc2_1 and fc2_2."""
    pieces = zip(re.findall(r"(\D*)(\d+)", first), re.findall(r"(\D*)(\d+)", second), strict=False)
    for (label, before), (_, after) in pieces:
        if before != after:
            last_name = re.split("[./]", label.rstrip("./"))[-1]
            is_index_of_module = label.endswith(".") and not last_name.endswith("s")
            return label == "_" or (bool(words(last_name) & _SIDE_BY_SIDE) and not is_index_of_module)
    return False


def _split_where_broken(run: Run) -> list[Run]:
    """Twin networks, such as qf0.0, qf0.2, qf1.0 and qf1.2, are numbered like one."""
    parts = [[run[0]]]
    for before, after in pairwise(run):
        if before.outputs == after.inputs:
            parts[-1].append(after)
        else:
            parts.append([after])
    return parts


def _links(runs: list[Run]) -> list[tuple[Run, Run]]:
    """Pair each run with those that could feed it. Of several, those in the nearest module are taken."""
    links = []
    for head in runs:
        fitting = [run for run in runs if run is not head and run[-1].outputs == head[0].inputs]
        trunks = [run for run in fitting if not _mixes_policy_and_value([*run, *head])]
        nearness = [_shared_modules(trunk[-1].name, head[0].name) for trunk in trunks]
        links += [(trunk, head) for trunk, near in zip(trunks, nearness, strict=True) if near == max(nearness)]
    return links


def _shared_modules(first: str, second: str) -> int:
    pairs = zip(first.split("."), second.split("."), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _mixes_policy_and_value(layers: list[NamedLayer]) -> bool:
    """An agent's two heads or stacks may happen to have shapes that chain."""
    names = [words(layer.name) for layer in layers]
    own_words = set.union(*names) - set.intersection(*names)
    return bool(own_words & _POLICY and own_words & _VALUE)
