"""A batch whose name ends in .gz, as pandas writes one."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from flatnet.base import limits
from flatnet.base.files import reading


@contextmanager
def reading_table(path: Path) -> Iterator[IO[bytes]]:
    with reading(path) as file:
        yield io.BufferedReader(_Unpacked(file, path)) if path.suffix.lower() == ".gz" else file


class _Unpacked(io.RawIOBase):
    """A stream that is held to the limit on unpacking, and whose damage is a failure to read like any other."""

    def __init__(self, packed: IO[bytes], path: Path) -> None:
        import gzip

        self._file, self._name = gzip.GzipFile(fileobj=packed), str(path)
        self._limit = limits.unpacked_bytes(path.stat().st_size)

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell()

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._file.readinto(buffer)
        except (EOFError, zlib.error) as error:
            raise OSError(f"it is a damaged gzip file, or is cut short ({error})") from None
        self._limit.check(self.tell(), self._name)
        return count
