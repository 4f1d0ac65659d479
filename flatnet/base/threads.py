"""How many threads this process should keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath


def default_threads() -> int:
    """Return the least of the cores that this process may use, its container's CPU quota and ``OMP_NUM_THREADS``."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # Any further numbers are for nested work.
    if asked.isdecimal() and int(asked) > 0:
        counts.append(int(asked))
    return min([*counts, *cpu_quotas(Path("/"))])


@cache
def cpu_quotas(root: Path) -> tuple[int, ...]:
    """The quotas of this process's Linux control groups, and of those around them, each rounded up to whole cores."""
    quotas = []
    for files in _quota_files(root):
        with suppress(OSError, ValueError):  # With no quota, a file is missing or says "max".
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                quotas.append(math.ceil(quota / period))
    return tuple(quotas)


def _quota_files(root: Path) -> Iterator[list[Path]]:
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:  # Version 2 of control groups.
                yield [root / "sys/fs/cgroup" / folder / "cpu.max"]
            elif "cpu" in controllers.split(","):
                yield [root / "sys/fs/cgroup/cpu" / folder / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
