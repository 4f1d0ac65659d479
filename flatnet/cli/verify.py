"""``flatnet verify``"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flatnet.cli.console import BAD_INPUT, DISAGREE, progress, show, show_json, warn_about_plugins
from flatnet.cli.options import AsJson, Expected, Inputs, Model, TableOptions
from flatnet.formats.options import ModelOptions
from flatnet.tables.expected import read_expected
from flatnet.tables.reading import read_rows
from flatnet.verification.comparison import FixedTolerance
from flatnet.verification.files import open_models
from flatnet.verification.verify import Checks, verify_network

_EXIT_CODES = {"agree": 0, "disagree": DISAGREE, "inconclusive": BAD_INPUT}


def verify(
    model: Model,
    options: ModelOptions,
    table_options: TableOptions,
    other: Annotated[
        Path | None, Argument(metavar="[OTHER]", help="A second model to compare.", readable=False)
    ] = None,
    inputs: Inputs = None,
    expected: Expected = None,
    backend: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this backend, beside pure. Repeatable.")
    ] = None,
    atol: Annotated[
        float | None, Option(metavar="X", help="An absolute tolerance, in place of the derived one.")
    ] = None,
    rtol: Annotated[
        float | None, Option(metavar="X", help="A relative tolerance, in place of the derived one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check that backends, files and outputs all agree.

    Each is compared with the reference, within a tolerance derived from the network and its inputs.

    \b
    Examples:
      flatnet verify model.json
      flatnet verify model.json model.onnx
      flatnet verify params.txt --sizes 4,8,3 --inputs inputs.csv --expected outputs.csv
    """
    warn_about_plugins()
    fixed = FixedTolerance.of(atol, rtol)
    with ExitStack() as stack:
        models = stack.enter_context(open_models(model, other, options))
        network, backends = models.network, backend or (() if other else None)
        trial = Checks(backends=backends, files=models.originals, fixed=fixed, other=models.other)
        if inputs:
            trial = replace(trial, inputs=read_rows(inputs, table_options.inputs_of(network)))
        if expected:
            rows = 0 if trial.inputs is None else len(trial.inputs)
            trial = replace(trial, expected=read_expected(expected, network, rows, prefer_numbers=fixed is not None))
        report = verify_network(network, trial, stack.enter_context(progress("Verifying")))
    report = replace(
        report, notes=(*report.notes, *models.notes, *([models.caveat] if models.caveat and not expected else []))
    )
    if as_json:
        show_json(report.to_json())
    else:
        show(report)
    raise Exit(_EXIT_CODES[report.verdict])
