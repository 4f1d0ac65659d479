"""``flatnet convert``"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Exit, Option

from flatnet.cli.console import DISAGREE, say, warn_about_plugins
from flatnet.cli.models import opened
from flatnet.cli.options import Inputs, Model, TableOptions
from flatnet.core.arrays import FLOAT32, FLOAT64, as_dtype
from flatnet.core.errors import UsageError
from flatnet.core.network import Network
from flatnet.core.sizes import spell
from flatnet.core.tolerance import check_tolerance
from flatnet.core.wording import counted
from flatnet.files.access import STDIN, replacing
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import interpret
from flatnet.formats.writing import Target, choose_target
from flatnet.tables.reading import read_rows
from flatnet.verification.conversion import check_conversion
from flatnet.verification.files import caveat, original_runners, remarks
from flatnet.verification.narrowing import narrowing_fault
from flatnet.verification.report import Report


def convert(
    model: Model,
    output: Annotated[Path, Argument(metavar="OUT", help="The file to write, in its suffix's format.", readable=False)],
    options: ModelOptions,
    table_options: TableOptions,
    to: Annotated[str | None, Option(metavar="FORMAT", help="The format to write; see `flatnet plugins`.")] = None,
    to_layout: Annotated[str | None, Option(metavar="NAME", help="Write a bare vector in this layout.")] = None,
    inputs: Inputs = None,
    atol: Annotated[
        float | None, Option(metavar="X", help="How far --dtype float32 may move the outputs, in place of 1%.")
    ] = None,
) -> None:
    """Write a model in another format or layout.

    What was written is read back or run, and takes the place of OUT only if it agrees with the source.

    \b
    Examples:
      flatnet convert params.txt model.onnx --sizes 4,8,3
      flatnet convert model.json model.onnx --dtype float32 --inputs rows.csv
      flatnet convert model.json params.npy --to-layout keras
    """
    if output == STDIN:
        raise UsageError("convert writes a file. To print the result, give /dev/stdout and --to.")
    check_tolerance("--atol", atol)
    warn_about_plugins()
    target = choose_target(output, to, to_layout, options.bias)
    wants_float32 = options.dtype is not None and as_dtype(options.dtype) == FLOAT32
    with opened(model, options, output, [inputs]) as source:
        contents = source.read()
        reading = interpret(source, contents, replace(options, dtype=None) if wants_float32 else options)
        network = reading.network
        rows = read_rows(inputs, table_options.inputs_of(network)) if inputs else None
        if wants_float32 and network.dtype == FLOAT64:
            if fault := narrowing_fault(network, rows, atol):
                _give_up(fault, output)
            network = network.astype(FLOAT32)
        with replacing(output) as draft:
            target.write(network, draft)
            originals = original_runners(source, network, options.scaling)
            check = check_conversion(network, target, draft, str(output), originals, rows)
            for report in check.reports:
                if any(result.is_against for result in report.results):
                    _give_up(report, output)
    runs = [line for report in check.reports for line in _runs(report)]
    lines = [f"Wrote {output}: {network}.", *remarks(reading), *runs, *check.notes, caveat(contents, reading)]
    for line in filter(None, [*lines, target.lost_names(network), _advice(network, target, output)]):
        say(line)


def _give_up(reason: object, output: Path) -> NoReturn:
    say(f"{reason}\n{output} was not written.")
    raise Exit(DISAGREE)


def _runs(report: Report) -> Iterator[str]:
    for result in report.results[1:]:
        if result.worst:
            rows = counted(result.rows, "probe" if report.probed else "row")
            error = f"error {result.worst.error:.1e}, allowed {result.worst.allowed:.1e}"
            yield f"Ran {result.name} on {rows}: it agrees with the reference ({error})."
        else:
            yield f"Skipped {result.name}: {result.reason}"


def _advice(network: Network, target: Target, output: Path) -> str:
    if target.layout is None:
        return target.format.advice(network)
    needed = target.options_to_read(network)
    flags = {
        "--sizes": spell(network.sizes),
        "--layout": needed.layout,
        "--activation": needed.activation,
        "--output-activation": needed.output_activation,
        "--dtype": needed.dtype,
        "--format": None if output.suffix.lower() in target.format.suffixes else needed.format,
    }
    words = [f"{flag} {value}" for flag, value in flags.items() if value] + ["--no-bias"] * (not needed.bias)
    return f"To read it back, give: {' '.join(words)}"
