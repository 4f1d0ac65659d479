"""Instructions, flash and error of the exported headers on an emulated Cortex-M4F.

Usage: python -m benchmarks.microcontrollers
"""

import contextlib
import tempfile

import numpy as np

import flatnet
from benchmarks.cells import Cell
from benchmarks.devices import on_cortex_m4

SHAPES = [(4, 16, 16, 3), (17, 64, 64, 6), (64, 128, 32, 10), (48, 256, 128, 12)]


def measured(sizes, activation, format, count):
    """Return the run, and its root-mean-square error as a share of the outputs' standard deviation."""
    network = Cell("", sizes, activation, "float32", 0).network()
    rows = np.random.default_rng(0).normal(size=(count, sizes[0]))
    flatnet.save(network, "net.h", format=format)
    run, wanted = on_cortex_m4(rows), flatnet.prepare(network, "numpy")(rows)
    return run, np.sqrt(np.mean(np.square(run.outputs - wanted)) / wanted.var(axis=0).mean())


if __name__ == "__main__":
    print("| Sizes | ReLU | tanh | int8, ReLU | Flash, float32 | Flash, int8 | Error, int8 |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for shape in SHAPES:
            (relu, _), (tanh, _) = (measured(shape, name, "c", 5) for name in ("relu", "tanh"))
            int8, error = measured(shape, "relu", "c-int8", 100)
            figures = [relu.instructions, tanh.instructions, int8.instructions, relu.flash, int8.flash]
            cells = [",".join(map(str, shape)), *(f"{figure:,}" for figure in figures), f"{error:.1%}"]
            print(f"| {' | '.join(cells)} |", flush=True)
