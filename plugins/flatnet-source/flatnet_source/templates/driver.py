"""Run net.py, in the working folder, as `running.py` asks in the files beside it."""

import json
import runpy
from pathlib import Path

import numpy as np

net = runpy.run_path("net.py")
request = json.loads(Path("request.json").read_text())
rows = np.fromfile("numbers").reshape(request["count"], request["width"])
net.get("WHOLE_NUMBERS", []).clear()
names = net["INPUT_NAMES"]

columns = [request["texts"].get(str(at), rows[:, at]) for at in range(request["width"])]
if names and len(names) == len(columns):
    batch: object = dict(zip(names, columns, strict=True))
else:
    batch = list(zip(*columns, strict=True)) if request["texts"] else rows
np.asarray(net["forward"](batch), np.float64).tofile("scores")
predictions = net["predict"](batch).tolist() if request["predicts"] else []
Path("reply.json").write_text(json.dumps({"names": names, "predictions": predictions}))
