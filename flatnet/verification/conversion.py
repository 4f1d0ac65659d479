"""Check a file that was just written against the network that it was written from."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flatnet.core.arrays import FLOAT64, Array
from flatnet.core.classes import has_classes, top_classes
from flatnet.core.errors import FlatnetError
from flatnet.core.network import Network
from flatnet.core.wording import counted
from flatnet.formats.opening import ModelFile, open_model
from flatnet.formats.reading import interpret
from flatnet.formats.scaling import Scaling
from flatnet.formats.writing import Target
from flatnet.plugin.format import implements
from flatnet.running.prepared import Prepared
from flatnet.verification.probes import ordinary_rows
from flatnet.verification.report import Report
from flatnet.verification.runners import Runner, file_runner
from flatnet.verification.verify import Checks, verify_network


class Check(NamedTuple):
    reports: list[Report]
    notes: list[str]


def check_conversion(
    network: Network, target: Target, draft: Path, name: str, originals: list[Runner], inputs: Array | None
) -> Check:
    """Read back what was written and, where the source or the target has a runtime, run it against the reference."""
    runners, reports, notes = list(originals), [], []
    with open_model(draft, target.format.name) as opened:
        file = replace(opened, name=name)
        if not implements(target.format, "execute"):
            _read_back(file, network, target)
        elif reason := target.format.unavailable():
            notes.append(f"{name} is unchecked: {reason}.")
        elif (runner := file_runner(name, "other", file, network, Scaling())).approximation:
            reports.append(verify_network(runner.approximation(network), Checks(inputs, backends=(), files=[runner])))
            if runner.absence is None:
                notes.append(_loss(network, runner, inputs))
        else:
            runners.append(runner)
    if runners:
        reports.insert(0, verify_network(network, Checks(inputs, backends=(), files=runners)))
    return Check(reports, notes)


def _read_back(file: ModelFile, network: Network, target: Target) -> None:
    if not implements(target.format, "read"):
        return
    again = interpret(file, file.read(), target.options_to_read(network)).network
    if target.layout and np.array_equal(again.params, network.params):
        again = again.astype(network.dtype)  # A suffix such as .f32 chose the dtype, and nothing was rounded.
    is_renamed = (again.input_names, again.output_names) != (network.input_names, network.output_names)
    if again != network or (target.keeps_names and is_renamed):
        raise FlatnetError(f"{file.name} would not read back as the same network, so it was not written.")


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
    share = "" if is_constant else f", or {error / deviation:.1%} of the outputs' standard deviation"
    text = (
        f"That reference has the same rounded weights. Against the source, on "
        f"{counted(len(wanted), 'ordinary probe' if inputs is None else 'row')}: "
        f"the root-mean-square error is {error:.2g}{share}, and the largest is {np.abs(got - wanted).max():.2g}."
    )
    if has_classes(source):
        text += f"\nThe top class is the same in {(top_classes(got) == top_classes(wanted)).sum()} of {len(wanted)}."
    return text
