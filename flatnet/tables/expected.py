"""Read what a producer gave for a known number of input rows: its outputs, or a label for each row."""

import io
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from flatnet.base.arrays import FLOAT64, Array
from flatnet.base.errors import DataError
from flatnet.base.files import label
from flatnet.network.network import Network
from flatnet.tables.classes import Labelled, labelled, labelled_parts, prediction_headings
from flatnet.tables.compressed import reading_table
from flatnet.tables.label_column import label_column
from flatnet.tables.readers import all_rows, table_in
from flatnet.tables.records import is_number
from flatnet.tables.table import Request


def read_expected(path: Path, network: Network, rows: int, *, prefer_numbers: bool) -> Array | Labelled:
    """``prefer_numbers`` settles a column of 0 and 1 for a single probability."""
    with reading_table(path) as file:
        data = file.read()
    found, decision = None, network.decision
    if decision.has_parts and not prefer_numbers:
        headings = prediction_headings(network)
        with suppress(DataError):  # Then it may still hold scores.
            values = _outputs(data, path, Request(FLOAT64, len(headings), names=headings, rows=rows))
            found = labelled_parts(values, network)
    elif decision.has_one_class and (cells := label_column(data, path, network, rows)) is not None:
        found = labelled(cells, network, rows, label(path), prefer_numbers=prefer_numbers)
    if found is not None:
        return found
    return _outputs(data, path, Request(FLOAT64, network.sizes[-1], names=network.output_names or (), rows=rows))


def read_outputs(path: Path, request: Request, rows: int) -> Array:
    with reading_table(path) as file:
        return _outputs(file.read(), path, replace(request, rows=rows))


def _outputs(data: bytes, path: Path, request: Request) -> Array:
    """The number of rows settles what the file alone cannot."""
    rows, errors = request.rows or 0, []
    # A single output may come as a binary classifier's two columns, or with all its rows along one line.
    for width in (1, 2, rows) if request.width == 1 else (request.width,):
        try:
            with table_in(io.BytesIO(data), path, replace(request, width=width)) as table:
                outputs = all_rows(table, replace(request, width=width))
            break
        except DataError as error:
            errors.append(error)
    else:
        raise errors[0]
    if len(outputs) == rows + 1 and (order := _order_in_header(outputs[0].tolist(), request)) is not None:
        return outputs[1:, order]
    is_one_line = outputs.shape == (1, rows) and request.width in (None, 1)
    is_one_row = rows == 1 and request.width is None and outputs.shape[1] == 1  # A flat list was read as a column.
    return outputs.T if is_one_line or is_one_row else outputs


def _order_in_header(first: list[float], request: Request) -> list[int] | None:
    """If a row too many is a header of numbers, classes or pandas's own, return the place of each output in it."""
    classes = [float(name) for name in request.names if is_number(name) and "," not in name]
    if sorted(classes) == sorted(first):
        return [first.index(each) for each in classes]
    return list(range(len(first))) if np.array_equal(first, np.arange(len(first))) else None
