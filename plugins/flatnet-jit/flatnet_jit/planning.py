"""Divide a job into blocks, and among threads."""

import flatnet
from flatnet_jit import threads
from flatnet_jit.architecture import Architecture
from flatnet_jit.dense import skipping_width
from flatnet_jit.packing import is_thin, vectors_for

_BLOCK_BYTES = 2**14  # Narrow layers hand their outputs on within the L1 cache.
_FEWEST_ROWS = 96  # Wide ones must use each weight this often while they have it.
_MOST_BLOCK_BYTES = 2**24
_ROW_MULTIPLE = 24  # Whole tiles, of every height.
_FEWEST_IN_COLUMNS = 64  # Rows. That is also at least one tile.
_MOST_TILE_BYTES = 2**17  # A tile is read again for each group of neurons, so it must stay in the L2 cache.
_COPY_CYCLES = 3  # To transpose one vector.
_CYCLES_PER_THREAD = 6_000
_CYCLES_PER_TAKE = 3_000
_GIL_CYCLES = 30_000  # Taking the GIL back can cost a whole switch interval, so short jobs keep it.
_CYCLES_PER_LAP = 200_000_000  # For each thread. Python sees Ctrl-C only between laps.


def schedule(shape: Architecture, rows: int, members: int | None, most_threads: int | None) -> list[dict[str, int]]:
    """For each lap of a job, return those fields of its `Plan` that depend on the amount of work.

    ``members`` is None for a single network, and where each member is one of the rows.
    """
    cycles = _cycles(shape, rows) if members is None else members * _cycles(shape, rows + 4)  # Packing costs 4 rows.
    count = max(1, min(most_threads or flatnet.default_threads(), threads.MOST_HELPERS, cycles // _CYCLES_PER_THREAD))
    row_bytes = shape.widest * shape.machine.dtype.itemsize
    fewest_rows = shape.height if shape.arrangement == "columns" else _FEWEST_ROWS
    most_rows = max(1, min(max(fewest_rows, _BLOCK_BYTES // row_bytes), _MOST_BLOCK_BYTES // row_bytes))

    # With few rows, threads divide each layer's neurons, so that each reads only its own part of the weights.
    is_one_network = members is None and shape.arrangement == "padded"
    by_layer = is_one_network and rows <= min(most_rows, _ROW_MULTIPLE * count) and _is_mostly_wide(shape)
    block = _block_rows(shape, rows, most_rows, 1 if by_layer or (members or 1) >= 4 * count else count)
    blocks = -(-rows // block)
    tasks = (members or 1) * blocks
    lap = min(tasks, count * max(1, tasks * _CYCLES_PER_LAP // cycles))
    at_once = max(lap // (16 * count), _CYCLES_PER_TAKE * tasks // cycles)
    fields = {
        "rows": rows,
        "block": block,
        "blocks": blocks,
        "tasks_at_once": max(1, min(at_once, lap // count)),
        "helpers": 0 if by_layer else min(count, tasks) - 1,
        "layer_helpers": count - 1 if by_layer else 0,
        "release_gil": count > 1 or cycles > _GIL_CYCLES,
        "scratch": shape.scratch_bytes(block),
        "buffer": shape.buffer_bytes(block),
    }
    return [fields | {"first_task": first, "stop_task": min(first + lap, tasks)} for first in range(0, tasks, lap)]


def is_better_in_columns(in_rows: Architecture, in_columns: Architecture, rows: int) -> bool:
    """Wide layers waste few lanes anyway, and only in rows can they skip each zero, or be divided among threads."""
    if rows < _FEWEST_IN_COLUMNS or in_columns.buffer_bytes(1) > _MOST_TILE_BYTES or _is_mostly_wide(in_rows):
        return False
    skipping = sum(
        each.sources[0].width * each.target.width
        for each in in_rows.passes
        if each.kernel == "dense" and skipping_width(in_rows.machine, each.sources[0], each.target)
    )
    return 2 * skipping < in_columns.layer_offsets[-1] and _cycles(in_columns, rows) < _cycles(in_rows, rows)


def _cycles(shape: Architecture, rows: int) -> int:
    """Roughly: two multiply-adds of a vector in each cycle, and a dozen cycles for a vector in any other pass."""
    m, per_row = shape.machine, 0.0
    if shape.arrangement == "columns":
        for each in shape.passes:
            for_a_vector = (
                each.sources[0].width / 2 + 1
                if each.kernel == "dense"
                else _COPY_CYCLES
                if each.kernel == "copy"
                else 12
            )
            per_row += each.target.width / m.lanes * for_a_vector
        per_row += shape.passes[-1].target.width / m.lanes * _COPY_CYCLES
        return 100 * len(shape.layers) + int((rows + -rows % m.tile) * per_row)
    for each in shape.passes:
        inputs, outputs = each.sources[0].width, each.target.width
        vectors = vectors_for(m, outputs)
        if each.kernel != "dense":
            per_row += 12 * vectors
        elif shape.places:  # Each weight is loaded for one use.
            per_row += vectors * (inputs + 30)
        elif is_thin(m, inputs, outputs):
            per_row += outputs * (inputs / m.lanes + 2)
        else:
            per_row += vectors * (inputs // 2 + 2)
    return 100 * len(shape.layers) + int(max(rows, 2) * per_row)


def _is_mostly_wide(shape: Architecture) -> bool:
    wide = sum(inputs * outputs for inputs, outputs in shape.layers if shape.is_worth_splitting(inputs, outputs))
    return 2 * wide > shape.layer_offsets[-1]


def _block_rows(shape: Architecture, rows: int, most_rows: int, ways: int) -> int:
    """Choose equal blocks, in a number that divides by ``ways``, and round them up to whole tiles."""
    blocks = -(-rows // most_rows)
    block, tile = -(-rows // (blocks + -blocks % ways)), shape.machine.cpu.tile_rows
    multiple = _ROW_MULTIPLE if block > 6 * _ROW_MULTIPLE else tile if block > tile else 1
    if shape.arrangement == "columns":
        multiple = shape.height
    return min(rows, block + -block % multiple)
