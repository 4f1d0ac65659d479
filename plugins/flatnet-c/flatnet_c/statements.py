"""C as a language of flatnet's emitter."""

from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_c import dense, functions, int8
from flatnet_c.source import Source

OPERATIONS = ("dense", "activation", "shift", "scale", "clip", "prelu", "layer_norm", "rms_norm", "l2_norm", "residual")

# These are of single numbers. Activations have their own, which are of vectors.
_PRIMITIVES = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "min": "{0} > {1} ? {1} : {0}",
    "max": "{0} < {1} ? {1} : {0}",
    "where_negative": "{0} < 0 ? {1} : {2}",
    "sqrt": "sqrt$f({0})",
    "log": "log$f({0})",
    "exp": "${p}_exp_of({0})",
}


class CEmitter(flatnet.Emitter):
    loop = "for (i = {start}; i < {count}; ++i)"
    element = "{array}[i]"
    assignment = "{name} = {value};"
    comment = "/* {text} */"

    def __init__(self, network: flatnet.Network, source: Source, *, is_int8: bool = False) -> None:
        super().__init__(network)
        self._source, self._is_int8 = source, is_int8
        self.primitives = {name: source.fill(text) for name, text in _PRIMITIVES.items()}
        self.variable = f"{source.type} {{name}} = {{value}};"
        self.constant = f"const {self.variable}"

    @property
    def buffers(self) -> dict[str, int]:
        """The length of each array on the stack."""
        return {name: width for name, width in self.widths.items() if name != "output"}

    def stage(self, stage: flatnet.Stage, y: str, *sources: str) -> None:
        operation = stage.operation
        if operation == "log_softmax":
            functions.exp_of_number(self._source)
        super().stage(stage, y, *sources)
        # Layers with 8-bit weights do not fill their buffers as the others do.
        kind = "int8" if self._is_int8 and operation.kind == "dense" else operation.kind
        self._source.writers[y] = operation if isinstance(operation, flatnet.Activation) else kind

    def dense(self, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> None:
        for line in (int8 if self._is_int8 else dense).write_dense(self._source, stage, layer, y, x):
            self.write(line)

    def elementwise(self, stage: flatnet.Stage, activation: flatnet.Activation, y: str, x: str) -> None:
        # A dense layer fills its buffer up to a whole number of vectors, which are quicker than a part of one.
        is_padded = x == y != "output" and self._source.writers[x] == "dense"
        self.write(f"{functions.of_array(self._source, activation, stage.inputs, is_padded=is_padded)}({x}, {y});")

    def exponentials(self, stage: flatnet.Stage, y: str) -> None:
        self.write(f"{functions.of_any_array(self._source, flatnet.Activation('exp'))}({y}, {stage.inputs}, {y});")

    def table(self, kind: str, values: NDArray[Any]) -> str:
        return f"{self._source.prefix.upper()}_READ({self._source.table(self._source.new_name(kind), values)} + i)"

    def literal(self, number: float) -> str:
        return self._source.literal(number)
