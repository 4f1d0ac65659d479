"""Check a file that was just written against the network that it was written from."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ConversionError
from flatnet.base.wording import counted, json_ready, printable
from flatnet.interfaces.format import Reading, implements
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import ModelFile, open_model
from flatnet.model_files.writing import Target
from flatnet.network.network import Network
from flatnet.verification.lossy_files import against_exact_model, loss_of, on_raw_rows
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
                if written.is_lossy:
                    lossy = written
                else:
                    exact.append(written)
        elif implements(target.format, "read"):
            _read_back(file, network, target)
        else:
            unchecked = f"the format {target.format.name} can be neither read nor run"
        model = file.exact_model(network)

    reports = [_agreeing_report(network, exact, inputs, path)] if exact else []
    results = [result for report in reports for result in _file_results(report)]
    notes = [_outcome(result, "the reference", inputs) for result in results]
    if lossy and model:
        results.append(result := against_exact_model(network, lossy, model, inputs))
        if result.is_against:
            report = Report(str(network), result.rows, inputs is None, None, (result,), ())
            raise ConversionError(f"{report}\n{path} was not written.")
        notes.append(_outcome(result, "an exact model of its arithmetic", inputs))
    if forward := partial(lossy.run, width=network.sizes[-1]) if lossy else model and on_raw_rows(model, network):
        loss = loss_of(network, forward, target.format, inputs)
        if objection := loss.objection(atol):
            raise ConversionError(f"{path} would be lossy. {loss}\n{objection}\n{path} was not written.")
        notes.append(str(loss))
    if unchecked:
        notes.append(f"{path} is unchecked: {unchecked}.")
    return Conversion(path, network, not unchecked, tuple(results), tuple(notes))


def _agreeing_report(network: Network, files: list[Runner], inputs: Array | None, path: Path) -> Report:
    report = verify_network(network, Checks(inputs, backends=(), files=files))
    if any(result.is_against for result in report.results):
        raise ConversionError(f"{report}\n{path} was not written.")
    return report


def _file_results(report: Report) -> list[Result]:
    return [result for result in report.results if result.kind != "backend"]


def _outcome(result: Result, yardstick: str, inputs: Array | None) -> str:
    if result.worst is None:
        return f"Skipped {result.name}: {result.reason}"
    rows = counted(result.rows, "probe" if inputs is None else "row")
    error = f"error {result.worst.error:.1e}, allowed {result.worst.allowed:.1e}"
    return f"Ran {result.name} on {rows}: it agrees with {yardstick} ({error})."


def _read_back(file: ModelFile, network: Network, target: Target) -> None:
    again = interpret(file, file.read(), target.options_to_read(network)).network
    if target.layout and np.array_equal(again.params, network.params):
        again = again.astype(network.dtype)  # The file records no dtype, or its suffix chose one. Nothing was rounded.
    is_other_decision = (again.decision, again.input_rules) != (network.decision, network.input_rules)
    is_renamed = (again.input_names, again.output_names) != (network.input_names, network.output_names)
    if again != network or (target.keeps_names and is_renamed) or (target.keeps_decision and is_other_decision):
        raise ConversionError(f"{file.name} would not read back as the same network, so it was not written.")
