"""From a chain's links to a network's operations: choices of features and inner steps go into layers."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from flatnet.activations.activation import RELU, Activation
from flatnet.base import limits
from flatnet.base.arrays import FLOAT64, Array, DType, cast
from flatnet.importing.chains.chain import Branches, Joined, Link, Product, Select
from flatnet.network.operations import Dense, Operation, PRelu, Residual
from flatnet.network.steps import Clip, PerFeature, Scale, Shift, Step

NEUTRAL: dict[str, tuple[float, ...]] = {"shift": (0,), "scale": (1,), "clip": (-np.inf, np.inf), "prelu": (1,)}
"""The constants with which each kind of step leaves a feature alone."""


def tidied(links: Sequence[Link], *, fold: bool, is_whole: bool = True) -> list[Link]:
    """Remove every `Select`. With ``fold``, fold the steps in too, except those at the ends of a whole network."""
    links = [
        type(link)(*(tidied(branch, fold=fold, is_whole=False) for branch in link))
        if isinstance(link, Branches)
        else link
        for link in _without_selections(selected_early(links))
    ]
    if not fold:
        return links
    links = _with_clips_joined(links)
    inner = [place for place, link in enumerate(links) if not (is_whole and isinstance(link, Step))]
    start, stop = (inner[0], inner[-1] + 1) if inner else (0, 0)
    return _with_joins_absorbing([*links[:start], *folded(links[start:stop]), *links[stop:]])


def _with_joins_absorbing(links: list[Link]) -> list[Link]:
    """``W @ [a, b]`` is ``W1 @ a + W2 @ b``, so the layer after a join takes the place of those that end its sides."""
    done: list[Link] = []
    for link in links:
        if done and isinstance(done[-1], Joined) and isinstance(link, Product):
            done[-1] = _absorbing(done[-1], link)
        else:
            done.append(link)
    return done


def _absorbing(join: Joined, layer: Product) -> Joined:
    return Joined(_followed_by(join.shortcut, Product(layer.weights)), _followed_by(join.body, layer))


def _followed_by(side: list[Link], layer: Product) -> list[Link]:
    *earlier, last = side
    if isinstance(last, Joined):
        return [*earlier, _absorbing(last, layer)]
    if not isinstance(last, Product):
        return [*side, layer]
    weights = layer.weights.astype(FLOAT64)
    moved = 0.0 if last.biases is None else weights @ last.biases
    biases = np.zeros(len(weights)) + moved + (0.0 if layer.biases is None else layer.biases)
    reach = np.abs(weights).sum(axis=1).max() * last.folded
    return [*earlier, Product(weights @ last.weights, biases, layer.folded + float(reach))]


def _with_clips_joined(links: list[Link]) -> list[Link]:
    """A clip with a bound for each feature is exported as two: first the lower bounds, then the upper ones."""
    joined: list[Link] = []
    for link in links:
        last = joined[-1] if joined else None
        if isinstance(last, Clip) and isinstance(link, Clip) and _are_halves(last, link):
            joined[-1] = Clip(last.low, link.high)
        else:
            joined.append(link)
    return joined


def _are_halves(first: Clip, second: Clip) -> bool:
    return bool((np.isinf(first.high) & np.isinf(second.low) & (first.low <= second.high)).all())


def as_operations(links: Sequence[Link], dtype: DType) -> Iterator[Operation]:
    for link in links:
        if isinstance(link, Product):
            biases = None if link.biases is None else cast(link.biases, dtype, "A layer")
            yield Dense(cast(link.weights, dtype, "A layer"), biases)
        elif isinstance(link, Branches):
            yield Residual(as_operations(link.body, dtype), as_operations(link.shortcut, dtype))
        elif isinstance(link, Select):
            raise AssertionError("The links must be tidied first.")
        else:
            yield link


def products(links: Sequence[Link]) -> Iterator[Product]:
    """Yield the layers in the order in which a network numbers them."""
    for link in links:
        if isinstance(link, Branches):
            yield from products([*link.shortcut, *link.body])
        elif isinstance(link, Product):
            yield link


def selected_early(links: Sequence[Link]) -> list[Link]:
    """Move each `Select` back as far as it goes, into a layer if it meets one. Also give layers their biases."""
    done: list[Link] = []
    for link in links:
        last = done[-1] if done else None
        if isinstance(link, Shift) and isinstance(last, Product) and last.biases is None:
            done[-1] = last._replace(biases=link.values)
        elif isinstance(link, Select):
            _select(done, link)
        else:
            done.append(link)
    return done


def _select(links: list[Link], choice: Select) -> None:
    features = choice.features
    is_permutation = len(features) == choice.width == len(np.unique(features))
    for place in reversed(range(len(links))):
        link = links[place]
        if isinstance(link, Product):
            links[place] = link._replace(
                weights=link.weights[features], biases=None if link.biases is None else link.biases[features]
            )
            return
        if isinstance(link, Select):
            links[place] = link._replace(features=link.features[features])
            return
        if isinstance(link, PerFeature):
            links[place] = type(link)(*(values[features] for values in link.operands))
        elif isinstance(link, Branches) or not (is_permutation or getattr(link, "is_elementwise", False)):
            links.insert(place + 1, choice)
            return
    links.insert(0, choice)


def _without_selections(links: list[Link]) -> list[Link]:
    """Give each `Select` to the layer that follows it, with zeros for the other features; or make it a layer."""
    links = links.copy()
    for place in reversed(range(len(links))):
        choice = links[place]
        if not isinstance(choice, Select):
            continue
        stop = next((at for at in range(place + 1, len(links)) if not isinstance(links[at], Step)), len(links) - 1)
        steps, layer = [each for each in links[place + 1 : stop] if isinstance(each, Step)], links[stop]
        if np.array_equal(choice.features, np.arange(choice.width)):
            del links[place]
        elif isinstance(layer, Product) and (not steps or len(np.unique(choice.features)) == len(choice.features)):
            wide_steps = [widened(step, choice.features, choice.width) for step in steps]
            links[place : stop + 1] = [*wide_steps, layer._replace(weights=spread_out(layer.weights, choice))]
        else:
            limits.GRAPH_VALUES.check(len(choice.features) * choice.width, "A choice of features")
            links[place] = Product((choice.features[:, None] == np.arange(choice.width)).astype(np.float32))
    return links


def spread_out(weights: Array, choice: Select) -> Array:
    """Return the weights that do to all the features what these do to the chosen ones."""
    limits.GRAPH_VALUES.check(len(weights) * choice.width, "A layer that takes part of its input")
    wide = np.zeros((len(weights), choice.width), weights.dtype)
    np.add.at(wide.T, choice.features, weights.T)
    return wide


def widened(step: Step | PRelu, features: Array, width: int) -> Step | PRelu:
    """Return a step that does to these features what this one does to all of its own, and leaves the others alone."""
    operands = [np.full(width, neutral, FLOAT64) for neutral in NEUTRAL[step.kind]]
    for wide, values in zip(operands, step.operands, strict=True):
        wide[features] = values
    return type(step)(*operands)


def folded(links: Sequence[Link]) -> list[Link]:
    """Fold each run of shifts and scales into the layer right after it, or else into the one right before it."""
    done: list[Link] = []
    waiting: list[Shift | Scale] = []
    for is_affine, group in groupby(map(_as_activation, links), lambda link: isinstance(link, Shift | Scale)):
        run = list(group)
        if is_affine:
            waiting = [link for link in run if isinstance(link, Shift | Scale)]
            continue
        if waiting and isinstance(run[0], Product):
            run[0] = _after_steps(waiting, run[0])
        else:
            _append_steps(done, waiting)
        done, waiting = done + run, []
    _append_steps(done, waiting)
    return done


def _as_activation(link: Link) -> Link:
    """JAX and PyTorch write ReLU and ReLU6 as clips from zero."""
    if isinstance(link, Clip) and not link.low.any():
        if np.isinf(link.high).all():
            return RELU
        if (link.high == 6).all():
            return Activation("relu6")
    return link


def _append_steps(links: list[Link], steps: list[Shift | Scale]) -> None:
    layer = links[-1] if links else None
    if not (steps and isinstance(layer, Product)):
        links += steps
        return
    scales, shifts, _ = _combined(steps, 0.0)
    weights, biases = layer.weights, layer.biases
    reach = _combined(steps, layer.folded + (0.0 if biases is None else np.abs(biases)))[2]
    if scales is not None:
        weights, biases = weights * scales[:, None], None if biases is None else biases * scales
    if shifts is not None:
        biases = shifts + (0 if biases is None else biases)
    links[-1] = Product(weights, biases, float(np.max(reach)))


def _after_steps(steps: list[Shift | Scale], layer: Product) -> Product:
    scales, shifts, reach = _combined(steps, 0.0)
    weights = layer.weights if scales is None else layer.weights * scales
    if shifts is None:
        return layer._replace(weights=weights)
    biases = layer.weights @ shifts + (0 if layer.biases is None else layer.biases)
    return Product(weights, biases, layer.folded + float((np.abs(layer.weights) @ reach).max()))


def _combined(steps: list[Shift | Scale], size: Array | float) -> tuple[Array | None, Array | None, Array]:
    """Return the one scale and then shift that steps amount to, and how large ``size`` grows if no shift cancels."""
    scales = shifts = None
    reach = np.zeros(len(steps[0].values)) + size
    for step in steps:
        values = step.values.astype(FLOAT64)
        if isinstance(step, Scale):
            scales = values if scales is None else scales * values
            shifts = None if shifts is None else shifts * values
            reach = reach * np.abs(values)
        else:
            shifts = values if shifts is None else shifts + values
            reach = reach + np.abs(values)
    return scales, shifts, reach
