"""From what a file holds, and the user's options, to a `Network`."""

from dataclasses import replace

from flatnet.activations.activation import per_layer
from flatnet.base.arrays import FLOAT64, Array, as_dtype
from flatnet.base.errors import UsageError
from flatnet.base.option_names import command, option, option_list
from flatnet.base.wording import excerpt, listing
from flatnet.importing.arrays.choosing import choose_parts, joined, keyed
from flatnet.importing.arrays.leftovers import account_for_leftovers
from flatnet.importing.arrays.ordering import NamedLayer, sizes_of
from flatnet.importing.arrays.tensors import chain_layers, has_layer_names
from flatnet.interfaces.format import Arrays, Format, Reading
from flatnet.model_files.input_order import in_stated_order, lacks_order
from flatnet.model_files.opening import ModelFile
from flatnet.model_files.options import ModelOptions, contradiction
from flatnet.model_files.side_files import overlooked_note
from flatnet.model_files.surrounding import surrounded
from flatnet.network.flat_lists import stated_activations
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.network import Network, flat_activations
from flatnet.network.sizes import Sizes, as_sizes, with_commas


def interpret(file: ModelFile, contents: Reading | Arrays, options: ModelOptions) -> Reading:
    """Make a network of what ``file.read`` gave, in the light of the options.

    ``dtype`` only widens it here. Narrowing can spoil the outputs, so it is judged later, on the user's rows.
    """
    with file.named_in_errors():
        if file.graph_output is not None and not file.format.has_outputs:
            raise UsageError(
                f"{option('graph_output')} applies to graphs, such as ONNX, but the format is {file.format.name}."
            )
        if isinstance(contents, Reading):
            _check_recorded(contents.network, file.format, options)
            reading = contents
        else:
            reading = _from_arrays(contents, options)
        if lacks_order(reading):
            reading, options = in_stated_order(reading, options.input_names), replace(options, input_names=None)
        reading = replace(reading, notes=(*_side_by_side_note(reading), *reading.notes))
        widens = options.dtype is not None and as_dtype(options.dtype) == FLOAT64
        reading = replace(reading, network=reading.network.astype(FLOAT64)) if widens else reading
        return surrounded(_noting_neighbours(file, reading, options), options)


def _noting_neighbours(file: ModelFile, reading: Reading, options: ModelOptions) -> Reading:
    note = overlooked_note(file, reading, options.files, options.saved) if file.path.is_file() else ""
    return replace(reading, notes=(*reading.notes, note), overlooked=note) if note else reading


def _side_by_side_note(reading: Reading) -> list[str]:
    if len(reading.input_widths) < 2 or reading.network.input_names:
        return []
    parts = (f"{excerpt(name)} ({width})" for name, width in zip(reading.inputs, reading.input_widths, strict=True))
    return [f"A row holds the inputs {listing(parts, 20)} side by side, in this order."]


def remarks(reading: Reading) -> list[str]:
    """A reading's notes, which name the output that was read even where there was no other."""
    is_unsaid = reading.output and set(reading.notes) <= {reading.overlooked}
    return [f"Read the output {reading.output!r}.", *reading.notes] if is_unsaid else list(reading.notes)


def _from_arrays(arrays: Arrays, options: ModelOptions) -> Reading:
    groups = keyed(arrays, options.key)
    lists_single_arrays = len(groups) > 1 and all(len(group) == 1 for group in groups)
    if all(map(has_layer_names, groups)) and not (lists_single_arrays and options.sizes):
        layers = chain_layers(arrays, groups, options.sizes)
        used = [name for group in groups for name in group]
        reading = Reading(_from_tensors(layers, options), tensors=tuple(layer.tensors for layer in layers))
    else:
        sizes = _flat_sizes(arrays, options)
        if arrays.layout:
            _check_layout(arrays.layout, options)
        layout = as_layout(arrays.layout or options.layout)
        parts = choose_parts(arrays, groups, sizes, layout, options.bias)
        used = list(parts)
        reading = _from_vector(joined(arrays, parts), sizes, layout, arrays, options)
    return replace(reading, notes=account_for_leftovers(arrays, used, reading.network.sizes, options.scaled_sides))


def _flat_sizes(arrays: Arrays, options: ModelOptions) -> Sizes:
    sizes = options.sizes if arrays.sizes is None else as_sizes(arrays.sizes)
    if sizes is None:
        raise UsageError(
            "It holds numbers but no layer widths. "
            f"Give {option('sizes')}, such as {option('sizes', '4,8,3')}, or run {command('detect')}."
        )
    _check_sizes(sizes, options)
    return sizes


def _from_vector(vector: Array, sizes: Sizes, layout: Layout, arrays: Arrays, options: ModelOptions) -> Reading:
    if arrays.mentions_activations:
        stated_activations(sizes, options.activation, options.output_activation, "What flatnet can read of it")
    hidden = arrays.usual_activation if options.activation is None else options.activation
    last = arrays.usual_activation if options.output_activation is None else options.output_activation
    activations = flat_activations(sizes, layout, hidden, last)
    assumed = {}
    if options.activation is None and len(sizes) > 2:
        assumed["activation"] = str(activations[0])
    if options.output_activation is None:
        assumed["output_activation"] = str(activations[-1])
    if layout != NATIVE or not options.bias:
        vector = NATIVE.join(layout.split(vector, sizes, options.bias))
    return Reading(Network(sizes, vector, activations, copy=False), assumed=option_list(assumed))


def _from_tensors(layers: list[NamedLayer], options: ModelOptions) -> Network:
    sizes = as_sizes(sizes_of(layers))
    _check_sizes(sizes, options)
    if options.layout and (as_layout(options.layout).weights == "by_input") != layers[0].by_input:
        raise contradiction(option("layout", as_layout(options.layout).name), "tensors named for the other orientation")
    activations = stated_activations(sizes, options.activation, options.output_activation, "A file of named tensors")
    network = Network.from_layers(
        (each.weights, each.biases, name) for each, name in zip(layers, activations, strict=True)
    )
    _check_bias(network, options)
    return network


def _check_recorded(network: Network, format: Format, options: ModelOptions) -> None:
    _check_sizes(network.sizes, options)
    _check_bias(network, options)
    _check_layout(format.layout, options)
    if options.key is not None:
        raise UsageError(f"It holds one whole network, so {option('key')} has nothing to choose.")
    if options.activation is not None or options.output_activation is not None:
        if not network.is_plain:
            raise contradiction("naming activations", "operations that are not a plain chain of layers")
        *hidden, last = network.activations
        stated = per_layer(len(network.layers), options.activation or hidden, options.output_activation or last)
        stated = Network(network.sizes, network.params, stated, copy=False).activations
        if stated != network.activations:
            keyword = "activation" if stated[:-1] != tuple(hidden) else "output_activation"
            raise contradiction(option(keyword), f"the activations {','.join(network.activations)}")


def _check_sizes(recorded: Sizes, options: ModelOptions) -> None:
    if options.sizes is not None and options.sizes != recorded:
        raise contradiction(option("sizes", with_commas(options.sizes)), f"sizes {with_commas(recorded)}")


def _check_layout(recorded: str, options: ModelOptions) -> None:
    if options.layout and as_layout(options.layout).name != recorded:
        raise contradiction(option("layout", as_layout(options.layout).name), "its own order of parameters")


def _check_bias(network: Network, options: ModelOptions) -> None:
    if not options.bias and network.has_biases:
        raise contradiction(option("bias", False), "biases")
