"""``flatnet convert``"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import flatnet
from flatnet.cli.console import say, warn_about_plugins
from flatnet.cli.shared_options import Inputs, Model, ModelOptions, TableOptions


def convert(
    model: Model,
    output: Annotated[Path, Argument(metavar="OUT", help="The file to write, in its suffix's format.", readable=False)],
    options: ModelOptions,
    table: TableOptions,
    to: Annotated[str | None, Option(metavar="FORMAT", help="The format to write; see `flatnet plugins`.")] = None,
    to_layout: Annotated[str | None, Option(metavar="NAME", help="Write a bare vector in this layout.")] = None,
    inputs: Inputs = None,
    atol: Annotated[
        float | None, Option(metavar="X", help="How far float32, or a lossy format, may move the outputs.")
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
    warn_about_plugins()
    say(flatnet.convert(model, output, to=to, to_layout=to_layout, inputs=inputs, atol=atol, **table, **options))
