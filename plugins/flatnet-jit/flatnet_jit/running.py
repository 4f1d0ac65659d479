"""Give the compiled code its data: packed weights, operands and a plan for each number of rows."""

import ctypes
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_jit import columns, machine, packing
from flatnet_jit.architecture import Architecture
from flatnet_jit.driver import NO_MEMORY, Plan, entry_point
from flatnet_jit.machine import Compiled, Machine, find_cpu
from flatnet_jit.packing import Place
from flatnet_jit.passes import Arrangement, plan_passes
from flatnet_jit.planning import is_better_in_columns, schedule
from flatnet_jit.writing import forward

type Array = NDArray[Any]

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
    """One arrangement of a network: its code, compiled when a plan first needs it, and all that its plans point to."""

    def __init__(
        self,
        network: flatnet.Network,
        cpu: str | None,
        arrangement: Arrangement = "padded",
        places: tuple[Place, ...] = (),
        spacing: int = 0,
    ) -> None:
        """The last three are as in `Architecture`."""
        self.machine, self.sizes = Machine(find_cpu(cpu), network.dtype), network.sizes
        passes, self.operands = plan_passes(self.machine, network, arrangement)
        self.shape = Architecture(self.machine, arrangement, passes, places, spacing)
        self.enter, self.pack = entry_point(self.machine), self.machine.routine(packing.pack)
        self._compiled: dict[bool, Compiled] = {}

    def _address(self, is_for_one_row: bool) -> int:
        with machine.compiling:  # Two threads must not compile one each, since plans point into the one that is kept.
            if is_for_one_row not in self._compiled:
                self._compiled[is_for_one_row] = _compiled(replace(self.shape, is_for_one_row=is_for_one_row))
            return self._compiled[is_for_one_row].address

    def sources(self, places: Iterable[Place]) -> Array:
        """Complete each layer's `packing.Source` from where its weights and biases lie."""
        records = []
        for (inputs, outputs), place, offset in zip(self.shape.layers, places, self.shape.layer_offsets, strict=False):
            is_thin = packing.is_thin(self.machine, inputs, outputs)
            vectors = 0 if is_thin else packing.vectors_for(self.machine, outputs)
            records.append((inputs, outputs, vectors, *place, offset))
        return np.array(records, np.int64)

    def plan(self, **fields: int) -> Array:
        itemsize, sizes = self.machine.dtype.itemsize, self.sizes
        fields |= {"forward": self._address(fields["rows"] == 1), "operands": self.operands.ctypes.data}
        fields |= {"input_row": sizes[0] * itemsize, "output_row": sizes[-1] * itemsize}
        return np.array([fields.get(name, 0) for name in Plan.FIELDS], np.int64)


def prepare(network: flatnet.Network, threads: int | None, cpu: str | None) -> Callable[[Array], Array]:
    program, dtype, width = _Program(network, cpu), network.dtype, network.sizes[-1]
    layers = [stage.operation for stage in network.stages if isinstance(stage.operation, flatnet.Dense)]
    sources = program.sources(map(_place_in_memory, layers))
    space = np.empty(program.shape.layer_offsets[-1] + 64, dtype)
    packed = space[-space.ctypes.data % 64 // dtype.itemsize :]
    _Pack(program.pack)(0, packed.ctypes.data, sources.ctypes.data, len(sources))
    enter = program.enter

    in_columns, column_weights = (
        _Program(network, cpu, "columns"),
        cache(partial(columns.packed, program.machine, layers)),
    )

    @lru_cache(_CACHED_PLANS)
    def plans(rows: int) -> tuple[list[Array], Array]:
        """Return the plan for each lap, and the weights that they take."""
        chosen, weights = program, packed
        if is_better_in_columns(program.shape, in_columns.shape, rows):
            chosen, weights = in_columns, column_weights()
        return [chosen.plan(**lap) for lap in schedule(chosen.shape, rows, None, threads)], weights

    ((plan_for_one,), _), new_row = plans(1), np.zeros((1, width), dtype).copy

    def run(batch: Array) -> Array:
        rows = len(batch)
        if rows == 1:  # The case where a tenth of a microsecond counts.
            outputs = new_row()
            if enter(plan_for_one, packed, batch, outputs):
                raise MemoryError
            return outputs
        outputs = np.empty((rows, width), dtype)
        laps, weights = plans(rows)
        for plan in laps:
            if enter(plan, weights, batch, outputs):
                raise MemoryError
        return outputs

    return run


def prepare_population(
    population: flatnet.Population, threads: int | None, cpu: str | None
) -> Callable[[Array, Array], Array]:
    dtype, sizes = population.dtype, population.sizes
    member = population.member(np.zeros(population.param_count, dtype))
    list_bytes = population.param_count * dtype.itemsize
    # Splitting the numbers 1, 2, 3 and so on shows where the layout keeps each part, and with which sign.
    places = tuple(starmap(_numbered_place, population.split(np.arange(1, population.param_count + 1))))
    program = _Program(member, cpu)
    sources = program.sources(places)
    # With one row for each member, the members are the rows of a single batch, and nothing is packed.
    by_row = _Program(member, cpu, "close", places, population.param_count)

    @lru_cache(_CACHED_PLANS)
    def plans(members: int, rows: int, own_batches: bool) -> list[Array]:
        if rows == 1:
            return [by_row.plan(**lap, row_params=list_bytes) for lap in schedule(by_row.shape, members, None, threads)]
        fields = {
            "pack": program.pack,
            "sources": sources.ctypes.data,
            "layers": len(sources),
            "packed": -(-program.shape.layer_offsets[-1] * dtype.itemsize // 64) * 64,
            "member_params": list_bytes,
            "member_batch": rows * sizes[0] * dtype.itemsize if own_batches else 0,
        }
        return [program.plan(**lap, **fields) for lap in schedule(program.shape, rows, members, threads)]

    def run(batch: Array, params: Array) -> Array:
        members, rows = len(params), batch.shape[-2]
        outputs = np.empty((members, rows, sizes[-1]), dtype)
        if rows == 1 and batch.ndim == 2:
            batch = batch.repeat(members, axis=0)
        for plan in plans(members, rows, batch.ndim == 3):
            if status := program.enter(plan, params, batch, outputs):
                if status & NO_MEMORY:
                    raise MemoryError
                population.require_finite(params)
        return outputs

    return run


def _place_in_memory(layer: flatnet.Dense) -> Place:
    """A network's arrays are aligned and in C order, so all of memory can serve as the flat list."""
    weights, biases = (each.ctypes.data // each.itemsize for each in (layer.weights, layer.biases))
    return Place(weights, layer.inputs, 1, biases, 1, 1)


def _numbered_place(weights: Array, biases: Array) -> Place:
    first, bias = int(weights[0, 0]), abs(int(biases[0]))
    across, along = (int(line[1]) - first if len(line) > 1 else 1 for line in (weights[:, 0], weights[0]))
    bias_stride = abs(int(biases[1])) - bias if len(biases) > 1 else 0
    return Place(first - 1, across, along, max(bias - 1, 0), bias_stride, int(np.sign(biases[0])))
