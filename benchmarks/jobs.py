"""Whole jobs, through Python and the command line, each beside its yardstick.

Usage: python -m benchmarks.jobs [JOB...]
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "FLATNET_DISABLE_PLUGINS": "flatnet-c,flatnet-torch,flatnet-example"}

import numpy as np
import onnx
import polars

import flatnet
from benchmarks.cells import Cell
from benchmarks.timing import race, race_processes, spelled

FLATNET = str(Path(sys.executable).with_name("flatnet"))
FIXTURES = Path(__file__).parent.parent.resolve() / "fixtures"
TABLES = [  # Sizes, rows and decimals.
    ((21, 48, 48, 4), 1000, 5),
    ((4, 16, 16, 1), 3_000_000, 3),
    ((150, 32, 16, 2), 150_000, 4),
    ((17, 64, 64, 6), 1_000_000, None),
    ((21, 48, 48, 4), 1_000_000, 5),
]
POLARS_SCRIPT = """
import numpy as np, polars
rows, layers = polars.read_csv("in.csv").to_numpy(), np.load("layers.npz")
for n in range(3):
    rows = rows @ layers[f"arr_{2 * n}"].T
    rows += layers[f"arr_{2 * n + 1}"]
    if n < 2:
        np.maximum(rows, 0, out=rows)
polars.DataFrame(rows).write_csv("theirs.csv", include_header=False, float_precision=4)
"""
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def network(*sizes, dtype="float64"):
    return Cell("", sizes, "relu", dtype, 0).network()


def python(program):
    return [sys.executable, "-c", program]


def report(job, times):
    (_, ours), (yardstick, theirs) = times.items()
    print(f"| {job} | {spelled(ours)} | {yardstick} | {spelled(theirs)} | {ours / theirs:.2g} |", flush=True)


def peak(command):
    return f"{int(subprocess.check_output([*python(PEAK_SCRIPT), *command])) / 1e6:.0f} MB"


def numpy_backend():
    def plain(net, rows):
        for number, layer in enumerate(net.layers, 1):
            rows = rows @ layer.weights.T + layer.biases
            rows = np.maximum(rows, 0) if number < len(net.layers) else rows
        return rows

    for count in (256, 65_536):
        results = {}
        for sizes in ((2, 2, 1), (17, 64, 64, 6), (784, 128, 64, 10), (100, 700, 300, 5)):
            for dtype in ("float32", "float64"):
                net, rows = network(*sizes, dtype=dtype), Cell("", sizes, "", dtype, count).batch()
                run = flatnet.prepare(net, "numpy")
                results[str(net)] = race(
                    {"": lambda r=run, x=rows: r(x), "plain NumPy loop": lambda n=net, x=rows: plain(n, x)}
                )
        worst = max(results, key=lambda name: results[name][""] / results[name]["plain NumPy loop"])
        report(f"`numpy` backend, {count:,} rows, worst of 8: {worst}", results[worst])


def start_up():
    command = [FLATNET, "run", FIXTURES / "xor.json", FIXTURES / "xor_inputs.csv"]
    report("`flatnet run`, XOR", race_processes({"": command, "`import numpy`": python("import numpy")}, 15))
    flatnet.save(Cell("", (131, 517, 333, 200, 50, 128, 7, 19, 5), "relu", "float32", 0).network(), "deep.json")
    program = "import flatnet, time; n = flatnet.load('deep.json')"
    program += "; start = time.time(); flatnet.prepare(n); print(time.time() - start)"
    first = np.median([float(subprocess.check_output(python(program))) for _ in range(5)])
    print(f"| first `prepare` in a process, 8 layers | {spelled(first)} | | | |")


def verify():
    for sizes in ((784, 128, 64, 10), (512, 1024, 1024, 10)):
        flatnet.save(network(*sizes), "net.json")
        commands = {
            "": [FLATNET, "verify", "net.json"],
            "`import onnx, onnxruntime`": python("import onnx, onnxruntime"),
        }
        report(f"`flatnet verify`, {','.join(map(str, sizes))}", race_processes(commands, 3))


def loading():
    large = network(3000, 3000, 333)
    np.savetxt("params.txt", large.params)
    np.save("params.npy", large.params)
    for name, yardstick, read in (("params.txt", "`np.loadtxt`", np.loadtxt), ("params.npy", "`np.load`", np.load)):
        tracemalloc.start()
        assert flatnet.load(name, sizes=large.sizes) == large
        memory = tracemalloc.get_traced_memory()[1] / large.params.nbytes
        tracemalloc.stop()
        times = race(
            {"": lambda name=name: flatnet.load(name, sizes=large.sizes), yardstick: lambda n=name, r=read: r(n)}, 3
        )
        report(f"`load`, 10 million parameters, {Path(name).suffix} (peak {memory:.1f} times the array)", times)

    flatnet.save(network(2500, 5000, 2500, dtype="float32"), "gemm.onnx")
    model = onnx.load("gemm.onnx")
    for tensor in model.graph.initializer[::2]:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).T, tensor.name))
    for node in model.graph.node:
        del node.attribute[:]
    onnx.save(model, "transposed.onnx")
    for name, kind in (("gemm.onnx", "outputs by inputs"), ("transposed.onnx", "inputs by outputs")):
        theirs = lambda name=name: list(map(onnx.numpy_helper.to_array, onnx.load(name).graph.initializer))  # noqa: E731
        report(
            f"`load`, 100 MB of ONNX, {kind}",
            race({"": lambda name=name: flatnet.load(name), "`onnx.load`, `to_array`": theirs}),
        )


def detect():
    for sizes, note in (((784, 128, 64, 10), "found"), ((784, 128, 64, 10), "no fit, so the whole search")):
        net, rows = network(*sizes, dtype="float32"), np.random.default_rng(0).random((8, 784))
        outputs = flatnet.prepare(net, "numpy")(rows) + (note != "found")
        start = time.perf_counter()
        assert flatnet.detect(net.to_flat("keras"), rows, outputs).ok == (note == "found")
        print(
            f"| `detect`, 784,128,64,10 without sizes, {note} | {spelled(time.perf_counter() - start)} | | | |",
            flush=True,
        )


def table():
    command = [FLATNET, "run", "net.json", "in.csv", "-o", "ours.csv"]
    for sizes, count, digits in TABLES:
        net, rows = network(*sizes), np.random.default_rng(0).normal(size=(count, sizes[0]))
        flatnet.save(net, "net.json")
        np.savez("layers.npz", *(part for layer in net.layers for part in (layer.weights, layer.biases)))
        polars.DataFrame(rows).write_csv("in.csv", float_precision=digits)
        times = race_processes({"": command, "polars and NumPy": python(POLARS_SCRIPT)}, 5)
        ours, theirs = (polars.read_csv(name, has_header=False).to_numpy() for name in ("ours.csv", "theirs.csv"))
        assert np.abs(ours - theirs).max() < 1.01e-4
        kind = f"{count:,} rows with {f'{digits} decimals' if digits else 'every digit'}"
        report(f"`flatnet run`, {','.join(map(str, sizes))}, CSV of {kind} (peak {peak(command)})", times)
    body = Path("in.csv").read_bytes().partition(b"\n")[2]
    with Path("in.csv").open("ab") as file:
        file.writelines([body] * 9)
    start = time.perf_counter()
    print(f"| the same, ten times the rows (peak {peak(command)}) | {spelled(time.perf_counter() - start)} | | | |")


def trainers():
    """The yardstick is what importing NumPy and the reader's library takes, plus `flatnet --help`."""
    sys.path += [str(FIXTURES.parent / "plugins" / f"flatnet-{name}" / "tests") for name in ("keras", "tflite")]
    from test_keras import save_archive
    from test_tflite import chain

    Path("m.tflite").write_bytes(chain())
    for name, library in ((save_archive(), "h5py"), ("m.tflite", "ai_edge_litert.interpreter")):
        commands = {
            "convert": [FLATNET, "convert", name, "out.json"],
            "import": python(f"import numpy, {library}"),
            "help": [FLATNET, "--help"],
        }
        times = race_processes(commands, 11)
        yardstick = {f"`import numpy, {library}` plus `--help`": times["import"] + times["help"]}
        report(f"`flatnet convert`, a small {Path(name).suffix} to JSON", {"": times["convert"], **yardstick})


