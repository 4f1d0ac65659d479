"""The things whose outputs are compared with the reference."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from flatnet.core.arithmetic import apply
from flatnet.core.arrays import FLOAT64, Array, DType
from flatnet.core.errors import PluginError, UnsupportedError, describe
from flatnet.core.network import Network
from flatnet.core.rounding import DECIMALS
from flatnet.formats.opening import ModelFile
from flatnet.formats.scaling import Scaling
from flatnet.plugin.backend import Backend, Forward, bind, may_round, objection
from flatnet.verification.comparison import FixedTolerance, Tally, Worst
from flatnet.verification.report import Kind, Status

REFERENCE = "pure"
ROUNDING_ALLOWANCE = 0.5 * 10.0**-DECIMALS
SLOW_BUDGET = 4_000_000
"""Multiplications for a party that computes in plain Python, which makes about a quarter of a second."""


@dataclass
class Party:
    name: str
    kind: Kind
    dtype: DType
    """The precision that it is held to."""
    forward: Forward | None = None
    narrowed: bool = False
    folded: tuple[float, ...] = ()
    may_overflow: bool = False
    approximation: Callable[[Network], Network] | None = None
    input_levels: int | None = None
    slack: float = 0.0
    is_slow: bool = False
    prepare: Callable[[Network], Forward | None] | None = None
    """How a backend would run another network, such as a part of this one; None if it cannot."""
    fixed: FixedTolerance | None = None
    tally: Tally = field(default_factory=Tally)
    probe_faults: list[Worst] = field(default_factory=list)
    failing_layers: list[int] = field(default_factory=list)
    """Those that differ when run alone, from 1."""
    same_class: int | None = None
    out: tuple[Status, str] | None = None
    """Why it takes no further part."""

    def withdraw(self, status: Status, reason: str) -> None:
        self.forward, self.out = None, (status, reason)

    @np.errstate(all="ignore")
    def run(self, batch: Array, width: int) -> Array:
        got = self.forward(batch) if self.forward else np.empty(0)
        if got.shape != (len(batch), width) or got.dtype.kind not in "fiu":
            raise PluginError(f"It gave {got.dtype} in shape {got.shape}, not numbers in shape {len(batch), width}.")
        return got.copy()  # A backend that reuses its buffer is for the conformance kit to find.

    def allowed(self, reference: Array, derived: Array) -> Array:
        tolerance = derived if self.fixed is None else self.fixed.around(reference)
        return tolerance + self.slack


def backend_party(backend: Backend, network: Network) -> Party:
    is_reference = backend.name == REFERENCE
    dtype = FLOAT64 if is_reference else network.dtype

    def prepare(backend: Backend, part: Network) -> Forward | None:
        part = part.astype(dtype)
        if objection(backend, part):
            return None
        forward = bind(backend, part)
        return lambda batch: forward(batch.astype(dtype))  # A copy each, so that no party can spoil another's rows.

    party = Party(backend.name, "backend", dtype, is_slow=is_reference or may_round(backend))
    party.slack = ROUNDING_ALLOWANCE * may_round(backend)
    try:
        party.prepare = None if is_reference else partial(prepare, backend.for_probes())
        if reason := objection(backend, network.astype(dtype)):
            party.withdraw("skipped", reason)
        else:
            party.forward = prepare(backend, network)
    except UnsupportedError as error:
        party.withdraw("skipped", str(error))
    except Exception as error:
        party.withdraw("errored", blame(error))
    return party


def file_party(name: str, kind: Kind, file: ModelFile, network: Network, scaling: Scaling) -> Party:
    """A file run by its own runtime, inside any scaling that the user gave for it."""
    party = Party(name, kind, network.dtype, narrowed=True)
    before, after = scaling.input_steps(network.sizes[0]), scaling.output_steps(network.sizes[-1])
    try:
        if executable := file.execute():
            party.dtype = min(network.dtype, executable.dtype)
            party.forward = lambda batch: apply(executable.forward(apply(batch, before)), after)
            party.may_overflow = executable.may_overflow
            party.approximation, party.input_levels = executable.approximation, executable.input_levels
            party.folded = executable.folded if len(executable.folded) == network.stages[-1].layer else ()
    except UnsupportedError as error:
        party.withdraw("skipped", str(error).removeprefix(f"{file.name}: "))
    return party


def blame(error: Exception) -> str:
    return describe(error.__cause__ or error if isinstance(error, PluginError) else error)


def share(rows: int, work_per_row: int, budget: int = SLOW_BUDGET) -> Array:
    """Choose the rows that a slow party runs: evenly spread, and at least three."""
    count = min(rows, max(3, budget // (work_per_row + 100)))
    return np.linspace(0, rows - 1, count).round().astype(int)
