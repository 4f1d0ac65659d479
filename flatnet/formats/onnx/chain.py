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


class ShapeError(NotAChainError):
    """Shapes that no runtime could put together. A graph that calls its batch dynamic may be written for one row."""


class _Dense(NamedTuple):
    weights: Array
    biases: Array | None
    activation: str = "identity"
    folded: float = 0.0
    """How large the constants were that went into the biases. They may cancel here, but not in the file's own sums."""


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
        chain, scales, shifts = self._settled()
        if shifts is not None:
            biases = weights @ shifts + (0 if biases is None else biases)
        folded = 0.0 if shifts is None else float((np.abs(weights) @ self._shifted_by(0)).max())
        layer = _Dense(weights if scales is None else weights * scales, biases, folded=folded)
        return replace(chain, width=len(weights), layers=(*chain.layers, layer))

    def activate(self, activation: str) -> Self:
        if not self._is_open or any(isinstance(step, Clip) for step in self.pending):
            return self.dense(self._identity()).activate(activation)
        chain, scales, shifts = self._settled()
        weights, biases, _, folded = chain.layers[-1]
        if self.pending:
            folded = float(self._shifted_by(folded + (0 if biases is None else np.abs(biases))).max())
        if scales is not None:
            weights, biases = weights * scales[:, None], None if biases is None else biases * scales
        if shifts is not None:
            biases = shifts + (0 if biases is None else biases)
        return chain._with_last(weights=weights, biases=biases, activation=activation, folded=folded)

    def select(self, features: Array) -> Self:
        """Keep these features, in this order, by keeping those neurons of the last layer."""
        if np.array_equal(features, np.arange(self.width)):
            return self
        if not self.layers:
            return self.dense(self._identity()[features])
        weights, biases, activation, _ = self.layers[-1]
        if activation.endswith("softmax") and len(features) < self.width:
            return self.dense(self._identity()[features])
        steps = tuple(type(step)(*(values[features] for values in step.operands)) for step in self.pending)
        kept = self._with_last(weights=weights[features], biases=None if biases is None else biases[features])
        return replace(kept, width=len(features), pending=steps)

    def both_classes(self) -> Self:
        """Turn ``p`` into ``[1 - p, p]``, which is ``[sigmoid(-z), sigmoid(z)]``."""
        if self.pending or not self.layers or self.layers[-1].activation != "sigmoid":
            raise NotAChainError("joins 1 - p with p, where p is not the output of a sigmoid")
        weights, biases, *_ = self.layers[-1]
        biases = None if biases is None else np.concatenate([-biases, biases])
        return replace(
            self._with_last(weights=np.concatenate([-weights, weights]), biases=biases), width=2 * self.width
        )

    def network(self, dtype: DType) -> Network:
        layers = (
            (
                cast(weights, dtype, f"Layer {number}"),
                cast(np.zeros(len(weights)) if biases is None else biases, dtype, f"Layer {number}"),
                name,
            )
            for number, (weights, biases, name, _) in enumerate(self.layers, 1)
        )
        return Network.from_layers(layers, self.input_steps, self.pending)

    @property
    def _is_open(self) -> bool:
        return bool(self.layers) and self.layers[-1].activation == "identity"

    def _with_last(self, **changes: Array | str | float | None) -> Self:
        return replace(self, layers=(*self.layers[:-1], self.layers[-1]._replace(**changes)))  # type: ignore[arg-type]

    def _identity(self) -> Array:
        """An extra layer that changes nothing, to carry an activation or a choice that has no layer of its own."""
        limits.GRAPH_VALUES.check(self.width**2, "An activation with no dense layer of its own")
        return np.eye(self.width, dtype=np.float32)

    def _settled(self) -> tuple[Self, Array | None, Array | None]:
        """Return the chain without its pending steps, and the one scale and then shift that they amount to."""
        chain, start = replace(self, pending=()), 0
        for place, step in enumerate(self.pending):
            if isinstance(step, Clip):
                chain, start = replace(chain, pending=self.pending[start:place])._clipped(step), place + 1
        scales = shifts = None
        for step in self.pending[start:]:
            values = step.operands[0].astype(FLOAT64)
            if isinstance(step, Scale):
                scales = values if scales is None else scales * values
                shifts = None if shifts is None else shifts * values
            else:
                shifts = values if shifts is None else shifts + values
        return chain, scales, shifts

    def _shifted_by(self, start: Array | float) -> Array:
        """Follow a magnitude through the pending steps, as if no shift ever cancelled."""
        reach = np.zeros(self.width) + start
        for step in self.pending:
            if not isinstance(step, Clip):
                reach = reach * np.abs(step.values) if isinstance(step, Scale) else reach + np.abs(step.values)
        return reach

    def _clipped(self, clip: Clip) -> Self:
        """JAX and PyTorch's ``clamp`` write a ReLU as a clip from zero."""
        low, high = clip.operands
        if low.any() or np.isfinite(high).any():
            raise NotAChainError(
                "follows a Clip (or Min or Max), which flatnet takes only before or after all the layers"
            )
        return self.activate("relu")
