"""`flatnet.prepare` and `flatnet.prepare_population` against the peers.

Usage: python -m benchmarks.inference [PATTERN]. With no pattern it runs every cell, and rewrites the results in docs/.
"""

import csv
import re
import statistics
import sys
from pathlib import Path

import numpy as np

import flatnet
from benchmarks import modern_peers, peers
from benchmarks.cells import DTYPES, cells
from benchmarks.timing import race, spelled

DOCS = Path(__file__).parent.parent / "docs"
GROUPS = {
    "one row": "one row, layers up to 64 wide",
    "narrow": "256 to 65,536 rows, up to 64 wide",
    "wide": "128 to 1024 wide, dense activations",
    "sparse": "the same, ReLU 10% to 50% non-zero",
    "thin": "one or two outputs",
    "modern": "normalised, residual or newer activations",
    "one row each": "populations of 64 to 8,192, on one row",
    "population": "populations of 256 or 512, on 16 or 256 rows",
}


def contenders(cell):
    network, batch = cell.network(), cell.batch()
    if cell.members is None:
        run = flatnet.prepare(network, threads=peers.THREADS)
        source = modern_peers if cell.group == "modern" else peers
        return {"flatnet": lambda: run(batch), **source.for_network(network, batch)}
    params = np.stack([cell.network(seed).params for seed in range(cell.members)])
    run = flatnet.prepare_population(cell.sizes, cell.dtype, threads=peers.THREADS, activation=cell.activation)
    return {
        "flatnet": lambda: run(batch, params),
        **peers.for_population(cell.sizes, network.activations, batch, params),
    }


def measure(cell):
    calls = contenders(cell)
    for name, call in calls.items():
        tolerance = 1e-4 if cell.dtype == "float32" else 1e-11
        np.testing.assert_allclose(np.asarray(call()), calls["NumPy"](), atol=tolerance, rtol=0, err_msg=name)
    times = race(calls)
    ours, peer = times.pop("flatnet"), min(times, key=times.get)
    print(
        f"{cell!s:68} {spelled(ours):>9}  {peer:>12} {spelled(times[peer]):>9}  {times[peer] / ours:5.2f}x", flush=True
    )
    return cell, ours, peer, times[peer]


def ratios(results, groups, dtypes=DTYPES):
    return [theirs / ours for cell, ours, _, theirs in results if cell.group in groups and cell.dtype in dtypes]


def summary(results):
    lines = ["| Work | Cells | float32 | float64 | Worst cell | Best cell |", "|---|--:|--:|--:|--:|--:|"]
    rows = [([group], title) for group, title in GROUPS.items()]
    rows.insert(4, (list(GROUPS)[:4], "all four together"))
    for groups, title in rows:
        if found := ratios(results, groups):
            means = [statistics.geometric_mean(ratios(results, groups, [dtype]) or [np.nan]) for dtype in DTYPES]
            lines.append(
                f"| {title} | {len(found)} | "
                + " | ".join(f"{x:.2f}x" for x in (*means, min(found), max(found)))
                + " |"
            )
    return "\n".join(lines)


def publish(results):
    from matplotlib.figure import Figure

    with (DOCS / "performance.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["cell", "flatnet_seconds", "fastest_peer", "peer_seconds", "ratio"])
        table.writerows(
            [cell, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.2f}"] for cell, ours, peer, theirs in results
        )
    figure = Figure(figsize=(8, 3.4), dpi=120, layout="constrained")
    axes = figure.subplots()
    for offset, dtype in zip((-0.14, 0.14), DTYPES, strict=True):
        points = [
            (ratio, place + offset) for place, group in enumerate(GROUPS) for ratio in ratios(results, [group], [dtype])
        ]
        axes.scatter(*zip(*points, strict=True), s=22, alpha=0.6, label=dtype)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer (one dot for each cell)")
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.set_yticks(range(len(GROUPS)), GROUPS.values())
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(DOCS / "performance.png")


def main(pattern=""):
    results = [measure(cell) for cell in cells() if re.search(pattern, str(cell))]
    print(f"\n{summary(results)}")
    if not pattern:
        publish(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
