"""The ``flatnet`` command."""

import gc
import io
import signal
import sys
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


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Ending by an exception removes any half-written draft. A signal that is ignored, as under nohup, stays so.
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        ending = getattr(signal, name, None)
        if ending is not None and signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, lambda number, frame: sys.exit(128 + number))
    # Libraries make objects by the hundred thousand as they load. Searching those for cycles, meanwhile and at exit,
    # takes a third of the time that importing PyTorch does.
    gc.set_threshold(50_000)
    try:
        app(prog_name="flatnet")
    finally:
        gc.freeze()
