"""The network that a trace has met so far."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from flatnet.core import limits
from flatnet.core.arrays import FLOAT64, Array, DType, cast
from flatnet.core.network import Network
from flatnet.core.steps import Clip, Scale, Shift, Step


class NotAChainError(Exception):
    """Why one node cannot be part of a dense chain. The tracer adds which node."""


class _Dense(NamedTuple):
    weights: Array
    biases: Array | None
    activation: str = "identity"


@dataclass(frozen=True)
class Chain:
    width: int
    input_steps: tuple[Step, ...] = ()
    layers: tuple[_Dense, ...] = ()
    pending: tuple[Step, ...] = ()
    """Steps since the last layer. They stay steps at either end, and are folded into a layer in between."""

    def step(self, step: Step) -> Self:
        if isinstance(step, Shift) and self._is_open and not self.pending and self.layers[-1].biases is None:
            return self._with_last(biases=step.values)
        limits.STEPS.check(len(self.pending) + 1, "The graph")
        return replace(self, pending=(*self.pending, step))

    def dense(self, weights: Array, biases: Array | None = None) -> Self:
        limits.LAYERS.check(len(self.layers) + 1, "The graph")
        if not self.layers:
            return type(self)(len(weights), self.pending, (_Dense(weights, biases),))
        last = self.pending[-1] if self.pending else None
        if isinstance(last, Clip) and not last.low.any() and np.isinf(last.high).all():
            return replace(self, pending=self.pending[:-1]).activate("relu").dense(weights, biases)
        for step in reversed(self._foldable()):
            if isinstance(step, Scale):
                weights = weights * step.values.astype(FLOAT64)
            else:
                biases = weights @ step.values.astype(FLOAT64) + (0 if biases is None else biases)
        return type(self)(len(weights), self.input_steps, (*self.layers, _Dense(weights, biases)))

    def activate(self, activation: str) -> Self:
        if not self._is_open:
            return self.dense(self._identity()).activate(activation)
        weights, biases, _ = self.layers[-1]
        for step in self._foldable():
            values, sums = step.values.astype(FLOAT64), np.zeros(self.width) if biases is None else biases
            weights, biases = (
                (weights * values[:, None], sums * values) if isinstance(step, Scale) else (weights, sums + values)
            )
        return replace(self._with_last(weights=weights, biases=biases, activation=activation), pending=())

    def select(self, features: Array) -> Self:
        """Keep these features, in this order, by keeping those neurons of the last layer."""
        if np.array_equal(features, np.arange(self.width)):
            return self
        if not self.layers:
            return self.dense(self._identity()[features])
        weights, biases, activation = self.layers[-1]
        if activation.endswith("softmax") and len(features) < self.width:
            return self.dense(self._identity()[features])
        steps = tuple(type(step)(*(values[features] for values in step.operands)) for step in self.pending)
        kept = self._with_last(weights=weights[features], biases=None if biases is None else biases[features])
        return replace(kept, width=len(features), pending=steps)

    def both_classes(self) -> Self:
        """Turn ``p`` into ``[1 - p, p]``, which is ``[sigmoid(-z), sigmoid(z)]``."""
        if self.pending or not self.layers or self.layers[-1].activation != "sigmoid":
            raise NotAChainError("joins 1 - p with p, where p is not the output of a sigmoid")
        weights, biases, _ = self.layers[-1]
        biases = None if biases is None else np.concatenate([-biases, biases])
        return replace(
            self._with_last(weights=np.concatenate([-weights, weights]), biases=biases), width=2 * self.width
        )

    def network(self, dtype: DType) -> Network:
        layers = (
            (
                cast(weights, dtype, "A layer"),
                cast(np.zeros(len(weights)) if biases is None else biases, dtype, "A layer"),
                name,
            )
            for weights, biases, name in self.layers
        )
        return Network.from_layers(layers, self.input_steps, self.pending)

    @property
    def _is_open(self) -> bool:
        return bool(self.layers) and self.layers[-1].activation == "identity"

    def _with_last(self, **changes: Array | str | None) -> Self:
        return replace(self, layers=(*self.layers[:-1], self.layers[-1]._replace(**changes)))  # type: ignore[arg-type]

    def _identity(self) -> Array:
        """An extra layer that changes nothing, to carry an activation or a choice that has no layer of its own."""
        limits.GRAPH_VALUES.check(self.width**2, "An activation with no dense layer before it")
        return np.eye(self.width, dtype=np.float32)

    def _foldable(self) -> list[Shift | Scale]:
        steps = [step for step in self.pending if not isinstance(step, Clip)]
        if len(steps) < len(self.pending):
            raise NotAChainError(
                "follows a Clip (or Min or Max), which flatnet takes only before or after all the layers"
            )
        return steps
