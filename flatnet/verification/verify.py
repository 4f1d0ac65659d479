"""Run every party on the same rows, then judge each against the reference."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from flatnet.core.activations import Activation
from flatnet.core.arrays import FLOAT32, FLOAT64, Array, DType, cast, second_class
from flatnet.core.classes import Labelled
from flatnet.core.errors import DataError
from flatnet.core.network import Network
from flatnet.core.operations import dense_layers
from flatnet.core.precision import printed_error
from flatnet.core.stages import Stage
from flatnet.core.tolerance import Estimate, estimate
from flatnet.core.wording import counted, listing
from flatnet.plugin.backend import Backend
from flatnet.plugin.registry import registry
from flatnet.running.choosing import get_backend
from flatnet.verification.aligning import in_order_of
from flatnet.verification.comparison import FixedTolerance, same_class, weak_rows, within_one_percent
from flatnet.verification.labels import compare_labels
from flatnet.verification.layers import PartProbe, parts_of
from flatnet.verification.pairs import Other, compare
from flatnet.verification.parties import REFERENCE, ROUNDING_ALLOWANCE, Party, backend_party, blame, share
from flatnet.verification.probes import ROWS, network_probes
from flatnet.verification.report import Report, Result
from flatnet.verification.results import result_of

Progress = Callable[[int, int], None]

_FIRST_CUTS = (1, 4, 11, 44)
_BLOCK_VALUES = 2**18


@dataclass(frozen=True)
class Trial:
    """What to verify a network on, and against."""

    inputs: Array | None = None
    expected: Array | Labelled | None = None
    backends: Sequence[str | Backend] | None = None
    files: Sequence[Party] = ()
    fixed: FixedTolerance | None = None
    notes: Sequence[str] = ()
    other: Other | None = None


def judge(network: Network, trial: Trial, progress: Progress = lambda done, total: None) -> Report:
    if isinstance(trial.expected, Labelled):
        inputs = _inputs_of(trial.expected.classes, trial.inputs)
        report = judge(network, replace(trial, expected=None, fixed=None), progress)
        result = compare_labels(network, _as_given_to(network, inputs), trial.expected.classes, trial.fixed)
        return replace(report, results=(*report.results, result))
    if trial.inputs is not None and not len(trial.inputs):
        raise DataError("The inputs have no rows, so there is nothing to compare.")
    expected = None if trial.expected is None else _checked(trial.expected, trial.inputs, network.sizes[-1])
    chosen = registry().backends if trial.backends is None else map(get_backend, trial.backends)
    backends = {backend.name: backend for backend in (get_backend(REFERENCE), *chosen)}
    parties = [*(backend_party(backend, network) for backend in backends.values()), *trial.files]
    if expected is not None:
        parties.append(Party("expected", "expected", FLOAT32, narrowed=True))
    for party in parties[-1:] if expected is not None else parties[1:]:
        party.fixed = trial.fixed
    narrowest = min(network.dtype, *(party.dtype for party in parties))
    rows = network_probes(network, narrowest) if trial.inputs is None else _as_given_to(network, trial.inputs)

    evidence = _Evidence(network, parties, rows, expected)
    parts = parts_of(network) if any(map(evidence.takes_layer_probes, parties)) else ()
    tasks = [*(partial(evidence.run_block, block) for block in _blocks(len(rows), max(network.sizes)))]
    tasks += [partial(evidence.probe_part, *part) for part in parts]
    for done, task in enumerate(tasks, 1):
        task()
        progress(done, len(tasks))
    results, weak = [result_of(party, network) for party in parties], evidence.weak()
    remarks: list[str] = []
    if trial.other is not None:
        fixed = trial.fixed if expected is None else None
        other, remarks = in_order_of(network, trial.other)
        results += _runtime_results(other, trial.inputs, fixed)
        result, is_weak = compare(network, other, trial.inputs, fixed)
        results.append(result)
        results.sort(key=lambda result: result.kind == "expected")
        if is_weak:
            weak.append(result.name)
    notes = (*evidence.notes(weak), *remarks, *trial.notes)
    return Report(str(network), len(rows), trial.inputs is None, evidence.coverage(), tuple(results), notes)


def _runtime_results(other: Other, inputs: Array | None, fixed: FixedTolerance | None) -> Sequence[Result]:
    """Hold the other file's runtime against flatnet's reading of that file, just as the first file's is held."""
    if other.network is None or other.runtime is None:
        return []
    return judge(other.network, Trial(inputs, backends=(), files=[other.runtime], fixed=fixed)).results[1:]


def _inputs_of(expected: Array, inputs: Array | None) -> Array:
    if inputs is None:
        raise DataError("Expected outputs need the inputs that gave them. Give the inputs too.")
    if len(expected) != len(inputs):
        raise DataError(
            f"The inputs have {counted(len(inputs), 'row')}, but the expected outputs have {len(expected)}."
        )
    return inputs


