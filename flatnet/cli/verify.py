"""``flatnet verify``"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import flatnet
from flatnet.cli.console import BAD_INPUT, DISAGREE, progress, show_report, warn_about_plugins
from flatnet.cli.shared_options import AsJson, Expected, Inputs, Model, ModelOptions, TableOptions

_EXIT_CODES = {"agree": 0, "disagree": DISAGREE, "inconclusive": BAD_INPUT}


def verify(
    model: Model,
    options: ModelOptions,
    table: TableOptions,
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
    with progress("Verifying") as update:
        report = flatnet.verify(
            model,
            inputs,
            expected,
            backend or None,
            other=other,
            atol=atol,
            rtol=rtol,
            progress=update,
            **table,
            **options,
        )
    show_report(report, as_json)
    raise Exit(_EXIT_CODES[report.verdict])
