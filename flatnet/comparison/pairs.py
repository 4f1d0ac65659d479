"""Decide whether two models are the same network. Neither is the reference, so their order does not matter."""

from dataclasses import dataclass, replace

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import ModelError
from flatnet.comparison.hunting import hunt
from flatnet.comparison.measured_tolerance import widened_by_nudging
from flatnet.comparison.weights import differing_layers, may_compensate
from flatnet.compute.numpy_operations import apply
from flatnet.compute.probes import in_blocks, network_probes
from flatnet.compute.tolerance import estimate
from flatnet.network.network import Network
from flatnet.network.sizes import with_commas
from flatnet.verification.report import Result
from flatnet.verification.runners import Runner, failure_of
from flatnet.verification.tally import FixedTolerance, Tally, weak_rows, within_one_percent

_NOTICEABLE = 1e-4  # A difference of this share of a row's outputs is put down to rounding only on evidence.


@dataclass(frozen=True)
class Other:
    """The second model: a network, a file in its own runtime, or both."""

    name: str
    network: Network | None
    runtime: Runner | None = None


def compare(network: Network, other: Other, inputs: Array | None, fixed: FixedTolerance | None) -> tuple[Result, bool]:
    """Return the result, and whether the tolerance was too wide for a pass to mean much."""
    pair = _Pair(network, other, fixed)
    if other.network is None and other.runtime and other.runtime.absence:
        status, reason = other.runtime.absence
        return Result(other.name, "other", status, reason=reason), False
    try:
        pair.run_usual_rows(inputs)
        is_identical = other.network is not None and network.astype(FLOAT64) == other.network.astype(FLOAT64)
        # A tolerance that was given together with inputs asks about those inputs alone.
        if not is_identical and (fixed is None or inputs is None):
            pair.run_hunted_rows()
    except _RuntimeFailure as failure:
        status, reason = failure.args
        return Result(other.name, "other", status, reason=reason), False
    return pair.result(is_identical), pair.is_weak


def _remoteness(network: Network, rows: Array) -> Array:
    """The size of the largest value that each row brings to the first layer, and at least one."""
    remoteness: Array = np.abs(apply(rows, network.input_steps)).max(axis=1, keepdims=True, initial=1)
    return remoteness


class _RuntimeFailure(Exception):
    """The other file's own runtime raised an error. Its arguments are a status and a reason."""


class _Pair:
    def __init__(self, network: Network, other: Other, fixed: FixedTolerance | None) -> None:
        self.network, self.other, self.fixed = network, other, fixed
        self.networks = [network] if other.network is None else [network, other.network]
        if len({(each.sizes[0], each.sizes[-1]) for each in self.networks}) > 1:
            raise ModelError(
                f"{other.name} has sizes {with_commas(self.networks[1].sizes)}, but the first model has "
                f"{with_commas(network.sizes)}. Networks with different inputs or outputs cannot be compared."
            )
        self.dtype: DType = min(each.dtype for each in self.networks)
        if other.network is None and other.runtime is not None:
            self.dtype = min(self.dtype, other.runtime.precision.dtype)
        self.tally, self.rows_run = Tally(), 0
        self.is_weak = False

    @np.errstate(all="ignore")
    def run_usual_rows(self, inputs: Array | None) -> None:
        probes = [network_probes(each, self.dtype) for each in self.networks]
        weak = 0
        for rows in in_blocks(np.concatenate(probes) if inputs is None else inputs, *self.networks):
            ours, theirs, derived = self._outputs(rows)
            if self.fixed is None:
                derived = widened_by_nudging(derived, rows, (ours, theirs), self.networks, self.dtype)
            if inputs is not None:
                derived = within_one_percent(derived, np.fmax(np.abs(ours), np.abs(theirs)))
            allowed = derived if self.fixed is None else self.fixed.around(np.fmax(np.abs(ours), np.abs(theirs)))
            self._add(rows, ours, theirs, allowed)
            weak += weak_rows(ours, allowed, 0.0)
        self.is_weak = 2 * weak > self.tally.rows > 0

    @np.errstate(all="ignore")
    def run_hunted_rows(self) -> None:
        hunts = [hunt(self.network, self.other.network, self.dtype)]
        if self.other.network is not None:
            hunts.append(hunt(self.other.network, self.network, self.dtype))
        rounds = (rows for each in hunts for rows in each)
        while not self.tally.failed and (found := next(rounds, None)) is not None:
            for rows in in_blocks(found, *self.networks):
                ours, theirs, derived = self._outputs(rows)
                self._add(rows, ours, theirs, self._allowed_when_hunting(rows, ours, theirs, derived))

    def _allowed_when_hunting(self, rows: Array, ours: Array, theirs: Array, derived: Array) -> Array:
        """Start from a narrow tolerance. Widen it, on the rows that pass it, to what rounding is measured to do."""
        sizes, allowed = np.fmax(np.abs(ours), np.abs(theirs)), derived
        if self.other.network is not None:  # Both ran in float64, so little but their constants has been rounded.
            noticeable = _NOTICEABLE * sizes.max(axis=1, keepdims=True) + np.finfo(self.dtype).tiny
            is_finite = np.isfinite(ours - theirs).all(axis=1, keepdims=True)
            allowed = np.where(is_finite, np.minimum(derived, noticeable), derived)
        if self.fixed is not None:  # It was chosen for usual rows, and errors grow with the inputs.
            growth = np.max([_remoteness(each, rows) for each in self.networks], axis=0)
            allowed = np.fmax(allowed, growth * self.fixed.around(sizes))
        return widened_by_nudging(allowed, rows, (ours, theirs), self.networks, self.dtype)

    def result(self, is_identical: bool) -> Result:
        name, worst, second = self.other.name, self.tally.worst, self.other.network
        if worst is None:
            return Result(name, "other", "skipped", reason=f"every row overflows {self.dtype}")
        passed = Result(name, "other", "passed", self.tally.rows, worst, reason="no difference found")
        layers = [] if second is None else differing_layers(self.network, second, self.dtype)
        if self.tally.failed:
            return replace(passed, status="failed", layer=min(layers, default=None), reason="")
        if is_identical:
            return replace(passed, reason="identical")
        if second is None or not layers or self.fixed is not None:
            return passed
        if may_compensate(self.network, second, self.dtype):
            return replace(passed, reason="other weights, but no difference found")
        reason = f"layer {layers[0]} has other weights, though no row was found on which that shows"
        return Result(name, "other", "failed", self.tally.rows, None, layers[0], reason=reason)

    @np.errstate(all="ignore")
    def _outputs(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return what each model gives, and the wider of their tolerances."""
        found = [estimate(each, rows.astype(each.dtype), self.dtype, narrowed=True) for each in self.networks]
        if self.other.network is not None or self.other.runtime is None:
            return found[0].outputs, found[-1].outputs, np.maximum(found[0].tolerance, found[-1].tolerance)
        try:
            return found[0].outputs, self.other.runtime.run(rows, self.network.sizes[-1]), found[0].tolerance
        except Exception as error:
            raise _RuntimeFailure(*failure_of(self.other.runtime, error)) from error

    def _add(self, rows: Array, ours: Array, theirs: Array, allowed: Array) -> None:
        self.tally.add(theirs, ours, allowed, rows, self.rows_run + np.arange(len(rows)))
        self.rows_run += len(rows)
