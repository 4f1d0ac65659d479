"""Trained networks against the peers, and against the CPU's limit for multiply-adds.

Usage: python -m benchmarks.trained [FOLDER]. Without a folder it trains its own. A folder holds models that flatnet
reads with no options. Each may have rows beside it, in a .npy file of the same name.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import flatnet
from benchmarks import modern_peers, peers, training
from benchmarks.timing import race, rounds_of

LARGE = 20_000
JOBS = [("float32", 1), ("float32", 64), ("float32", LARGE), ("float64", LARGE)]
_NOTHING_BUT_MULTIPLY_ADDS = """
typedef float vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
volatile vector kept;
long run(void) {
    vector sums[12], x = kept;
    for (int k = 0; k < 12; ++k) sums[k] = kept;
    for (long i = 0; i < 100000; ++i)
        _Pragma("GCC unroll 12") for (int k = 0; k < 12; ++k) sums[k] = sums[k] * x + x;
    for (int k = 0; k < 12; ++k) kept = sums[k];
    return 100000 * 12 * (sizeof(vector) / sizeof(float));
}
"""


def multiply_adder():
    """Return a function that keeps one core's multiply-adds busy, and returns how many it did."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["cc", "-O2", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/limit.so"]
        subprocess.run(command, input=_NOTHING_BUT_MULTIPLY_ADDS, text=True, check=True)
        return ctypes.CDLL(f"{folder}/limit.so").run


def models_in(folder):
    for path in sorted(Path(folder).iterdir()):
        if path.suffix != ".npy":
            network, rows = flatnet.load(path).with_encoder(None), path.with_suffix(".npy")
            usual = np.load(rows) if rows.exists() else flatnet.sample(network, 256).inputs
            yield path.name, network.with_input_rules(flatnet.InputRules()).with_decision(None), usual


def own_models():
    for data, hidden, style in training.RECIPES:
        yield f"{data}, {style}", *training.trained(data, hidden, style)


def batch_like(rows, count, dtype):
    random = np.random.default_rng(0)
    noise = 0.1 * rows.std(axis=0) * random.normal(size=(count, rows.shape[1]))
    return (random.choice(rows, count) + noise).astype(dtype)


def speed_up(network, batch):
    run = flatnet.prepare(network, threads=peers.THREADS)
    calls = {"flatnet": lambda: run(batch), **modern_peers.for_network(network, batch)}
    wanted = calls["NumPy"]()
    for name, call in calls.items():
        np.testing.assert_allclose(np.asarray(call()), wanted, atol=1e-3 * np.abs(wanted).max(), err_msg=name)
    times = race(calls)
    ours = times.pop("flatnet")
    return min(times.values()) / ours


def shares_of_limit(network, batch, limit):
    """On one core, counting only the real weights: from the median times, and from the shortest."""
    run = flatnet.prepare(network, threads=1)
    weights = sum(stage.inputs * stage.outputs for stage in network.stages if stage.operation.kind == "dense")
    times = rounds_of({"flatnet": lambda: run(batch), "limit": limit}, 25)
    work = weights * len(batch) / limit()
    return [work * pick(times["limit"]) / pick(times["flatnet"]) for pick in (statistics.median, min)]


def main(folder=None):
    limit, results = multiply_adder(), []
    print("| Network | Sizes | 1 row | 64 rows | 20,000 rows | The same, float64 | Share of the limit | At best |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")

    def report(title, sizes, figures):
        cells = [f"{each:.2f}x" for each in figures[: len(JOBS)]] + [f"{each:.0%}" for each in figures[len(JOBS) :]]
        print(f"| {title} | {sizes} | {' | '.join(cells)} |", flush=True)

    for title, network, rows in models_in(folder) if folder else own_models():
        ratios = [speed_up(network.astype(dtype), batch_like(rows, count, dtype)) for dtype, count in JOBS]
        results.append(ratios + shares_of_limit(network.astype("float32"), batch_like(rows, LARGE, "float32"), limit))
        report(title, ",".join(map(str, network.sizes)), results[-1])
    report("Geometric mean", "", [statistics.geometric_mean(column) for column in zip(*results, strict=True)])


if __name__ == "__main__":
    main(*sys.argv[1:])
