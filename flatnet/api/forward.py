"""`network_forward`: one call on a flat list. A light one needs no backend, and so imports none."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from flatnet.activations.activation import Activation, Names, per_layer
from flatnet.base.arrays import FLOAT64, Array, as_batch
from flatnet.network.flat_lists import as_float64, as_vector
from flatnet.network.sizes import Sizes, SizesLike, as_sizes
from flatnet.rounding.decimals import DECIMALS, check_decimals
from flatnet.rounding.flat import flat_plan

if TYPE_CHECKING:
    from flatnet.interfaces.backend import Backend

type BackendLike = str | Backend
"""An alias is evaluated only on demand, so the signature can be shown while no backend is imported."""

_LIGHT_WORK = 10**9  # Multiplications. On so few, no backend makes up for the time that it takes to prepare.


def network_forward(
    batch: ArrayLike,
    sizes: SizesLike,
    params: ArrayLike,
    *,
    activation: Names = "relu",
    output_activation: str = "identity",
    backend: BackendLike = "auto",
    decimals: int | None = DECIMALS,
) -> list[list[float]]:
    """Run a batch, one row for each example, through a flat list in the native layout.

    The work is done in float64, and rounded once at the end. ``decimals=None`` leaves it unrounded.
    """
    sizes = as_sizes(sizes)
    activations = per_layer(len(sizes) - 1, activation, output_activation)
    vector, rows = as_vector(as_float64(params), sizes), as_batch(batch, sizes[0], FLOAT64)
    outputs = None
    if backend == "auto" and decimals is not None and 0 < len(rows) * len(vector) <= _LIGHT_WORK:
        outputs = flat_plan(sizes, activations).rounded_outputs(vector, rows, check_decimals(decimals))
    if outputs is None:
        outputs = _on_backend(backend, sizes, vector, activations, rows, decimals)
    lists: list[list[float]] = outputs.tolist()
    return lists


def _on_backend(
    backend: BackendLike,
    sizes: Sizes,
    params: Array,
    activations: tuple[Activation, ...],
    rows: Array,
    decimals: int | None,
) -> Array:
    from flatnet.backends.auto import choose_backend
    from flatnet.backends.prepared import Prepared
    from flatnet.interfaces.backend import rounding
    from flatnet.network.network import Network

    network = Network(sizes, params, activations)
    chosen = choose_backend(backend, network, len(rows))
    run = Prepared(network, chosen, None) if decimals is None else rounding(chosen, network, decimals)
    return run(rows)
