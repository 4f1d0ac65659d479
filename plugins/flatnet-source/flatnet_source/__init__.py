"""The formats ``js`` and ``python``: a whole model as one module that needs no flatnet."""

import shutil
from pathlib import Path

import flatnet

__all__ = ["JavaScriptFormat", "PythonFormat"]

_NO_NODE = "Node.js was not found. Install it, and check the file with flatnet verify"


class _ModuleFormat(flatnet.Format):
    # Each language's table has the primitives from which flatnet spells the rest.
    activations = (
        *("identity", "relu", "relu6", "leaky_relu", "elu", "selu", "silu", "hard_swish", "gelu", "gelu_tanh", "mish"),
        *("softplus", "softsign", "sigmoid", "tanh", "sin", "exp", "softmax", "log_softmax"),
    )
    operations = (
        *("dense", "activation", "shift", "scale", "clip", "prelu"),
        *("layer_norm", "rms_norm", "l2_norm", "residual"),
    )
    keeps_names = keeps_decision = keeps_encoder = True
    has_outputs = False


class JavaScriptFormat(_ModuleFormat):
    name = "js"
    description = "An ES module with no imports, for Node.js and browsers"
    suffixes = (".mjs", ".js")

    def recognises(self, head: bytes) -> bool:
        return b"written by flatnet" in head and b"an ES module" in head

    def write(self, network: flatnet.Network, path: Path) -> None:
        from flatnet_source import javascript

        path.write_bytes(javascript.module(network).encode("ascii"))

    def unavailable(self) -> str | None:
        return None if shutil.which("node") else _NO_NODE

    def execute(self, path: Path, output: str | None = None) -> flatnet.Executable:
        from flatnet_source import running

        if reason := self.unavailable():
            raise flatnet.UnsupportedError(reason)
        return running.execute(path, running.NODE)


class PythonFormat(_ModuleFormat):
    name = "python"
    description = "A Python module that imports only NumPy"
    suffixes = (".py",)

    def recognises(self, head: bytes) -> bool:
        return b"written by flatnet" in head and b"needs only NumPy" in head

    def write(self, network: flatnet.Network, path: Path) -> None:
        from flatnet_source import python

        path.write_bytes(python.module(network).encode("ascii"))

    def execute(self, path: Path, output: str | None = None) -> flatnet.Executable:
        from flatnet_source import running

        return running.execute(path, running.PYTHON)


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [JavaScriptFormat(), PythonFormat()]
