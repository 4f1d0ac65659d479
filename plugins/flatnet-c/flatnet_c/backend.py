"""Compile the header that `flatnet convert` writes with the system's compiler, and run it."""

import _ctypes
import ctypes
import sys
import tempfile
import weakref
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.compiling import NO_COMPILER, build, compiler
from flatnet_c.header import ACTIVATIONS, code_and_tables
from flatnet_c.source import Source
from flatnet_c.statements import OPERATIONS, CEmitter

_MOST_STACK = 2**18  # Threads can have as little as twice this.
_MOST_LITERALS = 2_000_000  # A compiler takes 3 microseconds and 300 bytes for each.
_ROWS = """\
#include "net.h"

const void *const tables[] = {TABLES};

void run(const REAL *batch, REAL *outputs, long long rows)
{
    for (; rows > 0; --rows, batch += NET_INPUTS, outputs += NET_OUTPUTS) net_forward(batch, outputs);
}
"""


class CBackend(flatnet.Backend):
    name = "c"
    description = "The exported C header, through the system's compiler"
    activations = ACTIVATIONS
    operations = OPERATIONS
    takes_steps = True

    def __init__(self, most_literals: int = _MOST_LITERALS) -> None:
        """A network with more parameters than this has only its code compiled, and its tables are filled in memory."""
        self._most_literals = most_literals

    def for_probes(self) -> flatnet.Backend:
        """Layers of one shape then share one compile. The whole network's run has checked every literal."""
        return type(self)(most_literals=0)

    def unavailable(self) -> str | None:
        if sys.platform == "win32":
            return "does not run on Windows"
        return None if compiler() else NO_COMPILER

    def prepare(self, network: flatnet.Network) -> Callable[[NDArray[Any]], NDArray[Any]]:
        network = network.with_encoder(None)
        if (stack := CEmitter(network, Source("net", network.dtype)).stack()) > _MOST_STACK:
            raise flatnet.UnsupportedError(
                f"The C code would need {stack:,} bytes of stack, too much to run safely here."
            )
        library = _load(network, has_literals=network.param_count <= self._most_literals)
        library.run.argtypes, library.run.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong), None

        def forward(batch: NDArray[Any]) -> NDArray[Any]:
            outputs = np.empty((len(batch), network.sizes[-1]), network.dtype)
            library.run(batch.ctypes.data, outputs.ctypes.data, len(batch))
            return outputs

        # ctypes never unloads a library by itself, and has no public way to.
        weakref.finalize(forward, _ctypes.dlclose, library._handle).atexit = False  # noqa: SLF001
        return forward


def _load(network: flatnet.Network, *, has_literals: bool) -> ctypes.CDLL:
    code, tables = code_and_tables(network, has_literals=has_literals)
    driver = _ROWS.replace("REAL", "float" if network.dtype == np.float32 else "double").replace(
        "TABLES", ", ".join(tables)
    )
    with tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        path = Path(folder, "run.so")
        path.write_bytes(_compiled(code, driver) if has_literals else _compiled_once(code, driver, tuple(compiler())))
        library = ctypes.CDLL(str(path))
    addresses = (ctypes.c_void_p * len(tables)).in_dll(library, "tables")
    for address, (name, values) in zip(addresses, tables.items(), strict=True):
        if not has_literals:
            ctypes.memmove(address, values.ctypes.data, values.nbytes)
        elif ctypes.string_at(address, values.nbytes) != values.tobytes():
            raise flatnet.PluginError(f"The compiler read other numbers from the table {name} than were meant.")
    return library


def _compiled(code: str, driver: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        return build(Path(folder), code.encode(), driver, "run.so", "-shared", "-fPIC").read_bytes()


@lru_cache(64)
def _compiled_once(code: str, driver: str, command: tuple[str, ...]) -> bytes:
    """``command`` is only a part of the key."""
    return _compiled(code, driver)
