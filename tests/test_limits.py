"""Input past a limit is refused at once, in a process that has little memory and time to spare."""

import gc
import io
import os
import re
import resource
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import flatnet
from flatnet import limits
from tests.graphs import Graph
from tests.helpers import ROOT, XOR_FILE, cli, make, process, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def promising_terabytes():
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (10**12, 2)}
    )
    return write("w.npy", file.getvalue() + bytes(64))


def packed_npz():
    np.savez_compressed("w.npz", np.zeros(30_000_000))
    return "w.npz"


def packed_mat():
    scipy.io.savemat("w.mat", {"w": np.zeros(30_000_000)}, do_compression=True)
    return "w.mat"


def lying_npz():
    with zipfile.ZipFile("w.npz", "w") as archive:
        archive.write(promising_terabytes())
    return "w.npz"


def long_graph():
    graph = Graph()
    value = graph.dense(graph.x)
    for _ in range(100_001):
        value = graph.Identity(value)
    return graph.save(value)


def huge_constant():
    graph = Graph()
    return graph.save(graph.MatMul(graph.x, graph.ConstantOfShape([10**6, 10**6])))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (lambda: ["inspect", write("w.txt", "1 2"), "--sizes", "1000000,1000000"], "1,000,000,000 parameters"),
        (lambda: ["inspect", write("w.txt", "1 2"), "--sizes", "1," * 5000 + "1"], "1,000 layers"),
        (lambda: ["inspect", write("w.ann", "1 999999999999 1 1 0.5")], "1,000 layers"),
        (lambda: ["inspect", promising_terabytes(), "--sizes", "1,1"], "promises 16,000,000,000,000 bytes"),
        (lambda: ["run", XOR_FILE, promising_terabytes()], "promises"),
        (lambda: ["inspect", lying_npz(), "--sizes", "1,1"], "promises"),
        (lambda: ["inspect", write("w.json", "[" * 100_000 + "]" * 100_000)], "levels of nesting"),
        (lambda: ["inspect", write("w.json", "[" * 100 + "1" + "]" * 100)], "levels of nesting"),
        (lambda: ["run", XOR_FILE, write("in.json", "[" * 100_000 + "]" * 100_000)], "levels of nesting"),
        (lambda: ["inspect", packed_npz(), "--sizes", "1,1"], "bytes unpacked"),
        (lambda: ["inspect", packed_mat(), "--sizes", "1,1"], "bytes unpacked"),
        (lambda: ["inspect", long_graph()], "100,000 graph nodes"),
        (lambda: ["inspect", huge_constant()], "values in a tensor"),
        (lambda: ["run", XOR_FILE, write("in.csv", "1" * 70_000_000)], "bytes in one row"),
    ],
)
def test_a_quick_refusal(args, message):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert message in process(*args(), status=2, preexec_fn=capped, env=environment).stderr


def test_the_docs_state_every_limit():
    page = (ROOT / "docs/limits.md").read_text()
    stated = {limit.most for limit in vars(limits).values() if isinstance(limit, limits.Limit)}
    assert stated <= {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*\d", page)}


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def test_memory_stays_flat_over_many_calls_and_architectures():
    def work(widths):
        for width in widths:
            run, row = flatnet.prepare(make([3, width, 2])), np.zeros((1, 3))
            for _ in range(200):
                run(row)

    work(range(400, 500))
    before = resident_bytes()
    work(range(1, 400))
    assert resident_bytes() - before < 8 * 2**20


@pytest.mark.parametrize("command", ["convert m.json m.onnx --dtype float32", "verify m.json --backend numpy"])
@pytest.mark.study
def test_a_network_with_many_outputs_is_checked_in_blocks(command):
    flatnet.save(make([4, 8, 10_000]), "m.json")
    tracemalloc.start()
    try:
        cli(*command.split())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 100 * 2**20  # All the probes at once take 20 MB for each of a dozen arrays.
