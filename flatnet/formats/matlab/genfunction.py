"""The .m file that MATLAB's genFunction writes for a shallow network. It is read as text, and never run."""

import re
from pathlib import Path

from flatnet.interfaces.format import Format, Reading


class GenFunctionFormat(Format):
    name = "genfunction"
    description = "What MATLAB's genFunction writes; it is never run"
    suffixes = (".m",)
    has_outputs = True

    def recognises(self, head: bytes) -> bool:
        return re.match(rb".{0,3}\s*function\b.*neural network simulation function", head, re.DOTALL) is not None

    def read(self, path: Path, output: str | None = None) -> Reading:
        from flatnet.formats.matlab.generated import read_generated

        # MATLAB may write comments in the system's encoding, and nothing else is other than ASCII.
        return read_generated(path.read_bytes().decode("utf-8-sig", errors="replace"), output)
