"""What every reader of batches yields, and how users choose its columns."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from flatnet.base.arrays import Array, DType
from flatnet.base.errors import DataError, UsageError, unknown_name
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt, listing
from flatnet.network.encoder import Encoder
from flatnet.network.encoding import Cells, Encoded, Place
from flatnet.network.input_rules import missing_names
from flatnet.network.names import match_columns, places_of

# What pandas, Dask, polars and R call the column of row labels that they add to a table.
_INDEX_NAME = re.compile(
    r"index|level_0|unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|row_nr|row\.?names?|_row|\.\.\.1",
    re.IGNORECASE,
)
_ENCODED_VALUES, _MOST_ENCODED_VALUES, _ROWS_WORTH_A_BLOCK = 2**20, 2**23, 1024
_MOST_WORDS = 200  # Of each column. They only help to find the delimiter.


@dataclass(frozen=True)
class Request:
    """What is wanted from a table."""

    dtype: DType
    width: int | None = None
    columns: Sequence[str] = ()
    keep: Sequence[str] = ()
    header: bool | None = None
    rows: int | None = None
    """How many rows there should be, which settles a first row that could be a header."""
    block_rows: int = 2**16
    names: Sequence[str] = ()
    """The network's own names for the columns that are wanted. A table with no header goes by position."""
    needs_names: bool = False
    """Whether a table with no header is refused instead."""
    words: Sequence[str] = ()
    """Text that is a value just as a number is, such as the labels of classes."""
    encoder: Encoder | None = None
    """What to encode the columns with. They may then hold text and missing values."""
    keep_spaces: bool = False
    """Whether two categories differ only in the spaces around them, as they may if the training table was untidy."""

    def encoded_by(self, encoder: Encoder) -> Request:
        """Its inputs may be many more than the columns, so blocks must be shorter."""
        texts = [[str(each).strip() for each in column.categories] for column in encoder.columns if column.is_text]
        words = [word for own in texts for word in own[:_MOST_WORDS] if word]
        fewest_rows = min(_ROWS_WORTH_A_BLOCK, max(16, _MOST_ENCODED_VALUES // encoder.width))
        block_rows = min(self.block_rows, max(fewest_rows, _ENCODED_VALUES // encoder.width))
        keep_spaces = any(len(set(own)) < len(own) for own in texts)
        return replace(self, encoder=encoder, words=words, block_rows=block_rows, keep_spaces=keep_spaces)


@dataclass(frozen=True)
class Block:
    values: Array
    kept: list[Any] = field(default_factory=list)
    """One list, NumPy array or Arrow column for each kept column."""
    bare_rows: int = 0
    """How many rows with nothing but separators were passed over."""
    cells: Sequence[Cells] = ()
    """If the values were encoded, the raw columns."""

    @classmethod
    def encoded(cls, cells: Sequence[Cells], kept: list[Any], encoder: Encoder, dtype: DType, place: Place) -> Block:
        return cls(Encoded(encoder, cells, dtype, place).rows(), kept, cells=cells)


@dataclass(frozen=True)
class Table:
    blocks: Iterator[Callable[[], Block]]
    """Each block is parsed when called, so that several threads can share the work."""
    rows: int | None
    """An estimate, or None for a stream."""
    kept_names: Sequence[str] = ()
    has_names: bool = False
    kept_fields: Sequence[Any] = ()
    """Arrow's description of each kept column, where the file has one."""


@dataclass(frozen=True)
class Selection:
    features: list[int]
    kept: list[int]
    names: Sequence[str] | None
    is_chosen: bool
    """Whether the features were picked out, by an option or by name, so that other columns do not matter."""

    def table(self, blocks: Iterator[Callable[[], Block]], rows: int | None) -> Table:
        names = [self.names[column] if self.names else f"column_{column + 1}" for column in self.kept]
        return Table(blocks, rows, names, bool(self.names))

    def numeric(self, encoder: Encoder | None) -> list[int]:
        """The features that hold numbers."""
        if encoder is None:
            return self.features
        return [at for at, column in zip(self.features, encoder.columns, strict=True) if column.is_numeric]

    def place(self, name: str, row_numbers: Sequence[int]) -> Place:
        return lambda row, feature: f"{name}, row {row_numbers[row]}, {self.title(self.features[feature])}"

    def title(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({self.names[column]})" if self.names and self.names[column] else "")


def select(
    name: str,
    request: Request,
    count: int,
    names: Sequence[str] | None,
    index: Sequence[int] = (),
    empty: Sequence[int] = (),
) -> Selection:
    """Choose among ``count`` columns. One that is kept, empty or an index is a feature only if the request names it."""
    titles = _Titles(name, count, names)
    kept = [column for key in request.keep for column in titles.find(key)]
    features = [column for key in request.columns for column in titles.find(key)]
    if names and request.names and (matched := _matched(name, request, names)) is not None:
        return Selection(matched, kept, names, is_chosen=True)
    if request.needs_names:
        raise missing_names(name, tuple(request.names))
    labels = {*kept, *index}
    # Outputs have no --columns to bring a column back, and a wrong one among them shows as a disagreement.
    if request.rows is None or count != request.width:
        labels.update(column for column, title in enumerate(names or ()) if is_index_name(title))
    others = sorted(set(range(count)) - labels - set(empty))
    selection = Selection(features or others, kept, names, is_chosen=bool(features))
    _check_features(name, request, selection, sorted(labels))
    return selection


def _matched(name: str, request: Request, headings: Sequence[str]) -> list[int] | None:
    if request.rows is None:
        advice = f"\nIf they go by other names here, list the columns in the network's order with {option('columns')}."
        prefixes = tuple(f"{heading}_" for heading in headings)
        if dummy := next((each for each in request.names if each.startswith(prefixes) and each not in headings), None):
            advice = f"\nIf {excerpt(dummy)} is one-hot, list its column's categories with {option('categories')}."
        return match_columns(request.names, headings, name, advice)
    # Outputs under other headings altogether go by position. If that is wrong, it shows as a disagreement.
    return match_columns(request.names, headings, name) if any(places_of(request.names, headings)) else None


def _check_features(name: str, request: Request, selection: Selection, labels: list[int]) -> None:
    features, names = selection.features, selection.names
    chose_by_default = not request.columns and request.rows is None
    if not features and request.width is None:
        raise DataError(f"{name} has no columns of numbers.")
    if request.width is None:
        return
    if len(features) != request.width:
        subject = f"The choice in {option('columns')} has" if request.columns else f"{name} has"
        which = f" ({listing(names[column] for column in features)})" if names and features else ""
        advice = ""
        if chose_by_default and len(features) > request.width:
            advice = (
                f" Pick the inputs with {option('columns')}, by name or by number from 1. "
                f"In run, {option('keep')} sets an id aside."
            )
        elif chose_by_default and labels:
            advice = (
                f" That leaves out {listing(map(selection.title, labels))}: "
                f"a kept column or an index is an input only if {option('columns')} names it."
            )
        raise DataError(
            f"{subject} {counted(len(features), 'column')}{which}, but should have {request.width}.{advice}"
        )
    for column in features:
        if chose_by_default and names and names[column].strip().casefold() == "id":
            raise DataError(
                f"{name} has {counted(request.width, 'column')} only if {selection.title(column)} is counted. "
                f"Is an input missing? An id is an input only if {option('columns')} names it."
            )


def is_index_name(title: str) -> bool:
    return _INDEX_NAME.fullmatch(title.strip()) is not None


def is_id_name(title: str) -> bool:
    """Such as id, row_id and PassengerId."""
    return re.search(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$", title.strip()) is not None


def is_position(key: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}(-[0-9]{1,9})?", key) is not None


class _Titles:
    """Finds columns by name, in any letter case where that is clear, or by number."""

    def __init__(self, name: str, count: int, names: Sequence[str] | None) -> None:
        self.name, self.count, self.names = name, count, names or ()
        self.by_caseless_name: dict[str, list[int]] = {}
        for column, title in enumerate(self.names):
            self.by_caseless_name.setdefault(title.strip().casefold(), []).append(column)

    def find(self, key: str) -> Sequence[int]:
        alike = self.by_caseless_name.get(key.strip().casefold(), [])
        found = [column for column in alike if self.names[column].strip() == key.strip()] or alike
        if len(found) > 1:
            raise DataError(f"{self.name} has {len(found)} columns called {excerpt(key)}. Choose by number, from 1.")
        if found:
            return found
        if not is_position(key):
            if self.names:
                raise unknown_name(f"column of {self.name}:", key, self.names)
            raise UsageError(
                f"{self.name} has no header with the column {excerpt(key)}. Choose columns by number, from 1."
            )
        first, last = int(key.split("-")[0]), int(key.split("-")[-1])
        if not 1 <= first <= last <= self.count:
            raise UsageError(f"{self.name} has no column {key}: its columns are numbered from 1 to {self.count}.")
        return range(first - 1, last)