def _checked(expected: Array, inputs: Array | None, width: int) -> Array:
    _inputs_of(expected, inputs)
    if expected.shape[1] == width:
        return expected
    if width != 1 or (probabilities := second_class(expected)) is None:
        raise DataError(
            f"The expected outputs have {counted(expected.shape[1], 'column')}, but the network gives {width}."
        )
    return probabilities


def _as_given_to(network: Network, inputs: Array) -> Array:
    return cast(inputs, network.dtype, "The batch of inputs", DataError).astype(FLOAT64)


def _blocks(rows: int, widest: int) -> list[Array]:
    size = max(ROWS, _BLOCK_VALUES // widest) | 1
    return [np.arange(start, min(start + size, rows)) for start in range(0, rows, size)]


class _Evidence:
    """Gathers, on each party, how it compares with the reference."""

    def __init__(self, network: Network, parties: list[Party], rows: Array, expected: Array | None) -> None:
        self.network, self.parties, self.rows, self.expected = network, parties, rows, expected
        self.printed = None if expected is None else printed_error(expected, at_most=ROUNDING_ALLOWANCE)
        self.in_share = np.zeros(len(rows), bool)
        self.in_share[share(len(rows), network.param_count)] = True
        hidden = sum(layer.outputs for layer in dense_layers(network.operations)[:-1])
        self.seen_on, self.seen_off = np.zeros((2, hidden), bool)
        self.is_probability = network.output_activation in ("sigmoid", "softmax") and not network.output_steps

    def run_block(self, numbers: Array) -> None:
        batch = self.rows[numbers]

        @cache
        def derived(dtype: DType, narrowed: bool, folded: tuple[float, ...], levels: int | None) -> Estimate:
            return estimate(self.network, batch, dtype, narrowed=narrowed, folded=folded, input_levels=levels)

        in_float64 = derived(FLOAT64, False, (), None)
        reference = in_float64.outputs.copy()
        self.seen_on |= in_float64.seen_on
        self.seen_off |= in_float64.seen_off
        for party in self.parties:
            mine = self.in_share[numbers] if party.is_slow else np.ones(len(numbers), bool)
            if party.out or not mine.any() or (got := self._outputs(party, numbers[mine], reference)) is None:
                continue
            tolerance = derived(party.dtype, party.narrowed, party.folded, party.input_levels).tolerance[mine]
            if party.kind == "expected" and self.printed is not None:
                tolerance = within_one_percent(tolerance, got) + self.printed[numbers]
            allowed = party.allowed(reference[mine], tolerance)
            if party.may_overflow:
                allowed = np.where(np.isnan(got).all(axis=1, keepdims=True), np.inf, allowed)
            party.tally.add(got, reference[mine], allowed, batch[mine], numbers[mine])
            party.tally.weak_rows += weak_rows(reference[mine], allowed, float(self.is_probability))
            if party is self.parties[0]:  # Checked against the NumPy pass, the reference now takes its place.
                reference[mine] = got

    def _outputs(self, party: Party, numbers: Array, reference: Array) -> Array | None:
        if party.kind == "expected" and self.expected is not None:
            if (agreeing := same_class(self.expected[numbers], reference, self.is_probability)) is not None:
                party.same_class = (party.same_class or 0) + agreeing
            return self.expected[numbers]
        # Odd sizes, which is where a backend's handling of the last rows goes wrong.
        cuts = [] if party.tally.rows else [cut for cut in _FIRST_CUTS if cut < len(numbers)]
        batches = np.split(self.rows[numbers], cuts)
        try:
            return np.concatenate([party.run(batch, reference.shape[1]) for batch in batches])
        except Exception as error:
            party.withdraw("skipped" if party.kind == "original" else "errored", blame(error))
            return None

    def takes_layer_probes(self, party: Party) -> bool:
        return party.out is None and party.prepare is not None

    def probe_part(self, stage: Stage, activation: Activation) -> None:
        probe = PartProbe(self.network, stage, activation)
        for party in filter(self.takes_layer_probes, self.parties):
            try:
                alone, hidden = probe.alone(party), probe.hidden(party)
                if alone.failed:
                    party.failing_layers.append(probe.layer)
                party.probe_faults += [tally.worst for tally in (alone, hidden) if tally.worst and tally.failed]
            except Exception as error:
                party.withdraw("errored", f"on layer {probe.layer} alone: {blame(error)}")

    def coverage(self) -> float | None:
        return float((self.seen_on & self.seen_off).mean()) if len(self.seen_on) else None

    def weak(self) -> list[str]:
        active = [party for party in self.parties if party.out is None]
        return [party.name for party in active if 0 < party.tally.rows < 2 * party.tally.weak_rows]

    def notes(self, weak: list[str]) -> Iterator[str]:
        active = [party for party in self.parties if party.out is None]
        if weak:
            yield f"The tolerance is wide against the outputs (over 1%), so a pass means little: {listing(weak)}."
        if any(not party.is_slow and party.tally.rows < len(self.rows) for party in active):
            yield "Rows in which a value overflows the dtype were left out, since no result is wrong there."
        if not self.in_share.all():
            yield f"{REFERENCE} ran {self.in_share.sum()} of the rows; a float64 NumPy pass stands in for the rest."
