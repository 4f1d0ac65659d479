"""Check a flat list against its sizes, and choose the activations that go with it."""

from numpy.typing import ArrayLike

from flatnet.activations.activation import RELU, Activation, Names, per_layer
from flatnet.base.arrays import FLOAT64, Array, as_floats, cast
from flatnet.base.errors import ModelError, UsageError
from flatnet.base.option_names import command, option
from flatnet.network.sizes import Sizes, count_params, wrong_count


def as_float64(params: ArrayLike) -> Array:
    return cast(as_floats(params, "The parameter list"), FLOAT64, "The parameter list")


def as_vector(params: ArrayLike, sizes: Sizes, bias: bool = True) -> Array:
    vector = as_floats(params, "The parameter list")
    if vector.ndim != 1:
        if vector.size not in vector.shape:
            raise ModelError(f"The parameters must be one flat list, but have shape {vector.shape}.")
        vector = vector.reshape(-1)
    if vector.size != count_params(sizes, bias):
        raise wrong_count("The parameter list", vector.size, sizes, bias)
    return vector


def stated_activations(sizes: Sizes, hidden: Names | None, output: str | None, subject: str) -> tuple[Activation, ...]:
    if output is None or (hidden is None and len(sizes) > 2):
        raise UsageError(
            f"{subject} does not record activations, and flatnet does not guess them. "
            f"Give both {option('activation')} and "
            f"{option('output_activation')}, or run {command('detect')}."
        )
    return per_layer(len(sizes) - 1, RELU if hidden is None else hidden, output)
