"""Give every runner the same rows, and record how each compares with the reference."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT32, FLOAT64, Array
from flatnet.compute.tolerance import Estimate
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.network.operations import dense_layers
from flatnet.network.stages import Stage
from flatnet.rounding.printed import printed_error
from flatnet.verification.findings import Findings, result_of
from flatnet.verification.part_probes import PartProbe
from flatnet.verification.report import Result
from flatnet.verification.runners import (
    ROUNDING_ALLOWANCE,
    Absence,
    Precision,
    Runner,
    failure_of,
    root_cause,
    sampled_rows,
)
from flatnet.verification.tally import FixedTolerance, agreeing_rows, weak_rows, within_one_percent

_FIRST_CUTS = (1, 4, 11, 44)  # They make batches of odd sizes, where a backend's handling of the last rows goes wrong.


class Expected:
    """The producer's own outputs. Its precision is unknown, so they are held to float32 and to their printed digits."""

    def __init__(self, outputs: Array, fixed: FixedTolerance | None) -> None:
        self.outputs, self.printing_errors = outputs, printed_error(outputs, at_most=ROUNDING_ALLOWANCE)
        self.runner = Runner("expected", "expected", Precision(FLOAT32, narrowed=True), fixed=fixed)


class _Compared(NamedTuple):
    """One runner's outputs, with the numbers of their rows, the reference's outputs and the derived tolerance."""

    numbers: Array
    got: Array
    wanted: Array
    tolerance: Array


class Evidence:
    def __init__(
        self, network: Network, rows: Array, reference: Runner, runners: Sequence[Runner], expected: Expected | None
    ) -> None:
        self._network, self._rows = network, rows
        self._reference, self._runners, self._expected = reference, runners, expected
        self._findings = {runner: Findings(runner.absence) for runner in (reference, *runners)}
        if expected is not None:
            self._findings[expected.runner] = Findings()
        self._is_sampled = np.zeros(len(rows), bool)
        self._is_sampled[sampled_rows(len(rows), network.param_count)] = True
        hidden = sum(layer.outputs for layer in dense_layers(network.operations)[:-1])
        self._seen_on, self._seen_off = np.zeros((2, hidden), bool)

    def check_rows(self, numbers: Array) -> None:
        """Run the whole network on the rows with these numbers."""
        rows = self._rows[numbers]
        inputs = as_inputs(rows, self._network).astype(self._network.dtype).astype(FLOAT64)

        @cache
        def estimate(precision: Precision) -> Estimate:
            return precision.estimate(self._network, rows, inputs)

        def check(runner: Runner, wanted: Array) -> tuple[Array, Array] | None:
            """Return which of the rows it ran, and its outputs."""
            chosen = self._is_sampled[numbers] if runner.is_slow else np.ones(len(numbers), bool)
            got = self._run(runner, (inputs if runner.kind == "backend" else rows)[chosen])
            if got is None:
                return None
            tolerance = estimate(runner.precision).tolerance[chosen]
            self._record(runner, _Compared(numbers[chosen], got, wanted[chosen], tolerance))
            return chosen, got

        in_numpy = estimate(Precision(FLOAT64))
        self._seen_on |= in_numpy.seen_on
        self._seen_off |= in_numpy.seen_off

        # The reference is checked against the NumPy pass, and then takes its place on the rows that it ran.
        wanted = in_numpy.outputs.copy()
        if (ran := check(self._reference, wanted)) is not None:
            chosen, exact = ran
            wanted[chosen] = exact
        for runner in self._runners:
            check(runner, wanted)
        if self._expected is not None:
            self._check_expected(self._expected, numbers, wanted, estimate(self._expected.runner.precision).tolerance)

    def _run(self, runner: Runner, rows: Array) -> Array | None:
        findings = self._findings[runner]
        if findings.absence or not len(rows):
            return None
        cuts = [] if findings.tally.rows else [cut for cut in _FIRST_CUTS if cut < len(rows)]
        try:
            batches = np.split(rows, cuts)
            return np.concatenate([runner.run(batch, self._network.sizes[-1]) for batch in batches])
        except Exception as error:
            findings.absence = failure_of(runner, error)
            return None

    def _check_expected(self, expected: Expected, numbers: Array, wanted: Array, tolerance: Array) -> None:
        got, findings = expected.outputs[numbers], self._findings[expected.runner]
        agreeing = agreeing_rows(self._network.decision, got, wanted)
        if agreeing is not None:
            findings.same_class = (findings.same_class or 0) + agreeing
        tolerance = within_one_percent(tolerance, got) + expected.printing_errors[numbers]
        self._record(expected.runner, _Compared(numbers, got, wanted, tolerance))

    def _record(self, runner: Runner, compared: _Compared) -> None:
        numbers, got, wanted, tolerance = compared
        allowed, tally = runner.allowed(wanted, tolerance), self._findings[runner].tally
        if runner.may_overflow:
            allowed = np.where(np.isnan(got).all(axis=1, keepdims=True), np.inf, allowed)
        tally.add(got, wanted, allowed, self._rows[numbers], numbers)
        tally.weak_rows += weak_rows(wanted, allowed, float(self._network.gives_probabilities))

    def check_part(self, stage: Stage, activation: Activation) -> None:
        """Run one part of the network alone, on every backend that is still taking part."""
        probe = PartProbe(self._network, stage, activation)
        for runner, findings in self._present().items():
            try:
                alone, hidden = probe.alone(runner), probe.hidden(runner)
            except Exception as error:
                findings.absence = Absence("errored", f"on layer {probe.layer} alone: {root_cause(error)}")
                continue
            if alone.failed:
                findings.failing_layers.append(probe.layer)
            findings.part_faults += [tally.worst for tally in (alone, hidden) if tally.worst and tally.failed]

    def _present(self) -> dict[Runner, Findings]:
        return {runner: findings for runner, findings in self._findings.items() if findings.absence is None}

    def results(self) -> list[Result]:
        return [result_of(runner, findings, self._network) for runner, findings in self._findings.items()]

    def coverage(self) -> float | None:
        return float((self._seen_on & self._seen_off).mean()) if len(self._seen_on) else None

    def weakly_checked(self) -> list[str]:
        """Name the runners whose tolerance was wide on most of their rows."""
        tallies = {runner.name: findings.tally for runner, findings in self._present().items()}
        return [name for name, tally in tallies.items() if 0 < tally.rows < 2 * tally.weak_rows]

    def notes(self) -> Iterator[str]:
        compared = [findings.tally.rows for runner, findings in self._present().items() if not runner.is_slow]
        if any(count < len(self._rows) for count in compared):
            yield "Rows in which a value overflows the dtype were left out, since no result is wrong there."
        if not self._is_sampled.all():
            count = self._is_sampled.sum()
            yield f"{self._reference.name} ran {count} of the rows; a float64 NumPy pass stands in for the rest."
