"""Run a graph that has an encoder on raw rows, in ONNX Runtime."""

import numpy as np
from onnx import TensorProto, helper

from flatnet.base.arrays import Array
from flatnet.formats.onnx.front import Front
from flatnet.formats.onnx.session import Session
from flatnet.interfaces.backend import Forward


def on_raw_rows(session: Session, front: Front, kept: list[int], tensor: str, width: int) -> Forward:
    """``kept`` are the columns that a row has. A row that the inputs' types cannot hold gives NaN."""
    places: dict[str, list[int]] = {name: [] for name in front.ports}
    for at, (name, _) in enumerate(front.columns):
        places[name].append(at)
    whole = [at for name, port in front.ports.items() if port.has_whole_numbers for at in places[name]]
    texts = [at for name, port in front.ports.items() if port.element == "STRING" for at in places[name]]
    size = next(iter(front.ports.values())).shape[0]

    def call(cells: Array) -> Array:
        feeds = {}
        for name, port in front.ports.items():
            dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(port.element))
            feeds[name] = np.array(cells[:, places[name]].reshape(len(cells), *port.shape[1:]), dtype, order="C")
        return session.run(tensor, feeds).reshape(len(cells), -1)

    def forward(rows: Array) -> Array:
        cells = np.zeros((len(rows), len(front.columns)), object)
        cells[:, kept] = rows
        for at in texts:
            missing = "nan" if at in front.takes_nan_as_text else ""
            cells[:, at] = [str(cell or missing) for cell in cells[:, at]]
        is_held = (cells[:, whole].astype(float) % 1 == 0).all(axis=1)
        outputs = np.full((len(rows), width), np.nan)
        if count := int(is_held.sum()):
            batches = cells[is_held][np.resize(np.arange(count), (-(-count // (size or count)), size or count))]
            outputs[is_held] = np.concatenate(list(map(call, batches)))[:count]
        return outputs

    return forward
