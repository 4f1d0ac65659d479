"""How often `verify A B` fails two forms of one network, and how often it misses a difference in a rare region.

Usage: python -m benchmarks.pair_study [NETWORKS [FIRST_SEED]]
"""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import flatnet
from benchmarks.networks import random_network
from benchmarks.variants import DISGUISES, RARE_FAULTS, reordered


@np.errstate(all="ignore")
def differ_beyond_rounding(first, second, rows):
    """By a thousandth of the outputs, and by a thousand times what rounding does to either network on those rows."""
    rows = rows.astype(first.dtype)
    if not np.isfinite(rows).all():
        return False
    exact, rounded = (
        np.array([flatnet.prepare(each.astype(dtype), "numpy")(rows) for each in (first, second)])
        for dtype in ("float64", first.dtype)
    )
    noise = np.abs(exact - rounded).max(axis=(0, 2)) + np.finfo(first.dtype).eps
    return bool((np.abs(exact[0] - exact[1]).max(axis=1) > 1e-3 * np.abs(exact).max(axis=(0, 2)) + 1e3 * noise).any())


def study(seeds):
    """Return each trial as its name, its seed, and whether the verdict was right."""
    trials = []
    for seed in seeds:
        network, random = random_network(seed), np.random.default_rng(seed)
        for name, disguise in DISGUISES.items():
            if (second := disguise(network, random)) != network:
                trials.append((name, seed, flatnet.verify(network, other=second).verdict != "disagree"))
        for name, plant in RARE_FAULTS.items():
            if (planted := plant(network, random)) and differ_beyond_rounding(*planted):
                # With its neurons reordered, the second network's weights give nothing away.
                pair = [planted[0], reordered(planted[1], random)]
                random.shuffle(pair)
                trials.append((name, seed, flatnet.verify(pair[0], other=pair[1]).verdict == "disagree"))
    return trials


def main(count=1000, first=0):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    shares = [range(start, min(start + 10, first + count)) for start in range(first, first + count, 10)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        trials = [trial for share in pool.map(study, shares) for trial in share]
    total, right = Counter(name for name, *_ in trials), Counter(name for name, _, is_right in trials if is_right)
    print("| The second network | pairs | |\n|---|--:|--:|")
    for name in DISGUISES:
        print(f"| {name} | {total[name]} | {total[name] - right[name]} false alarms |")
    for name in RARE_FAULTS:
        print(f"| {name} | {total[name]} | {right[name] / total[name]:.1%} caught |")
    caught = sum(right[name] for name in RARE_FAULTS) / sum(total[name] for name in RARE_FAULTS)
    print(f"\nOf all the faults, {caught:.1%} were caught.")
    print(f"Wrong: {[(name, seed) for name, seed, is_right in trials if not is_right]}", file=sys.stderr)
    alarms = any(right[name] < total[name] for name in DISGUISES)
    return alarms or caught < 0.99


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
