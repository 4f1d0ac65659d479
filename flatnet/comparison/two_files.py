"""Open the one or two models that `verify` was given, and decide which of them the user's options describe."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from flatnet.base.arrays import Array
from flatnet.base.errors import UnsupportedError, UsageError
from flatnet.comparison.pairs import Other
from flatnet.compute.narrowing import Narrowing
from flatnet.interfaces.format import Arrays, Reading, implements
from flatnet.model_files.interpreting import remarks
from flatnet.model_files.opening import Model, ModelFile, open_model
from flatnet.model_files.options import ModelOptions
from flatnet.network.network import Network
from flatnet.network.sizes import Sizes
from flatnet.verification.runners import Runner, file_runner
from flatnet.verification.subject import caveat, original_runners, read_with_rows

_ROW_FIELDS = ("column_count", "input_names", "encoder")


@dataclass(frozen=True)
class Models:
    """What `verify` was given."""

    network: Network
    rows: Array | None
    originals: list[Runner]
    other: Other | None
    notes: list[str]
    caveat: str
    """A note to show if the user gave no expected outputs: what the file left unsaid, and so was assumed."""
    lossy: tuple[ModelFile, Runner] | None = None
    """In place of `other`, a file that only comes near the network."""


@contextmanager
def open_models(model: Model, other: Model | None, options: ModelOptions, narrowing: Narrowing) -> Iterator[Models]:
    with ExitStack() as stack:
        first = stack.enter_context(open_model(model, options.format, options.graph_output))
        if other is not None:
            second = stack.enter_context(open_model(other, None, options.graph_output))
            second = replace(second, name="other") if isinstance(other, Network) else second
            yield _two_models(first, second, options, narrowing)
            return
        contents = first.read()
        reading, rows = read_with_rows(first, contents, options, narrowing)
        originals = original_runners(first, reading)
        yield Models(reading.network, rows, originals, None, remarks(reading), caveat(contents, reading))


def _two_models(first: ModelFile, second: ModelFile, options: ModelOptions, narrowing: Narrowing) -> Models:
    files = [first, second]
    if any(file.format.has_outputs for file in files):  # Then --graph-output is meant for those alone.
        files = [file if file.format.has_outputs else replace(file, graph_output=None) for file in files]
    contents = [_read_if_possible(file) for file in files]
    own_options = [options if each else ModelOptions(dtype=options.dtype) for each in _takes_options(contents, options)]
    if contents[0] is None:  # flatnet cannot read the first file, so swap them: the second may be one that is only run.
        for pair in (files, contents, own_options):
            pair.reverse()
    (first, second), (first_contents, second_contents), (first_options, second_options) = files, contents, own_options
    first_contents = first_contents or first.read()
    reading, rows = read_with_rows(
        first, first_contents, _with_sizes(first_options, first_contents, second_contents), narrowing
    )
    network, notes = reading.network, [f"{first.name}: {note}" for note in reading.notes]
    originals = original_runners(first, reading)
    if second_contents is None:
        runner = file_runner(second.name, "other", second, Reading(network))
        if runner.is_lossy:
            return Models(network, rows, originals, None, notes, "", (second, runner))
        return Models(network, rows, originals, Other(second.name, None, runner), notes, "")

    def rows_if_alike(second_network: Network) -> Array | None:
        is_alike = all(getattr(second_network, each) == getattr(network, each) for each in _ROW_FIELDS)
        return rows if is_alike else None

    second_options = _with_sizes(second_options, second_contents, first_contents)
    reading, _ = read_with_rows(second, second_contents, second_options, narrowing._replace(read_rows=rows_if_alike))
    notes += [f"{second.name}: {note}" for note in reading.notes]
    runtime = None
    if implements(second.format, "execute"):
        runtime = file_runner(f"{second.name} in its runtime", "original", second, reading)
    return Models(network, rows, originals, Other(second.name, reading.network, runtime), notes, "")


def _takes_options(contents: list[Reading | Arrays | None], options: ModelOptions) -> list[bool]:
    """Say for each of the two files whether the user's options apply to it.

    They apply to any file that cannot be read without them, such as a flat list. If both describe themselves, scaling
    options go to the one with fewer steps, and other options to the first.
    """
    need_options = [isinstance(each, Arrays) or (each is not None and not each.is_ordered) for each in contents]
    if any(need_options):
        return need_options
    if not (options.scaling.given or options.saved or options.categories):
        return [True, False]
    networks = [each.network for each in contents if isinstance(each, Reading)]
    steps = [len(network.input_steps + network.output_steps) + bool(network.encoder) for network in networks]
    if len(set(steps)) < 2:
        raise UsageError("It is not clear which model the scaling belongs to. Convert that one with it first.")
    return [count == min(steps) for count in steps]


def _read_if_possible(file: ModelFile) -> Reading | Arrays | None:
    try:
        return file.read()
    except UnsupportedError:
        if implements(file.format, "execute"):  # It can still be compared, by running it in its own runtime.
            return None
        raise


def _with_sizes(options: ModelOptions, contents: Reading | Arrays, companion: Reading | Arrays | None) -> ModelOptions:
    """A bare vector with no --sizes takes those of the model that it is compared with."""
    if options.sizes or isinstance(contents, Reading) or contents.sizes or companion is None:
        return options
    sizes: Sizes | None = companion.network.sizes if isinstance(companion, Reading) else companion.sizes
    return replace(options, sizes=sizes)
