"""A network from a file that holds only arrays, and the options that say how to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flatnet.base.arrays import Array
from flatnet.base.errors import ModelError, UsageError
from flatnet.base.option_names import command, option, option_list
from flatnet.base.wording import items, listing
from flatnet.importing.arrays.choosing import candidates, choose_parts, joined, keyed
from flatnet.importing.arrays.leftovers import account_for_leftovers
from flatnet.importing.arrays.ordering import NamedLayer, sizes_of
from flatnet.importing.arrays.rsl_rl import normaliser_for, notes_on
from flatnet.importing.arrays.tensors import chain_layers, has_layer_names
from flatnet.interfaces.format import Arrays, Reading
from flatnet.model_files.contradictions import (
    check_activations,
    check_bias,
    check_layers,
    check_layout,
    check_sizes,
    refuse_skip,
)
from flatnet.model_files.options import ModelOptions, contradiction
from flatnet.network.flat_lists import stated_activations
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.network import Network, flat_activations
from flatnet.network.operations import Dense, Residual
from flatnet.network.sizes import Sizes, as_sizes, count_params, with_commas


def from_arrays(arrays: Arrays, options: ModelOptions) -> Reading:
    groups = keyed(arrays, options.key)
    lists_single_arrays = len(groups) > 1 and all(len(group) == 1 for group in groups)
    if options.layers is not None:
        reading, used = _from_list(arrays, options.layers, options)
    elif (prefix := _recorded_prefix(arrays, groups)) is not None:
        reading, used = Reading(arrays.networks[prefix]()), list(keyed(arrays, [prefix])[0])
        check_layers(reading.network, NATIVE.name, options)
        check_activations(reading.network, options)
    elif all(map(has_layer_names, groups)) and not (lists_single_arrays and options.sizes):
        refuse_skip(options)
        layers = chain_layers(arrays, groups, options.sizes)
        used = [name for layer in layers for name in layer.tensors]
        reading = Reading(_from_tensors(layers, options), tensors=tuple(layer.tensors for layer in layers))
    else:
        sizes = _flat_sizes(arrays, options)
        if arrays.layout:
            check_layout(arrays.layout, options)
        layout = as_layout(arrays.layout or options.layout)
        if options.skip:
            parts = _parts_with_skip(arrays, groups, sizes, layout, options)
            reading = _with_skip(joined(arrays, parts), sizes, layout, arrays, options)
        else:
            parts = choose_parts(arrays, groups, sizes, layout, options.bias)
            reading = _from_vector(joined(arrays, parts), sizes, layout, arrays, options)
        used = list(parts)
    network, scaled = reading.network, options.scaled_sides
    if "input" not in scaled and (normaliser := normaliser_for(arrays.named, used, network.sizes[0])):
        network = Network.from_operations([*normaliser.steps, *network.operations])
        used, scaled = used + normaliser.tensors, scaled | {"input"}
    notes = (*account_for_leftovers(arrays, used, network.sizes, scaled), *notes_on(arrays.named, used))
    return replace(reading, network=network, notes=notes)


def _from_list(arrays: Arrays, layers: str | Sequence[str], options: ModelOptions) -> tuple[Reading, list[str]]:
    from flatnet.importing.arrays.listed_layers import listed_network

    if options.activation is not None or options.output_activation is not None:
        raise UsageError(f"{option('layers')} lists the activations too, so leave out the options that name them.")
    network, used = listed_network(arrays.named, [] if options.key is None else items(options.key), layers)
    check_layers(network, NATIVE.name, options)
    return Reading(network), used


def _recorded_prefix(arrays: Arrays, groups: list[Mapping[str, Array]]) -> str | None:
    """Name the recorded network whose layers are just those that the user chose, if there is one."""

    def matrices(parts: list[Mapping[str, Array]]) -> set[str]:
        return {name for part in parts for name, array in part.items() if has_layer_names({name: array})}

    chosen = matrices(groups) if arrays.networks else set()
    fitting = (prefix for prefix in arrays.networks if chosen and all(name.startswith(f"{prefix}.") for name in chosen))
    return next((prefix for prefix in fitting if matrices(keyed(arrays, [prefix])) == chosen), None)


def _parts_with_skip(
    arrays: Arrays, groups: list[Mapping[str, Array]], sizes: Sizes, layout: Layout, options: ModelOptions
) -> Mapping[str, Array]:
    if layout.name != "r-nnet" or len(sizes) != 3 or not options.bias:
        raise UsageError(
            f"{option('skip', True)} needs {option('layout', 'r-nnet')}, biases and one hidden layer. "
            "With size = 0, give only the inputs and outputs as sizes, and leave it out."
        )
    needed, ways = count_params(sizes) + sizes[0] * sizes[-1], candidates(arrays, groups)
    counts = [sum(array.size for array in parts.values()) for parts in ways]
    if counts.count(needed) != 1:
        raise ModelError(
            f"Sizes {with_commas(sizes)} with a skip need one list of {needed} numbers, but it has {listing(counts)}."
        )
    return ways[counts.index(needed)]


def _with_skip(vector: Array, sizes: Sizes, layout: Layout, arrays: Arrays, options: ModelOptions) -> Reading:
    """R's nnet lists each output's weights from the inputs after its weights from the hidden layer."""
    inputs, hidden, outputs = sizes
    first, last = np.split(vector, [hidden * (inputs + 1)])
    own, skipping = np.split(last.reshape(outputs, -1), [hidden + 1], axis=1)
    reading = _from_vector(np.concatenate([first, own.ravel()]), sizes, layout, arrays, options)
    (before, after), network = reading.network.activations, reading.network
    first_layer, last_layer = (Dense(layer.weights, layer.biases) for layer in network.layers)
    block = Residual([first_layer, before, last_layer], [Dense(skipping)])
    return replace(reading, network=Network.from_operations([block, after]))


def _flat_sizes(arrays: Arrays, options: ModelOptions) -> Sizes:
    sizes = options.sizes if arrays.sizes is None else as_sizes(arrays.sizes)
    if sizes is None:
        raise UsageError(
            "It holds numbers but no layer widths. "
            f"Give {option('sizes')}, such as {option('sizes', '4,8,3')}, or run {command('detect')}."
        )
    check_sizes(sizes, options)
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
    check_sizes(sizes, options)
    if options.layout and (as_layout(options.layout).weights == "by_input") != layers[0].by_input:
        raise contradiction(option("layout", as_layout(options.layout).name), "tensors named for the other orientation")
    activations = stated_activations(sizes, options.activation, options.output_activation, "A file of named tensors")
    network = Network.from_layers(
        (each.weights, each.biases, name) for each, name in zip(layers, activations, strict=True)
    )
    check_bias(network, options)
    return network
