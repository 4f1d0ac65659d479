"""``flatnet detect``"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import flatnet
from flatnet.cli.console import DISAGREE, progress, say, show_report, warn_about_plugins
from flatnet.cli.shared_options import AsJson, Expected, Inputs, ModelOptions, TableOptions


def detect(
    params: Annotated[Path, Argument(metavar="PARAMS", help="A file with the bare vector.", readable=False)],
    options: ModelOptions,
    table: TableOptions,
    inputs: Inputs = None,
    expected: Expected = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the self-describing model.", readable=False)
    ] = None,
    atol: Annotated[float | None, Option(metavar="X", help="How far an inexact producer's outputs may be off.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find how to read a bare vector from sample outputs.

    It searches widths, layouts, biases and activations. Giving any of those narrows the search.
    It refuses --layers, --skip, --preprocess, --postprocess and --categories.

    \b
    Examples:
      flatnet detect params.txt --inputs inputs.csv --expected outputs.csv -o model.json
      flatnet detect params.npy --inputs inputs.csv --expected outputs.csv --sizes 4,8,8,8,8,3
    """
    if inputs is None or expected is None:
        raise flatnet.UsageError(
            "detect needs both --inputs and --expected: a few rows, and what the producer gave for them."
        )
    warn_about_plugins()
    with progress("Searching") as update:
        found = flatnet.detect(params, inputs, expected, atol=atol, output=output, progress=update, **table, **options)
    show_report(found, as_json)
    if not found.ok:
        raise Exit(DISAGREE)
    if output:
        say(f"Wrote {output}.")
