"""Check a file that was just written against the network that it was written from."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.core.arrays import FLOAT64, Array
from flatnet.core.classes import has_classes, top_classes
from flatnet.core.errors import ConversionError
from flatnet.core.network import Network
from flatnet.core.wording import counted, json_ready, printable
from flatnet.formats.opening import ModelFile, open_model
from flatnet.formats.reading import interpret
from flatnet.formats.scaling import Scaling
from flatnet.formats.writing import Target
from flatnet.plugin.format import implements
from flatnet.running.prepared import Prepared
from flatnet.verification.probes import ordinary_rows
from flatnet.verification.report import Report, Result
from flatnet.verification.runners import Runner, file_runner
from flatnet.verification.verify import Checks, verify_network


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
    network: Network, target: Target, draft: Path, path: Path, originals: list[Runner], inputs: Array | None
) -> Conversion:
    """Read back the draft of ``path`` or, if its format has a runtime, run it. Run the ``originals`` too."""
    exact, lossy, unchecked = list(originals), None, None
    with open_model(draft, target.format.name) as opened:
        file = replace(opened, name=str(path))
        if implements(target.format, "execute"):
            unchecked = target.format.unavailable()
            if not unchecked:
                written = file_runner(file.name, "other", file, network, Scaling())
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
    if lossy:
        notes.append(_loss(network, lossy, inputs))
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
        again = again.astype(network.dtype)  # A suffix such as .f32 chose the dtype, and nothing was rounded.
    is_renamed = (again.input_names, again.output_names) != (network.input_names, network.output_names)
    if again != network or (target.keeps_names and is_renamed):
        raise ConversionError(f"{file.name} would not read back as the same network, so it was not written.")


@np.errstate(all="ignore")
def _loss(source: Network, lossy: Runner, inputs: Array | None) -> str:
    """Say how far a lossy file's outputs are from its source's."""
    rows = ordinary_rows(source) if inputs is None else inputs
    wanted, got = Prepared(source.astype(FLOAT64), "numpy", None)(rows), lossy.run(rows, source.sizes[-1])
    is_finite = np.isfinite(wanted).all(axis=1)
    if not is_finite.any():
        return "No row gives finite outputs, so the loss was not measured."
    wanted, got = wanted[is_finite], got[is_finite]
    error, deviation = np.sqrt(np.mean(np.square(got - wanted))), np.sqrt(wanted.var(axis=0).mean())
    is_constant = deviation <= 1e-9 * np.abs(wanted).max()
    relative = "" if is_constant else f", or {error / deviation:.1%} of the outputs' standard deviation"
    text = (
        f"That reference has the same rounded weights. Against the source, on "
        f"{counted(len(wanted), 'ordinary probe' if inputs is None else 'row')}: "
        f"the root-mean-square error is {error:.2g}{relative}, and the largest is {np.abs(got - wanted).max():.2g}."
    )
    if has_classes(source):
        text += f"\nThe top class is the same in {(top_classes(got) == top_classes(wanted)).sum()} of {len(wanted)}."
    return text
