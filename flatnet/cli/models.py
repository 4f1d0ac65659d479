"""Open the model that a command was given."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from flatnet.cli.console import say
from flatnet.core.network import Network
from flatnet.files.access import refuse_overwrite
from flatnet.formats.opening import ModelFile, open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import interpret


@contextmanager
def opened(
    model: Path, options: ModelOptions, output: Path | None, other_inputs: Iterable[Path | None]
) -> Iterator[ModelFile]:
    """Refuse an ``output`` that is any of the files which the command reads, or which the model refers to."""
    with open_model(model, options.format, options.graph_output) as file:
        if output is not None:
            inputs = [model, *filter(None, other_inputs), *options.scaling.files]
            refuse_overwrite(output, chain(inputs, file.companions()))
        yield file


def read_model(model: Path, options: ModelOptions, output: Path, other_inputs: Iterable[Path | None]) -> Network:
    with opened(model, options, output, other_inputs) as file:
        reading = interpret(file, file.read(), options)
    for note in reading.notes:
        say(note)
    return reading.network
