"""``flatnet detect``"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flatnet.api import save
from flatnet.cli.console import DISAGREE, progress, say, show, show_json, warn_about_plugins
from flatnet.cli.models import opened
from flatnet.cli.options import AsJson, Expected, Inputs, TableOptions
from flatnet.core.arrays import FLOAT64
from flatnet.core.errors import UsageError
from flatnet.detection.search import search
from flatnet.detection.sources import vectors_and_clues
from flatnet.formats.options import ModelOptions
from flatnet.formats.writing import choose_target
from flatnet.tables.expected import read_outputs
from flatnet.tables.reading import read_rows
from flatnet.tables.table import Request


def detect(
    params: Annotated[Path, Argument(metavar="PARAMS", help="A file with the bare vector.", readable=False)],
    options: ModelOptions,
    table_options: TableOptions,
    inputs: Inputs = None,
    expected: Expected = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the self-describing model.", readable=False)
    ] = None,
    atol: Annotated[float | None, Option(metavar="X", help="How far an inexact producer's outputs may be off.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find how to read a bare vector from sample outputs.

    It searches widths, layouts, biases and activations. Any model option that you give narrows the search.

    \b
    Examples:
      flatnet detect params.txt --inputs inputs.csv --expected outputs.csv -o model.json
      flatnet detect params.npy --inputs inputs.csv --expected outputs.csv --sizes 4,8,8,8,8,3
    """
    if inputs is None or expected is None:
        raise UsageError("detect needs both --inputs and --expected: a few rows, and what the producer gave for them.")
    warn_about_plugins()
    if output and choose_target(output, None, None).layout:
        raise UsageError(f"{output} would not record what was found. Give a name that ends in .json or .onnx.")
    with opened(params, options, output, [inputs, expected]) as file:
        contents = file.read()
        with file.named_in_errors():
            vectors, clues = vectors_and_clues(contents, options)
    input_width, output_width = (clues.sizes[0], clues.sizes[-1]) if clues.sizes else (None, None)
    rows = read_rows(inputs, table_options.request(FLOAT64, input_width, options.input_names))
    outputs = read_outputs(expected, Request(FLOAT64, output_width, names=options.output_names or ()), len(rows))
    with progress("Searching") as update:
        detection = search(vectors, rows, outputs, replace(clues, atol=atol), update).named(options)
    if as_json:
        show_json(detection.to_json())
    else:
        show(detection)
    if detection.network is None:
        raise Exit(DISAGREE)
    if output:
        save(detection.network, output)
        say(f"Wrote {output}.")
