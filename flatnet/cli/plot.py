"""``flatnet plot``"""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from flatnet import plotting
from flatnet.cli.console import say, warn_about_plugins
from flatnet.cli.models import read_model
from flatnet.cli.options import Inputs, Model, TableOptions
from flatnet.files.access import replacing
from flatnet.formats.options import ModelOptions
from flatnet.tables.reading import read_rows


def plot(
    model: Model,
    options: ModelOptions,
    table_options: TableOptions,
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
    network = read_model(model, options, output, [inputs])
    plotting.check_plottable(network, output)
    width = network.sizes[0]
    points = read_rows(inputs, table_options.inputs_of(network)) if inputs else np.empty((0, width))
    with replacing(output) as draft:
        plotting.plot(network, points, draft)
    say(f"Wrote {output}.")
