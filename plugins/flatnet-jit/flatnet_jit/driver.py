"""From a Python call to blocks of rows on every thread.

The entry point is a real built-in function, since ctypes alone takes longer than a small network's whole row.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import flatnet
from flatnet_jit import threads
from flatnet_jit.code import INT, Code, Struct, Value, Variable, cache_line
from flatnet_jit.machine import Machine

NOT_FINITE, NO_MEMORY = 1, 2
_FASTCALL = 0x80
_ARRAY_DATA = object.__basicsize__  # In NumPy's ABI, an array's data pointer follows the object header.


def _check_array_layout() -> None:
    """The generated code reads each array's address straight from the object, so a NumPy that moved it must not run."""
    array = np.zeros(1)
    if ctypes.c_void_p.from_address(id(array) + _ARRAY_DATA).value != array.ctypes.data:
        raise flatnet.UnsupportedError(
            f"flatnet-jit does not know how NumPy {np.__version__} lays out its arrays. Choose another backend."
        )


_check_array_layout()


class Plan(Struct):
    """How to run one lap of a job, for one number of rows and of members. Sizes are in bytes."""

    FIELDS = (
        *("forward", "operands", "rows", "input_row", "output_row"),
        *("block", "blocks", "tasks_at_once"),  # A task is one block of rows for one member.
        *("first_task", "stop_task"),
        *("helpers", "layer_helpers", "release_gil"),  # Threads divide either the tasks or each layer.
        *("scratch", "buffer"),
        *("pack", "sources", "layers", "packed", "member_params", "member_batch"),  # For populations.
        "row_params",  # For a population that runs as one batch, with a row for each member.
    )


class _Job(Struct):
    FIELDS = (*cache_line("plan", "params", "batch", "outputs", "status"), "next")


def _work(code: Code, m: Machine, address: Value) -> None:
    job = _Job(code, address)
    plan = Plan(code, job.plan)
    first, member_in_hand = Variable(plan.first_task), Variable(code.integer(-1))
    memory = code.call_python("PyMem_RawMalloc", plan.packed + plan.scratch + 64)
    with code.when(memory.equals(0)):
        job.at("status").atomically("or", NO_MEMORY)
        code.give()
    packed = (memory + 63) & -64

    def take(otherwise: Value) -> None:
        first.value = otherwise
        with code.when(plan.helpers > 0):
            first.value = job.at("next").atomically("add", plan.tasks_at_once)

    take(first.value)
    with code.as_long_as(lambda: first.value < plan.stop_task):
        stop = (first.value + plan.tasks_at_once).at_most(plan.stop_task)
        with code.count(first.value, stop) as task:
            member, start = task // plan.blocks, task % plan.blocks * plan.block
            with code.when(plan.pack.differs(0) & member.differs(member_in_hand.value)):
                member_in_hand.value = member
                params = job.params + member * plan.member_params
                with code.when(code.call(plan.pack, params, packed, plan.sources, plan.layers).differs(0)):
                    job.at("status").atomically("or", NOT_FINITE)
            suspect = code.call(
                plan.forward,
                plan.pack.differs(0).choose(packed, job.params + start * plan.row_params),
                plan.operands,
                job.batch + member * plan.member_batch + start * plan.input_row,
                job.outputs + (member * plan.rows + start) * plan.output_row,
                (plan.rows - start).at_most(plan.block),
                packed + plan.packed,
                plan.buffer,
                plan.layer_helpers,
            )
            with code.when(suspect.differs(0)):
                job.at("status").atomically("or", NOT_FINITE)
        take(stop)
    code.call_python("PyMem_RawFree", memory)


def _enter(code: Code, m: Machine, module: Value, arguments: Value, count: Value) -> Value:
    """``enter(plan, params, batch, outputs)``, all arrays, returns the job's status."""
    plan_at, params, batch, outputs = (
        code.pointer(code.pointer(arguments, INT)[place] + _ARRAY_DATA, INT)[0] for place in range(4)
    )
    plan = Plan(code, plan_at)
    job = _Job.on_stack(code, plan=plan_at, params=params, batch=batch, outputs=outputs, status=0, next=plan.first_task)
    state = Variable(code.integer(0))
    with code.when(plan.release_gil.differs(0)):
        threads.recruit(code, m, plan.helpers + plan.layer_helpers)
        state.value = code.call_python("PyEval_SaveThread")
    code.call(m.routine(threads.run_on_threads), m.routine(_work), job, plan.helpers)
    with code.when(plan.release_gil.differs(0)):
        code.call_python("PyEval_RestoreThread", state.value)
    return code.call_python("PyLong_FromLongLong", job.status)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def entry_point(m: Machine) -> Callable[[Any, Any, Any, Any], int]:
    definition = _MethodDefinition(b"enter", m.routine(_enter), _FASTCALL, None)
    # A built-in function only borrows its definition, and still reads it while it is being freed at exit. One
    # reference that is never given back keeps the definition for longer than any variable could.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    create = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Callable[[Any, Any, Any, Any], int] = create(ctypes.addressof(definition), None, None)
    return function
