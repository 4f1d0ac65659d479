"""From a path and the user's options to a `Network`."""

import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import DTypeLike

from flatnet.core import limits
from flatnet.core.activations import Names, per_layer
from flatnet.core.errors import FlatnetError, ModelError, PluginError, UnsupportedError, UsageError, describe
from flatnet.core.layouts import NATIVE, Layout, as_layout
from flatnet.core.network import Network, flat_activations, stated_activations
from flatnet.core.sizes import Sizes, as_sizes, spell
from flatnet.files.access import PathLike, as_path, label, reading
from flatnet.files.text import is_text
from flatnet.formats.choosing import choose_vector, keyed
from flatnet.formats.tensors import NamedLayer, chain_layers, has_layer_names
from flatnet.plugin.format import Arrays, Executable, Format, implements
from flatnet.plugin.registry import registry

_PICKLE = "This is a pickle, and flatnet never unpickles. Load it where you trust it, and save the numbers alone."
_TORCH = "A PyTorch file needs the plugin flatnet-torch. In flatnet's repository: pip install ./plugins/flatnet-torch"
_HDF5 = "flatnet does not read Keras or HDF5 files. Save the flat list of get_weights(), or export to ONNX."
_ADVICE = {
    **dict.fromkeys((".pt", ".pth", ".ckpt"), _TORCH),
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), _PICKLE),
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _HDF5),
}


@dataclass(frozen=True)
class ModelOptions:
    """What the user says about a model file. None leaves a matter to the file."""

    sizes: Sizes | None = None
    layout: str | Layout | None = None
    bias: bool = True
    activation: Names | None = None
    output_activation: str | None = None
    dtype: DTypeLike | None = None
    format: str | None = None
    key: str | Sequence[str] | None = None
    graph_output: str | None = None


