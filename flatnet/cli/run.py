"""``flatnet run``"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import flatnet
from flatnet.cli.console import progress, say, warn_about_plugins
from flatnet.cli.shared_options import Model, ModelOptions, TableOptions


def run(
    model: Model,
    inputs: Annotated[
        Path, Argument(metavar="INPUTS", help="CSV, TSV, JSON, .npy or Parquet; - is stdin.", readable=False)
    ],
    options: ModelOptions,
    table: TableOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write here, in the suffix's format.", readable=False),
    ] = None,
    backend: Annotated[str, Option(metavar="NAME", help="See `flatnet plugins`.")] = "auto",
    decimals: Annotated[int | None, Option(metavar="N", help="Round every output to N decimals.")] = None,
    no_round: Annotated[bool, Option("--no-round", help="Give every digit.")] = False,
    predict: Annotated[bool, Option("--predict", help="Give each row's prediction, in place of its scores.")] = False,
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
      flatnet run model.h5 table.csv --preprocess plan=plan.pkl --preprocess scaler.pkl --predict
      flatnet run model.json table.parquet --columns age,bmi --keep id -o scores.csv
    """
    warn_about_plugins()
    prints_rows_on_terminal = output in (None, Path("-")) and sys.stdout.isatty()
    with _ending_at_once(), progress("Running", wanted=not prints_rows_on_terminal) as update:
        flatnet.run(
            model,
            inputs,
            output or "-",
            backend=backend,
            decimals=decimals,
            round=not no_round,
            predict=predict,
            keep=keep,
            threads=threads,
            progress=update,
            on_note=say,
            **table,
            **options,
        )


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
