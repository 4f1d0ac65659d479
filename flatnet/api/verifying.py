"""`verify` checks a reading of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from flatnet.api.arguments import (
    Batch,
    ColumnNames,
    Progress,
    TableOptions,
    check_progress,
)
from flatnet.api.expectations import expected_outputs_or_labels
from flatnet.comparison.reporting import with_comparison
from flatnet.comparison.two_files import open_models
from flatnet.interfaces.backend import Backend
from flatnet.model_files.opening import Model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.verification.lossy_files import with_lossy_file
from flatnet.verification.one_model import Checks, verify_network
from flatnet.verification.report import Report
from flatnet.verification.tally import FixedTolerance


def verify(
    network: Model,
    inputs: Batch | None = None,
    expected: Batch | None = None,
    backends: str | Backend | Sequence[str | Backend] | None = None,
    *,
    other: Model | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    progress: Progress | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Report:
    """Check the backends, ``expected`` outputs or labels, and any ``other`` model against the reference.

    Each model is a network or a file. A file with a runtime of its own, such as ONNX, is also run in that.
    """
    check_progress(progress)
    fixed = FixedTolerance.of(atol, rtol)
    if backends is None and other is not None:
        backends = ()
    elif isinstance(backends, str) or not isinstance(backends, Iterable | None):
        backends = [backends]
    narrowing = TableOptions(columns, header).narrowing(inputs, atol)
    with open_models(network, other, ModelOptions.of(model_options), narrowing) as models:
        rows = models.rows
        checks = Checks(rows, backends=backends, files=models.originals, fixed=fixed)
        notes = list(models.notes)
        if expected is not None:
            count = 0 if rows is None else len(rows)
            wanted = expected_outputs_or_labels(expected, models.network, count, prefer_numbers=fixed is not None)
            checks = replace(checks, expected=wanted)
        elif models.caveat:
            notes.append(models.caveat)
        report = verify_network(models.network, checks, progress)
        if models.other:
            report = with_comparison(report, models.network, models.other, checks)
        report = replace(report, notes=(*report.notes, *notes))
        if models.lossy:
            report = with_lossy_file(report, models.network, *models.lossy, rows, atol)
    return report
