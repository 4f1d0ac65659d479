"""Verify one network: choose the runners and the rows, gather the evidence, and make the report.

`runners` says what is checked, `evidence` runs it, and `findings` holds what was found.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flatnet.backends.auto import get_backend
from flatnet.base.arrays import FLOAT64, Array, cast, second_class
from flatnet.base.errors import DataError
from flatnet.base.wording import counted, listing
from flatnet.compute.probes import in_blocks, network_probes
from flatnet.compute.raw_probes import raw_probes
from flatnet.interfaces.backend import Backend
from flatnet.network.network import Network
from flatnet.registry.catalogues import installed
from flatnet.tables.classes import Labelled
from flatnet.verification.evidence import Evidence, Expected
from flatnet.verification.part_probes import parts_of
from flatnet.verification.predictions import compare_labels
from flatnet.verification.report import Report
from flatnet.verification.runners import Runner, backend_runner, reference_runner
from flatnet.verification.tally import FixedTolerance

_REFERENCE = "pure"


@dataclass(frozen=True)
class Checks:
    """What to verify a network on, and against."""

    inputs: Array | None = None
    """None stands for seeded probes."""
    expected: Array | Labelled | None = None
    backends: Sequence[str | Backend] | None = None
    """None stands for all that are installed."""
    files: Sequence[Runner] = ()
    fixed: FixedTolerance | None = None
    """With expected outputs it applies to those alone, and otherwise to everything but the reference."""

    @property
    def fixed_for_runners(self) -> FixedTolerance | None:
        return self.fixed if self.expected is None else None


def verify_network(network: Network, checks: Checks, progress: Callable[[int, int], None] | None = None) -> Report:
    if checks.inputs is not None and not len(checks.inputs):
        raise DataError("The inputs have no rows, so there is nothing to compare.")
    expected = _expected_outputs(network, checks)
    reference, backends = _backend_runners(network, checks.backends)
    runners = [replace(runner, fixed=checks.fixed_for_runners) for runner in (*backends, *checks.files)]
    if checks.inputs is None:
        dtype = min([network.dtype, *(runner.precision.dtype for runner in runners)])
        rows = raw_probes(network, network_probes(network, dtype), dtype)
    elif network.encoder:
        rows = checks.inputs
    else:
        rows = cast(checks.inputs, network.dtype, "The batch of inputs", DataError).astype(FLOAT64)

    evidence = Evidence(network, rows, reference, runners, expected)
    tasks = [partial(evidence.check_rows, numbers) for numbers in in_blocks(np.arange(len(rows)), network)]
    if any(runner.prepare_part for runner in runners):
        tasks += [partial(evidence.check_part, *part) for part in parts_of(network)]
    for done, task in enumerate(tasks, 1):
        task()
        if progress:
            progress(done, len(tasks))

    results, notes = evidence.results(), [*weakness_notes(evidence.weakly_checked()), *evidence.notes()]
    if isinstance(checks.expected, Labelled):
        results.append(compare_labels(network, rows, checks.expected.classes, checks.fixed))
    results.sort(key=lambda result: result.kind == "expected")
    return Report(str(network), len(rows), checks.inputs is None, evidence.coverage(), tuple(results), tuple(notes))


def weakness_notes(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [f"The tolerance is wide against the outputs (over 1%), so a pass means little: {listing(names)}."]


def _backend_runners(network: Network, names: Sequence[str | Backend] | None) -> tuple[Runner, list[Runner]]:
    """Return the reference, which always runs, and the other backends."""
    chosen = installed(Backend) if names is None else map(get_backend, names)
    by_name = {backend.name: backend for backend in chosen}
    reference = by_name.pop(_REFERENCE, None) or get_backend(_REFERENCE)
    return reference_runner(reference, network), [backend_runner(backend, network) for backend in by_name.values()]


def _expected_outputs(network: Network, checks: Checks) -> Expected | None:
    """Check that what is expected fits the inputs and the network. Labels are no outputs, and give None."""
    if checks.expected is None:
        return None
    if checks.inputs is None:
        raise DataError("Expected outputs need the inputs that gave them. Give the inputs too.")
    given = checks.expected.classes if isinstance(checks.expected, Labelled) else checks.expected
    if len(given) != len(checks.inputs):
        raise DataError(
            f"The inputs have {counted(len(checks.inputs), 'row')}, but the expected outputs have {len(given)}."
        )
    if isinstance(checks.expected, Labelled):
        return None
    width = network.sizes[-1]
    if given.shape[1] == width:
        return Expected(given, checks.fixed)
    probabilities = second_class(given) if width == 1 else None
    if probabilities is None:
        raise DataError(
            f"The expected outputs have {counted(given.shape[1], 'column')}, but the network gives {width}."
        )
    return Expected(probabilities, checks.fixed)
