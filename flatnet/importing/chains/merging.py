"""Merge branches that are joined side by side, such as several inputs or several heads, into one sequence."""

from functools import reduce

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import Array
from flatnet.importing.chains.chain import (
    Branches,
    Chain,
    Joined,
    Link,
    Product,
    Select,
    common_start,
    width_after,
)
from flatnet.importing.chains.folding import folded, selected_early, spread_out, widened
from flatnet.network.operations import Normalize, PRelu
from flatnet.network.steps import Step


class _UnlikeError(Exception):
    """Branches do not go through the same kinds of link, so they do not amount to one sequence."""


class _Branch:
    """The features that a branch takes at the fork, and the links that it has yet to merge."""

    def __init__(self, chain: Chain, fork: Chain) -> None:
        links = selected_early(chain.links_since(fork))
        self.choice = Select(np.arange(fork.width), fork.width)
        if links and isinstance(links[0], Select):
            self.choice, links = links[0], links[1:]
        stop = max((place + 1 for place, link in enumerate(links) if not isinstance(link, Step)), default=0)
        self.links = [*folded(links[:stop]), *links[stop:]]
        self.width = len(self.choice.features)

    @property
    def next(self) -> Link | None:
        return self.links[0] if self.links else None

    def advance(self) -> None:
        self.width = width_after(self.links.pop(0), self.width)


def side_by_side(chains: list[Chain]) -> Chain:
    """Return one chain whose features are those of all of these, in order."""
    if len(chains) == 1:
        return chains[0]
    try:
        return _merged(chains)
    except _UnlikeError:
        return _kept_apart(chains)


def _kept_apart(chains: list[Chain]) -> Chain:
    """As in a concatenated skip. The shortest are joined first, since the longer ones may have come from that join."""
    order = sorted(range(len(chains)), key=lambda place: chains[place].size)
    starts = np.cumsum([0, *(chain.width for chain in chains)])
    features = np.concatenate([np.arange(starts[place], starts[place + 1]) for place in order])
    return reduce(_pair, (chains[place] for place in order)).select(np.argsort(features))


def _pair(first: Chain, second: Chain) -> Chain:
    if second not in first.joins:
        width = first.width + second.width
        left, right = (
            _placed(first, np.arange(first.width), width),
            _placed(second, np.arange(first.width, width), width),
        )
        first.joins[second] = left.plus(right, keep_order=True, kind=Joined)
    return first.joins[second]


def _placed(chain: Chain, features: Array, width: int) -> Chain:
    """Give a chain's features these places in a wider row, with zeros elsewhere."""
    return chain.then(Product(spread_out(_identity(chain.width), Select(features, width)).T))


def _merged(chains: list[Chain]) -> Chain:
    fork = common_start(chains)
    branches = [_Branch(chain, fork) for chain in chains]
    if _are_preprocessing(branches) and any(map(_normalizes, branches)):
        return _summed(chains, branches)
    layers = [branch.next for branch in branches if isinstance(branch.next, Product)]
    if len(layers) == len(branches):
        weights = [spread_out(layer.weights, branch.choice) for layer, branch in zip(layers, branches, strict=True)]
        merged = fork.then(_stacked(layers, weights))
        for branch in branches:
            branch.advance()
    else:
        merged = fork.select(np.concatenate([branch.choice.features for branch in branches]))
    while any(branch.links for branch in branches):
        merged = merged.then(_merge_next(branches))
    return merged


def _are_preprocessing(branches: list[_Branch]) -> bool:
    """Whether no branch has an activation, as in the parts of scikit-learn's ColumnTransformer."""
    return not any(_has_activation(branch.links) for branch in branches)


def _has_activation(links: list[Link]) -> bool:
    return any(
        any(map(_has_activation, link)) if isinstance(link, Branches) else isinstance(link, Activation | PRelu)
        for link in links
    )


def _normalizes(branch: _Branch) -> bool:
    """In preprocessing, a sum is what an earlier normalisation of some features left."""
    return any(isinstance(link, Normalize | Branches) for link in branch.links)


def _summed(chains: list[Chain], branches: list[_Branch]) -> Chain:
    """A normalisation takes a whole row, so its branch stays apart. Each part fills its own features of a sum."""
    starts = np.cumsum([0, *(chain.width for chain in chains)])
    groups = [[place] for place, branch in enumerate(branches) if _normalizes(branch)]
    if others := [place for place, branch in enumerate(branches) if not _normalizes(branch)]:
        groups.append(others)
    parts = []
    for group in groups:
        chain = side_by_side([chains[place] for place in group])
        features = np.concatenate([np.arange(starts[place], starts[place + 1]) for place in group])
        parts.append(_placed(chain, features, starts[-1]))
    return reduce(lambda total, part: total.plus(part, keep_order=True), parts)


def _identity(width: int) -> Array:
    """A network has no way around a layer but through it, which takes the square of the columns in weights."""
    limits.PASSED_COLUMNS.check(width, "The model")
    return np.eye(width, dtype=np.float32)


def _merge_next(branches: list[_Branch]) -> Link:
    """Take a step from any one branch, or else the same kind of link from all of them."""
    starts = np.cumsum([0, *(branch.width for branch in branches)])
    own_features = [np.arange(branch.width) + start for branch, start in zip(branches, starts, strict=False)]
    for branch, features in zip(branches, own_features, strict=True):
        if isinstance(step := branch.next, Step | PRelu):
            branch.advance()
            return widened(step, features, starts[-1])
    if _are_preprocessing(branches):  # One that has ended passes through the layer that another has yet to take.
        for branch in branches:
            branch.links = branch.links or [Product(_identity(branch.width))]
    links = [branch.next for branch in branches]
    layers, first = [link for link in links if isinstance(link, Product)], links[0]
    merged: Link
    if len(layers) == len(links):
        choices = (Select(features, starts[-1]) for features in own_features)
        merged = _stacked(layers, [spread_out(each.weights, at) for each, at in zip(layers, choices, strict=True)])
    elif isinstance(first, Activation) and first.is_elementwise and all(str(link) == first for link in links):
        merged = first
    else:
        raise _UnlikeError
    for branch in branches:
        branch.advance()
    return merged


def _stacked(layers: list[Product], weights: list[Array]) -> Product:
    limits.GRAPH_VALUES.check(sum(each.size for each in weights), "A layer that is joined from several")
    biases = [np.zeros(len(layer.weights)) if layer.biases is None else layer.biases for layer in layers]
    return Product(np.concatenate(weights), np.concatenate(biases), max(layer.folded for layer in layers))
