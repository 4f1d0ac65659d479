"""The formats ``c``, ``c-int8`` and ``c-source``, each one self-contained file of C99, and the backend ``c``."""

from pathlib import Path

import flatnet
from flatnet_c.backend import CBackend
from flatnet_c.compiling import cannot_run_programs
from flatnet_c.header import ACTIVATIONS, header, int8_header, source_file
from flatnet_c.int8 import with_rounded_weights
from flatnet_c.statements import OPERATIONS

__all__ = ["CBackend", "CFormat", "Int8Format", "SourceFormat", "header", "int8_header", "source_file"]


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

    def unavailable(self) -> str | None:
        return cannot_run_programs()

    def advice(self, network: flatnet.Network) -> str:
        if network.dtype == "float32":
            return ""
        return (
            "It computes in double. "
            f"Most microcontrollers want {flatnet.option('dtype', 'float32')}, and an AVR needs it."
        )


class Int8Format(CFormat):
    name = "c-int8"
    description = "The same with 8-bit weights, in about a quarter of the flash; lossy"
    suffixes = ()
    dtype = "float32"

    def approximation(self, network: flatnet.Network) -> flatnet.Network:
        return with_rounded_weights(network)

    def write(self, network: flatnet.Network, path: Path) -> None:
        path.write_bytes(int8_header(network, path.stem).encode("ascii"))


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
    return [CFormat(), Int8Format(), SourceFormat()]
