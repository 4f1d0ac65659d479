"""`detect` finds how to read a flat list."""

from dataclasses import replace
from typing import Unpack

from flatnet.api.arguments import (
    Batch,
    ColumnNames,
    Progress,
    TableOptions,
    check_progress,
    is_path,
    opened,
)
from flatnet.api.expectations import expected_outputs
from flatnet.api.networks import save
from flatnet.base.arrays import as_floats
from flatnet.base.errors import UsageError
from flatnet.base.files import PathLike, as_path, refuse_overwrite
from flatnet.base.option_names import command
from flatnet.compute.narrowing import narrowed
from flatnet.detection.result import Detection
from flatnet.detection.search import search
from flatnet.detection.sources import vectors_and_space
from flatnet.interfaces.format import Arrays
from flatnet.model_files.options import KeywordsButSizes, ModelOptions
from flatnet.model_files.writing import choose_target
from flatnet.network.sizes import SizesLike


def detect(
    params: Batch,
    inputs: Batch,
    expected: Batch,
    sizes: SizesLike | None = None,
    *,
    atol: float | None = None,
    output: PathLike | None = None,
    columns: ColumnNames | None = None,
    header: bool | None = None,
    progress: Progress | None = None,
    **model_options: Unpack[KeywordsButSizes],
) -> Detection:
    """Find how to read a flat list from a few of its producer's inputs and outputs. Model options narrow the search.

    If a reading fits, it is saved as ``output``.
    """
    check_progress(progress)
    options = ModelOptions.of({**model_options, "sizes": sizes})
    if options.preprocess or options.postprocess or options.categories:
        raise UsageError(
            f"{command('detect')} takes the network's own inputs and outputs, with no transformers or categories. "
            f"Give those to {command('convert')} afterwards."
        )
    target = None if output is None else as_path(output)
    if target and choose_target(target, None, None).layout:
        raise UsageError(f"{target} would not record what was found. Give a name that ends in .json or .onnx.")
    if is_path(params):
        with opened(params, options, target, [inputs, expected]) as file, file.named_in_errors():
            vectors, space = vectors_and_space(file.read(), options)
    else:
        if target:
            refuse_overwrite(target, [as_path(each) for each in (inputs, expected, *options.files) if is_path(each)])
        vectors, space = vectors_and_space(Arrays({"": as_floats(params, "The parameter list")}), options)
    input_width, output_width = (space.sizes[0], space.sizes[-1]) if space.sizes else (None, None)
    rows = TableOptions(columns, header).rows(inputs, input_width, options.input_names or space.scaling.input_names)
    outputs = expected_outputs(expected, output_width, options.output_names or space.scaling.output_names, len(rows))
    detection = search(vectors, rows, outputs, replace(space, atol=atol), progress)
    detection = detection.finished(lambda found: options.described(narrowed(found, options.dtype, rows, atol)))
    if target and detection.network is not None:
        save(detection.network, target)
    return detection
