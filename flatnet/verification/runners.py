"""What is checked: each way of running a network, and the precision that it is held to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import PluginError, UnsupportedError, describe
from flatnet.compute.raw_probes import encoding_errors
from flatnet.compute.tolerance import Estimate, estimate
from flatnet.interfaces.backend import Backend, Forward, bind, may_round, objection
from flatnet.interfaces.format import Reading
from flatnet.model_files.opening import ModelFile
from flatnet.network.network import Network
from flatnet.rounding.decimals import DECIMALS
from flatnet.verification.answers import OtherAnswerError, checking_answers
from flatnet.verification.report import Kind, Status
from flatnet.verification.tally import FixedTolerance

ROUNDING_ALLOWANCE = 0.5 * 10.0**-DECIMALS
SLOW_BUDGET = 4_000_000
"""Multiplications for a runner that computes in plain Python, which makes about a quarter of a second."""


@dataclass(frozen=True)
class Precision:
    """What rounding an honest runner may do. The fields are the keywords of `estimate`."""

    dtype: DType
    narrowed: bool = False
    folded: tuple[float, ...] = ()

    def estimate(self, network: Network, rows: Array, inputs: Array) -> Estimate:
        """``inputs`` are the ``rows`` after any encoder."""
        errors = encoding_errors(network.encoder, rows, self.dtype) if network.encoder and self.narrowed else 0.0
        return estimate(network, inputs, input_errors=errors, **vars(self))


class Absence(NamedTuple):
    """Why a runner has no outputs to compare."""

    status: Status
    reason: str


@dataclass(frozen=True, eq=False)
class Runner:
    """A backend, or a file in its own runtime."""

    name: str
    kind: Kind
    precision: Precision
    forward: Forward | None = None
    """A backend takes the network's inputs. A file takes its own columns, which are raw if it has an encoder."""
    absence: Absence | None = None
    """Set in place of ``forward``, if it could not even be prepared."""
    prepare_part: Callable[[Network], Forward | None] | None = None
    """How a backend runs a part of the network. That gives None for a part that it does not take."""
    is_slow: bool = False
    """Whether it computes in plain Python, and so gets only a sample of the rows."""
    slack: float = 0.0
    """What it is allowed beyond the tolerance, if it rounds its outputs."""
    fixed: FixedTolerance | None = None
    may_overflow: bool = False
    is_lossy: bool = False
    is_for_own_rows: bool = False
    encode: Forward | None = None
    """These last four are as in `Executable`."""

    @np.errstate(all="ignore")
    def run(self, batch: Array, width: int) -> Array:
        assert self.forward is not None
        got = self.forward(batch)
        if got.shape != (len(batch), width) or got.dtype.kind not in "fiu":
            raise PluginError(f"It gave {got.dtype} in shape {got.shape}, not numbers in shape {len(batch), width}.")
        return got.copy()  # A backend that reuses its buffer is for the conformance kit to find.

    def allowed(self, reference: Array, derived: Array) -> Array:
        tolerance = derived if self.fixed is None else self.fixed.around(reference)
        return tolerance + self.slack


def reference_runner(backend: Backend, network: Network) -> Runner:
    """The reference works in float64, whatever the network's dtype. Nothing could check its layers alone."""
    return replace(backend_runner(backend, network.astype(FLOAT64)), is_slow=True, prepare_part=None)


def backend_runner(backend: Backend, network: Network) -> Runner:
    runner = Runner(backend.name, "backend", Precision(network.dtype))
    if may_round(backend):
        runner = replace(runner, is_slow=True, slack=ROUNDING_ALLOWANCE)
    try:
        if reason := objection(backend, network):
            return replace(runner, absence=Absence("skipped", reason))
        return replace(runner, forward=_prepare(backend, network), prepare_part=partial(_prepare, backend.for_probes()))
    except UnsupportedError as error:
        return replace(runner, absence=Absence("skipped", str(error)))
    except Exception as error:
        return replace(runner, absence=Absence("errored", root_cause(error)))


def _prepare(backend: Backend, network: Network) -> Forward | None:
    if objection(backend, network):
        return None
    forward = bind(backend, network)
    return lambda batch: forward(batch.astype(network.dtype))  # A copy, so that no runner can spoil another's rows.


def file_runner(name: str, kind: Kind, file: ModelFile, reading: Reading) -> Runner:
    """A file run by its own runtime, inside whatever the user's options put around it."""
    network = reading.network
    try:
        executable = file.execute()
        if executable is None:
            raise UnsupportedError(f"The format {file.format.name} has no runtime for it.")
        own = checking_answers(executable.answers, network) if executable.answers else executable.forward
        forward = reading.around(own)
    except UnsupportedError as error:
        return Runner(name, kind, Precision(network.dtype), absence=Absence("skipped", error.message))
    has_same_layers = len(executable.folded) == network.stages[-1].layer
    precision = Precision(
        min(network.dtype, executable.dtype),
        narrowed=True,
        folded=executable.folded if has_same_layers else (),
    )
    return Runner(
        name,
        kind,
        precision,
        forward=forward,
        may_overflow=executable.may_overflow,
        is_lossy=executable.is_lossy,
        is_for_own_rows=executable.is_for_own_rows,
        encode=executable.encode,
    )


def failure_of(runner: Runner, error: Exception) -> Absence:
    """What it means that a runner raised an error. The source's own runtime is only an extra check."""
    if isinstance(error, OtherAnswerError):
        return Absence("failed", str(error))
    return Absence("skipped" if runner.kind == "original" else "errored", root_cause(error))


def root_cause(error: Exception) -> str:
    """Describe what a backend raised, without the wrapper that names the backend."""
    if isinstance(error, PluginError) and error.__cause__ is not None:
        return describe(error.__cause__)
    return describe(error)


def sampled_rows(rows: int, work_per_row: int, budget: int = SLOW_BUDGET) -> Array:
    """Choose the rows that a slow runner gets: evenly spread, and at least three."""
    count = min(rows, max(3, budget // (work_per_row + 100)))
    return np.linspace(0, rows - 1, count).round().astype(int)
