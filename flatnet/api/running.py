"""`run` streams a table from one file to another."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Unpack

from flatnet.api.arguments import (
    ColumnNames,
    OnNote,
    Progress,
    TableOptions,
    check_progress,
    listed,
    opened,
    warn,
)
from flatnet.backends.auto import check_threads, choose_backend
from flatnet.base.arrays import FLOAT64, Array, cast
from flatnet.base.errors import DataError, UsageError
from flatnet.base.files import STDIN, PathLike, as_path, binary, replacing, reported
from flatnet.base.option_names import option
from flatnet.base.wording import counted
from flatnet.compute.narrowing import narrowed, would_narrow
from flatnet.interfaces.backend import Backend, Forward, bind, may_round, require_unrounded, rounding
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import Model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.network.network import Network
from flatnet.tables.classes import require_classes
from flatnet.tables.digits import for_text, rounding_refusal
from flatnet.tables.readers import open_table
from flatnet.tables.streaming import Job, stream, workers_for
from flatnet.tables.table import Block, Table
from flatnet.tables.writers import Outputs, writer_for

_BLOCK_OUTPUTS = 2**19
_JUDGED_ROWS = 1024


def run(
    model: Model,
    inputs: PathLike,
    output: PathLike,
    *,
    backend: str | Backend = "auto",
    decimals: int | None = None,
    round: bool = True,
    predict: bool = False,
    keep: ColumnNames | None = None,
    threads: int | None = None,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    progress: Progress | None = None,
    on_note: OnNote = warn,
    **model_options: Unpack[ModelKeywords],
) -> int:
    """Run the table in ``inputs`` in constant memory, write the results to ``output``, and return the number of rows.

    ``-`` is standard input or output. For rows that are in memory, use `prepare`.
    """
    check_progress(progress)
    source, target = as_path(inputs), as_path(output)
    if not round and decimals is not None:
        raise UsageError(f"{option('decimals')} and {option('round', False)} contradict each other. Give one of them.")
    if predict and decimals is not None:
        raise UsageError(
            f"{option('predict', True)} gives classes, which have no decimals. Leave out {option('decimals')}."
        )
    writer_type, threads = writer_for(target), check_threads(threads)
    options = ModelOptions.of(model_options)
    with opened(model, options, target, [source]) as file:
        reading = interpret(file, file.read(), options)
    for note in reading.notes:
        on_note(note)
    network = reading.network
    if predict:
        require_classes(network)
    request = TableOptions(columns, header).request_for(network, network.dtype)
    block_rows = max(writer_type.fewest_rows, _BLOCK_OUTPUTS // network.sizes[-1])
    block_rows = min(block_rows, request.block_rows) if network.encoder else block_rows
    is_exact = not round or (decimals is None and not writer_type.is_text)
    with ExitStack() as stack:
        table = stack.enter_context(open_table(source, replace(request, keep=listed(keep), block_rows=block_rows)))
        if would_narrow(network, options.dtype):
            first_rows, table = _with_first_rows(table)
            network = narrowed(network, options.dtype, first_rows)
        table = replace(table, blocks=(partial(_as_inputs, parse, network) for parse in table.blocks))
        dtype = network.dtype if is_exact else FLOAT64
        outputs = Outputs.classes(network) if predict else Outputs.scores(network, dtype)
        workers = workers_for(table, threads)
        rows_each = None if table.rows is None else table.rows // workers
        chosen = choose_backend(backend, network, rows_each, 1 if workers > 1 else threads)
        job = Job(partial(_classifier, chosen, network)) if predict else _job(chosen, network, decimals, is_exact)
        writer = writer_type(stack.enter_context(_for_writing(target)), table, outputs)
        stack.enter_context(closing(writer))
        counts = stream(table, job, writer, workers, progress)
    if writer.defused:
        on_note("Cells that a spreadsheet would run as formulas now start with '. JSON and Parquet keep them as is.")
    if counts.bare_rows:
        on_note(
            f"Passed over {counted(counts.bare_rows, 'row')} with nothing but separators. pandas writes a row of NaN "
            'that way: to get an output for each, save the table with na_rep="nan".'
        )
    return counts.rows


def _with_first_rows(table: Table) -> tuple[Array | None, Table]:
    """Return rows from all over the first block, and the table with that block still to come."""
    if (parse := next(table.blocks, None)) is None:
        return None, table
    block = parse()
    rows = block.values[:: len(block.values) // _JUDGED_ROWS + 1]
    return rows, replace(table, blocks=chain([lambda: block], table.blocks))


def _as_inputs(parse: Callable[[], Block], network: Network) -> Block:
    block = parse()
    network.input_rules.check_values(block.values, network.input_names)
    return replace(block, values=cast(block.values, network.dtype, "The batch", DataError))


def _classifier(backend: Backend, network: Network) -> Forward:
    require_unrounded(backend)  # Rounding would make ties of scores that differ.
    forward, decision = bind(backend, network), network.decision
    return lambda batch: decision.classes(forward(batch))


def _job(backend: Backend, network: Network, decimals: int | None, is_exact: bool) -> Job:
    if decimals is not None:
        return Job(partial(rounding, backend, network, decimals))
    if not is_exact:
        return Job(partial(bind, backend, network), partial(for_text, backend, network))
    if may_round(backend):
        raise rounding_refusal(backend, "this output gets every digit")
    return Job(partial(bind, backend, network))


@contextmanager
def _for_writing(target: Path) -> Iterator[IO[bytes]]:
    if target == STDIN:
        with reported("write", target):
            yield binary(sys.stdout)
    else:
        with replacing(target) as draft, draft.open("wb") as file:
            yield file
