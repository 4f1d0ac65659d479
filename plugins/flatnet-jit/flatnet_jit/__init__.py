"""The backend ``jit``: machine code for this CPU, generated with llvmlite when a network is prepared."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_jit import primitives

__all__ = ["JitBackend"]

_COMPILER = "flatnet_jit.running"


class JitBackend(flatnet.Backend):
    """``cpu`` names another x86-64 level, such as ``x86-64-v2``, to generate code for in place of this machine's."""

    name = "jit"
    description = "Vectorised machine code, through llvmlite"
    activations = primitives.ACTIVATIONS
    operations = primitives.OPERATIONS
    takes_steps = True
    interruptible = True

    def __init__(self, cpu: str | None = None) -> None:
        self.cpu = cpu

    def prepare(self, network: flatnet.Network) -> Callable[[NDArray[Any]], NDArray[Any]]:
        from flatnet_jit import running

        return running.prepare(network, self.threads, self.cpu)

    def prepare_population(
        self, population: flatnet.Population
    ) -> Callable[[NDArray[Any], NDArray[Any]], NDArray[Any]]:
        from flatnet_jit import running

        return running.prepare_population(population, self.threads, self.cpu)

    def estimate_seconds(self, sizes: Sequence[int], work: int) -> float:
        # Most of the code is shared by all networks, so only the first one in a process waits long.
        return (0.02 if _COMPILER in sys.modules else 0.25) + work * 2e-11


@flatnet.hookimpl
def flatnet_backends() -> list[flatnet.Backend]:
    return [JitBackend()]
