"""The vectors in a file that a search should try, and what the file and the user already say about them."""

from dataclasses import replace

import numpy as np

from flatnet.activations.activation import Activation
from flatnet.base.arrays import FLOAT64, Array, as_dtype, require_finite
from flatnet.base.errors import UsageError
from flatnet.base.option_names import command
from flatnet.base.wording import items
from flatnet.detection.space import HIDDEN, LAST, RARE, SearchSpace
from flatnet.importing.arrays.choosing import candidates, joined, keyed
from flatnet.importing.arrays.rsl_rl import normaliser_for
from flatnet.importing.arrays.tensors import chain_layers, has_layer_names
from flatnet.interfaces.format import Arrays, Reading
from flatnet.model_files.options import ModelOptions
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.network import Network
from flatnet.registry.catalogues import installed


def vectors_and_space(contents: Reading | Arrays, options: ModelOptions) -> tuple[dict[str | None, Array], SearchSpace]:
    if isinstance(contents, Reading):
        raise UsageError(
            f"It says how to read it, so there is nothing to detect. {command('verify')} checks it against outputs."
        )
    if options.layers is not None or options.skip:
        raise UsageError(f"{command('detect')} searches only plain chains. {command('verify')} checks any reading.")
    named = None if options.activation is None else items(options.activation)
    layout = contents.layout or options.layout
    space = SearchSpace(
        layouts=[as_layout(layout)] if layout else list(installed(Layout)),
        sizes=options.sizes or contents.sizes,
        biases=(True, False) if options.bias else (False,),
        hidden=list(dict.fromkeys(map(Activation, named))) if named else HIDDEN,
        last=[Activation(options.output_activation)] if options.output_activation else LAST,
        rare_hidden=() if named else RARE,
        rare_last=() if options.output_activation else RARE,
        scaling=options.scaling.in_order(options.input_names, options.output_names),
    )
    groups = keyed(contents, options.key)
    vectors: dict[str | None, Array]
    if all(map(has_layer_names, groups)):
        layers = chain_layers(contents, groups, options.sizes)
        network = Network.from_layers((each.weights, each.biases, "identity") for each in layers)
        if not options.scaling.given and normaliser_for(contents.named, layers[0].tensors, network.sizes[0]):
            raise UsageError(f"A search would leave out its normaliser. Try activations with {command('verify')}.")
        vectors, space = {None: network.params}, replace(space, layouts=[NATIVE], sizes=network.sizes, biases=(True,))
    else:
        ways = candidates(contents, groups)
        vectors = {
            next(iter(parts)) if len(parts) == 1 and len(ways) > 1 else None: joined(contents, parts) for parts in ways
        }
    finite = {key: vector for key, vector in vectors.items() if np.isfinite(vector).all()}
    if not finite:
        require_finite(next(iter(vectors.values())), "The parameter list")
    if options.dtype is not None and as_dtype(options.dtype) == FLOAT64:
        finite = {key: vector.astype(FLOAT64) for key, vector in finite.items()}
    return finite, space
