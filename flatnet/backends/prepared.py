"""Networks and populations that are ready to run."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from flatnet.backends.auto import choose_backend
from flatnet.backends.raw_calls import with_encoder
from flatnet.base.arrays import Array, as_batch, as_floats, cast, contiguous
from flatnet.base.errors import DataError, ModelError
from flatnet.interfaces.backend import (
    Backend,
    Forward,
    bind,
    failure,
    require_support,
    require_unrounded,
    wrong_shape,
)
from flatnet.network.input_rules import NO_RULES
from flatnet.network.inputs import input_rows
from flatnet.network.network import Network
from flatnet.network.population import Population
from flatnet.network.sizes import with_commas
from flatnet.tables.classes import require_classes


class Prepared:
    """A network ready to run: call it with a batch. It is thread-safe, and pickles as the network alone."""

    # As a slot, __call__ hands over to the function with no frame of its own, which is a tenth of a small call.
    __slots__ = ("__call__", "_arguments", "backend", "network")
    if TYPE_CHECKING:

        def __call__(self, batch: ArrayLike) -> Array: ...

    def __init__(self, network: Network, backend: str | Backend, threads: int | None) -> None:
        self._arguments = network, backend, threads
        self.network = network
        self.backend = choose_backend(backend, network, threads=threads)
        require_unrounded(self.backend)
        self.__call__ = _taking_batches(bind(self.backend, network), network)  # type: ignore[method-assign,assignment]

    def predict(self, batch: ArrayLike) -> Array:
        """Return each row's prediction, by the network's `decision`. Scores that are NaN give None."""
        decision = require_classes(self.network)
        return decision.labelled(decision.classes(self(batch)))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __repr__(self) -> str:
        return f"<Prepared {self.network} on {self.backend.name}>"


def _taking_batches(forward: Forward, network: Network) -> Forward:
    if network.encoder:
        return with_encoder(forward, network, network.encoder)
    if network.input_rules != NO_RULES:
        return lambda batch: forward(input_rows(batch, network, network.dtype))
    return forward


class PreparedPopulation:
    """An architecture ready to run: call it with a batch and one row of parameters for each member."""

    def __init__(self, population: Population, backend: str | Backend, threads: int | None) -> None:
        self._arguments = population, backend, threads
        self.population = population
        self.param_count = population.param_count
        self.backend = choose_backend(backend, population, threads=threads)
        require_unrounded(self.backend)
        require_support(self.backend, population)
        try:
            self._forward = self.backend.prepare_population(population)
        except Exception as error:
            raise failure(self.backend, error)  # noqa: B904

    def __call__(self, batch: ArrayLike, params: ArrayLike) -> Array:
        members = self._members(params)
        rows = self._rows(batch, len(members))
        shape = (len(members), rows.shape[-2], self.population.sizes[-1])
        if 0 in shape:
            return np.empty(shape, members.dtype)
        try:
            outputs = self._forward(rows, members)
        except Exception as error:
            raise failure(self.backend, error)  # noqa: B904
        if type(outputs) is not np.ndarray or outputs.shape != shape:
            raise wrong_shape(self.backend, outputs, shape)
        return outputs

    def _members(self, params: ArrayLike) -> Array:
        subject = "The population's parameter array"
        members = as_floats(params, subject)
        if members.shape == (0,):
            members = members.reshape(0, self.param_count)
        if members.ndim != 2 or members.shape[1] != self.param_count:
            raise ModelError(
                f"{subject} has shape {members.shape}, but sizes {with_commas(self.population.sizes)} "
                f"need one row of {self.param_count} numbers for each member."
            )
        return contiguous(cast(members, self.population.dtype, subject))

    def _rows(self, batch: ArrayLike, members: int) -> Array:
        rows, width, dtype = as_floats(batch, "The batch", DataError), self.population.sizes[0], self.population.dtype
        if rows.ndim != 3:
            return as_batch(rows, width, dtype)
        if rows.shape[::2] != (members, width):
            raise DataError(f"The batch has shape {rows.shape}, but ({members}, rows, {width}) was expected.")
        return contiguous(cast(rows, dtype, "The batch", DataError))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments
