"""The same network, with its inputs and outputs in another order, or with more before it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from flatnet.base.arrays import DType
from flatnet.importing.chains.chain import Branches, Link, Product, Select
from flatnet.importing.chains.folding import as_operations, tidied
from flatnet.network.network import Network
from flatnet.network.operations import Dense, Operation, Residual


def reordered(network: Network, inputs: Sequence[int], outputs: Sequence[int]) -> Network:
    """Each list gives, for each place in the new network, the place in the old one."""
    first, last = Select(np.argsort(inputs), len(inputs)), Select(np.array(outputs), len(outputs))
    links = tidied([first, *_as_links(network.operations), last], fold=False)
    return Network.from_operations(as_operations(links, network.dtype))


def behind(links: Sequence[Link], network: Network, dtype: DType) -> Network:
    """Put links before a network's operations, and fold nothing but their choices of features."""
    return Network.from_operations(as_operations(tidied([*links, *_as_links(network.operations)], fold=False), dtype))


def with_columns_in_order(network: Network, columns: Sequence[int]) -> Network:
    """The same for the raw columns of a network with an encoder. They lose their names."""
    assert network.encoder is not None
    return network.with_encoder(replace(network.encoder, columns=tuple(network.encoder.columns[at] for at in columns)))


def _as_links(operations: Iterable[Operation]) -> Iterator[Link]:
    for operation in operations:
        if isinstance(operation, Dense):
            yield Product(operation.weights, operation.biases)
        elif isinstance(operation, Residual):
            yield Branches(list(_as_links(operation.shortcut)), list(_as_links(operation.body)))
        else:
            yield operation
