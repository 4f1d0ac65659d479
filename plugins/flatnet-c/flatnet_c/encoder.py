"""Write a network's encoder: from the raw columns, with each category of text as its index, to the inputs."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.names import string_list
from flatnet_c.source import Source

USAGE = """
 * The inputs are the table's raw columns. Give a number as it is, even if it is a category; text as the index that
 * ${p}_category(column, text) returns; and NAN for a missing value. A row that the model refuses gives NAN."""

_RULES = {
    "fill": "if (isnan(x)) x = {};",
    "replace": "if (${{p}}_matches(x, {})) x = {};",
    "is_missing": "x = isnan(x) ? 1.0$f : 0.0$f;",
    "equals": "x = ${{p}}_matches(x, {}) ? 1.0$f : 0.0$f;",
    "log": "x = log$f(x);",
    "log1p": "x = ${{p}}_log1p(x);",
    "shift": "x += {};",
    "scale": "x *= {};",
    "clip": "x = x < {0} ? {0} : x > {1} ? {1} : x;",
}


def raw_forward(source: Source, encoder: flatnet.Encoder, linkage: str) -> str:
    """Define the encoder's tables, and return the functions that follow the layers."""
    encoder.require_exact(source.dtype)
    source.include("encoder")
    prefix, lists, cases, statements = source.prefix.upper(), [], [], []
    for place, column in enumerate(encoder.columns):
        statements += ["", f"/* Column {place} */", *_statements(source, column, f"columns[{place}]")]
        if column.is_text:
            macro, count = f"{prefix}_CATEGORIES_{place}", len(column.categories)
            lists.append(f"{string_list(macro, map(str, column.categories))}\n")
            cases.append(
                f"case {place}: {{ static const char *const own[] = {macro}; names = own; count = {count}; break; }}"
            )
    return source.template(
        "raw_forward",
        linkage=linkage,
        categories="".join(f"\n{each}" for each in lists),
        cases=textwrap.indent("\n".join(cases), "    "),
        width=encoder.width,
        statements=textwrap.indent(source.fill("\n".join(statements)), "    "),
    )


def _statements(source: Source, column: flatnet.Column, cell: str) -> Iterator[str]:
    """In a table, INFINITY marks a case that is refused."""
    for number in column.numbers:
        yield f"x = {cell};"
        yield from (_RULES[name].format(*map(source.literal, constants)) for name, *constants in number.rules)
        yield from ("if (!isfinite(x)) return 0;", f"inputs[{number.input}] = x;")
    if column.is_text or (column.lookups and not column.categories):
        yield f"i = ${{p}}_case_of_index({cell}, {len(column.categories)});"
    elif column.lookups:
        categories = _table(source, "categories", column.categories)
        yield f"i = ${{p}}_case_of_number({cell}, {categories}, {len(column.categories)});"
    for part in column.lookups:
        entries = part.values if isinstance(part, flatnet.Code) else part.inputs
        yield f"x = ${{P}}_READ({_table(source, part.kind, entries)} + i);"
        yield "if (!isfinite(x)) return 0;"
        yield f"inputs[{part.input}] = x;" if isinstance(part, flatnet.Code) else "if (x >= 0) inputs[(long)x] = 1;"


def _table(source: Source, kind: str, entries: tuple[Any, ...]) -> str:
    values = np.array([np.inf if entry is None else entry for entry in entries], source.dtype)
    return source.table(source.new_name(kind), values)


def as_indexes(encoder: flatnet.Encoder, rows: NDArray[Any]) -> NDArray[Any]:
    """Turn raw rows into what the header takes."""
    rows = rows.copy()
    for place, column in enumerate(encoder.columns):
        if column.is_text:
            rows[:, place] = [column.cases.get(cell, -1) if cell else np.nan for cell in rows[:, place]]
    return rows.astype(np.float64)
