"""A model with every part and rule that an encoder can have, and the same encoding written out by hand."""

import math

import numpy as np

import flatnet
from flatnet import Code, Column, Number, OneHot
from tests.helpers import forward, make

COLOURS = ("red", 'dark, "blue"', "=1+1", "Grün */ ??/")
NAMES = ("colour", "size", "output", "weight (kg)", "rooms", "spare", "dose")
_COLUMNS = (
    Column((OneHot((0, 5, -1, 2, -1, 0)),), COLOURS),
    Column((Code(1, (0, 1, 2.5, None, None)),), ("2", "3+", "NA")),
    Column((Number(3, (("fill", 7), ("log1p",))), Number(4, (("is_missing",),)))),
    Column((Number(6, (("shift", 1), ("scale", 0.5), ("clip", 0.25, 30), ("log",))),)),
    Column((Code(7, (1, 4, -1, 9, 0)), Number(8, (("fill", 0),))), (1, 3, 0.1)),
    Column(()),
    Column((Number(9, (("replace", -9.9, 2),)), Number(10, (("equals", -9.9),)))),
)
ROWS = [
    ["red", "2", 0.5, 3, 1, 0, 1.5],
    ['dark, "blue"', "3+", None, -5, 3, 0, -9.9],
    ["=1+1", "NA", 1e-7, 100, 0.1, 0, 0],
    ["Grün */ ??/", "2", 40, 0.25, 2, 0, 8],
    ["unseen", "3+", 0, 1, None, 0, 2],
    [None, "2", 3, 2, 1, 0, -1],
]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
# For each: the column, a cell that the model refuses there, and what the error says.
REFUSED = [
    (1, "4+", r"holds '4\+', which is none of its categories: '2', '3\+', 'NA'"),
    (1, None, "is missing"),
    (2, -1, "holds -1, which has no finite log1p"),
    (3, None, "is missing"),
]


def raw_model(dtype="float64"):
    """Its last input is one that no column sets."""
    network = make([12, 6, 3], "tanh", dtype=dtype).with_steps([flatnet.Scale(0.3)])
    return network.with_encoder(flatnet.Encoder(_COLUMNS, 12)).with_names(NAMES)


def encoded(colour, size, output, weight, rooms, _, dose):
    return [
        colour in ("red", None),
        {"2": 0, "3+": 1, "NA": 2.5}[size],
        colour == COLOURS[3],
        math.log1p(7 if output is None else output),
        output is None,
        colour == COLOURS[1],
        math.log(min(max((weight + 1) / 2, 0.25), 30)),
        {1: 1, 3: 4, 0.1: -1, None: 0}.get(rooms, 9),
        rooms or 0,
        2 if dose == -9.9 else dose,
        dose == -9.9,
        0,
    ]


def scores(rows=ROWS):
    return forward(raw_model(), np.array([encoded(*row) for row in rows], float))


def with_cell(column, cell):
    """The rows, with that cell in the third."""
    rows = [list(row) for row in ROWS]
    rows[2][column] = cell
    return rows
