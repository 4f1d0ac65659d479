"""Python with NumPy. It computes on whole batches in the network's dtype, with a column for each example.

NumPy's inner loops then run along the batch, which is much quicker than along a narrow layer.
"""

import re
import textwrap
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flatnet
from flatnet_source.module import ModuleEmitter, wrapped

_WIDE = 48  # Neurons.
_BLOCK_VALUES = 2**17  # So many values of a layer stay in the cache.


class Python(ModuleEmitter):
    templates = "python.txt"
    loop = None
    input, output = "inputs", "scores"  # Python has an input of its own.
    element = "{array}"
    constant = assignment = "{name} = {value}"
    comment = "# {text}"
    indent = "    "
    words = MappingProxyType({None: "None", True: "True", False: "False"})
    primitives = MappingProxyType(
        {
            "add": "{0} + {1}",
            "sub": "{0} - {1}",
            "mul": "{0} * {1}",
            "div": "{0} / {1}",
            "neg": "-{0}",
            "min": "np.minimum({0}, {1})",
            "max": "np.maximum({0}, {1})",
            "where_negative": "np.where({0} < 0, {1}, {2})",
            **{name: f"np.{name}({{0}})" for name in ("abs", "exp", "expm1", "log", "log1p", "sin", "sqrt", "tanh")},
            **{f"row_{name}": f"{{0}}.{name}(axis=0, keepdims=True)" for name in ("max", "sum", "mean")},
            "row_mean_square": "np.square({0}).mean(axis=0, keepdims=True)",
            "row_length": "np.linalg.norm({0}, axis=0, keepdims=True)",
        }
    )
    rules = MappingProxyType(
        {
            "fill": "np.where(np.isnan(x), {0}, x)",
            "replace": "np.where(_is_marker(x, {0}), {1}, x)",
            "is_missing": "1.0 * np.isnan(x)",
            "equals": "1.0 * _is_marker(x, {0})",
            "log": "np.log(x)",
            "log1p": "np.log1p(x)",
            "shift": "x + {0}",
            "scale": "x * {0}",
            "clip": "np.clip(x, {0}, {1})",
        }
    )

    def text(self, value: str) -> str:
        return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'

    def frozen(self, listed: str) -> str:
        entries = listed[1:-1]
        return f"({entries})" if entries.endswith("\n") else f"({entries},)"

    def keep(self, name: str, values: NDArray[Any]) -> str:
        return super().keep(f"_{name}", values.reshape(len(values), -1))

    def write(self, line: str) -> None:
        """Work in place where a statement is one operation on its own target, which saves a new array."""
        line = re.sub(r"^(\w+) = \1 ([-+*/]) (\w+)$", r"\1 \2= \3", line)
        super().write(re.sub(r"^(\w+) = (np\.(?!where)\w+\(\1(?:, [\w.]+)?)\)$", r"\2, out=\1)", line))

    def dense(self, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> None:
        if layer.outputs < _WIDE:
            self.write(f"{y} = {self.keep(f'WEIGHTS_{stage.layer}', layer.weights)} @ {x}")
        else:  # The same product, but with each example's values together in memory.
            self.write(f"{y} = ({x}.T @ {self.keep(f'WEIGHTS_{stage.layer}', layer.weights.T)}).T")
        self.write(f"{y} += {self.keep(f'BIASES_{stage.layer}', layer.biases)}")


def module(network: flatnet.Network) -> str:
    emitter = Python(network)
    statements = "\n".join(emitter.statements())
    starts = np.cumsum([0, *(table.size for table in emitter.tables.values())])
    tables = (
        f"{name} = _NUMBERS[{start}:{start + table.size}]" + f".reshape{table.shape}"
        for (name, table), start in zip(emitter.tables.items(), starts, strict=False)
    )
    return emitter.module(
        statements=textwrap.indent(statements, emitter.indent),
        block=max(1024, _BLOCK_VALUES // max(emitter.widths.values())),
        size=network.dtype.itemsize,
        tables="\n".join(tables),
        weights=wrapped(emitter.weights().hex()),
    )
