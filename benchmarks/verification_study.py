"""How often `verify` raises a false alarm, and how often it misses a planted fault, beside a fixed 1e-5 rule.

Usage: python -m benchmarks.verification_study [NETWORKS [FIRST_SEED]]
"""

import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context

import numpy as np

import flatnet
from benchmarks.faults import FAULTS, Faulty
from benchmarks.honest import Sequential
from benchmarks.networks import random_general_network, random_network

FIXED = {"atol": 1e-5, "rtol": 1e-5}


@dataclass
class Findings:
    networks: int = 0
    false_alarms: list = field(default_factory=list)
    fixed_false_alarms: int = 0
    worst_share: float = 0.0
    planted: Counter = field(default_factory=Counter)
    missed: list = field(default_factory=list)
    fixed_caught: Counter = field(default_factory=Counter)

    def __add__(self, other):
        sums = {name: value + getattr(other, name) for name, value in vars(self).items()}
        return Findings(**sums | {"worst_share": max(self.worst_share, other.worst_share)})

    def caught(self, fault):
        return self.planted[fault] - sum(name == fault for name, _ in self.missed)


def changes_the_function(network, faulty, random):
    """Judge on rows of our own, and by any difference at all from the same code without the fault."""
    rows = random.normal(size=(301, network.sizes[0])) * 10 ** random.uniform(-2, 2, (301, 1))
    honest, got = (flatnet.prepare(network, backend)(rows) for backend in (Faulty(None), faulty))
    return bool((honest != got)[np.isfinite(honest)].any())


def failures(report):
    return [result.name for result in report.results if result.status in ("failed", "errored")]


def study(seeds, backends=("numpy", "onnx")):
    found = Findings()
    for seed in seeds:
        network = random_general_network(seed) if seed % 3 == 2 else random_network(seed)
        random = np.random.default_rng(seed)
        honest = [*backends, Sequential()]
        report = flatnet.verify(network, backends=honest)
        found.networks += 1
        found.false_alarms += [(name, seed) for name in failures(report)]
        shares = [each.worst.error / each.worst.allowed for each in report.results if each.worst and each.worst.error]
        found.worst_share = max([found.worst_share, *shares])

        faulty, dense = [], [stage.operation for stage in network.stages if stage.operation.kind == "dense"]
        for fault in FAULTS:
            squares = [layer for layer in dense if layer.inputs == layer.outputs]
            layers = squares if "square" in fault and squares else dense
            victim = layers[random.integers(len(layers))].weights
            backend = Faulty(fault, victim, random.integers(victim.size))
            backend.name = fault
            faulty += [backend] * changes_the_function(network, backend, random)
        caught = failures(flatnet.verify(network, backends=faulty))
        by_fixed_rule = failures(flatnet.verify(network, backends=[*honest, *faulty], **FIXED))
        found.fixed_false_alarms += bool(set(by_fixed_rule) - set(FAULTS))
        for backend in faulty:
            found.planted[backend.name] += 1
            found.fixed_caught[backend.name] += backend.name in by_fixed_rule
            found.missed += [(backend.name, seed)] * (backend.name not in caught)
    return found


def main(count=1500, first=0):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    shares = [range(start, min(start + 20, first + count)) for start in range(first, first + count, 20)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = sum(pool.map(partial(study, backends=("numpy", "onnx", "jit")), shares), Findings())
    alarmed = len({seed for _, seed in found.false_alarms})
    print("| | networks | derived tolerance | 1e-5 absolute plus 1e-5 relative |\n|---|--:|--:|--:|")
    print(f"| false alarms | {found.networks} | {alarmed} | {found.fixed_false_alarms} |")
    for fault in FAULTS:
        total = found.planted[fault]
        derived, fixed = found.caught(fault) / total, found.fixed_caught[fault] / total
        print(f"| caught: {fault} | {total} | {derived:.1%} | {fixed:.1%} |")
    print(f"\nThe worst honest error was {found.worst_share:.2f} of its tolerance.")
    print(f"False alarms: {found.false_alarms}\nMissed: {found.missed}", file=sys.stderr)
    return bool(alarmed) or any(found.caught(fault) < 0.99 * found.planted[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
