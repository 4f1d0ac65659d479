"""Search the readings of a vector: shallow networks first, and few rows before all of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from flatnet.base import limits
from flatnet.base.arrays import FLOAT64, Array, second_class
from flatnet.base.errors import DataError, LimitError
from flatnet.base.option_names import option
from flatnet.base.wording import counted
from flatnet.compute.numpy_operations import apply
from flatnet.detection.ranking import Scorer
from flatnet.detection.result import Candidate, Detection
from flatnet.detection.screening import Screen, Structure
from flatnet.detection.space import SearchSpace
from flatnet.detection.widths import fitting_sizes
from flatnet.model_files.scaling import Scaling
from flatnet.network.layouts import Layout
from flatnet.network.network import Network
from flatnet.network.sizes import count_params, with_commas, wrong_count

_MOST_HIDDEN_LAYERS = 3
_FINALISTS = 96
_OVERHEAD = 1_000_000  # What trying one structure costs however small it is, in multiplications.
_EXTRA_WORK = 10**10


def search(
    vectors: Mapping[str | None, Array],
    inputs: Array,
    expected: Array,
    space: SearchSpace,
    progress: Callable[[int, int], None] | None,
) -> Detection:
    """``vectors`` are the arrays that might be the parameters, by the ``--key`` that picks each."""
    probabilities = second_class(expected)
    readings = [expected] if probabilities is None else [expected, probabilities]
    readings = [each for each in readings if not space.sizes or each.shape[1] == space.sizes[-1]] or [expected]
    found = []
    for outputs in readings:
        found.append(_search(vectors, *_usable_rows(inputs, outputs, space), space, progress))
        if found[-1].ok:
            return found[-1]
    return found[0]


def _search(
    vectors: Mapping[str | None, Array],
    inputs: Array,
    expected: Array,
    space: SearchSpace,
    progress: Callable[[int, int], None] | None,
) -> Detection:
    scorer, wide = Scorer(vectors, inputs, expected, space), [vector.astype(FLOAT64) for vector in vectors.values()]
    telling = _telling_rows(*_unscaled(inputs, expected, space.scaling), max(map(len, wide)))
    ends = inputs.shape[1], expected.shape[1]
    candidates: list[Candidate] = []
    readings: dict[int, int] = {}  # A later round at one depth mostly repeats the earlier ones, so the largest counts.
    for depth, tries, mixed in _rounds(space):
        choices = len(tries.hidden) ** (depth if mixed else min(depth, 1))
        is_extra = mixed or tries is not space
        if structures := _affordable(_structures(wide, ends, depth, space), choices, is_extra):
            screen = Screen(wide, *telling, tries.hidden, tries.last, mixed)
            done = _counter(progress, len(structures))
            candidates += scorer.finalists(screen.best(structures, _FINALISTS, done))
            readings[depth] = max(readings.get(depth, 0), len(structures) * choices * len(tries.last))
        if any(candidate.fits for candidate in candidates):
            break
    if not readings and space.sizes:
        raise wrong_count("The vector", max(map(len, vectors.values())), space.sizes, space.biases[0])
    return Detection(_ranked(candidates, space.with_rare(), float(np.abs(expected).max())), sum(readings.values()))


def _rounds(space: SearchSpace) -> Iterator[tuple[int, SearchSpace, bool]]:
    """Yield each round's depth, the activations it tries, and whether each hidden layer chooses its own."""
    depths = range(_MOST_HIDDEN_LAYERS + 1) if space.sizes is None else [len(space.sizes) - 2]
    wider = [space.with_rare()] if space.rare_hidden or space.rare_last else []
    yield from ((depth, tries, False) for depth in depths for tries in (space, *wider))
    yield from ((depth, space, True) for depth in depths if depth > 1)
    yield from ((depth, tries, True) for depth in depths if depth == 2 for tries in wider)


def _unscaled(inputs: Array, expected: Array, scaling: Scaling) -> tuple[Array, Array]:
    """Return what the first layer sees, and what the last one must give."""
    if scaling.output_mean:
        expected = expected - scaling.output_mean.for_width(expected.shape[1])
    if scaling.output_std:
        expected = expected / scaling.output_std.for_width(expected.shape[1])
    return apply(inputs, scaling.input_steps(inputs.shape[1])), expected


