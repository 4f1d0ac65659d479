"""Tell a pickle by its first bytes, and undo the compression that joblib may have put around it."""

import re
from collections.abc import Callable

from flatnet.base.errors import ModelError, UnsupportedError, describe
from flatnet.base.limits import Limit

# Protocols 2 to 5 start with their number. Protocols 0 and 1 start with a class, a list or a dict.
_PICKLE = re.compile(rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c\]}(]|c[\w.]+\n[\w.]+\n[pq]|\([ld]p0\n|[\]}]q\0[(XGKc\]}]")
_ZLIB = rb"\x78[\x01\x5e\x9c\xda]"


def _zlib_or_gzip(data: bytes, most: int) -> bytes:
    import zlib

    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # It takes either header.
    return unpacker.decompress(data, most)


def _bz2(data: bytes, most: int) -> bytes:
    import bz2

    return bz2.BZ2Decompressor().decompress(data, most)


def _xz_or_lzma(data: bytes, most: int) -> bytes:
    import lzma

    return lzma.LZMADecompressor(memlimit=2**28).decompress(data, most)


def _lz4(data: bytes, most: int) -> bytes:
    import pyarrow as pa

    stream, unpacked = pa.CompressedInputStream(pa.BufferReader(data), "lz4"), bytearray()
    while len(unpacked) < most and (piece := stream.read(2**20)):
        unpacked += piece
    return bytes(unpacked)


_METHODS: dict[bytes, Callable[[bytes, int], bytes]] = {
    _ZLIB + rb"|\x1f\x8b\x08": _zlib_or_gzip,
    rb"BZh[1-9]1AY": _bz2,
    rb"\xfd7zXZ|\x5d\0\0..\xff{8}": _xz_or_lzma,
    rb"\x04\x22\x4d\x18": _lz4,
}


def _method(head: bytes) -> Callable[[bytes, int], bytes] | None:
    return next((method for start, method in _METHODS.items() if re.match(start, head, re.DOTALL)), None)


def may_be_pickle(head: bytes) -> bool:
    if re.match(_ZLIB, head):  # Text and raw numbers can start with these two bytes as well.
        import zlib

        try:
            head = _zlib_or_gzip(head, 100)
        except zlib.error:
            return False
    return bool(_PICKLE.match(head) or _method(head))


def decompressed(data: bytes, limit: Limit) -> bytes:
    if (method := _method(data)) is None:
        return data
    try:
        unpacked = method(data, limit.most + 1)
    except MemoryError:
        raise
    except Exception as error:  # Each library has an error of its own.
        raise ModelError(f"It is compressed, but is damaged or cut short. {describe(error)}") from None
    limit.check(len(unpacked), "The file")
    if unpacked and not _PICKLE.match(unpacked):
        raise UnsupportedError("It is compressed or an archive, and holds no pickle. Unpack it first.")
    return unpacked
