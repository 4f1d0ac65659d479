"""Whole jobs, through Python and the command line, each beside its yardstick.

Usage: python -m benchmarks.jobs [JOB...]
"""

import json
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
from scipy.io import savemat

import flatnet
from benchmarks.cells import Cell
from benchmarks.job_tools import FLATNET, network, peak, python, report, run_jobs
from benchmarks.timing import race, race_processes, spelled

FIXTURES = Path(__file__).parent.parent.resolve() / "fixtures"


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


EMPTY = """
import numpy, typer
from importlib.metadata import entry_points
def command(argument: str): entry_points(group="flatnet")
typer.run(command)
"""


def start_up():
    command = [FLATNET, "run", FIXTURES / "xor.json", FIXTURES / "xor_inputs.csv"]
    report("`flatnet run`, XOR", race_processes({"": command, "an empty Typer command": [*python(EMPTY), "x"]}, 41))
    forward = "import flatnet; flatnet.network_forward([[0, 1]], [2, 2, 1], [1, 1, 1, 1, 0, -1, 1, -2, 0])"
    commands = {"": python(forward), "`import numpy`": python("import numpy")}
    report("`import flatnet` and one `network_forward`", race_processes(commands, 41))
    flatnet.save(Cell("", (131, 517, 333, 200, 50, 128, 7, 19, 5), "relu", "float32", 0).network(), "deep.json")
    program = "import flatnet, time; n = flatnet.load('deep.json')"
    program += "; start = time.time(); flatnet.prepare(n); print(time.time() - start)"
    first = np.median([float(subprocess.check_output(python(program))) for _ in range(5)])
    print(f"| first `prepare` in a process, 8 layers | {spelled(first)} | | | |")


def onnx_files():
    flatnet.save(network(17, 64, 64, 6, dtype="float32"), "net.onnx")
    np.savetxt("in.csv", np.ones((100, 17)), delimiter=",")
    program = """
import numpy as np, onnxruntime
rows = np.loadtxt("in.csv", "float32", delimiter=",")
print(onnxruntime.InferenceSession("net.onnx").run(None, {"input": rows})[0])
"""
    commands = {"": [FLATNET, "run", "net.onnx", "in.csv"], "a script with ONNX Runtime": python(program)}
    report("`flatnet run`, 100 rows through a small ONNX file", race_processes(commands))
    flatnet.save(network(784, 128, 64, 10), "net.json")
    commands = {"": [FLATNET, "convert", "net.json", "net.onnx"], "`import onnx`": python("import onnx")}
    report("`flatnet convert`, 784,128,64,10 to checked ONNX", race_processes(commands))
    commands[""] = [FLATNET, "verify", "net.json", "net.onnx"]
    report("`flatnet verify` of those two files", race_processes(commands))


def verify():
    """With every plugin, and beside a `run` of four rows, which has to read the same file."""
    every_plugin = ["env", "FLATNET_DISABLE_PLUGINS=", FLATNET]
    for sizes in ((2, 2, 1), (512, 1024, 1024, 10), (32,) * 11, (32,) * 101, (1000, 2500, 2500, 500)):
        flatnet.save(network(*sizes), "net.json")
        np.save("rows.npy", np.ones((4, sizes[0])))
        command = [*every_plugin, "verify", "net.json"]
        times = race_processes({"": command, "`flatnet run`": [*every_plugin, "run", "net.json", "rows.npy"]}, 3)
        shape = ",".join(map(str, sizes)) if len(sizes) < 10 else f"{len(sizes) - 1} layers of {sizes[0]}"
        report(f"`flatnet verify`, {shape} (peak {peak(command)})", times)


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
        find = flatnet.detect  # The first use imports it.
        start = time.perf_counter()
        assert find(net.to_flat("keras"), rows, outputs).ok == (note == "found")
        print(
            f"| `detect`, 784,128,64,10 without sizes, {note} | {spelled(time.perf_counter() - start)} | | | |",
            flush=True,
        )


def trainers():
    sys.path += [str(FIXTURES.parent / "plugins" / f"flatnet-{name}" / "tests") for name in ("keras", "tflite")]
    from test_keras import save_archive
    from test_tflite import chain

    Path("m.tflite").write_bytes(chain())
    _report_conversion("numpy, h5py", save_archive())
    _report_conversion("numpy, ai_edge_litert.interpreter", "m.tflite")


def _report_conversion(libraries, name, *options):
    """The yardstick is what importing the reader's libraries takes, plus `flatnet --help`."""
    commands = {
        "convert": [FLATNET, "convert", name, "out.json", *options],
        "import": python(f"import {libraries}"),
        "help": [FLATNET, "--help"],
    }
    times = race_processes(commands, 11)
    yardstick = {f"`import {libraries}` plus `--help`": times["import"] + times["help"]}
    report(f"`flatnet convert`, a small {name} to JSON", {"": times["convert"], **yardstick})


def containers():
    sys.path.append(str(FIXTURES.parent))
    from tests import matlab_files, test_matlab, test_rtneural

    Path("net.m").write_text(matlab_files.generated("cell"))
    savemat("net.mat", {"net": test_matlab.network_object()})
    Path("rtneural.json").write_text(json.dumps(test_rtneural.document()))
    Path("bytes.cc").write_text(f"char model[] = {{{', '.join(map(hex, (FIXTURES / 'xor.json').read_bytes()))}}};")
    tensors = {"fc1.weight": np.ones((8, 4)), "ln.weight": np.ones(8), "ln.bias": np.ones(8), "fc2.weight": np.eye(8)}
    np.savez("state.npz", **tensors)
    for name in ("net.m", "rtneural.json", "bytes.cc"):
        _report_conversion("numpy", name)
    _report_conversion("numpy", "state.npz", "--layers=fc1,ln,fc2")
    _report_conversion("numpy, scipy.io", "net.mat")


if __name__ == "__main__":
    run_jobs([start_up, numpy_backend, trainers, containers, loading, onnx_files, verify, detect])
