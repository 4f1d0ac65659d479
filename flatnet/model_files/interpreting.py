"""From what a file holds, and the user's options, to a `Network`."""

from dataclasses import replace

from flatnet.base.arrays import FLOAT64, as_dtype
from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import excerpt, listing
from flatnet.interfaces.format import Arrays, Reading
from flatnet.model_files.contradictions import check_dtype, check_recorded
from flatnet.model_files.from_arrays import from_arrays
from flatnet.model_files.input_order import in_stated_order, lacks_order
from flatnet.model_files.opening import ModelFile
from flatnet.model_files.options import ModelOptions
from flatnet.model_files.side_files import overlooked_note
from flatnet.model_files.surrounding import surrounded


def interpret(file: ModelFile, contents: Reading | Arrays, options: ModelOptions) -> Reading:
    """Make a network of what ``file.read`` gave, in the light of the options.

    ``dtype`` only widens it here. Narrowing can spoil the outputs, so it is judged later, on the user's rows.
    """
    with file.named_in_errors():
        if file.graph_output is not None and not file.format.has_outputs:
            raise UsageError(
                f"{option('graph_output')} applies to graphs, such as ONNX, but the format is {file.format.name}."
            )
        if isinstance(contents, Reading):
            check_recorded(contents.network, file.format, options)
            check_dtype(contents, options)
            reading = contents
        else:
            reading = from_arrays(contents, options)
        if lacks_order(reading):
            reading, options = in_stated_order(reading, options.input_names), replace(options, input_names=None)
        reading = replace(reading, notes=(*_side_by_side_note(reading), *reading.notes))
        widens = options.dtype is not None and as_dtype(options.dtype) == FLOAT64
        reading = replace(reading, network=reading.network.astype(FLOAT64)) if widens else reading
        return surrounded(_noting_neighbours(file, reading, options), options)


def _noting_neighbours(file: ModelFile, reading: Reading, options: ModelOptions) -> Reading:
    note = overlooked_note(file, reading, options.files, options.saved) if file.path.is_file() else ""
    return replace(reading, notes=(*reading.notes, note), overlooked=note) if note else reading


def _side_by_side_note(reading: Reading) -> list[str]:
    if len(reading.input_widths) < 2 or reading.network.input_names:
        return []
    parts = (f"{excerpt(name)} ({width})" for name, width in zip(reading.inputs, reading.input_widths, strict=True))
    return [f"A row holds the inputs {listing(parts, 20)} side by side, in this order."]


def remarks(reading: Reading) -> list[str]:
    """A reading's notes, which name the output that was read even where there was no other."""
    is_unsaid = reading.output and set(reading.notes) <= {reading.overlooked}
    return [f"Read the output {reading.output!r}.", *reading.notes] if is_unsaid else list(reading.notes)
