"""Run a module that flatnet wrote, in a fresh process of its own language, since the file may have been edited.

The rows go by name where the module has names. flatnet's probes are any numbers, so the drivers lift its rule for
columns of whole numbers. A row that the module refuses comes back as NaN.
"""

import json
import re
import subprocess
import sys
import tempfile
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import flatnet


class Runtime(NamedTuple):
    command: tuple[str, ...]
    suffix: str


NODE, PYTHON = Runtime(("node",), ".mjs"), Runtime((sys.executable, "-P", "-B"), ".py")


def execute(path: Path, runtime: Runtime) -> flatnet.Executable:
    code = path.read_bytes()
    found = re.search(rb"written by flatnet: [\d,]*?(\d+) \([^\n]*\b(float32|float64)\b", code[:4096])
    if not found:
        raise flatnet.ModelError("It is not a module that flatnet wrote, so flatnet will not run it.")

    dtype = np.dtype(found[2].decode())
    run = partial(_run, code, runtime, dtype, int(found[1]))
    return flatnet.Executable(
        lambda batch: run(batch, predicts=False).scores, dtype, answers=partial(run, predicts=True)
    )


def _run(
    code: bytes, runtime: Runtime, dtype: np.dtype[Any], outputs: int, batch: NDArray[Any], *, predicts: bool
) -> flatnet.Answers:
    texts = {at: list(batch[:, at]) for at, cell in enumerate(batch[0]) if isinstance(cell, str)}
    numbers = batch.copy()
    numbers[:, list(texts)] = 0
    driver = f"driver{runtime.suffix}"
    with tempfile.TemporaryDirectory(prefix="flatnet-source-") as name:
        folder = Path(name)
        (folder / f"net{runtime.suffix}").write_bytes(code)
        (folder / driver).write_bytes(files(__package__).joinpath("templates", driver).read_bytes())
        numbers.astype(np.float64, order="C").tofile(folder / "numbers")
        request = {"count": len(batch), "width": batch.shape[1], "texts": texts, "predicts": predicts}
        (folder / "request.json").write_text(json.dumps(request))
        done = subprocess.run([*runtime.command, driver], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode or not (folder / "reply.json").exists():
            said = re.findall(r"^\w*Error\b.*", done.stderr.decode(errors="replace"), re.MULTILINE)
            raise flatnet.PluginError(f"It failed: {said[-1] if said else f'status {done.returncode}':.400}")
        reply = json.loads((folder / "reply.json").read_bytes())
        values = np.fromfile(folder / "scores")
    taken = np.setdiff1d(np.arange(len(batch)), reply["refused"]).tolist()
    scores = np.full((len(batch), len(values) // len(taken) if taken else outputs), np.nan, dtype)
    scores[taken] = values.reshape(len(taken), scores.shape[1])
    predictions = dict(zip(taken, reply["predictions"], strict=False))
    return flatnet.Answers(scores, [predictions.get(row) for row in range(len(batch))], reply["names"])
