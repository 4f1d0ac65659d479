"""Batches in JSON: rows as lists of numbers, or as objects with named fields."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import IO, Any

import numpy as np

from flatnet.base.arrays import as_batch, as_floats
from flatnet.base.errors import DataError
from flatnet.base.text import decode, parse_json
from flatnet.base.wording import counted, excerpt, listing
from flatnet.network.encoder import Column
from flatnet.network.encoding import Cells, Place, Words, is_missing
from flatnet.network.names import places_of
from flatnet.tables.binary import as_rows
from flatnet.tables.table import Block, Request, Selection, Table, select

Row = tuple[int, Any]
_BLOCK_VALUES = 2**16
_NUMBERS = frozenset((int, float, bool))


def read_json(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    document = parse_json(decode(file.read(), name, DataError), name, DataError)
    if isinstance(document, dict):
        document = _unwrapped(document, name)
    if not isinstance(document, list):
        raise DataError(f"{name} holds {excerpt(document)}, but a list of rows was expected.")
    if document and not isinstance(document[0], list | dict) and as_rows(len(document), request)[0] == 1:
        document = [document]
    return _table(list(enumerate(document, 1)), name, request)


def _unwrapped(document: dict[str, Any], name: str) -> Any:
    values = list(document.values())
    if len(values) == 1 and isinstance(values[0], list) and all(isinstance(row, list | dict) for row in values[0]):
        return values[0]
    if document.keys() - {"index"} == {"columns", "data"}:
        return _split(document["columns"], document["data"], name)
    if not any(isinstance(value, list | dict) for value in values):
        return [document]
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        # pandas writes column by column unless told otherwise, which shows where only the outer keys are numbers.
        if all(map(str.isdigit, document)) and not any(map(str.isdigit, values[0])):
            return values
        return [{title: column[label] for title, column in document.items()} for label in values[0]]
    if all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    raise DataError(f"{name} is an object with the fields {listing(document)}, but a list of rows was expected.")


def _split(columns: Any, data: Any, name: str) -> list[dict[str, Any]]:
    """Read pandas's ``orient="split"``."""
    try:
        rows = [dict(zip(map(str, columns), row, strict=True)) for row in data]
        if all(len(row) == len(columns) for row in rows):
            return rows
    except TypeError, ValueError:
        pass
    raise DataError(f"{name} has columns and data, but not one name of its own for each value in a row.")


def _table(rows: list[Row], name: str, request: Request) -> Table:
    if not rows:
        return Table(iter(()), 0)
    count, selection = columns_of(rows[0][1], name, request)
    step = max(1, min(request.block_rows, _BLOCK_VALUES // max(1, count)))
    pieces = (rows[start : start + step] for start in range(0, len(rows), step))
    return selection.table((partial(block_of, piece, count, name, selection, request) for piece in pieces), len(rows))


def columns_of(first_row: Any, name: str, request: Request) -> tuple[int, Selection]:
    """Return how many columns there are, and which of them to take."""
    count = len(first_row) if isinstance(first_row, list | dict) else 1
    return count, select(name, request, count, list(first_row) if isinstance(first_row, dict) else None)


def block_of(rows: list[Row], count: int, name: str, selection: Selection, request: Request) -> Block:
    table = _regular_cells([row for _, row in rows], count, selection) or [
        _cells(row, f"{name}, row {number}", count, selection, request) for number, row in rows
    ]
    kept = [list(map(itemgetter(column), table)) for column in selection.kept]
    place = selection.place(name, [number for number, _ in rows])
    if encoder := request.encoder:
        columns = [list(map(itemgetter(column), table)) for column in selection.features]
        raw = [_raw_cells(column, columns[number], place, number) for number, column in enumerate(encoder.columns)]
        return Block.encoded(raw, kept, encoder, request.dtype, place)
    width = len(selection.features)
    if list(selection.features) != list(range(count)):
        table = [[cells[column] for column in selection.features] for cells in table]
    features = list(chain.from_iterable(table))
    if not _NUMBERS.issuperset(map(type, features)):
        at = next(at for at, cell in enumerate(features) if type(cell) not in _NUMBERS)
        raise _wrong_cell(features[at], place(*divmod(at, width)), "a number")
    values = as_batch(as_floats(features, name, DataError).reshape(len(rows), width), None, request.dtype, name)
    if np.isinf(values).any():  # JSON has no infinity, so this is most likely a number too large to hold.
        raise DataError(
            f"{name}, row {rows[np.isinf(values).any(axis=1).argmax()][0]} holds a number too large for float64."
        )
    return Block(values, kept)


def _regular_cells(rows: list[Any], count: int, selection: Selection) -> list[Sequence[Any]] | None:
    """Return None unless every row has just the cells that the first one has."""
    if count < 2 or set(map(type, rows)) != {dict if selection.names else list} or set(map(len, rows)) != {count}:
        return None
    try:
        return list(map(itemgetter(*selection.names), rows)) if selection.names else rows
    except KeyError:
        return None


def _raw_cells(column: Column, cells: list[Any], place: Place, number: int) -> Cells:
    if not column.parts:
        return np.zeros(len(cells))
    if not set(map(type, cells)) <= {*_NUMBERS, NoneType, *[str] * column.is_text}:
        for row, cell in enumerate(cells):
            if not (type(cell) in _NUMBERS or is_missing(cell) or (column.is_text and type(cell) is str)):
                raise _wrong_cell(cell, place(row, number), "text" if column.is_text else "a number")
    if column.is_text:
        return Words.of(cells)
    return as_floats([cell if type(cell) in _NUMBERS else np.nan for cell in cells], place(0, number), DataError)


def _wrong_cell(cell: Any, place: str, wanted: str) -> DataError:
    fault = "is empty" if cell is None else f"holds {excerpt(cell)}, where {wanted} was expected"
    return DataError(f"{place} {fault}.{' Text is not turned into one.' * isinstance(cell, str)}")


def _under_another_spelling(row: dict[str, Any], title: str, place: str) -> Any:
    """A field that is left out may be misspelt, so it does not pass for a missing value."""
    (places,) = places_of([title], list(row))
    if len(places) != 1:
        raise DataError(f"{place} has no field {excerpt(title)}. For a missing value, write null.")
    return list(row.values())[places[0]]


def _cells(row: Any, place: str, count: int, selection: Selection, request: Request) -> list[Any]:
    if selection.names:
        if not isinstance(row, dict) or not (selection.is_chosen or row.keys() <= set(selection.names)):
            raise DataError(f"{place} is {excerpt(row)}, but the fields {listing(selection.names)} were expected.")
        cells = [row.get(title) for title in selection.names]
        for column in selection.features if request.encoder else ():
            if selection.names[column] not in row:
                cells[column] = _under_another_spelling(row, selection.names[column], place)
    else:
        cells = row if isinstance(row, list) else [row]
        if len(cells) != count:
            raise DataError(f"{place} has {counted(len(cells), 'value')}, but should have {count}.")
    return cells
