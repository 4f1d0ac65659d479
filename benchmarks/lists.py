"""`flatnet.network_forward` on lists, against the same in a few lines of NumPy.

Usage: python -m benchmarks.lists [KIND...]
"""

import gc
import statistics
import sys
from functools import partial
from itertools import pairwise

import numpy as np

import flatnet
from benchmarks.cells import Cell
from benchmarks.timing import race, spelled

SIZES = [(2, 2, 1), (5, 9, 2), (8, 32, 32, 4), (17, 64, 64, 6), (100, 256, 256, 10)]
ROWS = (1, 25, 1000, 10_000)

# From ordinary parameters and rows to those of each kind.
KINDS = {
    "ordinary": lambda params, rows: (params, rows),
    "eighths": lambda params, rows: (np.round(params * 16) / 8, (rows > 0) * 1.0),
    "short decimals": lambda params, rows: (params.round(1), rows.round(2)),
    "1e9": lambda params, rows: (params, rows * 1e9),
}


def with_numpy(batch, sizes, params):
    rows, flat, start = np.array(batch), np.array(params), 0
    for inputs, outputs in pairwise(sizes):
        middle = start + inputs * outputs
        rows = rows @ flat[start:middle].reshape(outputs, inputs).T + flat[middle : middle + outputs]
        start = middle + outputs
        if start < len(flat):
            rows = np.maximum(rows, 0)
    return rows.round(4).tolist()


def speed_ratio(kind, sizes, count):
    cell = Cell("", sizes, "relu", "float64", count)
    params, rows = KINDS[kind](cell.network().params, cell.batch())
    given = rows.tolist(), list(sizes), params.tolist()
    ours = flatnet.network_forward(*given)
    np.testing.assert_allclose(ours, with_numpy(*given), rtol=0, atol=1.1e-4)
    reference = flatnet.prepare(flatnet.Network(sizes, params), "pure")(rows[:25])
    assert ours[:25] == [[round(value, 4) for value in row] for row in reference.tolist()]
    times = race({"ours": partial(flatnet.network_forward, *given), "theirs": partial(with_numpy, *given)})
    return times["theirs"] / times["ours"], times["ours"]


def main(kinds):
    gc.freeze()  # Or each contender's new lists would now and then set off a search through every module.
    for kind in kinds or KINDS:
        print(f"\n| {kind} | " + " | ".join(f"{count:,} rows" for count in ROWS) + " |\n|---|" + "--:|" * len(ROWS))
        ratios = []
        for sizes in SIZES:
            found = [speed_ratio(kind, sizes, count) for count in ROWS]
            ratios += [ratio for ratio, _ in found]
            cells = [f"{ratio:.2f}x ({spelled(seconds)})" for ratio, seconds in found]
            print(f"| {','.join(map(str, sizes))} | {' | '.join(cells)} |", flush=True)
        print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}x; worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
