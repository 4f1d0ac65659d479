"""Seeded raw rows for a model with an encoder, and how far an honest runtime's encoding of a row may be off."""

import itertools
from collections.abc import Sequence

import numpy as np

from flatnet.base.arrays import FLOAT64, Array, DType
from flatnet.base.errors import UnsupportedError
from flatnet.compute.probes import held
from flatnet.network.encoder import Column, Encoder, Rule
from flatnet.network.encoding import apply_rules
from flatnet.network.network import Network

_SEED = 1618
_INVERSES = {
    "log": np.exp,
    "log1p": np.expm1,
    "shift": np.subtract,
    "scale": np.divide,
}
_SMALLEST = 1e-30  # Runtimes differ on what lies near the least float32.


def raw_probes(network: Network, inputs: Array, dtype: DType) -> Array:
    """Return rows whose numbers give about these inputs. Each column goes through all the cases that it accepts.

    Without an encoder, the inputs are the rows.
    """
    if not network.encoder:
        return inputs
    columns, random = network.encoder.columns, np.random.default_rng(_SEED)
    count = max(len(inputs), *(column.missing + 1 for column in columns))
    cells = [np.resize(_cells(column, inputs, dtype, random), count).astype(object) for column in columns]
    return np.stack(cells, axis=1)


@np.errstate(all="ignore")
def _cells(column: Column, inputs: Array, dtype: DType, random: np.random.Generator) -> Array:
    if not column.parts:
        return np.zeros(1)
    if column.lookups:
        cases = _cases(column)[list(column.is_accepted)]
        cells = cases if column.is_text else cases[_is_accepted(column, cases, dtype)]
        cells = random.permutation(np.resize(cells, max(len(cells), len(inputs)))) if len(cells) else cells
    else:
        cells = _numbers(column, inputs, dtype, random)
    if not len(cells):
        raise UnsupportedError("flatnet found no row that the encoder accepts, so it cannot probe this model.")
    return cells


def _cases(column: Column) -> Array:
    if column.is_text:
        unknown = next(word for length in itertools.count(1) if (word := "?" * length) not in column.cases)
        return np.array([*column.categories, unknown, ""], object)
    known = np.array(column.categories, FLOAT64)
    return np.array([*known, np.setdiff1d(np.arange(len(known) + 1), known)[0], np.nan])


def _numbers(column: Column, inputs: Array, dtype: DType, random: np.random.Generator) -> Array:
    part = min(column.numbers, key=lambda each: any(name in ("is_missing", "equals") for name, *_ in each.rules))
    cells = inputs[:, part.input].copy()
    for name, *constants in reversed(part.rules):
        cells = _INVERSES[name](cells, *constants) if name in _INVERSES else cells
    cells[1::3] = cells[1::3].round()  # A file may take only whole numbers for a column.
    cells = held(np.where(np.abs(cells) < _SMALLEST, 0, cells), dtype)
    markers = [rule[1] for each in column.numbers for rule in each.rules if rule[0] in ("replace", "equals")]
    special = np.array([np.nan, *markers])
    if len(special := special[_is_accepted(column, special, dtype)]):
        chosen = random.permutation(len(cells))[: max(1, len(cells) // 8)]
        cells[chosen] = np.resize(special, len(chosen))
    is_accepted = _is_accepted(column, cells, dtype)
    return np.where(is_accepted, cells, np.resize(cells[is_accepted], len(cells))) if is_accepted.any() else cells[:0]


def _is_accepted(column: Column, cells: Array, dtype: DType) -> Array:
    is_accepted = np.ones(len(cells), bool)
    for part in column.numbers:
        is_accepted &= np.abs(apply_rules(cells, part.rules)) <= np.finfo(dtype).max
    return is_accepted


def encoding_errors(encoder: Encoder, rows: Array, dtype: DType) -> Array:
    """Bound the error in each input, for a runtime that rounds the raw numbers to ``dtype`` and computes in that."""
    errors, unit = np.zeros((len(rows), encoder.width)), float(np.finfo(dtype).eps) / 2
    for column, cells in zip(encoder.columns, rows.T, strict=True):
        for part in column.numbers:
            errors[:, part.input] = _errors_after(part.rules, cells.astype(FLOAT64), unit)
    return errors


@np.errstate(all="ignore")
def _errors_after(rules: Sequence[Rule], values: Array, unit: float) -> Array:
    errors = np.zeros(len(values))
    for rule in rules:
        results = apply_rules(values, [rule])
        if rule[0] in _INVERSES:
            errors = errors + unit * np.abs(values)
            moved = [np.abs(apply_rules(values + sign * errors, [rule]) - results) for sign in (-1, 1)]
            # A library's logarithm may be a few units off, and log1p may be taken as log(1 + x) in float64.
            errors = np.maximum(*moved) + 4 * unit * (np.abs(results) + np.abs(rule[1:]).sum()) + 2.0**-52
            errors = np.where(np.isnan(results), 0, np.nan_to_num(errors, nan=np.inf))
        values = results
    return errors
