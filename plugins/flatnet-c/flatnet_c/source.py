"""The parts of one header as they are written: its tables, its functions, and their names."""

from collections import Counter
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Source:
    def __init__(self, prefix: str, dtype: np.dtype[Any]) -> None:
        self.prefix, self.dtype = prefix, dtype
        self.type, self.suffix = ("float", "f") if dtype == np.float32 else ("double", "")
        self.definitions: dict[str, str] = {}
        self.functions: dict[str, str] = {}
        """The name of each function so far, by its activation or its body."""
        self.writers = {"input": ""}
        """For each array, the activation or the kind of operation that wrote it last."""
        self.flash = 0
        """The bytes in the tables so far."""
        self._uses: Counter[str] = Counter()

    def fill(self, text: str, **values: object) -> str:
        """$p is the prefix, $P that in capitals, $T the type, $U one for its bits and $f its literals' suffix."""
        size = self.dtype.itemsize
        usual = {"p": self.prefix, "P": self.prefix.upper(), "T": self.type, "f": self.suffix, "U": f"uint{8 * size}_t"}
        return Template(text).substitute(usual, size=size, mantissa=np.finfo(self.dtype).nmant, **values)

    def template(self, name: str, /, **values: object) -> str:
        return self.fill(files("flatnet_c").joinpath("templates", f"{name}.h").read_text(), **values).rstrip()

    def include(self, name: str, /, **values: object) -> None:
        """Define what a template does, once."""
        if name not in self.definitions:
            self.definitions[name] = self.template(name, **values)

    def function(self, kind: str, parameters: str, lines: list[str]) -> str:
        """Define a function, unless one with these very lines is defined already, and return its name.

        Layers of one shape then share their code, and a deep network takes no longer to compile than its shapes do.
        """
        body = self.fill("\n".join(lines))
        if body not in self.functions:
            name = self.functions[body] = self.new_name(kind)
            self.definitions[name] = f"static inline void {name}({self.fill(parameters)})\n{{\n{body}\n}}"
        return self.functions[body]

    def new_name(self, kind: str) -> str:
        self._uses[kind] += 1
        return f"{self.prefix}_{kind}_{self._uses[kind]}"

    def literal(self, number: float) -> str:
        word = str(np.float32(number)) if self.suffix else repr(float(number))
        return f"({word}{self.suffix})" if word.startswith("-") else word + self.suffix

    def table(self, name: str, values: NDArray[Any], spare: str = "") -> str:
        """Define a table, and return its name."""
        self.definitions[name] = self.spelled_table(name, values, spare)
        self.flash += values.nbytes
        return name

    def spelled_table(self, name: str, values: NDArray[Any], spare: str = "") -> str:
        """Each number is the shortest that reads back exactly. ``spare`` is added to the table's length."""
        values = values.ravel()
        if values.dtype == np.uint32:
            kind, words = "uint32_t", [f"{value:#010x}," for value in values.tolist()]
        else:
            kind, words = (
                self.type,
                [f"{word}{self.suffix}," for word in map(str, values if self.suffix else values.tolist())],
            )
        lines = "\n".join("    " + " ".join(words[start : start + 4]) for start in range(0, len(words), 4))
        declaration = f"static const {kind} {name}[{len(values)}{spare}] {self.prefix.upper()}_FLASH"
        return f"{declaration} = {{\n{lines.replace(f'inf{self.suffix},', 'INFINITY,')}\n}};"
