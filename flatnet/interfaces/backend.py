"""The base class of every backend."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flatnet.activations.activation import per_layer
from flatnet.base.arrays import FLOAT64, Array, as_batch
from flatnet.base.errors import FlatnetError, PluginError, UnsupportedError, describe
from flatnet.compute.numpy_operations import apply
from flatnet.interfaces.declarations import first_undeclared, require_own_list
from flatnet.network.flat_lists import as_float64
from flatnet.network.frames import by_name
from flatnet.network.network import Network
from flatnet.network.population import Population
from flatnet.registry.extension import Extension
from flatnet.rounding.decimals import DECIMALS, round_array
from flatnet.rounding.ties import Rounder

type Forward = Callable[[Array], Array]
type PopulationForward = Callable[[Array, Array], Array]

_PIECE_WORK = 2**30  # Multiplications, which take scalar C code well under a second.
_NEURON_WORK = 100  # What an activation from the C library costs, in multiplications.


class Backend(Extension):
    """A way to run networks. Implement either `network_forward` or `prepare`."""

    offered_as = "backend"
    name: str
    description: str = ""
    dtypes: Collection[str] = ("float32", "float64")
    activations: Collection[str] = ("relu", "identity")
    operations: Collection[str] = ()
    """The kinds of operation that it takes in any order and nesting. With none, it gets only plain networks."""
    takes_steps: bool = False
    """Whether `prepare` applies a network's steps. If not, it never sees any, and flatnet applies them."""
    interruptible: bool = False
    """Whether a long call returns to Python often enough to see Ctrl-C. If not, it gets a long batch in pieces."""
    threads: int | None = None
    """The most threads that the caller wants used, or None for no limit. flatnet sets it before `prepare`."""

    def network_forward(self, batch: Any, sizes: Any, params: Any) -> list[list[float]]:
        """Run rows through a native flat list with ReLU on its hidden layers, and round to 4 decimals."""
        network = Network(sizes, as_float64(params))
        rows = as_batch(batch, network.sizes[0], FLOAT64)
        rounded: list[list[float]] = rounding(self, network, DECIMALS)(rows).tolist()
        return rounded

    def prepare(self, network: Network) -> Forward:
        """Return a function from a batch to a new array of unrounded outputs.

        The batch is an aligned C-ordered 2-D array of the network's dtype and input width, with at least one row.
        The function must leave it unchanged, and may be called from several threads at once.
        """
        sizes, params = list(network.sizes), network.params.tolist()
        return lambda batch: np.array(self.network_forward(batch.tolist(), sizes.copy(), params.copy()), FLOAT64)

    def prepare_population(self, population: Population) -> PopulationForward:
        """Return a function from a batch and parameters ``[members, n]`` to outputs ``[members, rows, out]``.

        The batch is ``[rows, in]`` or ``[members, rows, in]``. Both arrays are as `prepare` describes. The parameters
        are not yet known to be finite: call ``population.require_finite`` unless the work itself shows that they are.
        """

        def forward(batch: Array, params: Array) -> Array:
            population.require_finite(params)
            batches = np.broadcast_to(batch, (len(params), *batch.shape[-2:]))
            members = map(population.member, params)
            return np.stack([bind(self, member)(rows) for member, rows in zip(members, batches, strict=True)])

        return forward

    def for_probes(self) -> Backend:
        """Return the backend on which `verify` runs each layer alone: this one, or one like it that prepares faster."""
        return self

    def unavailable(self) -> str | None:
        """Say why this backend cannot run on this machine, if it cannot."""
        return None

    def estimate_seconds(self, sizes: Sequence[int], work: int) -> float | None:
        """Estimate the time to prepare and do ``work`` multiplications. ``auto`` takes the least, and skips None."""
        return None

    def check_declarations(self) -> None:
        super().check_declarations()
        require_own_list(self.activations, self.name)
        if self.name.lower() == "auto":
            raise PluginError("The backend name auto is reserved.")
        if may_round(self) and type(self).network_forward is Backend.network_forward:
            raise PluginError(f"Its backend {self.name} implements neither network_forward nor prepare.")


def may_round(backend: Backend) -> bool:
    """Whether a backend has only `network_forward`, whose results may already be rounded."""
    return type(backend).prepare is Backend.prepare


