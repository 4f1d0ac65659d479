"""What every backend must do. Answers come from the reference, and tolerances from the verifier's rule."""

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from flatnet.activations.activation import ACTIVATIONS
from flatnet.activations.definitions import DEFINITIONS
from flatnet.backends.prepared import PreparedPopulation
from flatnet.base.arrays import FLOAT64, Array, DType, as_dtype
from flatnet.base.errors import unknown_name
from flatnet.compute.reference import Reference
from flatnet.compute.tolerance import estimate
from flatnet.interfaces.backend import Backend, Forward, bind, may_round
from flatnet.interfaces.declarations import first_undeclared
from flatnet.network.layouts import NATIVE
from flatnet.network.network import Network
from flatnet.network.operations import KINDS
from flatnet.network.population import Population
from flatnet.network.steps import Clip, Scale, Shift
from flatnet.testing.sample_networks import samples_of
from flatnet.verification.runners import ROUNDING_ALLOWANCE
from flatnet.verification.tally import Tally

_SHAPES = {
    "non-square layers": (5, 19, 7, 3),
    "square layers": (6, 6, 6, 6),
    "width 1": (1, 1, 1),
    "no hidden layer": (7, 3),
    "wide layers": (67, 131, 33, 10),
}


class Fault(Exception):
    """What a backend got wrong."""


def checks_for(backend: Backend) -> Iterator[tuple[str, Callable[[], None]]]:
    yield "declarations", partial(_declarations, backend)
    for dtype in (
        dtype for dtype in map(as_dtype, ("float32", "float64")) if any(dtype == each for each in backend.dtypes)
    ):
        bench = _Bench(backend, dtype)
        checks: dict[str, Callable[[], None]] = {name: partial(bench.shape, sizes) for name, sizes in _SHAPES.items()}
        checks |= {
            "0, 1 and odd numbers of rows": bench.row_counts,
            "NaN stays in its row": bench.nan,
            "large logits": bench.large_logits,
            "inputs untouched": bench.untouched_inputs,
            "outputs unshared": bench.unshared_outputs,
            "repeated calls": bench.repeated_calls,
        }
        if not may_round(backend):
            checks |= {name: partial(bench.activation, name) for name in bench.declared}
            checks |= {kind: partial(bench.operation, kind) for kind in KINDS if kind in backend.operations}
            checks |= {"steps": bench.steps, "threads": bench.threads, "populations": bench.populations}
        if dtype == FLOAT64 and {"relu", "identity"} <= set(backend.activations):
            checks["network_forward"] = bench.network_forward
        yield from ((f"{dtype}: {name}", check) for name, check in checks.items())


def _declarations(backend: Backend) -> None:
    if not backend.dtypes or not backend.activations:
        raise Fault("It declares no dtype or no activation.")
    for dtype in backend.dtypes:
        as_dtype(dtype)
    for name in backend.activations:
        if name not in ACTIVATIONS:
            raise unknown_name("activation", name, ACTIVATIONS)
    for kind in backend.operations:
        if kind not in KINDS:
            raise unknown_name("kind of operation", kind, KINDS)
    if backend.operations and "dense" not in backend.operations:
        raise Fault("It declares operations but not dense, which every network has.")


