"""The canonical form of a network, which formats produce and backends run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from flatnet.core.activations import IDENTITY, RELU, Activation, Names, per_layer
from flatnet.core.arrays import FLOAT32, Array, DType, as_dtype, as_floats, cast, contiguous, read_only, require_finite
from flatnet.core.errors import ModelError, UnsupportedError, UsageError
from flatnet.core.layouts import NATIVE, Layout, as_layout
from flatnet.core.sizes import Sizes, SizesLike, as_sizes, check_bias, count_params, spell, wrong_count
from flatnet.core.steps import Step, fit_steps
from flatnet.core.wording import counted, excerpt


@dataclass(frozen=True, eq=False)
class Layer:
    """``activation(weights @ x + biases)``, with ``weights`` shaped outputs x inputs."""

    weights: Array
    biases: Array
    activation: Activation


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Network:
    """A chain of dense layers over one read-only vector in the native layout. Immutable, and always valid."""

    sizes: Sizes
    params: Array
    activations: tuple[Activation, ...]
    input_steps: tuple[Step, ...]
    output_steps: tuple[Step, ...]

    def __init__(
        self,
        sizes: SizesLike,
        params: ArrayLike,
        activations: Sequence[str] | None = None,
        input_steps: Iterable[Step] = (),
        output_steps: Iterable[Step] = (),
        *,
        _adopt: bool = False,  # flatnet's own code has just made `params`, so they need no copy.
    ) -> None:
        sizes = as_sizes(sizes)
        params = as_vector(params, sizes)
        require_finite(params, "The parameter list")
        vars(self).update(
            sizes=sizes,
            params=read_only(contiguous(params) if _adopt else params.copy()),
            activations=per_layer(len(sizes) - 1) if activations is None else _fit(activations, sizes, params.dtype),
            input_steps=fit_steps(input_steps, sizes[0], params.dtype) if input_steps else (),
            output_steps=fit_steps(output_steps, sizes[-1], params.dtype) if output_steps else (),
        )

    @classmethod
    def from_flat(
        cls,
        sizes: SizesLike,
        params: ArrayLike,
        layout: str | Layout = "native",
        bias: bool = True,
        activation: Names | None = None,
        output_activation: str | None = None,
    ) -> Self:
        """Read a flat list in any layout. Only the native one has default activations."""
        sizes, layout, bias = as_sizes(sizes), as_layout(layout), check_bias(bias)
        layers = layout.split(as_vector(params, sizes, bias), sizes, bias)
        activations = flat_activations(sizes, layout, activation, output_activation)
        return cls(sizes, NATIVE.join(layers), activations, _adopt=True)

    @classmethod
    def from_layers(
        cls,
        layers: Iterable[Layer | tuple[ArrayLike, ArrayLike, str]],
        input_steps: Iterable[Step] = (),
        output_steps: Iterable[Step] = (),
    ) -> Self:
        """Build a network from ``(weights, biases, activation)`` for each layer."""
        arrays: list[tuple[Array, Array]] = []
        activations = []
        for number, layer in enumerate(layers if isinstance(layers, Iterable) else [layers], 1):
            parts = (layer.weights, layer.biases, layer.activation) if isinstance(layer, Layer) else layer
            if not isinstance(parts, Sequence) or len(parts) != 3:
                raise ModelError(f"Layer {number} must be (weights, biases, activation), not {excerpt(parts)}.")
            weights, biases = (as_floats(part, f"Layer {number}") for part in parts[:2])
            if weights.ndim != 2 or biases.shape != weights.shape[:1]:
                raise ModelError(
                    f"Layer {number} has weights of shape {weights.shape} and biases of shape {biases.shape}, "
                    "but (outputs, inputs) and (outputs,) were expected."
                )
            if arrays and weights.shape[1] != len(arrays[-1][1]):
                raise ModelError(
                    f"Layer {number} takes {weights.shape[1]} inputs, but the one before gives {len(arrays[-1][1])}."
                )
            arrays.append((weights, biases))
            activations.append(parts[2])
        if not arrays:
            raise ModelError("A network needs at least one layer.")
        sizes = as_sizes([arrays[0][0].shape[1], *(len(biases) for _, biases in arrays)])
        return cls(sizes, NATIVE.join(arrays), activations, input_steps, output_steps, _adopt=True)

    @property
    def dtype(self) -> DType:
        return self.params.dtype

    @property
    def has_steps(self) -> bool:
        return bool(self.input_steps or self.output_steps)

    @property
    def has_biases(self) -> bool:
        return any(layer.biases.any() for layer in self.layers)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """Views into `params`, one for each layer."""
        parts = NATIVE.split(self.params, self.sizes)
        return tuple(Layer(*part, activation) for part, activation in zip(parts, self.activations, strict=True))

    def to_flat(self, layout: str | Layout = "native", bias: bool = True) -> Array:
        """Return the parameters as a new flat array in any layout."""
        if not bias and self.has_biases:
            raise UnsupportedError("The network has biases that are not zero, and --no-bias would lose them.")
        return as_layout(layout).join([(layer.weights, layer.biases) for layer in self.layers], bias)

    def astype(self, dtype: DTypeLike) -> Self:
        params = cast(self.params, as_dtype(dtype), "The parameter list")
        if params is self.params:
            return self
        return type(self)(self.sizes, params, self.activations, self.input_steps, self.output_steps, _adopt=True)

    def with_steps(self, input_steps: Iterable[Step] = (), output_steps: Iterable[Step] = ()) -> Self:
        """Return the same layers between other steps."""
        return type(self)(self.sizes, self.params, self.activations, input_steps, output_steps, _adopt=True)

    def _recipe(self) -> tuple[Any, ...]:
        return self.sizes, self.dtype, self.activations, self.input_steps, self.output_steps

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network):
            return NotImplemented
        return self._recipe() == other._recipe() and np.array_equal(self.params, other.params)

    def __hash__(self) -> int:
        return hash(self._recipe())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.sizes, self.params, self.activations, self.input_steps, self.output_steps)

    def __repr__(self) -> str:
        return f"<Network {self}>"

    def __str__(self) -> str:
        hidden = self.activations[:-1]
        names = hidden[:1] if len(set(hidden)) == 1 else hidden
        steps = ", with steps" if self.has_steps else ""
        return f"{spell(self.sizes)} ({' then '.join([*names, self.activations[-1]])}; {self.dtype}{steps})"


def as_vector(params: ArrayLike, sizes: Sizes, bias: bool = True) -> Array:
    vector = as_floats(params, "The parameter list")
    if vector.ndim != 1:
        if vector.size not in vector.shape:
            raise ModelError(f"The parameters must be one flat list, but have shape {vector.shape}.")
        vector = vector.reshape(-1)
    if vector.size != count_params(sizes, bias):
        raise wrong_count("The parameter list", vector.size, sizes, bias)
    return vector


def flat_activations(sizes: Sizes, layout: Layout, hidden: Names | None, output: str | None) -> tuple[Activation, ...]:
    """Choose the activations of a flat list, which only the native layout may leave unsaid."""
    if layout == NATIVE:
        return per_layer(len(sizes) - 1, RELU if hidden is None else hidden, IDENTITY if output is None else output)
    return stated_activations(sizes, hidden, output, f"The {layout.name} layout")


def stated_activations(sizes: Sizes, hidden: Names | None, output: str | None, subject: str) -> tuple[Activation, ...]:
    if output is None or (hidden is None and len(sizes) > 2):
        raise UsageError(
            f"{subject} does not record activations, and flatnet does not guess them. Give both --activation and "
            "--output-activation (in Python, activation= and output_activation=), or run `flatnet detect`."
        )
    return per_layer(len(sizes) - 1, RELU if hidden is None else hidden, output)


def _fit(activations: Sequence[str], sizes: Sizes, dtype: DType) -> tuple[Activation, ...]:
    fitted = [Activation(name) for name in ([activations] if isinstance(activations, str) else activations)]
    if len(fitted) != len(sizes) - 1:
        raise ModelError(f"Sizes {spell(sizes)} need {counted(len(sizes) - 1, 'activation')}, but got {len(fitted)}.")
    for place, activation in enumerate(fitted):
        if dtype is FLOAT32 and ":" in activation:  # A slope has the network's precision, like any other parameter.
            slope = cast(np.array(activation.slope), dtype, f"The activation {activation}")[()]
            fitted[place] = Activation(f"{activation.name}:{slope!s}")
    return tuple(fitted)
