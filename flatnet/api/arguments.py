"""Take a model or a batch in whichever form the caller has it: in memory, or as a file."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeGuard

from numpy.typing import ArrayLike

from flatnet.base.arrays import FLOAT64, Array, DType, as_batch
from flatnet.base.errors import UsageError
from flatnet.base.files import STDIN, PathLike, as_path, refuse_overwrite
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, items
from flatnet.compute.narrowing import Narrowing
from flatnet.model_files.opening import Model, ModelFile, open_model
from flatnet.model_files.options import ModelOptions
from flatnet.network.frames import by_name
from flatnet.network.inputs import raw_rows
from flatnet.network.network import Network
from flatnet.tables.readers import read_rows
from flatnet.tables.table import Request

type Batch = ArrayLike | PathLike
type ColumnNames = str | Sequence[str | int]
"""Names, or numbers from 1: in a list, or in one text with commas."""
type Progress = Callable[[int, int | None], None]
"""Called now and then with the work done and the total, if that is known."""
type OnNote = Callable[[str], None]

_INPUTS = "The batch of inputs"


def is_path(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike)


def require_network(network: Network) -> Network:
    if not isinstance(network, Network):
        raise UsageError(
            f"Expected a Network, but got {excerpt(network)}. flatnet.load and Network.from_flat make one."
        )
    return network


def check_progress(progress: object) -> None:
    if progress and not callable(progress):
        raise UsageError(f"{option('progress')} must be a function, such as print, but got {excerpt(progress)}.")


def warn(note: str) -> None:
    warnings.warn(note, stacklevel=2)


@contextmanager
def opened(model: Model, options: ModelOptions, output: Path | None, batches: Iterable[object]) -> Iterator[ModelFile]:
    """Open a model. Refuse an ``output`` that is any of the files which are read, or which the model refers to."""
    paths = [as_path(each) for each in (model, *batches, *options.files) if is_path(each)]
    if paths.count(STDIN) > 1:
        raise UsageError("Standard input can hold the model or the inputs, but not both.")
    with open_model(model, options.format, options.graph_output) as file:
        if output is not None:
            refuse_overwrite(output, chain(paths, [file.path], file.companions()))
        yield file


def listed(names: ColumnNames | None) -> list[str]:
    return [] if names is None else items(names)


@dataclass(frozen=True)
class TableOptions:
    """How to find the inputs in a file of rows."""

    columns: ColumnNames | None
    header: bool | None

    def request(self, dtype: DType, width: int | None, names: Sequence[str] | None) -> Request:
        columns = listed(self.columns)
        return Request(dtype, width, columns, header=self.header, names=() if columns else names or ())

    def request_for(self, network: Network, dtype: DType) -> Request:
        request = self.request(dtype, network.column_count, network.input_names)
        request = replace(request, needs_names=network.input_rules.needs_names and not request.columns)
        return request.encoded_by(network.encoder) if network.encoder else request

    def rows(self, inputs: Batch, width: int | None, names: Sequence[str] | None) -> Array:
        if is_path(inputs):
            return read_rows(as_path(inputs), self.request(FLOAT64, width, names))
        return as_batch(by_name(self._in_memory(inputs), names, _INPUTS), width, FLOAT64, _INPUTS)

    def rows_for(self, inputs: Batch | None, network: Network) -> Array | None:
        """Return the model's own columns, which are raw if it has an encoder."""
        if inputs is None:
            return None
        if not is_path(inputs):
            return raw_rows(self._in_memory(inputs), network, _INPUTS)
        rows = read_rows(as_path(inputs), self.request_for(network, FLOAT64))
        network.input_rules.check_values(rows, network.input_names)
        return rows

    def narrowing(self, inputs: Batch | None, atol: float | None = None) -> Narrowing:
        return Narrowing(partial(self.rows_for, inputs), atol)

    def _in_memory(self, inputs: Batch) -> Batch:
        if isinstance(inputs, Network):
            raise UsageError(f"The inputs are a Network. To compare two models, give the second as {option('other')}.")
        if self.columns is not None or self.header is not None:
            raise UsageError(f"{option('columns')} and {option('header')} apply only to inputs that are in a file.")
        return inputs
