"""Divide a job into blocks, and among threads."""

from itertools import pairwise

from flatnet_jit import threads
from flatnet_jit.architecture import Architecture

_BLOCK_BYTES = 2**14  # Narrow layers hand their outputs on within the L1 cache.
_FEWEST_ROWS = 48  # Wide ones must use each weight this often while they have it.
_MOST_BLOCK_BYTES = 2**24
_ROW_MULTIPLE = 24  # Whole tiles, of every height.
_CYCLES_PER_THREAD = 6_000
_CYCLES_PER_TAKE = 3_000
_GIL_CYCLES = 30_000  # Taking the GIL back can cost a whole switch interval, so short jobs keep it.


def schedule(shape: Architecture, rows: int, members: int, packs: bool, most_threads: int | None) -> dict[str, int]:
    m, layers = shape.machine, list(pairwise(shape.sizes))
    # Roughly two multiply-adds of a vector in each cycle, and a dozen cycles for an activation.
    per_row = sum(-(-outputs // m.lanes) * (inputs / 2 + 2) for inputs, outputs in layers)
    per_row += sum(
        12 * width / m.lanes
        for width, name in zip(shape.sizes[1:], shape.activations, strict=True)
        if name not in ("relu", "identity")
    )
    cycles = members * (per_row * (max(rows, 2) + 4 * packs) + 100 * len(layers))
    count = int(max(1, min(most_threads or threads.available(), threads.MOST_HELPERS, cycles // _CYCLES_PER_THREAD)))

    row_bytes = shape.widest * m.dtype.itemsize
    block = max(1, min(max(_FEWEST_ROWS, _BLOCK_BYTES // row_bytes), _MOST_BLOCK_BYTES // row_bytes))
    shared = sum(inputs * outputs for inputs, outputs in layers if shape.is_worth_sharing(inputs, outputs))
    by_layer = not packs and rows <= min(block, _ROW_MULTIPLE * count) and shared > 0.5 * shape.layer_offsets[-1]
    blocks = -(-rows // block)
    if not by_layer and members < 4 * count:
        blocks += -blocks % count
    block = -(-rows // blocks)
    block = min(
        rows,
        block
        + -block % (_ROW_MULTIPLE if block > 4 * _ROW_MULTIPLE else m.cpu.tile_rows if block > m.cpu.tile_rows else 1),
    )
    blocks = -(-rows // block)
    tasks = members * blocks
    return {
        "rows": rows,
        "block": block,
        "blocks": blocks,
        "tasks": tasks,
        "tasks_at_once": int(
            max(1, min(tasks // count, max(tasks // (16 * count), _CYCLES_PER_TAKE * tasks // cycles)))
        ),
        "helpers": 0 if by_layer else min(count, tasks) - 1,
        "layer_helpers": count - 1 if by_layer else 0,
        "release_gil": count > 1 or cycles > _GIL_CYCLES,
        "scratch": shape.scratch_bytes(block),
        "buffer": shape.buffer_bytes(block),
    }
