"""Instructions, flash and error of the exported headers on an emulated Cortex-M4F, Cortex-M0+ and ATmega328P.

Usage: python -m benchmarks.microcontrollers
"""

import contextlib
import tempfile

import numpy as np

import flatnet
from benchmarks.cells import Cell
from benchmarks.devices import on_avr, on_cortex_m0, on_cortex_m4

SHAPES = [(4, 16, 16, 3), (17, 64, 64, 6), (64, 128, 32, 10), (48, 256, 128, 12)]
AVR_SHAPES = SHAPES[:2]  # The others do not fit in float32.
FORMATS = ("c", "c-int16", "c-int8")


def measured(device, sizes, activation, format):
    network = Cell("", sizes, activation, "float32", 0).network()
    rows = np.random.default_rng(0).normal(size=(200, sizes[0]))
    flatnet.convert(network, "net.h", to=format, inputs=rows, atol=1e9)  # So that every layer keeps 8 bits.
    return device(rows[:5])


def print_table(title, device, shapes):
    print(
        f"\n| {title} | ReLU: float32 | int16 | int8 | tanh: float32 | int16 | int8 | Flash: float32 | int16 | int8 |"
    )
    print("|---|" + "--:|" * 9)
    for shape in shapes:
        relu, tanh = ([measured(device, shape, name, format) for format in FORMATS] for name in ("relu", "tanh"))
        figures = [*(run.instructions for run in relu + tanh), *(run.flash for run in relu)]
        print(f"| {' | '.join([','.join(map(str, shape)), *(f'{figure:,}' for figure in figures)])} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print_table("Cortex-M4F", on_cortex_m4, SHAPES)
        print_table("Cortex-M0+", on_cortex_m0, SHAPES)
        print_table("ATmega328P", on_avr, AVR_SHAPES)
