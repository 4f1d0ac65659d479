"""The exported modules against what they replace: onnxruntime-web and TF.js in Node.js, and NumPy and scikit-learn.

Usage: python -m benchmarks.source_code [JOB...]
"""

import gzip
import json
import os
import re
import runpy
import shutil
import statistics
import subprocess
from pathlib import Path

import numpy as np

import flatnet
from benchmarks import raw_tables
from benchmarks.cells import Cell
from benchmarks.job_tools import python, report, run_jobs
from benchmarks.timing import race, spelled

SIZES = [(4, 8, 3), (11, 24, 24, 5), (17, 64, 64, 6), (48, 256, 128, 12), (784, 128, 64, 10)]
CELLS = [Cell("", sizes, activation, "float32", 1000) for sizes in SIZES for activation in ("relu", "tanh")]
RACE = Path(__file__).with_name("source_code.mjs").resolve()
PEERS = ["onnxruntime-web", "@tensorflow/tfjs", "@tensorflow/tfjs-backend-wasm"]


def title(cell):
    return f"{','.join(map(str, cell.sizes))} {cell.activation}"


def report_against_fastest(job, times):
    peer = min(times.keys() - {"flatnet"}, key=times.get)
    report(job, {"": times["flatnet"], peer: times[peer]})


def javascript():
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--prefix", ".", *PEERS], check=True)
    shutil.copy(RACE, "race.mjs")

    def node(*arguments):
        return json.loads(subprocess.check_output(["node", "race.mjs", *arguments], text=True).splitlines()[-1])

    for cell in CELLS:
        network = cell.network()
        for name in ("net.mjs", "net.onnx"):
            flatnet.save(network, name)
        layers = [[each.weights.T.tolist(), each.biases.tolist(), each.activation] for each in network.layers]
        Path("layers.json").write_text(json.dumps(layers))
        Path("rows.json").write_text(json.dumps(cell.batch().tolist()))
        times = node("race")
        report_against_fastest(f"{title(cell)}: one row", times["one"])
        report_against_fastest(f"{title(cell)}: 1,000 rows", times["batch"])
        if cell.activation == "relu":
            starts = {name: statistics.median(node("start", name) for _ in range(5)) for name in times["one"]}
            text = Path("net.mjs").read_text()
            code = re.sub(r"text = atob\(`[^`]*`\)", "", text)
            sizes = f"{len(gzip.compress(code.encode())):,} bytes of gzipped code"
            sizes += f", {(len(text) - len(code)) / network.params.nbytes:.2f} times the weights"
            report_against_fastest(f"{title(cell)}: start-up ({sizes})", starts)


def plain(layers, rows):
    for weights, biases, activation in layers:
        rows = rows @ weights + biases
        rows = np.maximum(rows, 0) if activation == "relu" else np.tanh(rows) if activation == "tanh" else rows
    return rows


def python_batches():
    for cell in CELLS:
        network = cell.network()
        flatnet.save(network, "net.py")
        forward = runpy.run_path("net.py")["forward"]
        layers = [(each.weights.T.copy(), each.biases, each.activation) for each in network.layers]
        for count in (1, 1000, 100_000):
            rows = np.resize(cell.batch(), (count, cell.sizes[0]))
            calls = {"": lambda f=forward, x=rows: f(x), "plain NumPy loop": lambda n=layers, x=rows: plain(n, x)}
            report(f"{title(cell)}: a batch of {count:,}", race(calls))


def python_records():
    for shape in raw_tables.SHAPES:
        model, table = raw_tables.saved_pipeline(shape), raw_tables.table_of(shape, 200_000)
        flatnet.save(flatnet.load("model.pkl"), "net.py")
        forward = runpy.run_path("net.py")["forward"]
        np.testing.assert_allclose(forward(table[:99]), model.predict_proba(table[:99]), atol=1e-9)
        for job, ours, theirs in (
            ("one record", table[:1].to_dict("records"), table[:1]),
            ("200,000 rows", table, table),
        ):
            calls = {"": lambda f=forward, x=ours: f(x), "scikit-learn": lambda m=model, x=theirs: m.predict_proba(x)}
            report(f"{shape[0]} numeric and {len(shape[1])} text columns: {job}", race(calls))


def python_import():
    flatnet.save(Cell("", SIZES[-1], "relu", "float32", 0).network(), "net.py")
    program = "import numpy, time; start = time.perf_counter(); import net; print(time.perf_counter() - start)"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for job, flags in (("the first time", ["-B"]), ("from Python's cache", [])):
        interpreter, *rest = python(program)
        times = [float(subprocess.check_output([interpreter, *flags, *rest])) for _ in range(9)]
        print(f"| import of 109,386 parameters, {job} | {spelled(statistics.median(times))} | | | |")


if __name__ == "__main__":
    run_jobs([javascript, python_batches, python_records, python_import])
