"""`flatnet run` on tables, against a script of polars and NumPy.

Usage: python -m benchmarks.tables [JOB...]
"""

import time
from pathlib import Path

import numpy as np
import polars

import flatnet
from benchmarks.job_tools import FLATNET, network, peak, python, report, run_jobs
from benchmarks.timing import race, race_processes, spelled

TABLES = [  # Sizes, rows and decimals.
    ((21, 48, 48, 4), 1000, 5),
    ((4, 16, 16, 1), 3_000_000, 3),
    ((150, 32, 16, 2), 150_000, 4),
    ((17, 64, 64, 6), 1_000_000, None),
    ((21, 48, 48, 4), 1_000_000, 5),
]
SCRIPT = """
import numpy as np, polars
table, layers = {read}, np.load("layers.npz")
rows = {rows}
for n in range(3):
    rows = rows @ layers[f"arr_{{2 * n}}"].T
    rows += layers[f"arr_{{2 * n + 1}}"]
    if n < 2:
        np.maximum(rows, 0, out=rows)
{write}
"""
TO_CSV = 'polars.DataFrame(rows).write_csv("theirs.csv", include_header=False, float_precision=4)'


def script(read, rows="table.to_numpy()", write=TO_CSV):
    return {"polars and NumPy": python(SCRIPT.format(read=read, rows=rows, write=write))}


def saved_model(sizes, count):
    """Save a network for both contenders, and return a table for it."""
    net = network(*sizes)
    flatnet.save(net, "net.json")
    np.savez("layers.npz", *(part for layer in net.layers for part in (layer.weights, layer.biases)))
    return polars.DataFrame(np.random.default_rng(0).normal(size=(count, sizes[0])))


def csv():
    command = [FLATNET, "run", "net.json", "in.csv", "-o", "ours.csv"]
    for sizes, count, digits in TABLES:
        saved_model(sizes, count).write_csv("in.csv", float_precision=digits)
        times = race_processes({"": command, **script('polars.read_csv("in.csv")')})
        ours, theirs = (polars.read_csv(name, has_header=False).to_numpy() for name in ("ours.csv", "theirs.csv"))
        assert np.abs(ours - theirs).max() < 1.01e-4
        kind = f"{count:,} rows with {f'{digits} decimals' if digits else 'every digit'}"
        report(f"{','.join(map(str, sizes))}, CSV of {kind} (peak {peak(command)})", times)
    body = Path("in.csv").read_bytes().partition(b"\n")[2]
    with Path("in.csv").open("ab") as file:
        file.writelines([body] * 9)
    start = time.perf_counter()
    print(f"| the same, ten times the rows (peak {peak(command)}) | {spelled(time.perf_counter() - start)} | | | |")


def other_files():
    table = saved_model((19, 40, 40, 3), 1_000_000)
    table.write_parquet("in.parquet")
    table.write_ndjson("in.jsonl")
    np.save("in.npy", table.to_numpy(order="c"))
    table.with_columns(id=polars.format("row {}", polars.int_range(len(table)))).write_csv("in.csv", float_precision=5)
    with_id = 'table.select("id").hstack(polars.DataFrame(rows)).write_csv("theirs.csv", float_precision=4)'
    jobs = {
        "Parquet to Parquet": (
            ["in.parquet", "-o", "ours.parquet"],
            script('polars.read_parquet("in.parquet")', write='polars.DataFrame(rows).write_parquet("theirs.parquet")'),
        ),
        ".npy to .npy": (["in.npy", "-o", "ours.npy"], script('np.load("in.npy")', "table", 'np.save("theirs", rows)')),
        "JSON Lines to CSV": (["in.jsonl", "-o", "ours.csv"], script('polars.read_ndjson("in.jsonl")')),
        "CSV with `--keep id`": (
            ["in.csv", "--keep", "id", "-o", "ours.csv"],
            script('polars.read_csv("in.csv")', 'table.drop("id").to_numpy()', with_id),
        ),
    }
    for job, (arguments, yardstick) in jobs.items():
        times = race_processes({"": [FLATNET, "run", "net.json", *arguments], **yardstick}, 3)
        report(f"19,40,40,3, 1,000,000 rows, {job}", times)


def wide_parquet():
    np.save("in.npy", np.random.default_rng(0).normal(size=(200, 3)))
    commands = {}
    for name, width in (("", 100_000), ("10,000 columns", 10_000)):
        flatnet.save(network(3, width), f"{width}.json")
        commands[name] = [FLATNET, "run", f"{width}.json", "in.npy", "-o", "ours.parquet"]
    report("200 rows to Parquet of 100,000 columns", race_processes(commands, 3))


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


if __name__ == "__main__":
    run_jobs([csv, other_files, wide_parquet, names])
