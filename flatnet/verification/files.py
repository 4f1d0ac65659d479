"""Verification of files: one against the backends, or one against another."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from flatnet.core.errors import UnsupportedError, UsageError
from flatnet.core.network import Network
from flatnet.core.sizes import Sizes
from flatnet.core.spelling import command, option
from flatnet.formats.opening import Model, ModelFile, open_model
from flatnet.formats.options import ModelOptions
from flatnet.formats.reading import interpret, remarks
from flatnet.formats.scaling import Scaling
from flatnet.plugin.format import Arrays, Reading, implements
from flatnet.verification.pairs import Other
from flatnet.verification.runners import Runner, file_runner


@dataclass(frozen=True)
class Models:
    """What `verify` was given."""

    network: Network
    originals: list[Runner]
    other: Other | None
    notes: list[str]
    caveat: str
    """What stays unchecked unless there is something to compare the reading with."""


def caveat(contents: Reading | Arrays, reading: Reading) -> str:
    """Say that a file did not record how to read it, if it did not."""
    if isinstance(contents, Reading):
        return ""
    assumed = f"Assumed {reading.assumed}.\n" if reading.assumed else ""
    return (
        f"{assumed}The layout and activations are unchecked: "
        f"only {command('verify')} with {option('expected')} can confirm them."
    )


def original_runners(file: ModelFile, network: Network, scaling: Scaling) -> list[Runner]:
    """The source file in its own runtime, if it has one."""
    if not implements(file.format, "execute"):
        return []
    return [file_runner("original file", "original", file, network, scaling)]


@contextmanager
def open_models(model: Model, other: Model | None, options: ModelOptions) -> Iterator[Models]:
    with ExitStack() as stack:
        first = stack.enter_context(open_model(model, options.format, options.graph_output))
        if other is not None:
            second = stack.enter_context(open_model(other, None, options.graph_output))
            yield _two_models(first, replace(second, name="other") if isinstance(other, Network) else second, options)
            return
        contents = first.read()
        reading = interpret(first, contents, options)
        originals = original_runners(first, reading.network, options.scaling)
        yield Models(reading.network, originals, None, remarks(reading), caveat(contents, reading))


def _two_models(first: ModelFile, second: ModelFile, options: ModelOptions) -> Models:
    files = [first, second]
    if any(file.format.has_outputs for file in files):
        files = [file if file.format.has_outputs else replace(file, graph_output=None) for file in files]
    contents = [_read_if_possible(file) for file in files]
    said = [options if each else ModelOptions(dtype=options.dtype) for each in _described(contents, options)]
    if contents[0] is None:  # A file that only its own runtime can run is always the other one.
        for pair in (files, contents, said):
            pair.reverse()
    (first, second), (ours, theirs), (our_options, their_options) = files, contents, said
    ours = ours or first.read()
    reading = interpret(first, ours, _with_sizes(our_options, ours, theirs))
    network, notes = reading.network, [f"{first.name}: {note}" for note in reading.notes]
    originals = original_runners(first, network, our_options.scaling)
    if theirs is None:
        runner = file_runner(second.name, "other", second, network, their_options.scaling)
        if runner.approximation:
            note = f"{second.name} is lossy, so it was compared with {first.name} as that format rounds it."
            network, originals, notes = runner.approximation(network), [], [*notes, note]
        return Models(network, originals, Other(second.name, None, runner), notes, "")
    reading = interpret(second, theirs, _with_sizes(their_options, theirs, ours))
    notes += [f"{second.name}: {note}" for note in reading.notes]
    runtime = None
    if implements(second.format, "execute"):
        name = f"{second.name} in its runtime"
        runtime = file_runner(name, "original", second, reading.network, their_options.scaling)
    return Models(network, originals, Other(second.name, reading.network, runtime), notes, "")


def _described(contents: list[Reading | Arrays | None], options: ModelOptions) -> list[bool]:
    """Say which of two files the options describe: those that are bare, or else the one that lacks the scaling."""
    if any(isinstance(each, Arrays) for each in contents):
        return [isinstance(each, Arrays) for each in contents]
    if not options.scaling.given:
        return [True, False]
    networks = [each.network for each in contents if isinstance(each, Reading)]
    steps = [len(network.input_steps + network.output_steps) for network in networks]
    if len(set(steps)) < 2:
        raise UsageError("It is not clear which model the scaling belongs to. Convert that one with it first.")
    return [count == min(steps) for count in steps]


def _read_if_possible(file: ModelFile) -> Reading | Arrays | None:
    try:
        return file.read()
    except UnsupportedError:
        if implements(file.format, "execute"):  # Its own runtime needs no reading of ours.
            return None
        raise


def _with_sizes(options: ModelOptions, contents: Reading | Arrays, companion: Reading | Arrays | None) -> ModelOptions:
    """A bare vector with no --sizes takes those of the model that it is compared with."""
    if options.sizes or isinstance(contents, Reading) or contents.sizes or companion is None:
        return options
    sizes: Sizes | None = companion.network.sizes if isinstance(companion, Reading) else companion.sizes
    return replace(options, sizes=sizes)
