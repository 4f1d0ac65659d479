"""Read the categories in delimited text, where people type them, and where a missing value has many spellings."""

import re
import unicodedata
from functools import partial

from flatnet.base.errors import DataError
from flatnet.base.wording import excerpt
from flatnet.network.encoder import Column, Encoder
from flatnet.network.encoding import Cells, Place, Words, case_of_word

MISSING = (
    *("", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "None", "NaN", "-NaN", "nan", "-nan"),
    *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
"""What pandas reads as missing, and so what most models were trained to take for it."""


def as_meant(encoder: Encoder, cells: list[Cells], place: Place) -> list[Cells]:
    """Put in place of each text the category that it stands for, or None if it stands for a missing value."""
    return [
        _words_as_meant(column, own, partial(_in_column, place, number)) if isinstance(own, Words) else own
        for number, (column, own) in enumerate(zip(encoder.columns, cells, strict=True))
    ]


def _in_column(place: Place, column: int, row: int) -> str:
    return place(row, column)


def _words_as_meant(column: Column, words: Words, place: partial[str]) -> Words:
    if all(not text or text in column.cases for text in words.distinct):
        return words
    stripped: dict[str, list[str]] = {}
    for category in map(str, column.categories):
        stripped.setdefault(category.strip(), []).append(category)
    alike = {_loosely(text): categories[0] for text, categories in stripped.items()}
    meant = [_meant(column, text or "", stripped) for text in words.distinct]
    for number, text in enumerate(meant):
        # A producer that lets unknown categories pass would score this row as if it had none.
        if text and text not in column.cases and (similar := alike.get(_loosely(text))):
            raise DataError(
                f"{place(int((words.places == number).argmax()))} holds {excerpt(text)}, which the model would not "
                f"take for its category {excerpt(similar)}. Spell it as that one, or give it a name of its own."
            )
    return Words(meant, words.places)


def _loosely(text: str) -> str:
    """Leave out what people vary without meaning to: letter case, the form of a character, and a closing full stop."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _meant(column: Column, text: str, stripped: dict[str, list[str]]) -> str | None:
    if text in column.cases:
        return text
    text = text.strip()
    if text and len(stripped.get(text, ())) == 1:
        return stripped[text][0]
    if text in MISSING:
        return None
    case = column.unknown
    if re.fullmatch(r"-?(0|[1-9][0-9]*)([.,]0+)?", text):  # pandas saves 2 as 2.0, and a spreadsheet 2.0 as 2.
        case = case_of_word(column, float(text.replace(",", ".")))
    return str(column.categories[case]) if case < column.unknown else text
