"""A lossy file must give what an exact model of its own arithmetic does, and must not lose too much."""

from dataclasses import replace
from functools import partial

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ConversionError, DataError
from flatnet.base.option_names import option
from flatnet.compute.probes import in_blocks, network_probes
from flatnet.compute.raw_probes import encoding_errors, raw_probes
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Budget, Format
from flatnet.model_files.opening import ModelFile
from flatnet.network.inputs import as_inputs
from flatnet.network.network import Network
from flatnet.verification.loss import ENOUGH_ROWS, Loss, measure_loss
from flatnet.verification.report import Report, Result
from flatnet.verification.runners import Runner, failure_of, sampled_rows
from flatnet.verification.tally import Tally

_LAST_BITS = 4  # Units of rounding, for a library's logarithm.
_MIXED_ROWS = 1024
_FITTING_WORK = 2**28  # Multiplications for each pass that a format makes over its rows.


def budget_for(network: Network, format: Format, rows: Array | None, atol: float | None) -> Budget | None:
    """A format that is fitted to rows gets every second one, and is judged on the rest."""
    if format.needs_rows and rows is None:
        return None
    fitted, judged = np.empty((0, network.sizes[0])), [rows]
    if format.needs_rows and rows is not None:
        _require_some(rows)
        judged = [_affordable(rows[::2], network)]
        if len(rows) > 1:
            fitted = as_inputs(_affordable(rows[1::2], network), network)
        if len(rows[::2]) < ENOUGH_ROWS:
            judged += [_affordable(_mixed(rows), network), None]  # None stands for made-up rows.

    def share_spent(model: Forward) -> float:
        return max(measure_loss(network, on_raw_rows(model, network), each).share_spent(atol) for each in judged)

    def describe(model: Forward) -> str:
        return str(loss_of(network, on_raw_rows(model, network), format, rows))

    return Budget(fitted, share_spent, describe)


def _require_some(rows: Array) -> None:
    if not len(rows):
        raise DataError("The inputs have no rows, so the loss cannot be judged.")


def _mixed(rows: Array) -> Array:
    """Make more rows out of a few, by drawing each cell from its own column."""
    return np.take_along_axis(rows, np.random.default_rng(0).integers(len(rows), size=(_MIXED_ROWS, rows.shape[1])), 0)


def _affordable(rows: Array, network: Network) -> Array:
    return rows[sampled_rows(len(rows), network.param_count + 50_000, _FITTING_WORK)]


def on_raw_rows(model: Forward, network: Network) -> Forward:
    return lambda rows: model(as_inputs(rows, network))


def loss_of(network: Network, forward: Forward, format: Format, rows: Array | None) -> Loss:
    """Measure on the rows that `budget_for` kept from the format."""
    if format.needs_rows and rows is not None:
        return measure_loss(network, forward, rows[::2], is_held_out=True)
    return measure_loss(network, forward, rows)


def against_exact_model(network: Network, runner: Runner, model: Forward, inputs: Array | None) -> Result:
    dtype = runner.precision.dtype
    rows = raw_probes(network, network_probes(network, dtype), dtype) if inputs is None else inputs
    _require_some(rows)
    tally = Tally()
    for numbers in in_blocks(np.arange(len(rows)), network):
        block = rows[numbers]
        try:
            got, encoded = runner.run(block, network.sizes[-1]), _encoded(network, runner, block)
        except Exception as error:
            status, reason = failure_of(runner, error)
            return Result(runner.name, "other", status, reason=reason)
        wanted = model(encoded)
        allowed = _LAST_BITS * np.finfo(dtype).eps * np.abs(np.where(np.isfinite(wanted), wanted, 0))
        tally.add(got, wanted, allowed, block, numbers)
    status = "failed" if tally.failed else "passed"
    return Result(
        runner.name, "other", status, tally.rows, tally.worst, reason="against an exact model of its arithmetic"
    )


@np.errstate(all="ignore")
def _encoded(network: Network, runner: Runner, rows: Array) -> Array:
    """The file's encoder rounds in its own way. Wherever that explains its values, the model starts from those."""
    ours, dtype = as_inputs(rows, network), runner.precision.dtype
    if not network.encoder or not runner.encode:
        return ours
    theirs = runner.encode(rows)
    allowed = _LAST_BITS * (encoding_errors(network.encoder, rows, dtype) + np.finfo(dtype).eps * np.abs(ours))
    return np.where(np.abs(theirs - ours) <= allowed, theirs, ours)


def with_lossy_file(
    report: Report, network: Network, file: ModelFile, runner: Runner, inputs: Array | None, atol: float | None
) -> Report:
    """Add both checks to a report on the file's source."""
    results, notes = [], [f"{runner.name} is lossy."]
    try:
        model = file.exact_model(network)
    except ConversionError as error:
        return replace(report, results=(*report.results, Result(runner.name, "other", "failed", reason=error.message)))
    if model:
        results.append(against_exact_model(network, runner, model, inputs))
    if model and runner.is_for_own_rows and inputs is None:
        notes.append(f"It was made for your own rows. To judge its loss again, give some with {option('inputs')}.")
    elif all(result.worst for result in results):
        loss = measure_loss(network, partial(runner.run, width=network.sizes[-1]), inputs)
        objection, reason = loss.objection(atol), f"root-mean-square error {loss.error:.2g} against the source"
        results.append(Result("its loss", "other", "failed" if objection else "passed", loss.rows, reason=reason))
        notes += filter(None, [str(loss), objection])
    return replace(report, results=(*report.results, *results), notes=(*report.notes, *notes))
