"""Run a table through a function in constant memory, parsing and formatting on every core."""

import os
from collections import deque
from collections.abc import Callable
from typing import Any

from flatnet.core.arrays import Array
from flatnet.tables.table import Block, Table
from flatnet.tables.writing import Writer

_MOST_WORKERS = 8  # Each holds a few blocks, and the one thread that reads and writes cannot feed more.


def workers_for(table: Table, threads: int | None) -> int:
    if table.rows is not None and table.rows < 20_000:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(threads or cores, _MOST_WORKERS)


def stream(
    table: Table, forward: Callable[[Array], Array], writer: Writer, workers: int, done: Callable[[int], None]
) -> None:
    def process(parse: Callable[[], Block]) -> tuple[int, Any]:
        block = parse()
        return len(block.values), writer.encode(Block(forward(block.values), block.kept))

    written = 0

    def emit(rows: int, encoded: Any) -> None:
        nonlocal written
        writer.write(encoded)
        written += rows
        done(written)

    if workers == 1:
        for parse in table.blocks:
            emit(*process(parse))
    else:
        from concurrent.futures import Future, ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as pool:
            waiting: deque[Future[tuple[int, Any]]] = deque()
            for parse in table.blocks:
                waiting.append(pool.submit(process, parse))
                if len(waiting) > workers + 1:
                    emit(*waiting.popleft().result())
            for future in waiting:
                emit(*future.result())
    writer.finish()
