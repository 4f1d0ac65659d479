"""The format ``c``, one self-contained C99 header, and the backend ``c``, which compiles and runs that header."""

from pathlib import Path

import flatnet
from flatnet_c.backend import CBackend
from flatnet_c.header import ACTIVATIONS, OPERATIONS, header

__all__ = ["CBackend", "CFormat", "header"]


class CFormat(flatnet.Format):
    name = "c"
    description = "A C99 header with no dependencies"
    suffixes = (".h",)
    activations = ACTIVATIONS
    operations = OPERATIONS
    keeps_names = True

    def write(self, network: flatnet.Network, path: Path) -> None:
        path.write_bytes(header(network, path.stem).encode("ascii"))


@flatnet.hookimpl
def flatnet_backends() -> list[flatnet.Backend]:
    return [CBackend()]


@flatnet.hookimpl
def flatnet_formats() -> list[flatnet.Format]:
    return [CFormat()]
