"""Run a table through a function in constant memory, parsing and formatting on every core."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from flatnet.core.arrays import Array
from flatnet.tables.table import Block, Table
from flatnet.tables.writing import Writer

_HEAD_START = 24  # Blocks.
_MOST_WORKERS = 8  # Each holds a few blocks, and the one thread that reads and writes cannot feed more.


def workers_for(table: Table, threads: int | None) -> int:
    if table.rows is not None and table.rows < 20_000:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(threads or cores, _MOST_WORKERS)


def stream(
    table: Table,
    prepare: Callable[[], Callable[[Array], Array]],
    writer: Writer,
    workers: int,
    done: Callable[[int], None],
) -> None:
    written = 0
    for rows, encoded in (_in_turn if workers == 1 else partial(_in_parallel, workers))(
        table.blocks, partial(_stage, prepare, writer)
    ):
        writer.write(encoded)
        done(written := written + rows)
    writer.finish()


_Parse = Callable[[], Block]
_Stage = Callable[[_Parse], tuple[int, Any]]


def _stage(prepare: Callable[[], Callable[[Array], Array]], writer: Writer) -> _Stage:
    forward = prepare()

    def process(parse: _Parse) -> tuple[int, Any]:
        block = parse()
        return len(block.values), writer.encode(Block(forward(block.values), block.kept))

    return process


def _in_turn(blocks: Iterator[_Parse], set_up: Callable[[], _Stage]) -> Iterator[tuple[int, Any]]:
    return map(set_up(), blocks)


def _in_parallel(workers: int, blocks: Iterator[_Parse], set_up: Callable[[], _Stage]) -> Iterator[tuple[int, Any]]:
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(workers) as pool:
        # Preparing a network may mean compiling it, which leaves the other cores free to start parsing.
        setting_up = pool.submit(set_up)
        early: list[Block] = []
        while not setting_up.done() and len(early) < _HEAD_START and (parse := next(blocks, None)):
            early.append(parse())
        process = setting_up.result()
        waiting: deque[Future[tuple[int, Any]]] = deque()
        parsed: Iterator[_Parse] = (partial(_given, block) for block in early)
        for each in chain(parsed, blocks):
            waiting.append(pool.submit(process, each))
            if len(waiting) > workers + 1:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()


def _given(block: Block) -> Block:
    return block
