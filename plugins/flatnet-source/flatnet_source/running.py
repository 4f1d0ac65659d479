"""Run a module that flatnet wrote, in a fresh process of its own language, since the file may have been edited.

The rows go by name where the module has names. flatnet's probes are any numbers, so the drivers lift its rule for
columns of whole numbers.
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
    found = re.search(rb"written by flatnet: [^\n]*\b(float32|float64)\b", code[:4096])
    if not found:
        raise flatnet.ModelError("It is not a module that flatnet wrote, so flatnet will not run it.")

    dtype = np.dtype(found[1].decode())
    run = partial(_run, code, runtime, dtype)
    return flatnet.Executable(
        lambda batch: run(batch, predicts=False).scores, dtype, answers=partial(run, predicts=True)
    )


def _run(
    code: bytes, runtime: Runtime, dtype: np.dtype[Any], batch: NDArray[Any], *, predicts: bool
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
        scores = np.fromfile(folder / "scores").reshape(len(batch), -1).astype(dtype)
    return flatnet.Answers(scores, reply["predictions"], reply["names"])
