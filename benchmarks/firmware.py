"""The exported C on this CPU, a row at a time and in float32, against fixed-size Eigen code and emlearn's.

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
from benchmarks import eigen
from benchmarks.timing import race, spelled

ROWS = 4000  # More than a branch predictor can learn.
SHAPES = [
    (2, 3, 2),
    (4, 16, 16, 3),
    (11, 37, 23, 2),
    (17, 64, 64, 6),
    (30, 50, 50, 1),
    (64, 128, 32, 10),
    (48, 256, 128, 12),
]
NATIVE = ["-O3", "-march=native"]
# The barrier keeps a compiler from working on several rows at once, which a control loop could not.
LOOP = """#include "{name}.h"
#ifdef __cplusplus
extern "C"
#endif
void run(float *x, float *y) {{
    for (int r = 0; r < {rows}; ++r, x += {n}, y += {m}) {{ {call}; __asm__ volatile("" ::: "memory"); }}
}}
"""


def built(name, call, sizes, rows, flags):
    library = Path(f"{name}{len(list(Path().glob('*.so')))}.so").resolve()
    Path("loop.c").write_text(LOOP.format(name=name, rows=ROWS, n=sizes[0], m=sizes[-1], call=call))
    command = ["c++" if "c++" in flags else "cc", *flags, "-w", "-shared", "-fPIC", "-fno-semantic-interposition"]
    subprocess.run([*command, "loop.c", "-o", library, "-lm"], check=True)
    run, outputs = ctypes.CDLL(str(library)).run, np.zeros((ROWS, sizes[-1]), "float32")
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (rows, outputs)]
    return lambda: (run(*pointers), outputs)[1]


def compare(sizes, activation):
    random = np.random.default_rng(0)
    rows = random.normal(size=(ROWS, sizes[0])).astype("float32")
    with warnings.catch_warnings(action="ignore"):
        model = MLPRegressor(hidden_layer_sizes=sizes[1:-1], activation=activation, max_iter=5, random_state=0)
        model.fit(rows, random.normal(size=(ROWS, sizes[-1])).squeeze())
    network = flatnet.from_sklearn(model)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        flatnet.save(network, "ours.h")
        Path("eigen.h").write_text(eigen.header(network))
        emlearn.convert(model, method="loadable", return_type="regressor").save(file="theirs.h", name="theirs")
        regress = f"theirs_regress(x, {sizes[0]}, y, {sizes[-1]})"
        calls = {
            "ours": built("ours", "ours_forward(x, y)", sizes, rows, ["-O2"]),
            "eigen": built("eigen", "eigen_forward(x, y)", sizes, rows, ["-O2", *eigen.FLAGS]),
            "emlearn": built("theirs", regress, sizes, rows, ["-O2", "-I", emlearn.includedir]),
            "ours native": built("ours", "ours_forward(x, y)", sizes, rows, NATIVE),
            "eigen native": built("eigen", "eigen_forward(x, y)", sizes, rows, [*NATIVE, *eigen.FLAGS]),
        }
    for call in calls.values():
        np.testing.assert_allclose(call(), model.predict(rows).reshape(ROWS, -1), atol=1e-4)
    return {name: seconds / ROWS for name, seconds in race(calls).items()}


if __name__ == "__main__":
    print("| Sizes | | `-O2` | Against Eigen | Against emlearn | `-O3 -march=native` | Against Eigen |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for shape in SHAPES:
        for hidden in ("relu", "tanh"):
            times = compare(shape, hidden)
            ours, native = times["ours"], times["ours native"]
            cells = [spelled(ours), f"{times['eigen'] / ours:.1f}x", f"{times['emlearn'] / ours:.1f}x"]
            cells += [spelled(native), f"{times['eigen native'] / native:.1f}x"]
            print(f"| {','.join(map(str, shape))} | {hidden} | {' | '.join(cells)} |", flush=True)
