"""What the benchmarks of whole jobs share."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.cells import Cell
from benchmarks.timing import spelled

FLATNET = str(Path(sys.executable).with_name("flatnet"))
PEAK_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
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


def run_jobs(jobs):
    """Run those that the command line names, or else all, in a scratch folder with only the jit plugin's backend."""
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "FLATNET_DISABLE_PLUGINS": "flatnet-c,flatnet-torch,flatnet-example"}
    print("| Job | flatnet | Yardstick | Its time | flatnet's time over it |\n|---|--:|---|--:|--:|")
    by_name = {job.__name__: job for job in jobs}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or by_name:
            by_name[name]()
