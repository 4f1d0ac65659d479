"""Compile the header that `flatnet convert` writes with the system's compiler, and run it."""

import _ctypes
import ctypes
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_c.compiling import NO_COMPILER, build, compiler
from flatnet_c.header import ACTIVATIONS, OPERATIONS, buffer_widths, header

_MOST_STACK = 2**18  # Threads can have as little as twice this.
_ROWS = """\
#include "net.h"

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

    def unavailable(self) -> str | None:
        if sys.platform == "win32":
            return "does not run on Windows"
        return None if compiler() else NO_COMPILER

    def prepare(self, network: flatnet.Network) -> Callable[[NDArray[Any]], NDArray[Any]]:
        if (stack := sum(buffer_widths(network).values()) * network.dtype.itemsize) > _MOST_STACK:
            raise flatnet.UnsupportedError(
                f"The C code would need {stack:,} bytes of stack, too much to run safely here."
            )
        library = _build(network)
        library.run.argtypes, library.run.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong), None

        def forward(batch: NDArray[Any]) -> NDArray[Any]:
            outputs = np.empty((len(batch), network.sizes[-1]), network.dtype)
            library.run(batch.ctypes.data, outputs.ctypes.data, len(batch))
            return outputs

        weakref.finalize(forward, _ctypes.dlclose, library._handle).atexit = False  # ctypes never unloads by itself.
        return forward


def _build(network: flatnet.Network) -> ctypes.CDLL:
    real = "float" if network.dtype == np.float32 else "double"
    with tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        text = header(network, "net").encode()
        return ctypes.CDLL(str(build(Path(folder), text, _ROWS, "run.so", "-shared", "-fPIC", f"-DREAL={real}")))
