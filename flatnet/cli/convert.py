"""``flatnet convert``"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from flatnet.cli.console import DISAGREE, say, warn_about_plugins
from flatnet.cli.options import Model
from flatnet.core.errors import UsageError
from flatnet.core.network import Network
from flatnet.core.sizes import spell
from flatnet.files.access import STDIN, refuse_overwrite, replacing
from flatnet.formats.reading import ModelOptions, open_model
from flatnet.formats.writing import Target, choose_target
from flatnet.verification.files import check_conversion, original_parties


def convert(
    model: Model,
    output: Annotated[Path, Argument(metavar="OUT", help="The file to write, in its suffix's format.", readable=False)],
    options: ModelOptions,
    to: Annotated[str | None, Option(metavar="FORMAT", help="The format to write; see `flatnet plugins`.")] = None,
    to_layout: Annotated[str | None, Option(metavar="NAME", help="Write a bare vector in this layout.")] = None,
) -> None:
    """Write a model in another format or layout.

    What was written is read back or run, and takes the place of OUT only if it agrees with the source.

    \b
    Examples:
      flatnet convert params.txt model.onnx --sizes 4,8,3
      flatnet convert model.onnx model.json
      flatnet convert model.json params.npy --to-layout keras
    """
    if output == STDIN:
        raise UsageError("convert writes a file. To print the result, give /dev/stdout and --to.")
    warn_about_plugins()
    target = choose_target(output, to, to_layout, options.bias)
    refuse_overwrite(output, [model])
    with open_model(model, options.format, options.graph_output) as source:
        network = source.network(source.read(), options)
        with replacing(output) as draft:
            target.write(network, draft)
            report = check_conversion(network, target, draft, str(output), original_parties(source, network))
            if report is not None and any(result.is_against for result in report.results):
                say(f"{report}\n{output} was not written.")
                raise Exit(DISAGREE)
    say(f"Wrote {output}: {network}.")
    for result in report.results[1:] if report is not None else ():
        if result.worst:
            error = f"error {result.worst.error:.1e}, allowed {result.worst.allowed:.1e}"
            say(f"Ran {result.name} on {result.rows} probes: it agrees with the reference ({error}).")
        else:
            say(f"Skipped {result.name}: {result.reason}")
    if advice := _advice(network, target, output):
        say(advice)


def _advice(network: Network, target: Target, output: Path) -> str:
    if target.format.name == "onnx":
        narrower = " --dtype float32 narrows it." if network.dtype == "float64" else ""
        return f"It takes {network.dtype} input of shape [batch, {network.sizes[0]}].{narrower}"
    if target.layout is None:
        return ""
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
