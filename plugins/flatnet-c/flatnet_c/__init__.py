"""The formats ``c``, ``c-int16``, ``c-int8`` and ``c-source``, each one file of C99, and the backend ``c``."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import flatnet
from flatnet_c.backend import CBackend
from flatnet_c.compiling import cannot_run_programs
from flatnet_c.header import ACTIVATIONS, header, integer_header, source_file
from flatnet_c.integers import fitting, record
from flatnet_c.integers.model import ExactModel
from flatnet_c.statements import OPERATIONS

__all__ = ["CBackend", "CFormat", "Int8Format", "Int16Format", "SourceFormat", "header", "source_file"]


class CFormat(flatnet.Format):
    name = "c"
    description = "A C99 header with no dependencies"
    suffixes: tuple[str, ...] = (".h",)
    activations = ACTIVATIONS
    operations = OPERATIONS
    keeps_names = keeps_encoder = True
    has_outputs = False

    def recognises(self, head: bytes) -> bool:
        return b"written by flatnet" in head and b"#ifndef FLATNET_" in head

    def write(self, network: flatnet.Network, path: Path) -> None:
        path.write_bytes(header(network, path.stem).encode("ascii"))

    def execute(self, path: Path, output: str | None = None) -> flatnet.Executable:
        from flatnet_c import running

        return running.execute(path)

    def exact_model(self, path: Path, network: flatnet.Network) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
        model = record.read(path.read_text("ascii", "replace"), network)
        return model.forward if model else None

    def unavailable(self) -> str | None:
        return cannot_run_programs()

    def advice(self, network: flatnet.Network) -> str:
        if network.dtype == "float32":
            return ""
        return (
            "It computes in double. "
            f"Most microcontrollers want {flatnet.option('dtype', 'float32')}, and an AVR needs it."
        )


class Int16Format(CFormat):
    name = "c-int16"
    description = "The same in integers, with 16-bit weights, in about half the flash; lossy"
    suffixes = ()
    dtype = "float32"

    def write(self, network: flatnet.Network, path: Path) -> None:
        self._write(fitting.with_16_bits(network), path, "Its loss was not measured.")

    def write_within(self, network: flatnet.Network, path: Path, budget: flatnet.Budget) -> None:
        model = fitting.within(network, budget) if self.needs_rows else fitting.with_16_bits(network)
        self._write(model, path, budget.describe(model.forward))

    def _write(self, model: ExactModel, path: Path, loss: str) -> None:
        path.write_bytes(integer_header(model, path.stem, loss).encode("ascii"))


class Int8Format(Int16Format):
    name = "c-int8"
    description = "The same with 8-bit weights wherever your rows allow, in about a third of the flash; lossy"
    needs_rows = True

    def write(self, network: flatnet.Network, path: Path) -> None:
        raise flatnet.UsageError(
            f"c-int8 is fitted to your own rows, so convert needs some in {flatnet.option('inputs')}. "
            f"Or choose {flatnet.option('to', 'c-int16')}, which needs none."
        )


class SourceFormat(CFormat):
    name = "c-source"
    description = "One file of C99 that exports its functions, for any language to link"
    suffixes = (".c",)
    keeps_decision = True

    def recognises(self, head: bytes) -> bool:
        return b"written by flatnet" in head and b"Compile this file as C99" in head

    def write(self, network: flatnet.Network, path: Path) -> None:
        path.write_bytes(source_file(network, path.stem).encode("ascii"))

    def advice(self, network: flatnet.Network) -> str:
        real = "float" if network.dtype == "float32" else "double"
        whole = " The model takes whole numbers, and C will not refuse others as flatnet does."
        return f"It takes and gives {real}.{whole if network.input_rules.integer_types else ''}"


@flatnet.hookimpl
def flatnet_backends() -> list[flatnet.Backend]:
    return [CBackend()]


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [CFormat(), Int16Format(), Int8Format(), SourceFormat()]
