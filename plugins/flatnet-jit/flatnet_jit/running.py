"""Give the compiled code its data: packed weights, operands and a plan for each number of rows."""

import ctypes
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_jit import machine, packing
from flatnet_jit.architecture import Architecture, forward
from flatnet_jit.driver import NO_MEMORY, Plan, entry_point
from flatnet_jit.machine import Compiled, Machine, find_cpu
from flatnet_jit.passes import plan_passes
from flatnet_jit.planning import schedule

Array: TypeAlias = NDArray[Any]

_CACHED_ARCHITECTURES = 64  # Each holds about a megabyte.
_CACHED_PLANS = 256
_Pack = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 4)

if hasattr(os, "register_at_fork"):  # A child must not inherit a compiler that another thread was half-way through.
    _lock = machine.compiling
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@lru_cache(_CACHED_ARCHITECTURES)
def _compiled(shape: Architecture) -> Compiled:
    return shape.machine.compile(forward, shape=shape)


class _Program:
    """Compiled code, and everything that its plans point to."""

    def __init__(self, network: flatnet.Network, cpu: str | None) -> None:
        self.machine, self.sizes = Machine(find_cpu(cpu), network.dtype), network.sizes
        passes, self.operands = plan_passes(self.machine, network)
        self.shape = Architecture(self.machine, passes)
        self.compiled, self.enter = _compiled(self.shape), entry_point(self.machine)
        self.pack = self.machine.routine(packing.pack)

    def sources(self, places: list[tuple[int, ...]]) -> Array:
        """Complete each layer's `packing.Source` from where its weights and biases lie."""
        layers = zip(self.shape.layers, places, self.shape.layer_offsets, strict=False)
        records = [(n, out, packing.vectors_for(self.machine, out), *place, at) for (n, out), place, at in layers]
        return np.array(records, np.int64)

    def plan(self, **fields: int) -> Array:
        itemsize, sizes = self.machine.dtype.itemsize, self.sizes
        fields |= {"forward": self.compiled.address, "operands": self.operands.ctypes.data}
        fields |= {"input_row": sizes[0] * itemsize, "output_row": sizes[-1] * itemsize}
        return np.array([fields.get(name, 0) for name in Plan.FIELDS], np.int64)


def prepare(network: flatnet.Network, threads: int | None, cpu: str | None) -> Callable[[Array], Array]:
    program, dtype, width = _Program(network, cpu), network.dtype, network.sizes[-1]
    layers = [stage.operation for stage in network.stages if isinstance(stage.operation, flatnet.Dense)]
    sources = program.sources(list(map(_place_in_memory, layers)))
    space = np.empty(program.shape.layer_offsets[-1] + 64, dtype)
    packed = space[-space.ctypes.data % 64 // dtype.itemsize :]
    _Pack(program.pack)(0, packed.ctypes.data, sources.ctypes.data, len(sources))
    enter = program.enter

    @lru_cache(_CACHED_PLANS)
    def plans(rows: int) -> list[Array]:
        return [program.plan(**lap) for lap in schedule(program.shape, rows, None, threads)]

    (plan_for_one,), new_row = plans(1), np.zeros((1, width), dtype).copy

    def run(batch: Array) -> Array:
        rows = len(batch)
        if rows == 1:  # The case where a tenth of a microsecond counts.
            outputs = new_row()
            if enter(plan_for_one, packed, batch, outputs):
                raise MemoryError
            return outputs
        outputs = np.empty((rows, width), dtype)
        for plan in plans(rows):
            if enter(plan, packed, batch, outputs):
                raise MemoryError
        return outputs

    return run


def prepare_population(
    population: flatnet.Population, threads: int | None, cpu: str | None
) -> Callable[[Array, Array], Array]:
    dtype, sizes = population.dtype, population.sizes
    program = _Program(population.member(np.zeros(population.param_count, dtype)), cpu)
    # Splitting the numbers 1, 2, 3 and so on shows where the layout keeps each part, and with which sign.
    numbered = np.arange(1, population.param_count + 1)
    sources = program.sources([_numbered_place(weights, biases) for weights, biases in population.split(numbered)])
    del numbered

    @lru_cache(_CACHED_PLANS)
    def plans(members: int, rows: int, own_batches: bool) -> list[Array]:
        fields = {
            "pack": program.pack,
            "sources": sources.ctypes.data,
            "layers": len(sources),
            "packed": -(-program.shape.layer_offsets[-1] * dtype.itemsize // 64) * 64,
            "member_params": population.param_count * dtype.itemsize,
            "member_batch": own_batches * rows * sizes[0] * dtype.itemsize,
        }
        return [program.plan(**lap, **fields) for lap in schedule(program.shape, rows, members, threads)]

    def run(batch: Array, params: Array) -> Array:
        members, rows = len(params), batch.shape[-2]
        outputs = np.empty((members, rows, sizes[-1]), dtype)
        for plan in plans(members, rows, batch.ndim == 3):
            if status := program.enter(plan, params, batch, outputs):
                if status & NO_MEMORY:
                    raise MemoryError
                population.require_finite(params)
        return outputs

    return run


def _place_in_memory(layer: flatnet.Dense) -> tuple[int, ...]:
    """A network's arrays are aligned and in C order, so all of memory can serve as the flat list."""
    weights, biases = (each.ctypes.data // each.itemsize for each in (layer.weights, layer.biases))
    return weights, layer.inputs, 1, biases, 1, 1


def _numbered_place(weights: Array, biases: Array) -> tuple[int, ...]:
    first, bias = int(weights[0, 0]), abs(int(biases[0]))
    across, along = (int(line[1]) - first if len(line) > 1 else 1 for line in (weights[:, 0], weights[0]))
    bias_stride = abs(int(biases[1])) - bias if len(biases) > 1 else 0
    return first - 1, across, along, max(bias - 1, 0), bias_stride, int(np.sign(biases[0]))
