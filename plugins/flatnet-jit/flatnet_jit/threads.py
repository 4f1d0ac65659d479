"""Helper threads that never touch Python, since handing work to a Python thread takes longer than 256 rows do.

All callers and helpers meet at one *board*. A job is a function that takes pieces of work from a counter until none is
left, so it gives the same result however many threads run it. The protocol:

1. The caller swaps 1 into ``taken``. If that was 1 already, another caller has the helpers, and this one works alone.
2. It writes ``function`` and ``argument``, clears ``finished``, and only then sets ``seats`` to the number of helpers
   that it wants. It wakes any that are asleep, and starts on the job without waiting for them.
3. A helper that sees seats subtracts one. If there was one to take, it runs the job and adds one to ``finished``.
4. When the caller runs out of work, it swaps 0 into ``seats``. No helper can join after that, and the old value tells
   how many did. It waits until as many have finished, and clears ``taken``.

An idle helper spins for a moment. Then it sets its ``asleep`` flag, and blocks on its own lock. Whoever clears that
flag releases the lock. A helper that falls asleep just as a job is posted misses that job, which costs only time.
"""

import ctypes
import os
import sys
from collections.abc import Callable

from flatnet_jit.code import INT32, VOID, Code, Struct, Value, Variable, address_of, cache_line
from flatnet_jit.machine import Machine

MOST_HELPERS = 255
_SPINS, _SPINS_PER_YIELD = 8192, 128  # About 200 microseconds in all.


class Board(Struct):
    FIELDS = (
        *cache_line("seats", "function", "argument"),  # Idle helpers watch this line.
        *cache_line("finished"),  # The waiting caller watches this one.
        *cache_line("taken", "started"),  # ``started`` counts the helpers that exist.
    )


class _Helper(Struct):
    FIELDS = cache_line("asleep", "lock")


_BOARD_BYTES, _HELPER_BYTES = 8 * len(Board.FIELDS), 8 * len(_Helper.FIELDS)
_BYTES = _BOARD_BYTES + MOST_HELPERS * _HELPER_BYTES

# Never freed, since helpers may still be reading it while the interpreter shuts down.
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(("PyMem_RawCalloc", ctypes.pythonapi))
_BOARD = -(-_allocate(1, _BYTES + 64) // 64) * 64

if sys.platform == "win32":
    _YIELD = address_of(ctypes.windll.kernel32.SwitchToThread)
else:
    _YIELD = address_of(ctypes.CDLL(None).sched_yield)
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_BOARD, 0, _BYTES))  # The child has no helpers yet.


def _helper(code: Code, number: Value) -> _Helper:
    return _Helper(code, number * _HELPER_BYTES + (_BOARD + _BOARD_BYTES))


def _spin(code: Code, m: Machine, waiting: Callable[[Value], Value]) -> None:
    """Spin while ``waiting(spins)``, now and then letting another thread have the core."""
    spins = Variable(code.integer(0))
    with code.as_long_as(lambda: waiting(spins.value)):
        if m.cpu.is_arm:
            code.declared("llvm.aarch64.hint", VOID, code.constant(INT32, 1))
        elif m.cpu.triple.startswith("x86"):
            code.declared("llvm.x86.sse2.pause", VOID)
        spins.value += 1
        with code.when((spins.value % _SPINS_PER_YIELD).equals(0)):
            code.call(_YIELD)


def recruit(code: Code, m: Machine, wanted: Value) -> None:
    """Emit code that starts helpers until there are enough. It must run with the GIL held."""
    board = Board(code, _BOARD)
    with code.count(board.started, wanted) as number:
        helper, lock = _helper(code, number), code.call_python("PyThread_allocate_lock")
        helper.set(lock=lock)
        with code.when(lock.differs(0)):
            code.call_python("PyThread_acquire_lock", lock, 0)
            code.call_python("PyThread_start_new_thread", m.routine(_serve), helper.start)
        board.set(started=number + 1)


def _serve(code: Code, m: Machine, address: Value) -> None:
    board, helper = Board(code, _BOARD), _Helper(code, address)
    seats = board.at("seats")
    with code.as_long_as(lambda: address.differs(0)):  # That is, for ever.
        _spin(code, m, lambda spins: (seats.latest() <= 0) & (spins < _SPINS))
        with code.when(seats.latest() <= 0):
            helper.at("asleep").atomically("xchg", 1)
            code.call_python("PyThread_acquire_lock", helper.lock, 1)
        with code.when(seats.latest() > 0), code.when(seats.atomically("sub", 1) > 0):
            code.call(board.function, board.argument)
            board.at("finished").atomically("add", 1)


def run_on_threads(code: Code, m: Machine, function: Value, argument: Value, helpers: Value) -> None:
    """Call ``function(argument)`` here and on up to ``helpers`` other threads, and wait for all that joined."""
    board, owns = Board(code, _BOARD), Variable(code.integer(0))
    with code.when(helpers > 0), code.when(board.at("taken").atomically("xchg", 1).equals(0)):
        owns.value = code.integer(1)
        board.set(function=function, argument=argument, finished=0)
        board.at("seats").atomically("xchg", helpers)
        with code.count(0, helpers) as number:
            helper = _helper(code, number)
            asleep = helper.at("asleep")
            with code.when(asleep.latest().differs(0)), code.when(asleep.atomically("xchg", 0).differs(0)):
                code.call_python("PyThread_release_lock", helper.lock)
    code.call(function, argument)
    with code.when(owns.value.differs(0)):
        joined = helpers - board.at("seats").atomically("xchg", 0).at_least(0)
        _spin(code, m, lambda _: board.at("finished").latest() < joined)
        board.at("taken").atomically("xchg", 0)
