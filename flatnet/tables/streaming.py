"""Run a table through a function in constant memory, parsing and formatting on every core."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from flatnet.base.arrays import Array
from flatnet.base.threads import default_threads
from flatnet.interfaces.backend import Forward
from flatnet.tables.table import Block, Table
from flatnet.tables.writers import Writer

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_MOST_WORKERS = 8  # Each holds a few blocks, and the one thread that reads and writes cannot feed more.

_Parse = Callable[[], Block]


class Counts(NamedTuple):
    rows: int
    bare_rows: int
    """Those with nothing but separators, which give no output."""


_Result = tuple[Counts, Any]
"""What a block held, and its outputs as the writer encoded them."""


class Job(NamedTuple):
    """How to get the function from inputs to outputs."""

    prepare: Callable[[], Forward]
    adapt: Callable[[Forward, Iterator[Array]], Forward] = lambda forward, batches: forward
    """Fits the prepared function to the table, of which it may look at the first blocks."""


def workers_for(table: Table, threads: int | None) -> int:
    if table.rows is not None and table.rows < 20_000:
        return 1
    return min(threads or default_threads(), _MOST_WORKERS)


def stream(
    table: Table, job: Job, writer: Writer, workers: int, progress: Callable[[int, int | None], None] | None
) -> Counts:
    """If interrupted, this does not wait for the blocks that its workers have in hand."""
    blocks = _Blocks(table.blocks)
    with ExitStack() as stack:
        pool = stack.enter_context(_pool(workers)) if workers > 1 else None
        process = partial(_process, job.adapt(job.prepare(), blocks.preview()), writer)
        written = bare_rows = 0
        for counts, encoded in map(process, blocks) if pool is None else _in_order(pool, process, blocks, workers + 1):
            writer.write(encoded)
            written, bare_rows = written + counts.rows, bare_rows + counts.bare_rows
            if progress:
                progress(written, table.rows)
        writer.finish()
    return Counts(written, bare_rows)


class _Blocks:
    """A table's blocks, of which the first may be parsed and looked at before their turn."""

    def __init__(self, blocks: Iterator[_Parse]) -> None:
        self._rest = blocks
        self._parsed: deque[Block] = deque()

    def preview(self) -> Iterator[Array]:
        for parse in self._rest:
            self._parsed.append(parse())
            yield self._parsed[-1].values

    def __iter__(self) -> Iterator[_Parse]:
        while self._parsed:
            yield partial(_given, self._parsed.popleft())
        yield from self._rest


def _given(block: Block) -> Block:
    return block


def _process(forward: Forward, writer: Writer, parse: _Parse) -> _Result:
    block = parse()
    return Counts(len(block.values), block.bare_rows), writer.encode(Block(forward(block.values), block.kept))


def _in_order(pool: Executor, process: Callable[[_Parse], _Result], blocks: _Blocks, ahead: int) -> Iterator[_Result]:
    waiting: deque[Future[_Result]] = deque()
    for parse in blocks:
        # The context says whether errors name flags or keywords.
        waiting.append(pool.submit(copy_context().run, process, parse))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    for future in waiting:
        yield future.result()


@contextmanager
def _pool(workers: int) -> Iterator[Executor]:
    from concurrent.futures import ThreadPoolExecutor

    from threadpoolctl import threadpool_limits

    pool, is_interrupted = ThreadPoolExecutor(workers), False
    try:
        with threadpool_limits(1):  # The workers fill the cores already, so BLAS's own threads would only spin.
            yield pool
    except KeyboardInterrupt, SystemExit:
        is_interrupted = True
        raise
    finally:
        pool.shutdown(wait=not is_interrupted, cancel_futures=True)
