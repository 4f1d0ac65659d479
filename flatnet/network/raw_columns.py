"""Take the raw columns that an encoder needs from a batch in memory."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from flatnet.base.arrays import Array, DType
from flatnet.base.errors import DataError
from flatnet.base.wording import counted, excerpt
from flatnet.network.encoder import Column, Encoder
from flatnet.network.encoding import Cells, Encoded, Words, as_table, is_missing
from flatnet.network.frames import by_name, column_numbers, named_columns
from flatnet.network.network import Network

_SAMPLE = 2048


def encoded(batch: Any, network: Network, encoder: Encoder, dtype: DType, subject: str = "The batch") -> Encoded:
    return _encoded(_raw_columns(batch, network, encoder, subject), network, encoder, dtype, subject)


def checked_table(batch: Any, network: Network, encoder: Encoder, subject: str) -> Array:
    """Return a batch as `as_table` gives it, provided that the encoder accepts it."""
    cells = _raw_columns(batch, network, encoder, subject)
    _encoded(cells, network, encoder, network.dtype, subject)
    return as_table(encoder, cells)


def _encoded(cells: list[Cells], network: Network, encoder: Encoder, dtype: DType, subject: str) -> Encoded:
    titles = _titles(network)
    return Encoded(encoder, cells, dtype, lambda row, at: f"{subject}, row {row + 1}, column {excerpt(titles[at])}")


def _titles(network: Network) -> Sequence[str | int]:
    return network.input_names or range(1, network.column_count + 1)


def _raw_columns(batch: Any, network: Network, encoder: Encoder, subject: str) -> list[Cells]:
    names, needs_names = network.input_names, network.input_rules.needs_names
    given: Sequence[Any] | None = named_columns(batch, names, subject, needs_names=needs_names)
    if given is None:
        given = _transposed(by_name(batch, names, subject, needs_names=needs_names), len(encoder.columns), subject)
    if len(given) != len(encoder.columns):
        raise DataError(f"{subject} has {counted(len(given), 'column')}, but should have {len(encoder.columns)}.")
    cells = []
    for column, own, title in zip(encoder.columns, given, _titles(network), strict=True):
        if len(own) != len(given[0]) or getattr(own, "shape", (0,))[1:] not in ((), (1,)):
            raise DataError(f"{subject} needs one value for each of {len(given[0])} rows in column {excerpt(title)}.")
        cells.append(_cells(column, own, title, subject))
    return cells


def _transposed(rows: Any, width: int, subject: str) -> Sequence[Any]:
    if hasattr(rows, "__array__") and (rows := np.asarray(rows)).ndim == 2:
        return list(rows.T)
    if isinstance(rows, str | bytes) or not isinstance(rows, Sequence | np.ndarray) or np.shape(rows[:0]) != (0,):
        raise DataError(f"{subject} must be a frame, a dict, or a list of rows, not {excerpt(rows)}.")
    for number, row in enumerate(rows, 1):
        if isinstance(row, str | bytes) or not isinstance(row, Sequence | np.ndarray):
            raise DataError(f"{subject} must hold one row for each example. Write a single row as [row].")
        if len(row) != width:
            raise DataError(f"{subject} has {counted(len(row), 'value')} in row {number}, but should have {width}.")
    return list(zip(*rows, strict=True)) or [()] * width


def _cells(column: Column, given: Any, title: str | int, subject: str) -> Cells:
    if not column.parts:
        return np.zeros(len(given))
    if not column.is_text:
        numbers: Array = column_numbers(given, title, subject, may_be_missing=True).ravel()
        return numbers
    try:
        words = _words(given)
    except TypeError, NotImplementedError:
        raise DataError(f"{subject} holds lists or the like in column {excerpt(title)}, where text belongs.") from None
    for cell in words.distinct:
        if not (isinstance(cell, str | Real | np.bool_) or is_missing(cell)):
            raise DataError(f"{subject} holds {excerpt(cell)} in column {excerpt(title)}, where text belongs.")
    return words


def _words(given: Any) -> Words:
    """pandas, polars and Arrow each find a column's distinct cells much faster than Python does."""
    if hasattr(type(given), "iloc"):
        return _series_words(given)
    if hasattr(type(given), "to_arrow"):
        given = given.to_arrow()
    if hasattr(type(given), "dictionary_encode"):
        return arrow_words(given)
    return Words.of(given.ravel().tolist() if isinstance(given, np.ndarray) else given)


def _series_words(series: Any) -> Words:
    if len(series) > _SAMPLE and getattr(series.dtype, "storage", "python") == "python" and series.dtype != "category":
        # pandas's readers give equal cells one object, and addresses are ten times quicker to tell apart than texts.
        cells = np.asarray(series.array, object)
        addresses = np.frombuffer(cells.tobytes(), np.intp)
        if len(np.unique(addresses[:_SAMPLE])) < _SAMPLE // 4:
            places, distinct = type(series)(addresses, copy=False).array.factorize()
            examples = np.empty(len(distinct), np.intp)
            examples[places] = np.arange(len(cells))
            shared = Words.of(cells[examples].tolist())
            return Words(shared.distinct, shared.places.take(places))
    places, distinct = series.factorize()
    return Words([*distinct.tolist(), None], places)  # A missing cell has the place -1.


def arrow_words(column: Any) -> Words:
    """Take an Arrow column by a route on which pyarrow does not import pandas."""
    if not len(column) or column.null_count == len(column):
        return Words([None], np.zeros(len(column), np.intp))
    coded = column if hasattr(column.type, "index_type") else column.dictionary_encode()
    coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
    distinct = [*coded.dictionary.to_pylist(), None]
    kind = np.dtype(str(coded.indices.type))
    validity, data = coded.indices.buffers()
    places = np.frombuffer(data, kind, len(coded), coded.offset * kind.itemsize).astype(np.intp)
    if coded.null_count:
        is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[coded.offset :][: len(coded)]
        places[is_valid == 0] = -1
    return Words(distinct, places)
