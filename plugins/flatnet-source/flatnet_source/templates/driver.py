"""Run net.py, in the working folder, as `running.py` asks in the files beside it."""

import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np

net = runpy.run_path("net.py")
request = json.loads(Path("request.json").read_text())
rows = np.fromfile("numbers").reshape(request["count"], request["width"])
net.get("WHOLE_NUMBERS", []).clear()
names = net["INPUT_NAMES"]

columns = [request["texts"].get(str(at), rows[:, at]) for at in range(request["width"])]
scores: list[Any] = [np.empty(0)]
predictions: list[Any] = []
refused: list[int] = []


def run(start: int, stop: int) -> None:
    """One row that the module refuses stops a whole batch, so halve the batch until that row is found."""
    parts = [column[start:stop] for column in columns]
    if names and len(names) == len(parts):
        batch: object = dict(zip(names, parts, strict=True))
    else:
        batch = list(zip(*parts, strict=True)) if request["texts"] else rows[start:stop]
    try:
        scores.append(np.ravel(net["forward"](batch)))
    except ValueError:
        if stop - start == 1:
            refused.append(start)
        else:
            run(start, (start + stop) // 2)
            run((start + stop) // 2, stop)
    else:
        predictions.extend(net["predict"](batch).tolist() if request["predicts"] else [])


run(0, request["count"])
np.concatenate(scores).tofile("scores")
Path("reply.json").write_text(json.dumps({"names": names, "predictions": predictions, "refused": refused}))