def _counter(progress: Callable[[int, int], None] | None, total: int) -> Callable[[int], None]:
    count = 0

    def done(more: int) -> None:
        nonlocal count
        count += more
        if progress:
            progress(count, total)

    return done


def _usable_rows(inputs: Array, expected: Array, space: SearchSpace) -> tuple[Array, Array]:
    if len(inputs) != len(expected):
        raise DataError(
            f"The inputs have {counted(len(inputs), 'row')}, but the expected outputs have {len(expected)}."
        )
    usable = np.isfinite(inputs).all(axis=1) & np.isfinite(expected).all(axis=1)
    if not usable.any() or not inputs.size or not expected.size:
        raise DataError("There is no row of finite inputs and outputs to search with.")
    if space.sizes and (space.sizes[0], space.sizes[-1]) != (inputs.shape[1], expected.shape[1]):
        raise DataError(
            f"The rows have {inputs.shape[1]} inputs and {expected.shape[1]} outputs, "
            f"but the sizes are {with_commas(space.sizes)}."
        )
    return inputs[usable], expected[usable]


def _affordable(structures: Iterator[Structure], choices: int, is_extra: bool) -> list[Structure]:
    """Rare and mixed activations are extras, left out where they are slow. Otherwise that is an error."""
    found, work = [], 0
    for structure in structures:
        work += _OVERHEAD + choices * count_params(structure.sizes, structure.bias)
        if is_extra and (work > _EXTRA_WORK or choices > 10**4):
            return []
        if work > limits.DETECT_WORK.most:
            depth = len(structure.sizes) - 2
            refusal = limits.DETECT_WORK.exceeded(f"Nothing shallower fits, and trying {depth} hidden layers")
            raise LimitError(
                f"{refusal} Give {option('sizes')}, "
                f"or narrow the search with {option('layout')} or {option('activation')}."
            )
        found.append(structure)
    return found


def _structures(vectors: Sequence[Array], ends: tuple[int, int], depth: int, space: SearchSpace) -> Iterator[Structure]:
    for (index, vector), bias in product(enumerate(vectors), space.biases):
        if space.sizes:
            options = iter([space.sizes] if count_params(space.sizes, bias) == len(vector) else [])
        else:
            options = fitting_sizes(*ends, len(vector), depth, bias)
        distinct: dict[object, Layout] = {}
        for layout in space.layouts:
            distinct.setdefault(_order(layout, depth, bias), layout)
        yield from (Structure(index, sizes, layout, bias) for sizes in options for layout in distinct.values())


def _telling_rows(inputs: Array, expected: Array, params: int) -> tuple[Array, Array]:
    """The rows furthest from saturation, which many readings would reach. Small vectors can afford several."""
    saturation = np.abs(expected[..., None] - [-1, 0, 1]).min(axis=2).clip(max=0.1).max(axis=1)
    scores = np.where(inputs.any(axis=1), saturation, saturation - 1)
    rows = np.argsort(-scores, kind="stable")[: 1 if params > 20_000 and scores.max() > 0.01 else 6]
    return inputs[rows], expected[rows]


def _order(layout: Layout, depth: int, bias: bool) -> object:
    layers = tuple(sorted(range(depth + 1), key=layout.layer_key))
    return (layout.weights, layers, layout.biases, layout.negated_biases) if bias else (layout.weights, layers)


def _ranked(candidates: list[Candidate], space: SearchSpace, scale: float) -> tuple[Candidate, ...]:
    least = min((each.error for each in candidates if each.fits), default=0.0)

    def rank(candidate: Candidate) -> tuple[object, ...]:
        if not candidate.fits or candidate.error > 2 * least + 1e-14 * scale:
            return 1 if candidate.fits else 2, candidate.error
        *hidden, last = candidate.network.activations
        names = [layout.name for layout in space.layouts]
        return (
            0,
            space.last.index(last),
            [space.hidden.index(each) for each in hidden],
            not candidate.bias,
            names.index(candidate.layout),
        )

    distinct: dict[Network, Candidate] = {}
    for candidate in sorted(candidates, key=rank):
        distinct.setdefault(candidate.network, candidate)
    ranked = list(distinct.values())
    return tuple(ranked[: sum(each.fits for each in ranked) + 4])
