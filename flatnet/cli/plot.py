"""``flatnet plot``"""

from pathlib import Path
from typing import Annotated

from typer import Option

import flatnet
from flatnet.cli.console import say, warn_about_plugins
from flatnet.cli.shared_options import Inputs, Model, ModelOptions, TableOptions


def plot(
    model: Model,
    options: ModelOptions,
    table: TableOptions,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf.", readable=False)],
    inputs: Inputs = None,
) -> None:
    """Draw a network with one or two inputs.

    One input gives curves, and two give decision regions. --inputs puts points on top.

    \b
    Example:
      flatnet plot xor.json -o xor.png --inputs points.csv
    """
    warn_about_plugins()
    flatnet.plot(model, output, inputs, on_note=say, **table, **options)
    say(f"Wrote {output}.")
