"""`convert` writes a model in another format, and keeps the file only if it agrees with the source."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from flatnet.api.arguments import Batch, ColumnNames, TableOptions, opened
from flatnet.base.errors import ConversionError, UsageError
from flatnet.base.files import STDIN, PathLike, as_path, replacing
from flatnet.base.option_names import option, option_list
from flatnet.compute.tolerance import check_tolerance
from flatnet.model_files.interpreting import remarks
from flatnet.model_files.opening import Model
from flatnet.model_files.options import ModelKeywords, ModelOptions
from flatnet.model_files.writing import Target, choose_target
from flatnet.network.layouts import Layout
from flatnet.network.network import Network
from flatnet.network.sizes import with_commas
from flatnet.verification.conversion import Conversion, check_conversion
from flatnet.verification.lossy_files import budget_for
from flatnet.verification.subject import caveat, original_runners, read_with_rows


def convert(
    source: Model,
    target: PathLike,
    *,
    to: str | None = None,
    to_layout: str | Layout | None = None,
    inputs: Batch | None = None,
    atol: float | None = None,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    **model_options: Unpack[ModelKeywords],
) -> Conversion:
    """Write a network or a model file as ``target``, then read that back or run it, and return the report.

    If it does not agree with the source, or float32 or a lossy format would spoil the outputs, nothing is written and
    `ConversionError` is raised. ``atol`` says how far those two may move them.
    """
    path, options = as_path(target), ModelOptions.of(model_options)
    if path == STDIN:
        raise UsageError(f"convert writes a file. To print the result, give /dev/stdout and {option('to')}.")
    check_tolerance("atol", atol)
    writing = choose_target(path, to, to_layout, options.bias)
    options = replace(options, dtype=writing.format.dtype or options.dtype)
    with opened(source, options, path, [inputs]) as file:
        contents = file.read()
        try:
            reading, rows = read_with_rows(
                file, contents, options, TableOptions(columns, header).narrowing(inputs, atol)
            )
        except ConversionError as error:
            raise ConversionError(f"{error}\n{path} was not written.") from None
        network = reading.network
        with replacing(path) as draft:
            writing.write(network, draft, budget_for(network, writing.format, rows, atol))
            originals = original_runners(file, reading)
            checked = check_conversion(network, writing, draft, path, originals, rows, atol)
    afterwards = [caveat(contents, reading), *writing.dropped(network), _advice(network, writing, path)]
    return replace(checked, notes=(*remarks(reading), *checked.notes, *filter(None, afterwards)))


def _advice(network: Network, target: Target, path: Path) -> str:
    if target.layout is None:
        return target.format.advice(network)
    needed = target.options_to_read(network)
    values = {
        "sizes": with_commas(network.sizes),
        "layout": needed.layout,
        "activation": needed.activation,
        "output_activation": needed.output_activation,
        "dtype": needed.dtype,
        "format": None if path.suffix.lower() in target.format.suffixes else needed.format,
        "bias": None if needed.bias else False,
    }
    return f"To read it back, give: {option_list(values)}"
