"""Check a file that was just written against the network that it was written from."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ConversionError
from flatnet.base.wording import counted, json_ready, printable
from flatnet.compute.numpy_operations import apply
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Reading, implements
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import ModelFile, open_model
from flatnet.model_files.writing import Target
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.verification.loss import measure_loss
from flatnet.verification.one_model import Checks, verify_network
from flatnet.verification.report import Report, Result
from flatnet.verification.runners import Runner, file_runner


@dataclass(frozen=True)
class Conversion:
    """The report on a file that was written. One that disagreed with its source raises `ConversionError` instead."""

    path: Path
    network: Network
    ok: bool
    """Whether the file was read back or run. It is False only where there was no way to, and a note says why."""
    results: tuple[Result, ...]
    """How the source and the new file did in their own runtimes, where they have any."""
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok

    def to_json(self) -> dict[str, Any]:
        facts = {"schema": 1, "ok": self.ok, "path": str(self.path), "network": str(self.network)}
        return facts | {"results": json_ready([asdict(each) for each in self.results]), "notes": list(self.notes)}

    def __str__(self) -> str:
        return printable("\n".join([f"Wrote {self.path}: {self.network}.", *self.notes]))


def check_conversion(
    network: Network,
    target: Target,
    draft: Path,
    path: Path,
    originals: list[Runner],
    inputs: Array | None,
    atol: float | None,
) -> Conversion:
    """Read back the draft of ``path`` or, if its format has a runtime, run it. Run the ``originals`` too.

    ``atol`` is the loss that the user accepts from a lossy format.
    """
    exact, lossy, unchecked = list(originals), None, None
    with open_model(draft, target.format.name) as opened:
        file = replace(opened, name=str(path))
        if implements(target.format, "execute"):
            unchecked = target.format.unavailable()
            if not unchecked:
                written = file_runner(file.name, "other", file, Reading(network))
                if written.approximation:
                    lossy = written
                else:
                    exact.append(written)
        elif implements(target.format, "read"):
            _read_back(file, network, target)
        else:
            unchecked = f"the format {target.format.name} can be neither read nor run"

    reports = [_agreeing_report(network, exact, inputs, path)] if exact else []
    if lossy and lossy.approximation:
        reports.append(_agreeing_report(lossy.approximation(network), [lossy], inputs, path))
    notes = [_outcome(result, report) for report in reports for result in _file_results(report)]
    if forward := _lossy_forward(network, target, lossy):
        loss = measure_loss(network, forward, inputs)
        if objection := loss.objection(atol):
            raise ConversionError(f"{path} would be lossy. {loss}\n{objection}\n{path} was not written.")
        notes.append(f"That reference has the same rounded weights. {loss}" if lossy else str(loss))
    if unchecked:
        notes.append(f"{path} is unchecked: {unchecked}.")
    results = tuple(result for report in reports for result in _file_results(report))
    return Conversion(path, network, not unchecked, results, tuple(notes))


def _agreeing_report(network: Network, files: list[Runner], inputs: Array | None, path: Path) -> Report:
    report = verify_network(network, Checks(inputs, backends=(), files=files))
    if any(result.is_against for result in report.results):
        raise ConversionError(f"{report}\n{path} was not written.")
    return report


def _file_results(report: Report) -> list[Result]:
    return [result for result in report.results if result.kind != "backend"]


def _outcome(result: Result, report: Report) -> str:
    if result.worst is None:
        return f"Skipped {result.name}: {result.reason}"
    rows = counted(result.rows, "probe" if report.probed else "row")
    error = f"error {result.worst.error:.1e}, allowed {result.worst.allowed:.1e}"
    return f"Ran {result.name} on {rows}: it agrees with the reference ({error})."


def _read_back(file: ModelFile, network: Network, target: Target) -> None:
    again = interpret(file, file.read(), target.options_to_read(network)).network
    if target.layout and np.array_equal(again.params, network.params):
        again = again.astype(network.dtype)  # The file records no dtype, or its suffix chose one. Nothing was rounded.
    is_other_decision = (again.decision, again.input_rules) != (network.decision, network.input_rules)
    is_renamed = (again.input_names, again.output_names) != (network.input_names, network.output_names)
    if again != network or (target.keeps_names and is_renamed) or (target.keeps_decision and is_other_decision):
        raise ConversionError(f"{file.name} would not read back as the same network, so it was not written.")


def _lossy_forward(network: Network, target: Target, lossy: Runner | None) -> Forward | None:
    """Run a lossy file or, where it cannot be run, the network that it should compute."""
    if lossy:
        return partial(lossy.run, width=network.sizes[-1])
    approximation = target.format.approximation(network)
    return None if approximation is None else lambda rows: apply(as_inputs(rows, network), approximation.operations)
