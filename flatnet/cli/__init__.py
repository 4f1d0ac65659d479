"""The ``flatnet`` command."""

from typing import Annotated

import typer

from flatnet import __version__
from flatnet.cli import check_backend, convert, detect, inspect, plot, plugins, run, verify
from flatnet.cli.console import reporting_errors
from flatnet.cli.shared_options import expand_options

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

for _command in (
    run.run,
    convert.convert,
    verify.verify,
    inspect.inspect,
    detect.detect,
    plot.plot,
    plugins.plugins,
    check_backend.check_backend,
):
    app.command()(reporting_errors(expand_options(_command)))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"flatnet {__version__}")
        raise typer.Exit


@app.callback()
def _flatnet(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Read, run, convert and verify multilayer perceptrons that are held as one flat list of numbers.

    \b
    Examples:
      flatnet run params.txt inputs.csv --sizes 4,8,3
      flatnet convert params.txt model.onnx --sizes 4,8,3
      flatnet verify params.txt --sizes 4,8,3 --inputs inputs.csv --expected outputs.csv
      flatnet detect params.txt --inputs inputs.csv --expected outputs.csv -o model.json

    Exit codes: 0 done or agreed; 1 results disagree; 2 bad usage, bad input or nothing to compare.
    """
