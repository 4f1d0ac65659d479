"""`flatnet.prepare` with no plugin installed, against the better of the backends ``numpy`` and ``onnx``.

Usage: python -m benchmarks.defaults
"""

import os
import statistics
from functools import partial
from itertools import product

os.environ["FLATNET_DISABLE_PLUGINS"] = "flatnet-jit"

import flatnet
from benchmarks.cells import DTYPES, Cell
from benchmarks.timing import race

SIZES = [(70, 1), (7, 24, 3), (13, 56, 28, 4), (21, 80, 80, 80, 80, 2), (36, 300, 150, 9), (400, 700, 350, 15)]
ACTIVATIONS = ("relu", "tanh", "leaky_relu", "gelu")
ROWS = (1, 10, 100, 1000, 10_000)


def share_of_best(cell):
    """The speed of ``auto`` as a share of the best backend's, and the same for ``numpy``."""
    network, batch = cell.network(), cell.batch()
    times = race({name: partial(flatnet.prepare(network, name), batch) for name in ("auto", "numpy", "onnx")}, 3)
    best = min(times["numpy"], times["onnx"])
    return best / times["auto"], best / times["numpy"]


def main():
    found = {}
    for sizes, activation, dtype, rows in product(SIZES, ACTIVATIONS, DTYPES, ROWS):
        if len(sizes) > 2 or activation == "relu":
            cell = Cell("auto", sizes, activation, dtype, rows)
            found[cell] = share_of_best(cell)
            if found[cell][0] < 1 / 1.2:
                print(f"{cell!s:60} {found[cell][0]:.2f}x", flush=True)
    for name, shares in zip(("auto", "numpy"), zip(*found.values(), strict=True), strict=True):
        close = sum(share >= 1 / 1.2 for share in shares)
        print(
            f"{name}: {statistics.geometric_mean(shares):.2f}x of the best, within 20% of its time in {close} of "
            f"{len(shares)} cells, and {min(shares):.2f}x at worst"
        )


if __name__ == "__main__":
    main()
