"""Make a network, or a population of them, ready to run on rows in memory."""

from numpy.typing import DTypeLike

from flatnet.activations.activation import Names
from flatnet.api.arguments import require_network
from flatnet.backends.prepared import Prepared, PreparedPopulation
from flatnet.base.arrays import as_dtype
from flatnet.interfaces.backend import Backend
from flatnet.network.layouts import Layout, as_layout
from flatnet.network.network import Network, flat_activations
from flatnet.network.population import Population
from flatnet.network.sizes import SizesLike, as_sizes, check_bias


def prepare(network: Network, backend: str | Backend = "auto", threads: int | None = None) -> Prepared:
    """Return a function from a batch to unrounded outputs ``[rows, out]`` in the network's dtype."""
    return Prepared(require_network(network), backend, threads)


def prepare_population(
    sizes: SizesLike,
    dtype: DTypeLike = "float32",
    backend: str | Backend = "auto",
    threads: int | None = None,
    *,
    layout: str | Layout = "native",
    bias: bool = True,
    activation: Names | None = None,
    output_activation: str | None = None,
) -> PreparedPopulation:
    """Return a function from a batch and parameters ``[members, n]`` to outputs ``[members, rows, out]``.

    The batch is ``[rows, in]``, shared by all members, or ``[members, rows, in]``.
    """
    sizes, layout = as_sizes(sizes), as_layout(layout)
    activations = flat_activations(sizes, layout, activation, output_activation)
    return PreparedPopulation(
        Population(sizes, as_dtype(dtype), activations, layout, check_bias(bias)), backend, threads
    )
