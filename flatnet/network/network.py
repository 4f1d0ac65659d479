"""The canonical form of a network, which formats produce and backends run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import EllipsisType
from typing import Any, Self

from numpy.typing import ArrayLike, DTypeLike

from flatnet.activations.activation import IDENTITY, RELU, Activation, Names, per_layer
from flatnet.base.arrays import Array, DType, as_dtype, as_floats, cast, contiguous, read_only, require_finite
from flatnet.base.errors import ModelError, UnsupportedError, UsageError
from flatnet.base.option_names import option
from flatnet.base.wording import counted, excerpt
from flatnet.network.decision import NO_CLASSES, Decision
from flatnet.network.encoder import Encoder
from flatnet.network.fitting import check_extent, fit_activation, fit_operations
from flatnet.network.flat_lists import as_vector, stated_activations
from flatnet.network.input_rules import NO_RULES, InputRules
from flatnet.network.layouts import NATIVE, Layout, as_layout
from flatnet.network.names import NamesLike, as_names, listed_names
from flatnet.network.operations import Dense, Operation, as_operations, dense_layers, name_of, walk
from flatnet.network.sizes import Sizes, SizesLike, as_sizes, check_bias, with_commas
from flatnet.network.stages import Stage, lay_out
from flatnet.network.steps import Step, fit_steps, in_order


@dataclass(frozen=True, eq=False)
class Layer:
    """``activation(weights @ x + biases)``, with ``weights`` shaped outputs x inputs."""

    weights: Array
    biases: Array
    activation: Activation


class Network:
    """A sequence of operations on one row. Immutable, and always valid.

    A *plain* network is a chain of dense layers with an activation each, and steps at either end. Its weights share one
    block of memory, which is a flat list in the native layout. This constructor takes that list, and `params` shows it.
    `from_operations` builds any network.
    """

    operations: tuple[Operation, ...]
    sizes: Sizes
    dtype: DType
    input_steps: tuple[Step, ...]
    output_steps: tuple[Step, ...]
    encoder: Encoder | None = None
    """What takes a table's raw columns to the inputs, if those are not the columns themselves."""
    input_names: tuple[str, ...] | None = None
    """With an encoder, they name the raw columns."""
    output_names: tuple[str, ...] | None = None
    input_rules: InputRules = NO_RULES
    recorded_decision: Decision | None = None
    """None if nobody said how scores become predictions. `decision` then follows from the outputs."""
    _block: Array | None = None

    def __init__(
        self,
        sizes: SizesLike,
        params: ArrayLike,
        activations: Sequence[str] | None = None,
        input_steps: Iterable[Step] = (),
        output_steps: Iterable[Step] = (),
        *,
        copy: bool = True,
    ) -> None:
        """With ``copy=False``, the network keeps ``params`` itself, read-only. Nobody else may write to it."""
        sizes = as_sizes(sizes)
        params = as_vector(params, sizes)
        require_finite(params, "The parameter list")
        block, dtype = read_only(params.copy() if copy else contiguous(params)), params.dtype
        chosen = per_layer(len(sizes) - 1) if activations is None else _fit(activations, sizes, dtype)
        operations: list[Operation] = [*fit_steps(input_steps, sizes[0], dtype)] if input_steps else []
        for (weights, biases), activation in zip(NATIVE.split(block, sizes), chosen, strict=True):
            operations.append(Dense(weights, biases))
            if activation != IDENTITY:
                operations.append(activation)
        operations += fit_steps(output_steps, sizes[-1], dtype) if output_steps else ()
        self._hold(operations, sizes, dtype, block)

    def _hold(self, operations: Sequence[Operation], sizes: Sizes, dtype: DType, block: Array | None = None) -> None:
        before, _, after = _split_off_steps(operations)
        vars(self).update(operations=tuple(operations), input_steps=before, output_steps=after)
        vars(self).update(sizes=sizes, dtype=dtype, _block=block)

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
        return cls(sizes, NATIVE.join(layers), activations, copy=False)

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
        return cls(sizes, NATIVE.join(arrays), activations, input_steps, output_steps, copy=False)

    @classmethod
    def from_operations(cls, operations: Iterable[Operation | str]) -> Self:
        """Build a network from any sequence of operations. It is plain if they have that form."""
        given = as_operations(operations)
        check_extent(given)
        before, middle, after = _split_off_steps(given)
        if (layers := _as_layers(middle)) is not None:
            return cls.from_layers(layers, before, after)
        dtypes = {part.dtype for layer in dense_layers(given) for part in (layer.weights, layer.biases)}
        return cls._general(given, max(dtypes))

    @classmethod
    def _general(cls, operations: Sequence[Operation], dtype: DType) -> Self:
        network = object.__new__(cls)
        Network._hold(network, *fit_operations(operations, dtype), dtype)
        return network

    @property
    def is_plain(self) -> bool:
        return self._block is not None

    @property
    def params(self) -> Array:
        """A plain network's weights and biases, seen as one flat list."""
        return self._plain_block("flat list of parameters")

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """A plain network's operations, in pairs."""
        self._plain_block("list of layers")
        return tuple(_as_layers(self.inner_operations) or ())

    @cached_property
    def activations(self) -> tuple[Activation, ...]:
        self._plain_block("list of activations")
        return tuple(layer.activation for layer in self.layers)

    def _plain_block(self, wanted: str) -> Array:
        if self._block is None:
            raise UnsupportedError(f"The network {self} is not a plain chain of layers, so it has no {wanted}.")
        return self._block

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The operations with no nesting, each with the slots that it reads and writes."""
        return lay_out(self.operations, self.sizes[0])

    @property
    def inner_operations(self) -> tuple[Operation, ...]:
        """The operations between the steps at either end."""
        return self.operations[len(self.input_steps) : len(self.operations) - len(self.output_steps)]

    @property
    def output_activation(self) -> Activation:
        """The activation just before the output steps, which may be the identity."""
        last = self.inner_operations[-1]
        return last if isinstance(last, Activation) else IDENTITY

    @property
    def gives_probabilities(self) -> bool:
        return self.output_activation in ("sigmoid", "softmax") and not self.output_steps

    @property
    def param_count(self) -> int:
        """The number of weights and biases in the dense layers."""
        if self.is_plain:
            return self.params.size
        return sum(layer.weights.size + layer.outputs for layer in dense_layers(self.operations))

    @property
    def has_steps(self) -> bool:
        return bool(self.input_steps or self.output_steps)

    @property
    def has_biases(self) -> bool:
        return any(layer.biases.any() for layer in dense_layers(self.operations))

    def to_flat(self, layout: str | Layout = "native", bias: bool = True) -> Array:
        """Return the parameters as a new flat array in any layout."""
        arrays = [(layer.weights, layer.biases) for layer in self.layers]
        if not bias and self.has_biases:
            raise UnsupportedError(
                f"The network has biases that are not zero, and {option('bias', False)} would lose them."
            )
        return as_layout(layout).join(arrays, bias)

    def astype(self, dtype: DTypeLike) -> Self:
        dtype = as_dtype(dtype)
        if dtype == self.dtype:
            return self
        if not self.is_plain:
            return _changed(self._general(self.operations, dtype), **self._description())
        params = cast(self.params, dtype, "The parameter list")
        steps = self.input_steps, self.output_steps
        return _changed(type(self)(self.sizes, params, self.activations, *steps, copy=False), **self._description())

    def with_steps(self, input_steps: Iterable[Step] = (), output_steps: Iterable[Step] = ()) -> Self:
        """Return the same network between other steps. A threshold means nothing after other output steps."""
        input_steps = in_order(input_steps, None if self.encoder else self.input_names)
        output_steps = in_order(output_steps, self.output_names)
        if self.is_plain:
            stepped = type(self)(self.sizes, self.params, self.activations, input_steps, output_steps, copy=False)
        else:
            before = fit_steps(input_steps, self.sizes[0], self.dtype)
            after = fit_steps(output_steps, self.sizes[-1], self.dtype)
            stepped = self.from_operations([*before, *self.inner_operations, *after])
        stepped = _changed(stepped, **self._description())
        has_threshold = self.recorded_decision and self.recorded_decision.kind in ("threshold", "multi_label")
        if has_threshold and stepped.output_steps != self.output_steps:
            return stepped.with_decision(NO_CLASSES)
        return stepped

    def with_operations(self, operations: Iterable[Operation | str]) -> Self:
        """Return a network that computes in another way, but keeps this encoder, names, rules and decision."""
        network = self.from_operations(operations)
        if (network.sizes[0], network.sizes[-1]) != (self.sizes[0], self.sizes[-1]):
            raise ModelError(
                f"Sizes {with_commas(network.sizes)} have other inputs or outputs than {with_commas(self.sizes)}."
            )
        return _changed(network, **self._description())

    def with_names(
        self, inputs: NamesLike | EllipsisType | None = ..., outputs: NamesLike | EllipsisType | None = ...
    ) -> Self:
        """Return the same network with other names. None takes a side's names away, and one left out keeps them.

        The outputs' names are also the labels of the classes. A single score with a threshold may be given two.
        """
        network = self
        if outputs is not ...:
            network = self._with_output_names(None if outputs is None else listed_names(outputs, "output"))
        if inputs is None:
            network = _changed(network, input_names=None, input_rules=replace(self.input_rules, needs_names=False))
        elif inputs is not ...:
            network = _changed(network, input_names=as_names(inputs, "input", self.column_count))
        return network

    def _with_output_names(self, given: tuple[Any, ...] | None) -> Self:
        decision, width = self.decision, self.sizes[-1]
        if given is not None and decision.kind == "threshold" and (width, len(given)) == (1, 2):
            names = as_names(given, "output")[1:]  # The score is the second class's.
            return _changed(self, output_names=names).with_decision(replace(decision, labels=given))
        network = _changed(self, output_names=None if given is None else as_names(given, "output", width))
        if given is None:
            return network.with_decision(self.recorded_decision and replace(decision, labels=None))
        are_classes = decision.has_one_class and decision.class_count(width) == width
        is_renamed = given != self.output_names
        return network.with_decision(replace(decision, labels=given)) if are_classes and is_renamed else network

    def with_decision(self, decision: Decision | None) -> Self:
        """Return the same network with another rule for its predictions. None stands for the usual rule."""
        if not isinstance(decision, Decision | None):
            raise UsageError(f"Expected a Decision or None, but got {excerpt(decision)}.")
        if decision is not None:
            decision.check_width(self.sizes[-1])
        return _changed(self, recorded_decision=decision)

    def with_input_rules(self, rules: InputRules) -> Self:
        rules.check_width(self.sizes[0])
        if self.encoder and rules.integer_types:
            raise ModelError("A network with an encoder takes no integer types.")
        if rules.needs_names and self.input_names is None:
            raise ModelError("Inputs that go only by name must have names.")
        return _changed(self, input_rules=rules)

    def with_encoder(self, encoder: Encoder | None) -> Self:
        """Return the same network behind another encoder, or none. Its columns then have no names and no rules."""
        if encoder is self.encoder:
            return self
        if encoder is not None and not (isinstance(encoder, Encoder) and encoder.width == self.sizes[0]):
            raise ModelError(f"Expected None or an Encoder of width {self.sizes[0]}, but got {excerpt(encoder)}.")
        return _changed(self, encoder=encoder, input_names=None, input_rules=NO_RULES)

    @property
    def column_count(self) -> int:
        """How many values a row of a batch has."""
        return len(self.encoder.columns) if self.encoder else self.sizes[0]

    @property
    def has_names(self) -> bool:
        return self.input_names is not None or self.output_names is not None

    @property
    def decision(self) -> Decision:
        """How scores become predictions."""
        return self.recorded_decision or self.usual_decision

    @property
    def usual_decision(self) -> Decision:
        """Several outputs are taken for the scores of classes. A single one has classes only if it is a probability."""
        if self.sizes[-1] > 1:
            return Decision("largest", self.output_names)
        return Decision("threshold") if self.gives_probabilities and self.output_activation == "sigmoid" else NO_CLASSES

    def _description(self) -> dict[str, Any]:
        """All that the network records besides its operations."""
        fields = ("encoder", "input_names", "output_names", "input_rules", "recorded_decision")
        return {field: getattr(self, field) for field in fields}

    def __eq__(self, other: object) -> bool:
        """Networks are equal if they compute the same way. Names and decisions do not count."""
        if not isinstance(other, Network):
            return NotImplemented
        return (self.dtype, self.encoder, self.operations) == (other.dtype, other.encoder, other.operations)

    def __hash__(self) -> int:
        return hash((self.dtype, self.operations))

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_plain:
            return type(self).from_operations, (self.operations,), self._description()
        arguments = self.sizes, self.params, self.activations, self.input_steps, self.output_steps
        return type(self), arguments, self._description()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A network cannot be changed.")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("A network cannot be changed.")

    def __repr__(self) -> str:
        return f"<Network {self}>"

    def __str__(self) -> str:
        if self.is_plain:
            hidden = self.activations[:-1]
            parts = " then ".join([*(hidden[:1] if len(set(hidden)) == 1 else hidden), self.activations[-1]])
        else:
            names = (name_of(each) for each in walk(self.inner_operations) if not isinstance(each, Dense))
            parts = ", ".join(dict.fromkeys(names))
        extras = " and ".join(["an encoder"] * bool(self.encoder) + ["steps"] * self.has_steps)
        return f"{with_commas(self.sizes)} ({parts}; {self.dtype}{extras and ', with '}{extras})"


def _changed[Same: Network](network: Same, **fields: Any) -> Same:
    copy = object.__new__(type(network))
    vars(copy).update(vars(network), **fields)
    return copy


def _split_off_steps(operations: Sequence[Operation]) -> tuple[tuple[Any, ...], Sequence[Operation], tuple[Any, ...]]:
    inner = [place for place, operation in enumerate(operations) if not isinstance(operation, Step)]
    start, stop = inner[0], inner[-1] + 1
    return tuple(operations[:start]), operations[start:stop], tuple(operations[stop:])


def _as_layers(operations: Sequence[Operation]) -> list[Layer] | None:
    """Return the layers if the operations are dense layers, each with at most one activation after it."""
    layers: list[Layer] = []
    for operation in operations:
        if isinstance(operation, Dense):
            layers.append(Layer(operation.weights, operation.biases, IDENTITY))
        elif isinstance(operation, Activation) and layers and layers[-1].activation == IDENTITY:
            layers[-1] = Layer(layers[-1].weights, layers[-1].biases, operation)
        else:
            return None
    return layers


def flat_activations(sizes: Sizes, layout: Layout, hidden: Names | None, output: str | None) -> tuple[Activation, ...]:
    """Choose the activations of a flat list, which only the native layout may leave unsaid."""
    if layout == NATIVE:
        return per_layer(len(sizes) - 1, RELU if hidden is None else hidden, IDENTITY if output is None else output)
    return stated_activations(sizes, hidden, output, f"The {layout.name} layout")


def _fit(activations: Sequence[str], sizes: Sizes, dtype: DType) -> tuple[Activation, ...]:
    fitted = [Activation(name) for name in ([activations] if isinstance(activations, str) else activations)]
    if len(fitted) != len(sizes) - 1:
        raise ModelError(
            f"Sizes {with_commas(sizes)} need {counted(len(sizes) - 1, 'activation')}, but got {len(fitted)}."
        )
    return tuple(fit_activation(activation, dtype) for activation in fitted)