def objection(backend: Backend, subject: Network | Population) -> str | None:
    """Say why a backend cannot run a network, if it cannot."""
    if may_round(backend):
        if isinstance(subject, Network) and not subject.is_plain:
            return "takes only a plain chain of layers"
        if subject.activations != per_layer(len(subject.activations)):
            return "takes only ReLU on hidden layers and no activation on the last"
        if isinstance(subject, Network) and subject.has_steps:
            return "does not take steps"
    if subject.dtype not in tuple(backend.dtypes):  # Equality takes a name, a type or a dtype.
        return f"does not take {subject.dtype}"
    if isinstance(subject, Network) and subject.has_steps and not (subject.is_plain or backend.takes_steps):
        subject = subject.with_steps()
    require_own_list(backend.activations, backend.name)  # A backend that is passed as an object was never registered.
    if missing := first_undeclared(subject, backend.activations, backend.operations):
        return f"does not take {missing}"
    return backend.unavailable()


def require_support(backend: Backend, subject: Network | Population) -> None:
    if reason := objection(backend, subject):
        raise UnsupportedError(f"The backend {backend.name} cannot run this network: {reason}.")


def require_unrounded(backend: Backend) -> None:
    if may_round(backend):
        raise UnsupportedError(
            f"The backend {backend.name} has only network_forward, which may round to {DECIMALS} decimals, "
            "and this call promises more. Choose another backend."
        )


def failure(backend: Backend, error: Exception) -> Exception:
    """Name the backend in an exception from it, unless that already explains itself."""
    if isinstance(error, FlatnetError | MemoryError):
        return error
    named = PluginError(f"The backend {backend.name} failed. {describe(error)}")
    named.__cause__ = error
    return named


def wrong_shape(backend: Backend, found: object, expected: tuple[int, ...]) -> PluginError:
    what = f"shape {found.shape}" if isinstance(found, np.ndarray) else f"a {type(found).__name__}"
    return PluginError(f"The backend {backend.name} returned {what}, but an array of shape {expected} was expected.")


def bind(backend: Backend, network: Network) -> Callable[[ArrayLike], Array]:
    """Prepare a network, adding what the backend leaves to flatnet: steps, and checks on what goes in and out."""
    require_support(backend, network)
    network = network.with_encoder(None)  # A backend takes the inputs, and never the raw columns.
    try:
        if network.has_steps and not backend.takes_steps:
            forward = _between_steps(backend.prepare(network.with_steps()), network)
        else:
            forward = backend.prepare(network)
    except Exception as error:
        raise failure(backend, error)  # noqa: B904
    if not backend.interruptible:
        row_work = network.param_count + _NEURON_WORK * sum(network.sizes)
        forward = in_blocks(forward, max(1, _PIECE_WORK // row_work))
    one_row, one_result, dtype, ndarray = (1, network.sizes[0]), (1, network.sizes[-1]), network.dtype, np.ndarray

    def checked(batch: Any) -> Array:
        # Control loops call this with one row at a time, so an array that is already right goes straight through.
        is_right = type(batch) is ndarray and batch.dtype is dtype and batch.flags.carray
        if is_right and batch.shape == one_row:
            wanted = one_result
        else:
            if not (is_right and batch.shape[1:] == one_row[1:]):
                batch = as_batch(by_name(batch, network.input_names), one_row[1], dtype)
            wanted = len(batch), one_result[1]
            if not len(batch):
                return np.empty(wanted, dtype)
        try:
            outputs = forward(batch)
        except Exception as error:
            raise failure(backend, error)  # noqa: B904
        if type(outputs) is not ndarray or outputs.shape != wanted:
            raise wrong_shape(backend, outputs, wanted)
        return outputs

    return checked


def in_blocks(forward: Forward, rows: int) -> Forward:
    """Give ``forward`` at most so many rows at a time."""

    def blocked(batch: Array) -> Array:
        if len(batch) <= rows:
            return forward(batch)
        return np.concatenate([forward(batch[start : start + rows]) for start in range(0, len(batch), rows)])

    return blocked


def _between_steps(forward: Forward, network: Network) -> Forward:
    @np.errstate(all="ignore")
    def stepped(batch: Array) -> Array:
        return apply(forward(apply(batch, network.input_steps)), network.output_steps)

    return stepped


def rounding(backend: Backend, network: Network, decimals: int) -> Forward:
    """Like `bind`, for rounded float64 outputs."""
    rounder = Rounder(network, decimals)
    if decimals != DECIMALS:
        require_unrounded(backend)
    forward = bind(backend, network)
    if may_round(backend):
        return lambda batch: round_array(forward(batch), decimals)
    return lambda batch: rounder(batch, forward(batch))
