"""The exported C against emlearn's, a row at a time, both at -O2 and in float32.

Usage: python -m benchmarks.firmware
"""

import contextlib
import ctypes
import subprocess
import tempfile
import warnings
from pathlib import Path

import emlearn
import numpy as np
from sklearn.neural_network import MLPRegressor

import flatnet
from benchmarks.timing import race, spelled

ROWS = 500
SHAPES = [(2, 3, 2), (4, 16, 16, 3), (11, 37, 23, 2), (17, 64, 64, 6), (64, 128, 32, 10)]
LOOP = """#include "{name}.h"
void run(float *x, float *y) {{ for (int r = 0; r < {rows}; ++r, x += {n}, y += {m}) {call}; }}
"""


def built(folder, name, call, sizes, rows):
    source, library = Path(folder, f"{name}.c"), Path(folder, f"{name}.so")
    source.write_text(LOOP.format(name=name, rows=ROWS, n=sizes[0], m=sizes[-1], call=call))
    subprocess.run(
        [
            "cc",
            "-O2",
            "-w",
            "-shared",
            "-fPIC",
            "-fno-semantic-interposition",
            "-I",
            emlearn.includedir,
            source,
            "-o",
            library,
            "-lm",
        ],
        check=True,
    )
    run, outputs = ctypes.CDLL(str(library)).run, np.zeros((ROWS, sizes[-1]), "float32")
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (rows, outputs)]
    return lambda: (run(*pointers), outputs)[1]


def compare(sizes, activation):
    random = np.random.default_rng(0)
    rows = random.normal(size=(ROWS, sizes[0])).astype("float32")
    with warnings.catch_warnings(action="ignore"):
        model = MLPRegressor(hidden_layer_sizes=sizes[1:-1], activation=activation, max_iter=5, random_state=0)
        model.fit(rows, random.normal(size=(ROWS, sizes[-1])))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # emlearn leaves files behind.
        flatnet.save(flatnet.from_sklearn(model), Path(folder, "ours.h"))
        emlearn.convert(model, method="loadable", return_type="regressor").save(
            file=f"{folder}/theirs.h", name="theirs"
        )
        calls = {
            "ours": built(folder, "ours", "ours_forward(x, y)", sizes, rows),
            "theirs": built(folder, "theirs", f"theirs_regress(x, {sizes[0]}, y, {sizes[-1]})", sizes, rows),
        }
    for call in calls.values():
        np.testing.assert_allclose(call(), model.predict(rows), atol=1e-4)
    ours, theirs = (seconds / ROWS for seconds in race(calls).values())
    return f"{spelled(ours)} | {theirs / ours:.1f}x"


if __name__ == "__main__":
    print("| Sizes | ReLU, a row | Against emlearn | tanh, a row | Against emlearn |\n|---|--:|--:|--:|--:|")
    for shape in SHAPES:
        print(f"| {','.join(map(str, shape))} | {compare(shape, 'relu')} | {compare(shape, 'tanh')} |", flush=True)
