"""The base class of every model file format, and what reading one yields."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from flatnet.activations.activation import FIRST_ACTIVATIONS
from flatnet.base.arrays import Array, DType
from flatnet.base.errors import UnsupportedError
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.declarations import require_own_list
from flatnet.network.network import Network
from flatnet.network.sizes import Sizes
from flatnet.registry.extension import Extension


@dataclass(frozen=True)
class Arrays:
    """The numbers in a file that does not say how to read them. flatnet may keep the arrays without copying them."""

    named: Mapping[str, Array]
    ordered: bool = False
    """Whether `named` is in the writer's order, so that its arrays may be joined."""
    flatten: Literal["C", "F"] = "C"
    """Whether matrices flatten row by row or column by column."""
    sizes: Sizes | None = None
    mentions_activations: bool = False
    """Whether the file speaks of activations in words that flatnet does not read, so that no default is safe."""
    note: str = ""
    """Anything the reader decided that would explain a wrong count."""
    layout: str | None = None
    """The order of the numbers, if the format fixes it."""
    usual_activation: str | None = None
    """What the producer uses on every layer unless it is told otherwise."""
    networks: Mapping[str, Callable[[], Network]] = field(default_factory=dict)
    """Any whole networks that the file records too, each under the prefix of its arrays."""


@dataclass(frozen=True)
class Reading:
    """A network, with what the user should know about how it was taken from its file."""

    network: Network
    notes: tuple[str, ...] = ()
    """Sentences on what was passed over. Every command prints them."""
    output: str | None = None
    """The name of the file's output that the network computes."""
    tensors: tuple[tuple[str, ...], ...] = ()
    """For each layer, the names of its tensors in the file."""
    assumed: str = ""
    """The options that were left out, and for which defaults were taken."""
    inputs: tuple[str, ...] = ()
    """The names of a graph's inputs that lie side by side in a row."""
    folded: tuple[float, ...] = ()
    """What an `Executable` of the same file should declare under this name."""
    is_label: bool = False
    """Whether `output` is a label, so that the network gives the scores behind it."""
    input_widths: tuple[int, ...] = ()
    """How many values each of `inputs` has."""
    is_ordered: bool = True
    """False if `inputs` are no named columns, and their author's order is unknown. The user must then state it."""
    scaled_outside: Mapping[str, str] = field(default_factory=dict)
    """For ``input`` or ``output``: a sentence on how the file shows that this side needs scaling which it lacks."""
    narrow_dtype: str = ""
    """Its producer's name for a dtype below float32, if it computes in one. The user must then choose a wider one."""
    entries: tuple[str, ...] = ()
    """The keys of any transformers that the file holds beside the network."""
    around: Callable[[Forward], Forward] = lambda forward: forward
    """flatnet sets this, to put what the user's options added around the file's own runtime."""
    overlooked: str = ""
    """flatnet sets this to the one among the notes that names a file which the user may have forgotten."""


class Answers(NamedTuple):
    """All that a file gives for one batch."""

    scores: Array
    """NaN for a row that the file refuses."""
    predictions: Sequence[Any]
    """For each row a label, a list if the prediction has parts, or None for NaN. A label may be given as text."""
    input_names: Sequence[str] | None = None


@dataclass(frozen=True)
class Executable:
    """A file in the hands of its own runtime."""

    forward: Forward
    """If the file has an encoder, it takes an array of objects: floats, and text that is empty where it is missing."""
    dtype: DType
    """The narrowest dtype that it computes in."""
    folded: tuple[float, ...] = ()
    """For each layer, the size of any constants that the runtime adds one by one, but reading folded together."""
    may_overflow: bool = False
    """Whether it overflows on rows where the network does not. It then gives NaN, and such rows are not compared."""
    is_lossy: bool = False
    """Whether the file only comes near its network. It is then held to `Format.exact_model`, and its loss is judged."""
    is_for_own_rows: bool = False
    """Whether it was made for the user's rows, so that made-up ones say little of its loss."""
    encode: Forward | None = None
    """For a lossy file with an encoder: what that encoder alone makes of the rows."""
    answers: Callable[[Array], Answers] | None = None
    """For a file that also predicts: like `forward`, so that its decision and its names are checked too."""


