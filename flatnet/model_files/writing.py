"""From a `Network` to a file, losing nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

from flatnet.activations.activation import per_layer
from flatnet.base.errors import FlatnetError, PluginError, UnsupportedError, UsageError, describe
from flatnet.base.option_names import option
from flatnet.base.wording import listing
from flatnet.interfaces.declarations import first_undeclared
from flatnet.interfaces.format import Budget, Format, implements
from flatnet.model_files.identifying import how_to_install
from flatnet.model_files.options import ModelOptions
from flatnet.network.decision import NO_CLASSES
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.network import Network
from flatnet.registry.catalogues import installed

_PLUGIN_SUFFIXES = {".h": "flatnet-c", ".c": "flatnet-c", **dict.fromkeys((".mjs", ".js", ".py"), "flatnet-source")}


@dataclass(frozen=True)
class Target:
    """How a network is to be written."""

    format: Format
    layout: Layout | None
    """The order of a bare vector, or None where the file describes itself."""
    bias: bool

    def write(self, network: Network, path: Path, budget: Budget | None = None) -> None:
        if network.encoder and (self.layout or not self.format.keeps_encoder):
            raise UnsupportedError(
                f"The network has an encoder for its raw columns, which the format {self.format.name} cannot hold. "
                "Write a .json file, which keeps everything."
            )
        if self.layout and not network.is_plain:
            raise UnsupportedError(
                f"The network {network} is not a plain chain of layers, so no flat list can hold it. "
                "Write a .json file, which keeps everything."
            )
        if self.layout and network.has_steps:
            raise UnsupportedError(
                f"The network has steps that shift, scale or clip, and a {self.format.name} file holds only the "
                "parameters. Write a .json file, which keeps everything."
            )
        if not self.layout and (missing := first_undeclared(network, self.format.activations, self.format.operations)):
            raise UnsupportedError(f"The format {self.format.name} cannot hold {missing}. Write a .json file.")
        try:
            if self.layout:
                self.format.write_flat(network.to_flat(self.layout, self.bias), path)
            elif budget:
                self.format.write_within(network, path, budget)
            else:
                self.format.write(network, path)
        except FlatnetError, OSError, MemoryError:
            raise
        except Exception as error:
            raise PluginError(f"The format {self.format.name} failed. {describe(error)}") from error

    @property
    def keeps_names(self) -> bool:
        return self.format.keeps_names and not self.layout

    @property
    def keeps_decision(self) -> bool:
        return self.format.keeps_decision and not self.layout

    def dropped(self, network: Network) -> list[str]:
        """Say what the network records, and the file will not."""
        holder, notes = "a bare vector" if self.layout else f"the format {self.format.name}", []
        if network.has_names and not self.keeps_names:
            notes.append(
                f"The names of the inputs and outputs are dropped, since {holder} cannot hold them. JSON and ONNX can."
            )
        if self.keeps_decision:
            return notes
        decision = network.decision
        if decision.kind == "largest" and network.output_names:  # Those are the labels, apart from their type.
            decision = replace(decision, labels=network.output_names)
        if decision not in (network.usual_decision, NO_CLASSES):
            notes.append(f"The file gives only scores, since {holder} holds no decision. The prediction is {decision}.")
        if network.input_rules.integer_types:
            notes.append(f"The model takes whole numbers, and {holder} will not refuse others as flatnet does.")
        return notes

    def options_to_read(self, network: Network) -> ModelOptions:
        """The options under which the written file is this network again."""
        if self.layout is None:
            return ModelOptions(format=self.format.name)
        *hidden, last = network.activations
        is_default = self.layout == NATIVE and network.activations == per_layer(len(network.layers))
        return ModelOptions(
            sizes=network.sizes,
            layout=None if self.layout == NATIVE else self.layout.name,
            bias=self.bias,
            activation=None if is_default else ",".join(hidden[:1] if len(set(hidden)) == 1 else hidden) or None,
            output_activation=None if is_default else last,
            dtype="float32" if network.dtype == "float32" and not self.format.keeps_dtype else None,
            format=self.format.name,
        )


def choose_target(
    path: Path, format: str | None, layout: str | Layout | None, bias: bool = True, keyword: str = "to"
) -> Target:
    """Go by ``format``, which the user gives as ``keyword``, or else by the suffix. A layout asks for a bare vector."""
    catalogue, suffix = installed(Format), path.suffix.lower()
    writable = [each for each in catalogue if implements(each, "write") or implements(each, "write_flat")]
    named = [catalogue.get(format)] if format else [each for each in catalogue if suffix in each.suffixes]
    choices = [each for each in named if each in writable]
    if not choices:
        plugin = _PLUGIN_SUFFIXES.get(suffix)
        if plugin and not named:
            raise UsageError(f"Writing {path} needs a plugin. {how_to_install(plugin)}")
        fault = (
            f"flatnet does not write {named[0].name} files" if named else f"The name {path} does not say which format"
        )
        raise UsageError(
            f"{fault}. Give {option(keyword)} with one of: {listing((each.name for each in writable), 20)}."
        )
    bare = next((each for each in choices if implements(each, "write_flat")), None)
    whole = next((each for each in choices if implements(each, "write")), None)
    if bare and (layout is not None or whole is None):
        return Target(bare, as_layout(layout), bias)
    if layout is not None and as_layout(layout) != NATIVE:
        raise UsageError(f"A layout orders a bare vector, but the format {choices[0].name} has an order of its own.")
    return Target(choices[0], None, bias)
