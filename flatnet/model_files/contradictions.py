"""Refuse options that do not agree with what a file records."""

from flatnet.activations.activation import per_layer
from flatnet.base.errors import UsageError
from flatnet.base.option_names import option
from flatnet.interfaces.format import Format, Reading
from flatnet.model_files.options import ModelOptions, contradiction
from flatnet.network.layouts import as_layout
from flatnet.network.network import Network
from flatnet.network.sizes import Sizes, with_commas


def check_layers(network: Network, layout: str, options: ModelOptions) -> None:
    """The options that describe a flat list must fit layers that the file, or the user's list, has settled."""
    check_sizes(network.sizes, options)
    check_bias(network, options)
    check_layout(layout, options)
    refuse_skip(options)


def check_recorded(network: Network, format: Format, options: ModelOptions) -> None:
    check_layers(network, format.layout, options)
    if options.layers is not None:
        raise contradiction(option("layers"), "its layers")
    if options.key is not None:
        raise UsageError(f"It holds one whole network, so {option('key')} has nothing to choose.")
    check_activations(network, options)


def check_activations(network: Network, options: ModelOptions) -> None:
    if options.activation is not None or options.output_activation is not None:
        if not network.is_plain:
            raise contradiction("naming activations", "operations that are not a plain chain of layers")
        *hidden, last = network.activations
        stated = per_layer(len(network.layers), options.activation or hidden, options.output_activation or last)
        stated = Network(network.sizes, network.params, stated, copy=False).activations
        if stated != network.activations:
            keyword = "activation" if stated[:-1] != tuple(hidden) else "output_activation"
            raise contradiction(option(keyword), f"the activations {','.join(network.activations)}")


def check_dtype(reading: Reading, options: ModelOptions) -> None:
    if reading.narrow_dtype and options.dtype is None:
        raise UsageError(
            f"It computes in {reading.narrow_dtype:.40}, which flatnet does not have. To run the same weights in more "
            f"bits, with results that are near its own but not equal, give {option('dtype', 'float32')}."
        )


def check_sizes(recorded: Sizes, options: ModelOptions) -> None:
    if options.sizes is not None and options.sizes != recorded:
        raise contradiction(option("sizes", with_commas(options.sizes)), f"sizes {with_commas(recorded)}")


def check_layout(recorded: str, options: ModelOptions) -> None:
    if options.layout and as_layout(options.layout).name != recorded:
        raise contradiction(option("layout", as_layout(options.layout).name), "its own order of parameters")


def check_bias(network: Network, options: ModelOptions) -> None:
    if not options.bias and network.has_biases:
        raise contradiction(option("bias", False), "biases")


def refuse_skip(options: ModelOptions) -> None:
    if options.skip:
        raise contradiction(option("skip", True), "its layers")
