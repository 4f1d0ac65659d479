"""``flatnet run``"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flatnet.cli.console import progress, say, warn_about_plugins
from flatnet.cli.options import Model, TableOptions, names
from flatnet.core.arrays import FLOAT64
from flatnet.core.errors import UsageError
from flatnet.core.rounding import DECIMALS
from flatnet.files.access import STDIN, refuse_overwrite, replacing
from flatnet.formats.reading import ModelOptions, read_network
from flatnet.plugin.backend import rounding
from flatnet.plugin.running import Prepared, choose_backend
from flatnet.tables.reading import open_table
from flatnet.tables.streaming import stream, workers_for
from flatnet.tables.writing import writer_for

_BLOCK_OUTPUTS = 2**19


def run(
    model: Model,
    inputs: Annotated[
        Path, Argument(metavar="INPUTS", help="CSV, TSV, JSON, .npy or Parquet; - is stdin.", readable=False)
    ],
    options: ModelOptions,
    table_options: TableOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here, in the suffix's format.", readable=False),
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help="See `flatnet plugins`.")] = "auto",
    decimals: Annotated[int | None, Option(metavar="N", help=f"Round to N decimals, not {DECIMALS}.")] = None,
    no_round: Annotated[bool, Option("--no-round", help="Give every digit.")] = False,
    keep: Annotated[
        str | None, Option(metavar="NAMES", help="Copy these columns, such as an id, to the output.")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Use at most N threads.")] = None,
) -> None:
    """Run a batch and print its outputs as CSV.

    The batch has one row for each example. Tables of any length stream through in constant memory.

    \b
    Examples:
      flatnet run model.onnx inputs.csv
      flatnet run params.txt inputs.csv --sizes 4,8,3 --no-round
      flatnet run model.json table.parquet --columns age,bmi --keep id -o scores.csv
    """
    if no_round and decimals is not None:
        raise UsageError("--decimals and --no-round contradict each other. Give one of them.")
    if model == inputs == STDIN:
        raise UsageError("Standard input can hold the model or the inputs, but not both.")
    target = output or STDIN
    writer_type = writer_for(target)
    refuse_overwrite(target, [model, inputs])
    warn_about_plugins()
    network = read_network(model, options)
    request = table_options.request(network.dtype, network.sizes[0])
    request = replace(request, keep=names(keep), block_rows=max(1, _BLOCK_OUTPUTS // network.sizes[-1]))
    with ExitStack() as stack:
        table = stack.enter_context(open_table(inputs, request))
        workers = workers_for(table, threads)
        chosen = choose_backend(backend, network, table.rows, 1 if workers > 1 else threads)
        places = DECIMALS if decimals is None else decimals
        prepare = partial(Prepared, network, chosen, None) if no_round else partial(rounding, chosen, network, places)
        file = (
            sys.stdout.buffer
            if target == STDIN
            else stack.enter_context(stack.enter_context(replacing(target)).open("wb"))
        )
        writer = writer_type(file, table, network.sizes[-1], network.dtype if no_round else FLOAT64)
        update = stack.enter_context(progress("Running", wanted=not file.isatty()))
        stream(table, prepare, writer, workers, lambda rows: update(rows, table.rows))
    if writer.defused:
        say("Kept cells that a spreadsheet would run as formulas now start with '. JSON and Parquet keep them as is.")
