"""C as a language of flatnet's emitter."""

from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_c import dense, functions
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

    def __init__(self, network: flatnet.Network, source: Source) -> None:
        super().__init__(network)
        self.source = source
        source.include("platform", letter="s" if source.type == "float" else "d")
        self.primitives = {name: source.fill(text) for name, text in _PRIMITIVES.items()}
        self.variable = f"{source.type} {{name}} = {{value}};"
        self.constant = f"const {self.variable}"

    @property
    def buffers(self) -> dict[str, int]:
        """The length of each array on the stack."""
        return {name: width for name, width in self.widths.items() if name != "output"}

    def declarations(self) -> list[str]:
        """Of the variables that the statements use. Call it after `statements`."""
        whole = f"{self.source.prefix.upper()}_WHOLE"
        return [f"{self.source.type} {name}[{whole}({width})];" for name, width in self.buffers.items()]

    def stack(self) -> int:
        """The bytes of those arrays."""
        return sum(self.buffers.values()) * self.dtype.itemsize

    def stage(self, stage: flatnet.Stage, y: str, *sources: str) -> None:
        operation = stage.operation
        if operation == "log_softmax":
            functions.exp_of_number(self.source)
        super().stage(stage, y, *sources)
        self.source.writers[y] = operation if isinstance(operation, flatnet.Activation) else operation.kind

    def dense(self, stage: flatnet.Stage, layer: flatnet.Dense, y: str, x: str) -> None:
        for line in dense.write_dense(self.source, stage, layer, y, x):
            self.write(line)

    def elementwise(self, stage: flatnet.Stage, activation: flatnet.Activation, y: str, x: str) -> None:
        # A dense layer fills its buffer up to a whole number of vectors, which are quicker than a part of one.
        is_padded = x == y != "output" and self.source.writers[x] == "dense"
        self.write(f"{functions.of_array(self.source, activation, stage.inputs, is_padded=is_padded)}({x}, {y});")

    def exponentials(self, stage: flatnet.Stage, y: str) -> None:
        self.write(f"{functions.of_any_array(self.source, flatnet.Activation('exp'))}({y}, {stage.inputs}, {y});")

    def table(self, kind: str, values: NDArray[Any]) -> str:
        return f"{self.source.prefix.upper()}_READ({self.source.table(self.source.new_name(kind), values)} + i)"

    def literal(self, number: float) -> str:
        return self.source.literal(number)
