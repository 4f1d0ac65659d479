"""Put around a network all that the user's options add to it, and refuse to go on without scaling that it needs."""

from dataclasses import replace
from functools import partial

from flatnet.base.arrays import Array
from flatnet.base.errors import UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.compute.numpy_operations import apply
from flatnet.interfaces.backend import Forward
from flatnet.interfaces.format import Reading
from flatnet.model_files.options import ModelOptions
from flatnet.network.inputs import as_inputs


def surrounded(reading: Reading, options: ModelOptions) -> Reading:
    """A row goes through the categories, the transformers, the means and deviations, and then the network."""
    _require_scaling(reading, options)
    own = reading.network
    network = options.described(options.scaled(own))
    scaling = options.scaling_for(own)
    before: list[Forward] = [partial(apply, operations=scaling.input_steps(own.sizes[0]))]
    after: list[Forward] = [partial(apply, operations=scaling.output_steps(own.sizes[-1]))]
    if options.postprocess:
        from flatnet.model_files.postprocessing import postprocessed

        network, undo = postprocessed(network, options.postprocess)
        after.append(undo)
    if options.preprocess or options.categories:
        from flatnet.model_files.preprocessing import preprocessed

        network, to_own_inputs = preprocessed(network, options.preprocess, options.categories)
        before = [partial(as_inputs, network=network), to_own_inputs, *before]

    def around(runtime: Forward) -> Forward:
        if own.encoder and ("input" in scaling.sides or options.preprocess or options.categories):
            raise UnsupportedError("Its runtime takes only its own raw columns, which the options have changed.")
        return partial(_in_turn, [*([] if own.encoder else before), reading.around(runtime), *after])

    return replace(reading, network=network, around=around)


def _in_turn(functions: list[Forward], batch: Array) -> Array:
    for function in functions:
        batch = function(batch)
    return batch


def _require_scaling(reading: Reading, options: ModelOptions) -> None:
    for side, evidence in reading.scaled_outside.items():
        if side not in options.scaled_sides:
            keyword = "preprocess" if side == "input" else "postprocess"
            raise UsageError(
                f"{evidence} Without it, the results would be wrong. Give it with {option(keyword)}; "
                f"or give {option(f'{side}_mean', 0)} if the {side}s need no scaling here."
            )