@dataclass(frozen=True)
class ModelFile:
    """A file that has been opened, and whose format is known."""

    name: str
    path: Path
    format: Format
    graph_output: str | None

    def read(self) -> Network | Arrays:
        with self.blamed():
            _check_unpacked_size(self.path)
            contents = self.format.read(self.path, self.graph_output)
            if not isinstance(contents, Network | Arrays):
                raise PluginError(f"The format {self.format.name} returned neither a Network nor Arrays.")
            return contents

    def execute(self) -> Executable | None:
        with self.blamed():
            return self.format.execute(self.path, self.graph_output)

    def network(self, contents: Network | Arrays, options: ModelOptions) -> Network:
        """Interpret what `read` gave, in the light of the options."""
        with self.blamed():
            if self.graph_output is not None and not implements(self.format, "execute"):
                raise UsageError(f"--graph-output applies to ONNX, but the format is {self.format.name}.")
            if isinstance(contents, Network):
                _check_recorded(contents, self.format, options)
                network = contents
            else:
                network = _from_arrays(contents, options)
            return network if options.dtype is None else network.astype(options.dtype)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before any error, so that formats need not."""
        try:
            yield
        except FlatnetError as error:
            whole_subject = re.sub(r"^(It|The file)\b(?!')", lambda _: self.name, str(error))
            error.args = (whole_subject if whole_subject != str(error) else f"{self.name}: {error}",)
            raise
        except MemoryError:
            raise
        except Exception as error:
            raise ModelError(f"{self.name} could not be read as {self.format.name}. {describe(error)}") from error


@contextmanager
def open_model(source: PathLike, format: str | None = None, graph_output: str | None = None) -> Iterator[ModelFile]:
    """Open a model. A pipe is copied to a file for as long as the block lasts, since formats need to seek."""
    path = as_path(source)
    with ExitStack() as stack:
        with reading(path) as file:
            head, regular = file.read(4096), path
            if label(path) != str(path) or not path.is_file():
                regular = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flatnet-")), "piped")
                with regular.open("wb") as copy:
                    copy.write(head)
                    while piece := file.read(2**20):
                        limits.FILE_BYTES.check(copy.tell() + len(piece), label(path))
                        copy.write(piece)
        if not head:
            raise ModelError(f"{label(path)} is empty.")
        chosen = registry().formats.get(format) if format else _identify(path, head)
        yield ModelFile(label(path), regular, chosen, graph_output)


def read_network(source: PathLike, options: ModelOptions) -> Network:
    with open_model(source, options.format, options.graph_output) as file:
        return file.network(file.read(), options)


def _check_unpacked_size(path: Path) -> None:
    """Many formats are zip archives. Python's reader, like PyTorch's, holds each entry to its declared size."""
    with path.open("rb") as file:
        if file.read(2) == b"PK" and zipfile.is_zipfile(file):
            try:
                with zipfile.ZipFile(file) as archive:
                    unpacked = sum(member.file_size for member in archive.infolist())
            except (zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
                raise ModelError(f"It is a damaged archive: {error}") from None
            limits.unpacked_bytes(path.stat().st_size).check(unpacked, "The file")


def _identify(path: Path, head: bytes) -> Format:
    """Go by the contents where they prove a format, then by the suffix, then by whether the file is text."""
    catalogue, suffix = registry().formats, path.suffix.lower()
    by_suffix = next((each for each in catalogue if suffix in each.suffixes), None)
    if proven := next((each for each in catalogue if each.recognises(head)), None):
        return proven
    if by_suffix and by_suffix.name not in ("text", "raw", "mat"):
        return by_suffix
    if head.startswith(b"PK\x03\x04") and b"data.pkl" in head:
        suffix = ".pt"
    if re.match(rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c\]}(]", head) and suffix not in _ADVICE:
        suffix = ".pkl"
    if suffix in _ADVICE:
        raise UnsupportedError(f"{label(path)}: {_ADVICE[suffix]}")
    if re.match(rb"\xff\xfe([\t-~]\0){3}|\xfe\xff(\0[\t-~]){3}", head):
        raise ModelError(f"{label(path)} is UTF-16 text. Save it again with the encoding UTF-8.")
    # A few floats can be free of control codes by chance, but are then very rarely UTF-8.
    if is_text(head) and (len(head) > 256 or "\ufffd" not in head.decode(errors="replace")):
        return catalogue.get("text")
    if by_suffix and by_suffix.name == "text":
        raise ModelError(f"{label(path)} is not UTF-8 text. If it holds headerless floats, give --format raw.")
    return by_suffix or catalogue.get("onnx" if re.match(rb"\x08[\x01-\x1f][\x12\x1a\x3a]", head) else "raw")


def _from_arrays(arrays: Arrays, options: ModelOptions) -> Network:
    groups = keyed(arrays, options.key)
    layout = as_layout(options.layout)
    if all(map(has_layer_names, groups)) and (options.key is None or options.sizes is None or len(groups) == 1):
        return _from_tensors(chain_layers(groups, arrays.ordered), options)
    sizes = options.sizes if arrays.sizes is None else as_sizes(arrays.sizes)
    if sizes is None:
        raise UsageError(
            "It holds numbers but no layer widths. Give --sizes, such as --sizes 4,8,3, or run `flatnet detect`."
        )
    _check_sizes(sizes, options)
    vector = choose_vector(arrays, groups, sizes, layout, options.bias)
    if arrays.mentions_activations:
        stated_activations(sizes, options.activation, options.output_activation, "What flatnet can read of it")
    activations = flat_activations(sizes, layout, options.activation, options.output_activation)
    if layout != NATIVE or not options.bias:
        vector = NATIVE.join(layout.split(vector, sizes, options.bias))
    return Network(sizes, vector, activations, _adopt=True)


def _from_tensors(layers: list[NamedLayer], options: ModelOptions) -> Network:
    sizes = as_sizes([layers[0].weights.shape[1], *(len(layer.weights) for layer in layers)])
    _check_sizes(sizes, options)
    if options.layout and (as_layout(options.layout).weights == "by_input") != layers[0].by_input:
        raise _contradiction(f"--layout {as_layout(options.layout).name}", "tensors named for the other orientation")
    activations = stated_activations(sizes, options.activation, options.output_activation, "A file of named tensors")
    network = Network.from_layers(
        (each.weights, each.biases, name) for each, name in zip(layers, activations, strict=True)
    )
    _check_bias(network, options)
    return network


def _check_recorded(network: Network, format: Format, options: ModelOptions) -> None:
    _check_sizes(network.sizes, options)
    _check_bias(network, options)
    if options.key is not None:
        raise UsageError("It holds one whole network, so --key has nothing to choose.")
    if options.layout and as_layout(options.layout).name != format.layout:
        raise _contradiction(f"--layout {as_layout(options.layout).name}", "its own order of parameters")
    if options.activation is not None or options.output_activation is not None:
        *hidden, last = network.activations
        stated = per_layer(len(network.layers), options.activation or hidden, options.output_activation or last)
        stated = Network(network.sizes, network.params, stated, _adopt=True).activations
        if stated != network.activations:
            option = "--activation" if stated[:-1] != tuple(hidden) else "--output-activation"
            raise _contradiction(option, f"the activations {','.join(network.activations)}")


def _check_sizes(recorded: Sizes, options: ModelOptions) -> None:
    if options.sizes is not None and options.sizes != recorded:
        raise _contradiction(f"--sizes {spell(options.sizes)}", f"sizes {spell(recorded)}")


def _check_bias(network: Network, options: ModelOptions) -> None:
    if not options.bias and network.has_biases:
        raise _contradiction("--no-bias", "biases")


def _contradiction(option: str, recorded: str) -> UsageError:
    return UsageError(f"It records {recorded}, which {option} contradicts. Leave the option out.")
