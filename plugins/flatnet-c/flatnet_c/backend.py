"""Compile the header that `flatnet convert` writes with the system's compiler, and run it."""

import _ctypes
import ctypes
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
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
        return None if _compiler() else "no C compiler was found; install one, or name it in CC"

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


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CC", ""))
    return next(
        (command for command in ([named] if named else [["cc"], ["gcc"], ["clang"]]) if shutil.which(command[0])), []
    )


def _build(network: flatnet.Network) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="flatnet-c-") as folder:
        Path(folder, "net.h").write_text(header(network, "net"))
        Path(folder, "run.c").write_text(_ROWS)
        real = "float" if network.dtype == np.float32 else "double"
        flags = ["-std=c99", "-O2", "-pipe", "-shared", "-fPIC", f"-DREAL={real}", "run.c", "-o", "run.so", "-lm"]
        done = subprocess.run([*_compiler(), *flags], cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise flatnet.PluginError(f"The C compiler failed: {done.stderr.strip()[:1000]}")
        return ctypes.CDLL(str(Path(folder, "run.so")))
