"""Find a table's one column of labels, as text. The readers of batches take only numbers."""

import io
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from flatnet.base import npy
from flatnet.base.arrays import FLOAT64
from flatnet.base.errors import DataError
from flatnet.base.files import label
from flatnet.base.text import decode, parse_json
from flatnet.network.frames import headings_of
from flatnet.network.names import places_of
from flatnet.network.network import Network
from flatnet.tables.classes import PREDICTION, classes_of, labels_of
from flatnet.tables.header import is_index_heading
from flatnet.tables.readers import HEAD, kind_of
from flatnet.tables.records import Record, find_delimiter, is_number, records
from flatnet.tables.table import Request, is_id_name

_SAMPLE_ROWS = 20


def label_column(data: bytes, path: Path, network: Network, rows: int) -> Sequence[Any] | None:
    """Return the cells of the only column that could hold labels, if the table has one."""
    name, kind = label(path), kind_of(data[:HEAD], path)
    if kind == "npy":
        return _from_npy(data, name)
    if kind == "parquet":
        return _from_parquet(data, network)
    text = decode(data, name, DataError)
    if kind == "json":
        return _from_json(parse_json(text, name, DataError), network)
    if kind == "json lines":
        return _from_json([parse_json(line, name, DataError) for line in text.split("\n") if line.strip()], network)
    return _from_delimited(text, name, network, rows)


def label_cells(expected: Any, network: Network) -> list[Any] | None:
    """Like `label_column`, for a flat list, a Series, an array or a DataFrame."""
    if (headings := headings_of(expected)) is not None:
        column = label_heading(list(map(str, headings)), network)
        if column is None:
            return None
        expected = expected[headings[column]]
    try:
        array = np.asarray(expected)
    except ValueError, TypeError, RuntimeError:
        return None
    return list(array.ravel().tolist()) if array.ndim == 1 or array.shape[1:] == (1,) else None


def label_heading(headings: Sequence[str], network: Network) -> int | None:
    """Take the column that `flatnet run --predict` writes, or else the only one that is no index and no id.

    A table that also has a column for each class has none, since its scores are the stricter check.
    """
    if network.sizes[-1] > 1 and network.output_names and all(places_of(network.output_names, headings)):
        return None
    predictions = [place for place, heading in enumerate(headings) if heading.strip().casefold() == PREDICTION]
    others = [place for place, each in enumerate(headings) if not (is_index_heading(each.strip()) or is_id_name(each))]
    if predictions:
        return predictions[-1]  # A kept column of that name comes first.
    return others[0] if len(others) == 1 else None


def _from_npy(data: bytes, name: str) -> list[Any] | None:
    file = io.BytesIO(data)
    header = npy.read_header(file, len(data), name, DataError)
    if header.shape[1:] not in ((), (1,)) or header.dtype.kind not in "biufU" or not header.dtype.itemsize:
        return None
    return list(npy.read_array(file, header, name, DataError).ravel().tolist())


def _from_parquet(data: bytes, network: Network) -> list[Any] | None:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        names = file.schema_arrow.names
        column = label_heading(names, network)
        return None if column is None else list(file.read([names[column]]).column(0).to_pylist())
    except pa.ArrowException, OSError, ValueError, OverflowError:
        return None  # The reader of batches will say what is wrong with it.


def _from_json(document: Any, network: Network) -> list[Any] | None:
    if isinstance(document, dict):
        column = label_heading(list(document), network)
        document = None if column is None else list(document.values())[column]
    if not isinstance(document, list) or not document:
        return None
    if all(isinstance(row, dict) and row.keys() == document[0].keys() for row in document):
        keys = list(document[0])
        column = label_heading(keys, network)
        return None if column is None else [row[keys[column]] for row in document]
    cells = [row[0] if isinstance(row, list) and len(row) == 1 else row for row in document]
    return None if any(isinstance(cell, list | dict) for cell in cells) else cells


def _from_delimited(text: str, name: str, network: Network, rows: int) -> list[str] | None:
    labels = labels_of(network)
    request = Request(FLOAT64, rows=rows, words=[str(each) for each in labels if isinstance(each, str)])
    delimiter = find_delimiter("\n".join(text[: 2**16].splitlines()[:_SAMPLE_ROWS]), name, request)
    top = list(islice(records(text, delimiter, name), _SAMPLE_ROWS))
    if not top or (top[-1].width > 1 and all(label_heading(row.cells[: row.width], network) is None for row in top)):
        return None  # This spares a long table of scores from being read twice.
    found = list(records(text, delimiter, name))
    known = classes_of([cell for row in found for cell in row.cells if cell.strip()], labels)
    found = [row for row in found if row.cell(0) in known or not row.text.startswith("# ")]
    start = _first_row(found, known, rows)
    above, below = found[:start], found[start:]
    filled = sorted({place for row in below for place in range(row.width) if row.cell(place)})
    headings = above[-1].cells[: above[-1].width] if above else []
    if len(filled) > 1 and len(headings) == filled[-1]:  # R gives its row names no heading.
        headings = ["", *headings]
    column = label_heading(headings, network) if len(headings) > 1 else None
    if column is None and len(filled) <= 1:
        column = max(filled, default=0)
    return None if column is None else [row.cell(column) for row in below]


def _first_row(found: list[Record], known: dict[str, int], rows: int) -> int:
    """Pass over a title and a header, as far as there are rows to spare."""
    spare = found[: max(0, len(found) - rows)]
    headers = [
        place for place, row in enumerate(spare) if PREDICTION in (cell.strip().casefold() for cell in row.cells)
    ]
    start = headers[0] + 1 if headers else 0
    while start < len(spare) and not any(cell in known or is_number(cell) for cell in found[start].cells):
        start += 1
    # pandas heads an unnamed column with 0, which may also be a class.
    is_numbered = len(found) - start == rows + 1 and [cell.strip() for cell in found[start].cells] in (["0"], ["", "0"])
    return start + 1 if is_numbered else start