class _Bench:
    def __init__(self, backend: Backend, dtype: DType) -> None:
        self.backend, self.dtype, self.random = backend, dtype, np.random.default_rng(31)
        self.declared = [name for name in ACTIVATIONS if name in backend.activations]
        declared = self.declared or ["identity"]
        self.hidden = "relu" if "relu" in declared else declared[-1]
        self.last = declared[0]
        self.pairs = [(self.hidden, self.last)] + ([] if may_round(backend) else [(name, name) for name in declared])

    def network(self, sizes: Sequence[int], hidden: str | None = None, last: str | None = None) -> Network:
        names = [hidden or self.hidden] * (len(sizes) - 2) + [last or self.last]
        layers = [
            (self.random.normal(0, inputs**-0.5, (outputs, inputs)), self.random.normal(0, 0.5, outputs), name)
            for (inputs, outputs), name in zip(pairwise(sizes), names, strict=True)
        ]
        return Network.from_layers(layers).astype(self.dtype)

    def rows(self, network: Network, count: int = 9, scale: float = 2) -> Array:
        return self.random.normal(0, scale, (count, network.sizes[0])).astype(self.dtype)

    def expect(self, network: Network, batch: Array, got: Array) -> None:
        wanted = np.array(Reference(network).forward(batch.tolist())).reshape(len(batch), network.sizes[-1])
        if got.shape != wanted.shape:
            raise Fault(f"{network} gave shape {got.shape}, not {wanted.shape}.")
        if got.dtype != self.dtype and not may_round(self.backend):
            raise Fault(f"{network} gave {got.dtype}.")
        allowed = estimate(network, batch, self.dtype).tolerance
        if may_round(self.backend):
            allowed += ROUNDING_ALLOWANCE
        tally = Tally()
        tally.add(got, wanted, allowed, batch, np.arange(len(batch)))
        if (worst := tally.worst) and tally.failed:
            raise Fault(
                f"{network}: row {worst.row} of {len(batch)}, output {worst.output} is {worst.got!r}, "
                f"not {worst.reference!r} (allowed {worst.allowed:.1e})."
            )

    def compare(self, network: Network, batch: Array, forward: Forward | None = None) -> None:
        self.expect(network, batch, (forward or bind(self.backend, network))(batch.copy()))

    def shape(self, sizes: Sequence[int]) -> None:
        for _ in range(3):  # One draw can leave a narrow network's neurons all off.
            network = self.network(sizes)
            self.compare(network, self.rows(network))

    def activation(self, name: str) -> None:
        for activation in (name, f"{name}:0.3", f"{name}:1.7") if DEFINITIONS[name].default_slope else (name,):
            network = self.network((4, 11, 5), activation, activation)
            self.compare(network, np.concatenate([self.rows(network, 5, scale) for scale in (0, 1e-3, 1, 8, 30)]))

    def operation(self, kind: str) -> None:
        for network in samples_of(kind, self.hidden, self.random):
            network = network.astype(self.dtype)
            if first_undeclared(network, self.backend.activations, self.backend.operations):
                continue
            batch = np.concatenate([self.rows(network, 3, scale) for scale in (0, 1e-6, 3e-3, 1, 30)])
            batch[10, 0] = np.nan
            forward = bind(self.backend, network)
            given = batch.copy()
            self.expect(network, batch, forward(given))
            self.compare(network, batch[-1:], forward)
            if not np.array_equal(given, batch, equal_nan=True):
                raise Fault(f"{network} changed the batch.")

    def row_counts(self) -> None:
        network = self.network((3, 9, 2))
        forward = bind(self.backend, network)
        if may_round(self.backend) and len(self.backend.network_forward([], [3, 9, 2], network.params.tolist())):
            raise Fault("An empty batch did not give an empty result.")
        for count in (0, 1, 2, 3, 7, 17, 33, 101, 1025):
            self.compare(network, self.rows(network, count), forward)

    def nan(self) -> None:
        for pair in self.pairs:
            network = self.network((3, 9, 4), *pair)
            batch = self.rows(network)
            batch[1, 0] = batch[8, 2] = np.nan
            forward = bind(self.backend, network)
            self.compare(network, batch, forward)
            self.compare(network, batch[8:], forward)
        # NaN times zero is NaN, but libraries take short cuts past zeros, above all in layers that are one wide.
        for sizes in ((1, 1), (1, 4), (4, 1), (2, 1, 1), (5, 5)):
            drawn = self.network(sizes)
            network = Network.from_layers((0 * each.weights, each.biases, each.activation) for each in drawn.layers)
            batch = self.rows(network, 3)
            batch[:2, 0] = np.nan
            forward = bind(self.backend, network)
            self.compare(network, batch, forward)
            self.compare(network, batch[:1], forward)

    def large_logits(self) -> None:
        for pair in self.pairs:
            network = self.network((3, 6) if pair[0] == pair[1] else (3, 5, 6), *pair)
            self.compare(network, np.concatenate([self.rows(network, 5, scale) for scale in (100, 1e3, 1e6, 1e30)]))

    def steps(self) -> None:
        def steps(width: int) -> list[Shift | Scale | Clip]:
            shift, scale, low = self.random.normal(0, 1, (3, width))
            return [Shift(shift), Scale(scale), Clip(low - 1, low + 1), Clip(high=1.5)]

        network = self.network((5, 8, 3)).with_steps(steps(5), steps(3))
        batch = self.rows(network, 21)
        batch[2, 1] = np.nan
        self.compare(network, batch)

    def untouched_inputs(self) -> None:
        for pair in self.pairs:
            network = self.network((4, 4, 4), *pair)
            batch = self.rows(network)
            given = batch.copy()
            bind(self.backend, network)(given)
            if not np.array_equal(given, batch):
                raise Fault("The batch was changed.")

    def unshared_outputs(self) -> None:
        network = self.network((4, 4, 4))
        forward = bind(self.backend, network)
        batch = self.rows(network)
        first = forward(batch)
        second = forward(self.rows(network))
        if np.may_share_memory(first, second) or np.may_share_memory(first, batch):
            raise Fault("A result shares its memory with another result, or with the batch.")
        self.expect(network, batch, first)

    def repeated_calls(self) -> None:
        networks = [self.network((4, 8, 3)) for _ in range(2)]
        forwards, batch = [bind(self.backend, network) for network in networks], self.rows(networks[0])
        for network, forward in 3 * list(zip(networks, forwards, strict=True)):
            self.compare(network, batch, forward)

    def threads(self) -> None:
        network = self.network((6, 24, 3))
        forward = bind(self.backend, network)
        batches = [self.rows(network, 5 + 8 * number) for number in range(24)]
        with ThreadPoolExecutor(4) as pool:
            for batch, got in zip(batches, pool.map(forward, batches), strict=True):
                self.expect(network, batch, got)

    def populations(self) -> None:
        members = [self.network((5, 9, 3)) for _ in range(3)]
        population = Population((5, 9, 3), self.dtype, members[0].activations, NATIVE, True)
        run, params = PreparedPopulation(population, self.backend, None), np.stack([each.params for each in members])
        own = np.stack([self.rows(member, 7) for member in members])
        for given, batches in ((own, own), (own[0, :1], [own[0, :1]] * 3)):
            for member, batch, got in zip(members, batches, run(given, params), strict=True):
                self.expect(member, batch, got)

    def network_forward(self) -> None:
        network = self.network((4, 6, 3))
        given = self.rows(network).tolist(), list(network.sizes), network.params.tolist()
        arguments = copy.deepcopy(given)
        got = np.array(self.backend.network_forward(*arguments), FLOAT64)
        if arguments != given:
            raise Fault("It changed the lists that it was given.")
        wanted = np.array(Reference(network).forward(given[0]))
        if got.shape != wanted.shape:
            raise Fault(f"{network} gave shape {got.shape}, not {wanted.shape}.")
        if not np.abs(got - wanted).max() <= 1.001 * ROUNDING_ALLOWANCE:
            raise Fault(f"{network} gave {got.tolist()[:1]} for its first row, not {wanted[:1].round(4).tolist()}.")
