"""Hold one runner's outputs against the reference, block after block."""

from dataclasses import dataclass, field

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.compute.tolerance import check_tolerance
from flatnet.network.decision import NO_CLASS, Decision


@dataclass(frozen=True)
class FixedTolerance:
    """``atol + rtol * |reference|``, in place of the derived tolerance."""

    atol: float
    rtol: float

    @classmethod
    def of(cls, atol: float | None, rtol: float | None) -> FixedTolerance | None:
        check_tolerance("atol", atol)
        check_tolerance("rtol", rtol)
        return None if atol is None and rtol is None else cls(atol or 0.0, rtol or 0.0)

    def around(self, reference: Array) -> Array:
        return np.asarray(self.atol + self.rtol * np.abs(np.nan_to_num(reference)))


@dataclass(frozen=True)
class Worst:
    """The value that came closest to its tolerance, or went furthest past it. Rows and outputs count from 1."""

    row: int
    output: int
    got: float
    reference: float
    error: float
    allowed: float
    input: tuple[float | str, ...]
    layer_alone: int | None = None
    """The layer that `input` was fed to, if it was not fed to the whole network."""


@dataclass
class Tally:
    rows: int = 0
    weak_rows: int = 0
    worst: Worst | None = None
    _ratio: float = field(default=-1.0, repr=False)

    @property
    def failed(self) -> bool:
        return self.worst is not None and self.worst.error > self.worst.allowed

    @np.errstate(all="ignore")
    def add(
        self, got: Array, reference: Array, allowed: Array, batch: Array, numbers: Array, layer: int | None = None
    ) -> None:
        """Compare the rows whose places in the whole batch are ``numbers``. Infinite tolerance is no comparison."""
        got, judged = got.astype(FLOAT64), np.isfinite(allowed)
        errors = np.where((got == reference) | (np.isnan(got) & np.isnan(reference)), 0, np.abs(got - reference))
        errors[np.isnan(errors)] = np.inf
        ratios = np.where(judged, np.where(errors > 0, errors / allowed, 0), -1)
        self.rows += int(judged.any(axis=1).sum())
        if ratios.size and ratios.max() > self._ratio:
            row, output = place = np.unravel_index(ratios.argmax(), ratios.shape)
            values = (float(each[place]) for each in (got, reference, errors, allowed))
            self._ratio = float(ratios[place])
            self.worst = Worst(int(numbers[row]) + 1, int(output) + 1, *values, tuple(batch[row].tolist()), layer)  # type: ignore[arg-type,call-arg]


def within_one_percent(tolerance: Array, outputs: Array) -> Array:
    """On a timestamp, say, float32 could lose everything. Allowing for that would let any network pass."""
    largest = float(np.abs(outputs).max(initial=0, where=np.isfinite(outputs)))
    return np.where(np.isfinite(tolerance), tolerance.clip(max=max(largest / 100, 1e-5)), tolerance)


@np.errstate(all="ignore")
def weak_rows(reference: Array, allowed: Array, floor: float) -> int:
    """Count the rows in which most tolerances pass 1% of the outputs' size, or of their variation between rows."""
    finite = np.isfinite(reference).all(axis=1) & np.isfinite(allowed).all(axis=1)
    reference, allowed = reference[finite], allowed[finite]
    if not len(reference):
        return 0
    scale = np.maximum(np.abs(reference).max(axis=1, keepdims=True), floor)
    variation = np.ptp(reference, axis=0).max()
    scale = np.minimum(scale, variation) if variation and len(reference) > 2 else scale
    return int((((allowed > scale / 100) & (scale > 0)).mean(axis=1) >= 0.5).sum())


def agreeing_rows(decision: Decision, got: Array, reference: Array) -> int | None:
    """Count the rows whose prediction agrees. Scores that were printed alike may stand for either class."""
    if decision.kind == "none":
        return None
    wanted = decision.classes(reference)
    is_same = (decision.classes(got) == wanted).reshape(len(got), -1).all(axis=1)
    if decision.kind == "largest":
        is_same |= (wanted != NO_CLASS) & (got[np.arange(len(got)), wanted] == got.max(axis=1))
    return int(is_same.sum())
