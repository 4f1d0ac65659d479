"""Between Arrow's columns and NumPy's rows. Inputs and outputs take routes on which pyarrow does not import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from flatnet.core.arrays import Array


def matrix(columns: Sequence[pa.ChunkedArray]) -> Array:
    """Lay numeric or boolean columns without nulls side by side."""
    stacked = np.empty((len(columns), len(columns[0])))
    for row, column in zip(stacked, columns, strict=True):
        if pa.types.is_boolean(column.type):  # Arrow packs them into bits, which NumPy cannot view.
            column = column.cast(pa.uint8())
        np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks if len(chunk)], out=row)
    return np.ascontiguousarray(stacked.T)


def arrow_column(cells: Any) -> Any:
    """Take a list, a NumPy array or a column that is Arrow's already."""
    if isinstance(cells, list):
        return pa.array(cells, None if cells else pa.string())
    if isinstance(cells, np.ndarray):
        return pa.array(cells.astype(cells.dtype.newbyteorder("=")))
    return cells


def columns(values: Array) -> list[pa.Array]:
    kind = pa.from_numpy_dtype(values.dtype)
    return [pa.Array.from_buffers(kind, len(row), [None, pa.py_buffer(row)]) for row in np.ascontiguousarray(values.T)]
