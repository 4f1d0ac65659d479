"""Search the readings of a vector: shallow networks first, and few rows before all of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flatnet.core import limits
from flatnet.core.activations import Activation
from flatnet.core.arithmetic import activate
from flatnet.core.arrays import FLOAT32, FLOAT64, Array
from flatnet.core.errors import DataError, LimitError
from flatnet.core.layouts import NATIVE, Layout
from flatnet.core.network import Network
from flatnet.core.precision import printed_error
from flatnet.core.sizes import Sizes, count_params, spell, wrong_count
from flatnet.core.tolerance import check_tolerance, estimate
from flatnet.core.wording import counted
from flatnet.detection.result import Candidate, Detection
from flatnet.detection.screening import Guess, Screen, Structure
from flatnet.detection.widths import fitting_sizes

# Each list runs from the simplest reading to the least likely. The slopes are those that common libraries default to.
_SLOPED = ("leaky_relu", "leaky_relu:0.1", "leaky_relu:0.2", "leaky_relu:0.3")
HIDDEN = tuple(map(Activation, ("relu", "tanh", "sigmoid", "elu", "silu", *_SLOPED, "identity")))
LAST = tuple(
    map(Activation, ("identity", "softmax", "sigmoid", "tanh", "log_softmax", "relu", "elu", "silu", *_SLOPED))
)

_MOST_HIDDEN_LAYERS = 3
_FINALISTS = 96
_MOST_ROWS = 256
_OVERHEAD = 1_000_000  # What trying one structure costs however small it is, in multiplications.
_MIXED_WORK = 10**10


@dataclass(frozen=True)
class Clues:
    """What the user already knows."""

    layouts: Sequence[Layout]
    sizes: Sizes | None = None
    biases: Sequence[bool] = (True, False)
    hidden: Sequence[Activation] = HIDDEN
    last: Sequence[Activation] = LAST
    atol: float | None = None

    def __post_init__(self) -> None:
        check_tolerance("--atol", self.atol)


def search(
    vectors: Mapping[str | None, Array],
    inputs: Array,
    expected: Array,
    clues: Clues,
    progress: Callable[[int, int], None],
) -> Detection:
    """``vectors`` are the arrays that might be the parameters, by the ``--key`` that picks each."""
    judge = _Judge(vectors, *_usable_rows(inputs, expected, clues), clues)
    depths = range(_MOST_HIDDEN_LAYERS + 1) if clues.sizes is None else [len(clues.sizes) - 2]
    candidates: list[Candidate] = []
    tried = 0
    for mixed, depth in [(False, depth) for depth in depths] + [(True, depth) for depth in depths if depth > 1]:
        choices = len(clues.hidden) ** (depth if mixed else min(depth, 1))
        structures = judge.structures(depth, choices, _MIXED_WORK if mixed else None)
        if structures:
            screen = Screen(judge.wide, *judge.telling_rows(), clues.hidden, clues.last, mixed)
            done = _counter(progress, len(structures))
            candidates += judge.finalists(screen.best(structures, _FINALISTS, done))
            tried += len(structures) * choices * len(clues.last)
        if any(candidate.fits for candidate in candidates):
            break
    if not tried and clues.sizes:
        raise wrong_count("The vector", max(map(len, vectors.values())), clues.sizes, clues.biases[0])
    return Detection(_ranked(candidates, clues, float(np.abs(judge.expected).max())), tried)


def _counter(progress: Callable[[int, int], None], total: int) -> Callable[[int], None]:
    count = 0

    def done(more: int) -> None:
        nonlocal count
        count += more
        progress(count, total)

    return done


def _usable_rows(inputs: Array, expected: Array, clues: Clues) -> tuple[Array, Array]:
    if len(inputs) != len(expected):
        raise DataError(
            f"The inputs have {counted(len(inputs), 'row')}, but the expected outputs have {len(expected)}."
        )
    usable = np.isfinite(inputs).all(axis=1) & np.isfinite(expected).all(axis=1)
    if not usable.any() or not inputs.size or not expected.size:
        raise DataError("There is no row of finite inputs and outputs to search with.")
    if clues.sizes and (clues.sizes[0], clues.sizes[-1]) != (inputs.shape[1], expected.shape[1]):
        raise DataError(
            f"The rows have {inputs.shape[1]} inputs and {expected.shape[1]} outputs, "
            f"but the sizes are {spell(clues.sizes)}."
        )
    return inputs[usable], expected[usable]


class _Judge:
    def __init__(self, vectors: Mapping[str | None, Array], inputs: Array, expected: Array, clues: Clues) -> None:
        self.keys, self.vectors, self.clues = list(vectors), list(vectors.values()), clues
        self.wide = [vector.astype(FLOAT64) for vector in self.vectors]
        self.inputs, self.expected = inputs, expected
        self.printed = printed_error(expected, at_most=5e-5)
        self.sample = np.linspace(0, len(inputs) - 1, min(len(inputs), _MOST_ROWS)).astype(int)

    def structures(self, depth: int, choices: int, budget: int | None) -> list[Structure]:
        """List the readings of one depth. Past the budget there are none; without a budget, that is an error."""
        found, work = [], 0
        for structure in self._structures(depth):
            work += _OVERHEAD + choices * len(self.vectors[structure.vector])
            if budget and (work > budget or choices > 10**4):
                return []
            if work > limits.DETECT_WORK.most:
                refusal = limits.DETECT_WORK.exceeded(f"Nothing shallower fits, and trying {depth} hidden layers")
                raise LimitError(f"{refusal} Give --sizes, or narrow the search with --layout or --activation.")
            found.append(structure)
        return found

    def _structures(self, depth: int) -> Iterator[Structure]:
        for index, vector in enumerate(self.vectors):
            for bias in self.clues.biases:
                if self.clues.sizes:
                    options = iter([self.clues.sizes] * (count_params(self.clues.sizes, bias) == len(vector)))
                else:
                    options = fitting_sizes(self.inputs.shape[1], self.expected.shape[1], len(vector), depth, bias)
                layouts = {_order(layout, depth, bias): layout for layout in reversed(self.clues.layouts)}
                distinct = [layout for layout in self.clues.layouts if layout in layouts.values()]
                yield from (Structure(index, sizes, layout, bias) for sizes in options for layout in distinct)

    def telling_rows(self) -> tuple[Array, Array]:
        """The rows furthest from saturation, which many readings would reach. Small vectors can afford several."""
        saturation = np.abs(self.expected[..., None] - [-1, 0, 1]).min(axis=2).clip(max=0.1).max(axis=1)
        scores = np.where(self.inputs.any(axis=1), saturation, saturation - 1)
        count = 1 if max(map(len, self.vectors)) > 20_000 and scores.max() > 0.01 else 6
        rows = np.argsort(-scores, kind="stable")[:count]
        return self.inputs[rows], self.expected[rows]

    @np.errstate(all="ignore")
    def finalists(self, guesses: list[Guess]) -> list[Candidate]:
        """Run the best guesses on more rows, and the ones that survive on all of them."""
        close = 10 * guesses[0].error + 1e-4 * float(np.abs(self.expected).max())
        few = [guess for place, guess in enumerate(guesses) if place < 8 or guess.error <= close]
        return [self._candidate(guess) for guess in few]

    def _candidate(self, guess: Guess) -> Candidate:
        structure = guess.structure
        vector = self.vectors[structure.vector]

        def ordered(layout: Layout, values: Array) -> Array:
            return NATIVE.join(layout.split(values, structure.sizes, structure.bias))

        network = Network(structure.sizes, ordered(structure.layout, vector), guess.activations, _adopt=True)
        errors = np.abs(_forward(network, network.params, self.inputs[self.sample]) - self.expected[self.sample])
        error, fits = float(np.nan_to_num(errors.max(), nan=np.inf)), False
        if error <= max(self.clues.atol or 0, 0.1 * float(np.abs(self.expected).max()), 1e-4):
            error, fits = self._fit(network, np.abs(ordered(structure.layout, _blur(vector))))
        same = [
            each.name for each in self.clues.layouts if fits and np.array_equal(ordered(each, vector), network.params)
        ]
        name = same[0] if same else structure.layout.name
        return Candidate(network, name, structure.bias, error, fits, self.keys[structure.vector], tuple(same[1:]))

    def _fit(self, network: Network, blur: Array) -> tuple[float, bool]:
        """Allow for a producer in float32, and for the digits lost in printing the outputs and the parameters."""
        error, fits, random = 0.0, True, np.random.default_rng(0)
        nudged = [network.params + blur * random.choice([-1, 1], len(blur)) for _ in range(12 * bool(blur.any()))]
        for start in range(0, len(self.inputs), _MOST_ROWS):
            rows = slice(start, start + _MOST_ROWS)
            found = estimate(network, self.inputs[rows], FLOAT32, narrowed=True)
            moves = [np.square(_forward(network, params, self.inputs[rows]) - found.outputs) for params in nudged]
            allowed = found.tolerance + self.printed[rows] + (5 * np.sqrt(np.mean(moves, axis=0)) if moves else 0)
            errors = np.abs(found.outputs - self.expected[rows])
            error = max(error, float(np.nan_to_num(errors.max(), nan=np.inf)))
            fits &= bool(
                (errors <= (np.nan_to_num(allowed, posinf=0) if self.clues.atol is None else self.clues.atol)).all()
            )
        return error, fits


def _order(layout: Layout, depth: int, bias: bool) -> object:
    layers = tuple(sorted(range(depth + 1), key=layout.layer_key))
    return (layout.weights, layers, layout.biases, layout.negated_biases) if bias else (layout.weights, layers)


def _blur(vector: Array) -> Array:
    """What printing may have cost each parameter. Values with at most one decimal were chosen, not cut short."""
    is_round = np.array_equal(vector.round(1), vector)
    return np.zeros(len(vector)) if is_round else printed_error(vector)


def _forward(network: Network, params: Array, rows: Array) -> Array:
    for (weights, biases), activation in zip(NATIVE.split(params, network.sizes), network.activations, strict=True):
        rows = activate(rows @ weights.T + biases, activation)
    return rows


def _ranked(candidates: list[Candidate], clues: Clues, scale: float) -> tuple[Candidate, ...]:
    least = min((each.error for each in candidates if each.fits), default=0.0)

    def rank(candidate: Candidate) -> tuple[object, ...]:
        if not candidate.fits or candidate.error > 2 * least + 1e-14 * scale:
            return 2 - candidate.fits, candidate.error
        *hidden, last = candidate.network.activations
        names = [layout.name for layout in clues.layouts]
        return (
            0,
            clues.last.index(last),
            [clues.hidden.index(each) for each in hidden],
            not candidate.bias,
            names.index(candidate.layout),
        )

    distinct: dict[Network, Candidate] = {}
    for candidate in sorted(candidates, key=rank):
        distinct.setdefault(candidate.network, candidate)
    ranked = list(distinct.values())
    return tuple(ranked[: sum(each.fits for each in ranked) + 4])
