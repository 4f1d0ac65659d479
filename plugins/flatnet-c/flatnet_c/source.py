"""The parts of one header as they are written: its tables, its functions, and their names."""

from collections import Counter
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

_PIECE = 2**16  # Values that are spelled at once.


class Source:
    def __init__(self, prefix: str, dtype: np.dtype[Any], *, has_literals: bool = True) -> None:
        """Without literals, each table is left empty, for the program that loads the code to fill."""
        self.prefix, self.dtype, self._has_literals = prefix, dtype, has_literals
        self.type, self.suffix = ("float", "f") if dtype == np.float32 else ("double", "")
        self.definitions: dict[str, str] = {}
        self.functions: dict[str, str] = {}
        """The name of each function so far, by its activation or its body."""
        self.writers = {"input": ""}
        """For each array, the activation or the kind of operation that wrote it last."""
        self.tables: dict[str, NDArray[Any]] = {}
        self._uses: Counter[str] = Counter()

    @property
    def flash(self) -> int:
        return sum(values.nbytes for values in self.tables.values())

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
        self.tables[name] = values.ravel()
        if self._has_literals:
            self.definitions[name] = self.spelled_table(name, values, spare)
        else:
            self.definitions[name] = f"static {self.type} {name}[{values.size}{spare}];"
        return name

    def spelled_table(self, name: str, values: NDArray[Any], spare: str = "") -> str:
        """Each number is the shortest that reads back exactly. ``spare`` is added to the table's length."""
        values = values.ravel()
        kind = self.type if values.dtype.kind == "f" else f"{values.dtype}_t"
        attributes = self.fill("${P}_FLASH" if kind != "int16_t" else "${P}_WEIGHTS")
        lines = "\n".join(self._lines(values[start : start + _PIECE]) for start in range(0, len(values), _PIECE))
        return f"static const {kind} {name}[{len(values)}{spare}] {attributes} = {{\n{lines}\n}};"

    def _lines(self, values: NDArray[Any]) -> str:
        listed = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode()
        suffix, count = (self.suffix, 4) if values.dtype.kind == "f" else ("", 32 // values.itemsize)
        words = (listed.replace(",", f"{suffix},") + suffix).split(",")
        for place in np.flatnonzero(~np.isfinite(values)):
            words[place] = "NAN" if np.isnan(values[place]) else "INFINITY" if values[place] > 0 else "-INFINITY"
        return "\n".join(f"    {', '.join(words[start : start + count])}," for start in range(0, len(words), count))