class Budget(NamedTuple):
    """How much a lossy format may lose. Each function takes a candidate, which gets rows after any encoder."""

    inputs: Array
    """Some of the user's rows, after any encoder, if the format `needs_rows`. Candidates are judged on the others."""
    share_spent: Callable[[Forward], float]
    """Its loss over what is allowed. Above 1, `convert` will not keep the file."""
    describe: Callable[[Forward], str]
    """Sentences on its loss, and on the rows that it was judged on."""


class Format(Extension):
    """A kind of model file. Implement `read`, one of `write` and `write_flat`, or both."""

    offered_as = "format"
    name: str
    description: str = ""
    suffixes: tuple[str, ...] = ()
    activations: Collection[str] = FIRST_ACTIVATIONS
    """Those that `write` can express."""
    operations: Collection[str] = ()
    """The kinds of operation that `write` can express in any order and nesting. With none, it gets plain networks."""
    keeps_dtype: bool = True
    """Whether a bare vector reads back in the dtype that it was written in."""
    keeps_names: bool = False
    """Whether `write` records the names of the inputs and outputs. If not, the user is told that they are dropped."""
    keeps_decision: bool = False
    """Whether `write` records the network's decision and input rules. If not, the user is told what they are."""
    keeps_encoder: bool = False
    """Whether `write` takes a network with an encoder. If not, such a network is refused."""
    dtype: str | None = None
    """The dtype that a written file computes in, if that is fixed. `convert` narrows the network to it first."""
    needs_rows: bool = False
    """Whether `write_within` fits the file to the user's rows. If the user gave none, `write` is called instead."""
    reads_folders: bool = False
    """Whether a model is a folder. `read` is then given one, and only if the user names the format."""
    layout: str = "native"
    """The one ``--layout`` that does not contradict a `Network` read from this format."""

    @property
    def has_outputs(self) -> bool:
        """Whether ``--graph-output`` applies. Set it to True if `read` takes notice of ``output``."""
        return implements(self, "execute")

    def recognises(self, head: bytes) -> bool:
        """Say whether a file's first kilobytes prove it to be of this format, whatever its suffix."""
        return False

    def read(self, path: Path, output: str | None = None) -> Network | Reading | Arrays:
        """Read a regular file. ``output`` is the user's ``--graph-output``, for files that hold several."""
        raise UnsupportedError(f"The format {self.name} can be written, but not read.")

    def companions(self, path: Path) -> Iterable[Path]:
        """List any other files that are part of this model. No command will overwrite them."""
        return ()

    def write(self, network: Network, path: Path) -> None:
        """Write a whole network. ``path`` is a draft with the final name, which flatnet then moves into place."""
        raise NotImplementedError

    def write_within(self, network: Network, path: Path, budget: Budget) -> None:
        """What `convert` calls in place of `write`. A lossy format may override it."""
        self.write(network, path)

    def write_flat(self, params: Array, path: Path) -> None:
        """Write a bare vector, already in the layout that the user asked for."""
        raise NotImplementedError

    def execute(self, path: Path, output: str | None = None) -> Executable | None:
        """Load a file in a runtime of its own, if the format has one, as a check on flatnet's reading of it."""
        return None

    def unavailable(self) -> str | None:
        """Say why `execute` cannot work on this machine, if it cannot. `convert` then writes the file unchecked."""
        return None

    def exact_model(self, path: Path, network: Network) -> Forward | None:
        """For a lossy file of this network: what it must give for rows after any encoder, to the last few bits.

        Raise `ConversionError` if the file was not written from this network.
        """
        return None

    def advice(self, network: Network) -> str:
        """Say what the user should know about the file that `write` makes of this network."""
        return ""

    def check_declarations(self) -> None:
        super().check_declarations()
        require_own_list(self.activations, self.name)


def implements(format: Format, method: Literal["read", "write", "write_flat", "execute"]) -> bool:
    return getattr(type(format), method) is not getattr(Format, method)
