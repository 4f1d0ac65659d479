"""The order in which named layers run, which a file of tensors does not record.

The order in which they are stored is only that of their declaration. So an order is taken from plain numbering or from
the shapes, and never from the file.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise, permutations, takewhile

from flatnet.base.arrays import Array
from flatnet.importing.arrays.leftovers import words
from flatnet.network.sizes import Sizes

_MOST_SEGMENTS = 8  # To try in every order.
_MOST_PARTS = 16  # To suggest keys for.
_LONGEST_GAP = 8  # An nn.Sequential also numbers the activations, and whatever else lies between its layers.
_SIDE_BY_SIDE = {"head", "heads", "branch", "branches", "expert", "experts", "tower", "towers", "out", "output"}
_POLICY = {"actor", "action", "policy", "pi", "adv", "advantage"}
_VALUE = {"critic", "value", "val", "vf", "qf", "v"}
_TRAINING = {"target", "std", "logstd"}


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


type Segment = list[NamedLayer]
"""Layers whose numbers put them one after another."""


def sizes_of(layers: list[NamedLayer]) -> Sizes:
    return layers[0].inputs, *(layer.outputs for layer in layers)


def chains(layers: Iterable[NamedLayer]) -> bool:
    return all(before.outputs == after.inputs for before, after in pairwise(layers))


def in_order(layers: list[NamedLayer], sizes: Sizes | None) -> list[NamedLayer]:
    segments: list[Segment] = []
    for family in _families(layers):
        own_segments = _segments(family)
        for first, second in pairwise(layer.name for layer in family):
            # Neighbouring numbers in a family that is otherwise not plainly numbered are like fc21 and fc22 after fc1.
            if _look_parallel(first, second) or (len(own_segments) > 1 and _counts_on(first, second)):
                raise UnsettledError(f"may not be one chain: {first} and {second} could be side by side")
        segments += own_segments
    if sum(len(segment) > 1 for segment in segments) > 1:
        raise UnsettledError("form several stacks")
    if _mixes_policy_and_value(layers):
        raise UnsettledError("hold both a policy and a value")
    if len(segments) > _MOST_SEGMENTS:
        raise UnsettledError("are not numbered in one sequence")
    orders = (list(chain(*order)) for order in permutations(segments))
    fitting = [order for order in orders if chains(order)]
    if len(fitting) > 1:
        fitting = [order for order in fitting if sizes_of(order) == sizes] or fitting
    if len(fitting) != 1:
        raise UnsettledError("could chain in several orders" if fitting else "do not form one chain")
    if any(_is_nested_within(inner, outer, "/") for inner, outer in permutations(segments, 2)):
        raise UnsettledError("could chain in several orders")
    return fitting[0]


def complete_chains(layers: list[NamedLayer]) -> list[list[Segment]]:
    """List the chains of segments that nothing could precede or follow, such as a policy's trunk with each head."""
    splits = [_split_where_broken(segment) for family in _families(layers) for segment in _segments(family)]
    segments = list(chain(*splits))
    are_twins = all(part[0].inputs == parts[0][0].inputs for parts in splits for part in parts)
    if len(segments) > _MOST_PARTS or not are_twins:
        return []
    if any(_is_nested_within(inner, outer, "./") for inner, outer in permutations(segments, 2)):
        return []
    links = _links(segments)

    def continued(path: list[Segment]) -> Iterator[list[Segment]]:
        following = [second for first, second in links if first is path[-1]]
        if not following:
            yield path
        # A segment with the same input width as the one before it could as well be beside it. Then nothing is certain.
        elif all(segment not in path and segment[0].inputs != path[-1][0].inputs for segment in following):
            for segment in following:
                yield from continued([*path, segment])

    def is_start(segment: Segment) -> bool:
        if len(segment) == 1:  # A lone layer that anything could feed is more likely a head, whatever their names.
            return not any(other is not segment and other[-1].outputs == segment[0].inputs for other in segments)
        return not any(second is segment for _, second in links)

    starts = filter(is_start, segments)
    return list(islice((path for start in starts for path in continued([start])), _MOST_PARTS))


def is_for_training(layers: Iterable[NamedLayer]) -> bool:
    """Whether the names show an agent's critic, a target network or its exploration, none of which gives the action."""
    names = set.union(*(words(layer.name) for layer in layers))
    return bool(names & _TRAINING) or (bool(names & _VALUE) and not names & _POLICY)


def _is_nested_within(inner: Segment, outer: Segment, separators: str) -> bool:
    """A nested model's layers are numbered apart, so the numbers around it do not show where it runs."""
    is_deeper = sum(map(inner[0].name.count, separators)) > sum(map(outer[0].name.count, separators))
    return is_deeper and any(layer.outputs == inner[0].inputs == inner[-1].outputs for layer in outer[:-1])


def _families(layers: list[NamedLayer]) -> list[list[NamedLayer]]:
    """Group the layers whose names differ only in their numbers, each group in the order of those numbers."""
    families: dict[str, list[NamedLayer]] = {}
    for layer in layers:
        # Keras calls its layers dense, dense_1 and so on. Elsewhere, fc may as well come after fc1 as before it.
        families.setdefault(re.sub(r"_?\d+", "" if layer.by_input else "#", layer.name), []).append(layer)
    return [sorted(family, key=lambda layer: numbers_in(layer.name)) for family in families.values()]


def numbers_in(name: str) -> list[int]:
    return [int(digits[:18]) for digits in re.findall("[0-9]+", name)]


def _segments(family: list[NamedLayer]) -> list[Segment]:
    """A family is one segment if its numbering is plain throughout. Otherwise its numbers say nothing."""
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


def _split_where_broken(segment: Segment) -> list[Segment]:
    """Twin networks, such as qf0.0, qf0.2, qf1.0 and qf1.2, are numbered like one."""
    parts = [[segment[0]]]
    for before, after in pairwise(segment):
        if before.outputs == after.inputs:
            parts[-1].append(after)
        else:
            parts.append([after])
    return parts


def _links(segments: list[Segment]) -> list[tuple[Segment, Segment]]:
    """Pair each segment with those that could feed it. Of several, those in the nearest module are taken."""
    links = []
    for head in segments:
        fitting = [segment for segment in segments if segment is not head and segment[-1].outputs == head[0].inputs]
        trunks = [segment for segment in fitting if not _mixes_policy_and_value([*segment, *head])]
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
