"""The operations on the way from the inputs to one tensor, exactly as a graph or a pipeline has them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base import limits
from flatnet.base.arrays import Array, DType
from flatnet.network.operations import Normalize, Operation, PRelu, Residual, map_operations
from flatnet.network.steps import Scale, Step

UNIT_LENGTH = Normalize("l2_norm", 10 * float(np.finfo(np.float64).eps))
"""scikit-learn's Normalizer, which takes a row that is shorter than this for zero."""


class NotAChainError(Exception):
    """Why one node cannot be part of a network. The caller adds which node."""


class ShapeError(NotAChainError):
    """Shapes that no runtime could put together. A graph that calls its batch dynamic may be written for one row."""


class MixingError(NotAChainError):
    def __init__(self) -> None:
        super().__init__("mixes the rows of a batch")


class PartsError(NotAChainError):
    def __init__(self) -> None:
        super().__init__("acts on parts of a row separately, or on only some of the rows")


class Product(NamedTuple):
    """A dense layer, which may yet take in the steps beside it."""

    weights: Array
    biases: Array | None = None
    folded: float = 0.0
    """How large the constants were that went into the biases. They may cancel here, but not in the file's own sums."""


class Select(NamedTuple):
    """Keep these features, in this order."""

    features: Array
    width: int
    """How many there were to choose from."""


class Branches(NamedTuple):
    """The sum of two sequences."""

    shortcut: list[Link]
    body: list[Link]


class Joined(Branches):
    """Two sequences side by side. Each ends in a layer that only puts its features in their places in the sum."""


type Link = Product | Select | Branches | Activation | Step | PRelu | Normalize


@dataclass(frozen=True, eq=False)
class Chain:
    """Chains that branch from one tensor share the very same object up to there."""

    width: int
    before: Chain | None = None
    link: Link | None = None
    size: int = 0
    """The links in it, at any depth."""
    depth: int = 0
    """How deeply the branches in its last link are nested."""
    has_layer: bool = False
    joins: dict[Chain, Chain] = field(default_factory=dict)
    """What came of putting this chain beside others. A DenseNet joins the same ones again for each layer."""

    def then(self, *links: Link) -> Chain:
        chain = self
        for link in links:
            limits.OPERATIONS.check(chain.size + 1, "The graph")
            has_layer = chain.has_layer or isinstance(link, Product)
            chain = Chain(width_after(link, chain.width), chain, link, chain.size + 1, 0, has_layer)
        return chain

    def select(self, features: Array) -> Chain:
        return self if np.array_equal(features, np.arange(self.width)) else self.then(Select(features, self.width))

    def plus(self, other: Chain, keep_order: bool, kind: type[Branches] = Branches) -> Chain:
        """The shorter branch is the shortcut or, with ``keep_order``, this one is."""
        fork = common_start([self, other])
        shortcut, body = self.links_since(fork), other.links_since(fork)
        if len(body) < len(shortcut) and not (keep_order and body):
            shortcut, body = body, shortcut
        size = self.size + other.size - fork.size + 1
        depth = 1 + max((each.depth for end in (self, other) for each in end.since(fork)), default=0)
        limits.OPERATIONS.check(size, "The graph")
        limits.RESIDUAL_DEPTH.check(depth, "The graph")
        link = kind(shortcut, body or [Scale(np.ones(self.width))])
        return Chain(self.width, fork, link, size, depth, self.has_layer or other.has_layer)

    def unit_length(self, least: float) -> Chain:
        return self.plus(self.then(*_shortening(least, self.width)), keep_order=True).then(_after_shortening(least))

    def both_classes(self) -> Chain:
        """Turn ``p`` into ``[1 - p, p]``, which is ``[sigmoid(-z), sigmoid(z)]``."""
        if self.before is None or not isinstance(self.link, Activation) or self.link != "sigmoid":
            raise NotAChainError("joins 1 - p with p, where p is not the output of a sigmoid")
        twice = self.before.select(np.tile(np.arange(self.width), 2))
        return twice.then(Scale(np.repeat([-1.0, 1.0], self.width)), self.link)

    def links_since(self, start: Chain | None) -> list[Link]:
        return [chain.link for chain in reversed(self.since(start)) if chain.link is not None]

    def since(self, start: Chain | None) -> list[Chain]:
        chains, chain = [], self
        while chain is not start and chain.before is not None:
            chains.append(chain)
            chain = chain.before
        return chains


def sparing_short_rows(operations: Iterable[Operation], dtype: DType) -> list[Operation]:
    """Normalizer leaves a row alone if it is shorter than ten epsilons, where dividing would blow its noise up.

    No operation has such a jump. So first shorten each row by that length, which turns a shorter one into zeros.
    """
    least = 10 * float(np.finfo(dtype).eps)
    spelled: list[Operation] = [Residual(_shortening(least, ())), _after_shortening(least)]
    return map_operations(operations, lambda operation: spelled if operation == UNIT_LENGTH else [operation])


def _shortening(least: float, shape: int | tuple[()]) -> tuple[Normalize, Scale]:
    return Normalize("l2_norm", least), Scale(np.full(shape, -least))


def _after_shortening(least: float) -> Normalize:
    return Normalize("l2_norm", least / 32)


def common_start(chains: list[Chain]) -> Chain:
    """Return the longest chain that all of these begin with."""
    ends = set(chains)
    while len(ends) > 1:
        longest = max(ends, key=lambda chain: chain.size)
        if longest.before is None:
            raise NotAChainError("joins values that do not come from the same inputs")
        ends = ends - {longest} | {longest.before}
    return ends.pop()


def width_after(link: Link, width: int) -> int:
    if isinstance(link, Product):
        return len(link.weights)
    if isinstance(link, Branches):
        for inner in link.body:
            width = width_after(inner, width)
    return len(link.features) if isinstance(link, Select) else width
