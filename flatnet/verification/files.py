"""Verification of files: one against the backends, one against another, and a conversion against its source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from flatnet.core.errors import FlatnetError, UnsupportedError
from flatnet.core.network import Network
from flatnet.formats.reading import ModelFile, ModelOptions, open_model
from flatnet.formats.writing import Target
from flatnet.plugin.format import Arrays, implements
from flatnet.verification.parties import Party, file_party, network_party, require_comparable
from flatnet.verification.report import Report
from flatnet.verification.verify import Trial, judge

UNCHECKED = (
    "The layout and activations are unchecked: only --inputs with --expected can show that this reading is right."
)


def original_parties(file: ModelFile, network: Network) -> list[Party]:
    """The source file in its own runtime, if it has one."""
    return [file_party("original file", "original", file, network, None)] if implements(file.format, "execute") else []


@contextmanager
def open_models(model: Path, other: Path | None, options: ModelOptions) -> Iterator[tuple[Network, bool, list[Party]]]:
    """Yield the network, whether its file is bare, and the files as parties. The options describe the bare files."""
    with ExitStack() as stack:
        second = stack.enter_context(open_model(other, None, options.graph_output)) if other else None
        theirs = _read_if_possible(second) if second else None
        first = stack.enter_context(open_model(model, options.format, options.graph_output))
        if second and implements(second.format, "execute") and not implements(first.format, "execute"):
            first = replace(first, graph_output=None)
        ours = first.read()
        describes_other = isinstance(ours, Network) and isinstance(theirs, Arrays)
        network = first.network(ours, ModelOptions(dtype=options.dtype) if describes_other else options)
        parties = original_parties(first, network)
        if second:
            parties.append(_other_party(second, theirs, network, options))
        yield network, isinstance(ours, Arrays), parties


def _read_if_possible(file: ModelFile) -> Network | Arrays | None:
    try:
        return file.read()
    except UnsupportedError:
        if implements(file.format, "execute"):  # Its own runtime needs no reading of ours.
            return None
        raise


def _other_party(file: ModelFile, contents: Network | Arrays | None, network: Network, options: ModelOptions) -> Party:
    if isinstance(contents, Arrays):
        sizes = options.sizes or (None if contents.sizes else network.sizes)
        contents = replace(file, graph_output=None).network(contents, replace(options, sizes=sizes, dtype=None))
    if contents and not implements(file.format, "execute"):
        return network_party(file.name, contents, network)
    if contents:
        require_comparable(network, contents, file.name)
    return file_party(file.name, "other", file, network, contents)


def check_conversion(network: Network, target: Target, draft: Path, name: str, originals: list[Party]) -> Report | None:
    """Read back what was written and, where the source or the target has a runtime, run it against the reference."""
    parties = list(originals)
    with open_model(draft, target.format.name) as opened:
        file = replace(opened, name=name)
        if implements(target.format, "execute"):
            parties.append(file_party(name, "other", file, network, None))
        elif implements(target.format, "read"):
            again = file.network(file.read(), target.options_to_read(network))
            if again != network:
                raise FlatnetError(f"{name} would not read back as the same network, so it was not written.")
    return judge(network, Trial(backends=(), files=parties)) if parties else None