def names():
    bare, random = network(17, 64, 64, 6), np.random.default_rng(0)
    named = bare.with_names([f"feature {number}" for number in range(17)], list("abcdef"))
    frame = polars.DataFrame(random.normal(size=(1_000_000, 17)), list(named.input_names))
    shuffled = frame.select(random.permutation(frame.columns))
    flatnet.save(bare, "bare.json")
    flatnet.save(named, "named.json")
    frame.write_csv("in.csv", float_precision=6)
    shuffled.write_csv("shuffled.csv", float_precision=6)
    by_name = [FLATNET, "run", "named.json", "shuffled.csv"]
    by_position = {"by position": [FLATNET, "run", "bare.json", "in.csv"]}
    report("`flatnet run`, CSV of 1,000,000 x 17 by name", race_processes({"": by_name, **by_position}, 7))
    report("the same with `--predict`", race_processes({"": [*by_name, "--predict"], **by_position}))
    ours, theirs, row = flatnet.prepare(named), flatnet.prepare(bare), frame[:1].to_numpy().copy()
    report("one row as an array, with names", race({"": lambda: ours(row), "without": lambda: theirs(row)}, 15))
    calls = {"": lambda: ours(shuffled), "by position": lambda: theirs(frame)}
    report("a polars DataFrame of 1,000,000 x 17 by name", race(calls))


JOBS = {job.__name__: job for job in (start_up, numpy_backend, table, names, trainers, loading, verify, detect)}

if __name__ == "__main__":
    print("| Job | flatnet | Yardstick | Its time | flatnet's time over it |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or JOBS:
            JOBS[name]()
