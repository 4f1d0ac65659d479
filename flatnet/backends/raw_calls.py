"""A prepared call on raw rows: the encoder, and then the backend."""

import math
from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from flatnet.base.arrays import Array, DType
from flatnet.interfaces.backend import Forward
from flatnet.network.encoder import Column, Encoder, Number
from flatnet.network.encoding import apply_rules, case_of_word, is_missing
from flatnet.network.network import Network
from flatnet.network.raw_columns import encoded

_BLOCK_VALUES = 2**19  # So many inputs are still in the cache when the backend reads them.
_FEW_RECORDS = 48  # From here on, NumPy's cost for each column is less than Python's for each cell.
_PLAIN_NUMBERS = frozenset((float, int, bool, np.float64, np.int64))
_FUNCTIONS: dict[tuple[str, ...], Callable[[float], float] | None] = {
    (): None,
    ("log",): math.log,
    ("log1p",): math.log1p,
    ("is_missing",): lambda value: 0.0,
}


def with_encoder(forward: Forward, network: Network, encoder: Encoder) -> Callable[[Any], Array]:
    dtype, width, names = network.dtype, encoder.width, network.input_names
    encode_record = _record_encoder(encoder, names, dtype) if names else None
    step = max(16, _BLOCK_VALUES // width)

    def call(batch: Any) -> Array:
        if encode_record and type(batch) is dict and (row := encode_record(batch)):
            return forward(np.ndarray((1, width), dtype, row))
        if encode_record and type(batch) is list and 0 < len(batch) < _FEW_RECORDS:
            rows = [row for record in batch if type(record) is dict and (row := encode_record(record))]
            if len(rows) == len(batch):
                return forward(np.ndarray((len(rows), width), dtype, bytearray().join(rows)))
        accepted = encoded(batch, network, encoder, dtype)
        outputs = np.empty((accepted.count, network.sizes[-1]), dtype)
        for start in range(0, accepted.count, step):
            outputs[start : start + step] = forward(accepted.rows(start, start + step))
        return outputs

    return call


class _NumberPlan(NamedTuple):
    name: str
    input: int
    function: Callable[[float], float] | None
    """What the rules do to a value that is there."""
    filled: float
    """What they make of a missing one."""


class _LookupPlan(NamedTuple):
    name: str
    by_cell: dict[Any, Any]
    """The inputs and values that each usual cell sets."""
    column: Column
    by_case: list[Any]


def _record_encoder(
    encoder: Encoder, names: tuple[str, ...], dtype: DType
) -> Callable[[dict[Any, Any]], array[float] | None] | None:
    """Return a function for one dict, many times as fast as `encoded`. It gives None for anything unusual or wrong."""
    columns = list(zip(names, encoder.columns, strict=True))
    if any(_acting_rules(part) not in _FUNCTIONS for _, column in columns for part in column.numbers):
        return None
    numbers = [tuple(_number_plan(name, part)) for name, column in columns for part in column.numbers]
    lookups = [tuple(_lookup_plan(name, column)) for name, column in columns if column.lookups]
    zeros: array[Any] = array(dtype.char, [0]) * encoder.width
    return _filling(zeros, numbers, lookups, float(np.finfo(dtype).max))


def _filling(
    zeros: array[float], numbers: list[Any], lookups: list[Any], most: float
) -> Callable[[dict[Any, Any]], array[float] | None]:
    def encode_record(record: dict[Any, Any]) -> array[float] | None:
        row = zeros[:]
        try:
            for name, place, function, filled in numbers:
                cell = record[name]
                if type(cell) in _PLAIN_NUMBERS and -most <= cell <= most:
                    row[place] = function(cell) if function else cell
                elif is_missing(cell) and -most <= filled <= most:
                    row[place] = filled
                else:
                    return None
            for name, by_cell, column, by_case in lookups:
                cell = record[name]
                for place, value in by_cell.get(cell) or by_case[_unusual_case(column, cell)]:
                    row[place] = value
        except KeyError, TypeError, ValueError:
            return None
        return row

    return encode_record


def _unusual_case(column: Column, cell: Any) -> int:
    if (column.is_text and isinstance(cell, str)) or is_missing(cell):
        return case_of_word(column, cell)
    raise ValueError("a number, which may match in several ways, or no category at all")


def _acting_rules(part: Number) -> tuple[str, ...]:
    return tuple(name for name, *_ in part.rules if name != "fill")


def _number_plan(name: str, part: Number) -> _NumberPlan:
    filled = float(apply_rules(np.array(np.nan), part.rules))
    return _NumberPlan(name, part.input, _FUNCTIONS[_acting_rules(part)], filled)


def _lookup_plan(name: str, column: Column) -> _LookupPlan:
    settings = zip(*(part.settings for part in column.lookups), strict=True)
    by_case = [each if is_accepted else None for each, is_accepted in zip(settings, column.is_accepted, strict=True)]
    return _LookupPlan(name, dict(zip(column.categories, by_case, strict=False)), column, by_case)
