"""Between Arrow's columns and NumPy's rows. Inputs and outputs take routes on which pyarrow does not import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from flatnet.base.arrays import Array
from flatnet.network.encoder import Encoder
from flatnet.network.encoding import Cells
from flatnet.network.raw_columns import arrow_words


def matrix(columns: Sequence[pa.ChunkedArray]) -> Array:
    """Lay numeric or boolean columns without nulls side by side."""
    numbers = [column if column.type == pa.float64() else column.cast(pa.float64(), safe=False) for column in columns]
    table = pa.Table.from_arrays(numbers, [""] * len(numbers))
    blocks = [np.asarray(batch.to_tensor()) for batch in table.to_batches() if len(batch)]
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def raw_cells(columns: Sequence[pa.ChunkedArray], encoder: Encoder) -> list[Cells]:
    """Take the columns that an encoder needs. Those that it reads as numbers must be numeric or boolean."""
    return [
        _numbers(given) if column.is_numeric else arrow_words(given) if column.is_text else np.full(len(given), np.nan)
        for given, column in zip(columns, encoder.columns, strict=True)
    ]


def _numbers(column: pa.ChunkedArray) -> Array:
    numbers = column if column.type == pa.float64() else column.cast(pa.float64(), safe=False)
    batch = pa.RecordBatch.from_arrays([numbers.combine_chunks()], [""])
    return np.asarray(batch.to_tensor(null_to_nan=True)).ravel()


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
