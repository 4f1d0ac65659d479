"""``flatnet run``"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Annotated

from typer import Argument, Option

from flatnet.cli.console import progress, say, warn_about_plugins
from flatnet.cli.models import read_model
from flatnet.cli.options import Model, TableOptions, names
from flatnet.core.arrays import FLOAT64
from flatnet.core.classes import top_classes
from flatnet.core.errors import UsageError
from flatnet.core.network import Network
from flatnet.files.access import STDIN, replacing, reported
from flatnet.formats.options import ModelOptions
from flatnet.plugin.backend import Backend, Forward, bind, may_round, require_unrounded, rounding
from flatnet.running.choosing import choose_backend
from flatnet.tables.digits import for_text, rounding_refusal
from flatnet.tables.reading import open_table
from flatnet.tables.streaming import Job, stream, workers_for
from flatnet.tables.writing import Outputs, writer_for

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
    decimals: Annotated[int | None, Option(metavar="N", help="Round every output to N decimals.")] = None,
    no_round: Annotated[bool, Option("--no-round", help="Give every digit.")] = False,
    predict: Annotated[bool, Option("--predict", help="Give each row's class, in place of its scores.")] = False,
    keep: Annotated[
        str | None, Option(metavar="NAMES", help="Copy these columns, such as an id, to the output.")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Use at most N threads.")] = None,
) -> None:
    """Run a batch and print its outputs as CSV.

    The batch has one row for each example. Columns go by name if both it and the model have names, else by position.
    Tables of any length stream through in constant memory.
    Text gets 4 decimals, or 4 significant digits in a column of small outputs. .npy and Parquet get every digit.

    \b
    Examples:
      flatnet run model.onnx inputs.csv
      flatnet run params.txt inputs.csv --sizes 4,8,3 --no-round
      flatnet run classifier.onnx table.csv --keep id --predict
      flatnet run model.json table.parquet --columns age,bmi --keep id -o scores.csv
    """
    if no_round and decimals is not None:
        raise UsageError("--decimals and --no-round contradict each other. Give one of them.")
    if predict and decimals is not None:
        raise UsageError("--predict gives classes, which have no decimals. Leave out --decimals.")
    if model == inputs == STDIN:
        raise UsageError("Standard input can hold the model or the inputs, but not both.")
    target = output or STDIN
    writer_type = writer_for(target)
    warn_about_plugins()
    network = read_model(model, options, target, [inputs])
    request = table_options.inputs_of(network, network.dtype)
    block_rows = max(writer_type.fewest_rows, _BLOCK_OUTPUTS // network.sizes[-1])
    request = replace(request, keep=names(keep), block_rows=block_rows)
    is_exact = no_round or (decimals is None and not writer_type.is_text)
    outputs = Outputs.classes(network) if predict else Outputs.scores(network, network.dtype if is_exact else FLOAT64)
    with _ending_at_once(), ExitStack() as stack:
        table = stack.enter_context(open_table(inputs, request))
        workers = workers_for(table, threads)
        rows_each = None if table.rows is None else table.rows // workers
        chosen = choose_backend(backend, network, rows_each, 1 if workers > 1 else threads)
        job = Job(partial(_classifier, chosen, network)) if predict else _job(chosen, network, decimals, is_exact)
        file = stack.enter_context(_opened(target))
        writer = writer_type(file, table, outputs)
        stack.enter_context(closing(writer))
        update = stack.enter_context(progress("Running", wanted=not file.isatty()))
        stream(table, job, writer, workers, lambda rows: update(rows, table.rows))
    if writer.defused:
        say("Cells that a spreadsheet would run as formulas now start with '. JSON and Parquet keep them as is.")


def _classifier(backend: Backend, network: Network) -> Forward:
    require_unrounded(backend)  # Rounding would make ties of scores that differ.
    forward = bind(backend, network)
    return lambda batch: top_classes(forward(batch))


def _job(backend: Backend, network: Network, decimals: int | None, is_exact: bool) -> Job:
    if decimals is not None:
        return Job(partial(rounding, backend, network, decimals))
    if not is_exact:
        return Job(partial(bind, backend, network), partial(for_text, backend, network))
    if may_round(backend):
        raise rounding_refusal(backend, "this output gets every digit")
    return Job(partial(bind, backend, network))


@contextmanager
def _opened(target: Path) -> Iterator[IO[bytes]]:
    if target == STDIN:
        with reported("write", target):
            yield sys.stdout.buffer
    else:
        with replacing(target) as draft, draft.open("wb") as file:
            yield file


@contextmanager
def _ending_at_once() -> Iterator[None]:
    """After a signal, skip Python's wait for worker threads. They never see it, and one block may take minutes."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as ending:
        if threading.active_count() > 1:
            status = ending.code if isinstance(ending, SystemExit) else 128 + signal.SIGINT
            os._exit(status if isinstance(status, int) else 1)
        raise
