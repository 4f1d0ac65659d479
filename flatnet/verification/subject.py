"""Read a model file together with what checking it takes: the user's rows, and the file's own runtime."""

from dataclasses import replace

from flatnet.base.arrays import Array
from flatnet.base.option_names import command, option
from flatnet.compute.narrowing import Narrowing, narrowed, would_narrow
from flatnet.interfaces.format import Arrays, Reading, implements
from flatnet.model_files.interpreting import interpret
from flatnet.model_files.opening import ModelFile
from flatnet.model_files.options import ModelOptions
from flatnet.network.inputs import as_inputs
from flatnet.verification.runners import Runner, file_runner


def read_with_rows(
    file: ModelFile, contents: Reading | Arrays, options: ModelOptions, narrowing: Narrowing
) -> tuple[Reading, Array | None]:
    """Read a model, then the user's rows for it, and narrow it if the options say so and the rows allow it."""
    reading = interpret(file, contents, options)
    rows = narrowing.read_rows(reading.network)
    if would_narrow(reading.network, options.dtype):
        inputs = None if rows is None else as_inputs(rows, reading.network)
        reading = replace(reading, network=narrowed(reading.network, options.dtype, inputs, narrowing.atol))
    return reading, rows


def caveat(contents: Reading | Arrays, reading: Reading) -> str:
    """Say that a file did not record how to read it, if it did not."""
    if isinstance(contents, Reading):
        return ""
    assumed = f"Assumed {reading.assumed}.\n" if reading.assumed else ""
    return (
        f"{assumed}The layout and activations are unchecked: "
        f"only {command('verify')} with {option('expected')} can confirm them."
    )


def original_runners(file: ModelFile, reading: Reading) -> list[Runner]:
    """The source file in its own runtime, if it has one."""
    if not implements(file.format, "execute"):
        return []
    return [file_runner("original file", "original", file, reading)]
