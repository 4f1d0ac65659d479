"""Batches in .npy and Parquet files."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from flatnet.base import limits, npy
from flatnet.base.arrays import FLOAT64, Array, as_batch, cast
from flatnet.base.errors import DataError, describe
from flatnet.network.encoding import Words
from flatnet.tables.table import Block, Request, Selection, Table, select

_BLOCK_VALUES = 2**19
_NUMBERS = ("floating", "integer", "boolean", "decimal", "null")
_TEXTS = ("string", "large_string", "string_view")


def read_npy(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    header = npy.read_header(file, length, name, DataError)
    if not npy.holds_numbers(header) or len(header.shape) not in (1, 2):
        raise DataError(f"{name} holds {header.dtype} in shape {header.shape}, but rows of numbers were expected.")
    if header.shape[0] == 0:
        return Table(iter(()), 0)
    rows, count = header.shape if len(header.shape) == 2 else as_rows(header.size, request)
    limits.ROW_BYTES.check(count * header.dtype.itemsize, f"A row of {name}")
    selection, origin = select(name, request, count, None), file.tell()
    step = max(1, min(request.block_rows, _BLOCK_VALUES // max(1, count)))

    def column(number: int, start: int, size: int) -> Array:
        file.seek(origin + (number * rows + start) * header.dtype.itemsize)
        return npy.read_values(file, size, header.dtype, name, DataError)

    def block(start: int, values: Array) -> Block:
        features = values if selection.features == list(range(count)) else values[:, selection.features]
        kept = [values[:, column] for column in selection.kept]
        if not (encoder := request.encoder):
            return Block(as_batch(features, None, request.dtype, name), kept)
        given = zip(encoder.columns, as_batch(features, None, FLOAT64, name).T, strict=True)
        cells = [Words.of(own.tolist()) if column.is_text else own for column, own in given]
        return Block.encoded(cells, kept, encoder, request.dtype, selection.place(name, range(start + 1, rows + 1)))

    def blocks() -> Iterator[Callable[[], Block]]:
        for start in range(0, rows, step):
            size = min(step, rows - start)
            if header.by_column:
                values = np.stack([column(number, start, size) for number in range(count)], axis=1)
            else:
                values = npy.read_values(file, size * count, header.dtype, name, DataError).reshape(size, count)
            yield partial(block, start, values)

    return selection.table(blocks(), rows)


def as_rows(size: int, request: Request) -> tuple[int, int]:
    """Shape a flat list: one value in each row where one is wanted, else a single row."""
    return (size, 1) if request.width in (None, 1) and not request.columns else (1, size)


def read_parquet(file: IO[bytes], length: int | None, name: str, request: Request) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    def unreadable(error: Exception) -> DataError:
        return DataError(f"{name} is not a readable Parquet file. {describe(error)}")

    open_file = partial(parquet.ParquetFile, file, buffer_size=2**20, pre_buffer=False)
    try:
        source = open_file()
        schema = source.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = schema.names
    except (pa.ArrowException, OSError, ValueError) as error:
        raise unreadable(error) from None
    selection = select(name, request, len(names), names, [place for place, title in enumerate(names) if title in index])
    wanted = list(dict.fromkeys(names[column] for column in (*selection.features, *selection.kept)))
    if not {title for title, times in Counter(names).items() if times > 1}.isdisjoint(wanted):
        raise DataError(f"{name} has several columns of one name.")

    def blocks() -> Iterator[Callable[[], Block]]:
        row, step = 0, max(1, min(request.block_rows, _BLOCK_VALUES // max(1, len(wanted))))
        try:
            reader = (
                open_file(coerce_int96_timestamp_unit="us") if _has_far_dates(source, open_file, wanted) else source
            )
            for batch in reader.iter_batches(step, columns=wanted, use_threads=False):
                yield partial(_parquet_block, pa.Table.from_batches([batch]), row, name, selection, request)
                row += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise unreadable(error) from None

    fields = [schema.field(column) for column in selection.kept]
    return replace(selection.table(blocks(), source.metadata.num_rows), kept_fields=fields)


def _has_far_dates(source: Any, open_file: Callable[..., Any], wanted: list[str]) -> bool:
    """Spark's and Hive's timestamps are read in nanoseconds, in which a date such as 9999-12-31 wraps around."""
    import pyarrow as pa

    titles = [leaf.path for leaf in source.schema if leaf.physical_type == "INT96" and leaf.path in wanted]
    if not titles:
        return False
    for batch in open_file(coerce_int96_timestamp_unit="us").iter_batches(columns=titles, use_threads=False):
        for column in batch.columns:
            if any(abs(ticks) >= 2**63 // 1000 for ticks in column.drop_null().view(pa.int64()).to_pylist()):
                return True
    return False


def _parquet_block(table: Any, first_row: int, name: str, selection: Selection, request: Request) -> Block:
    from flatnet.tables.arrow import matrix, raw_cells

    names, encoder = selection.names or (), request.encoder
    features, kept = ([table[names[at]] for at in chosen] for chosen in (selection.features, selection.kept))
    place, numeric = selection.place(name, range(first_row + 1, 2**63)), set(selection.numeric(encoder))
    for number, (at, column) in enumerate(zip(selection.features, features, strict=True)):
        if column.null_count and not encoder:
            raise DataError(f"{place(column.to_pylist().index(None), number)} is empty.")
        if at in numeric and not _holds(column.type, _NUMBERS):
            raise DataError(f"{name}, {selection.title(at)} holds {column.type}, but numbers were expected.")
        if encoder and encoder.columns[number].is_text and not _holds(column.type, _NUMBERS + _TEXTS):
            raise DataError(f"{name}, {selection.title(at)} holds {column.type}, but text was expected.")
    if encoder:
        return Block.encoded(raw_cells(features, encoder), kept, encoder, request.dtype, place)
    return Block(cast(matrix(features), request.dtype, name, DataError), kept)


def _holds(kind: Any, wanted: tuple[str, ...]) -> bool:
    from pyarrow import types

    kind = kind.value_type if types.is_dictionary(kind) else kind
    return any(getattr(types, f"is_{each}")(kind) for each in wanted)
