"""Reads the stored samples of a PNG file, whole or in strips, and verifies its checksums."""

import ctypes
import functools
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import deflate
import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.errors import InputError
from cveval.images.image import Image
from cveval.io.open_file import OpenFile
from cveval.io.text import unreadable
from cveval.kernels.png import ROW_MARGINS, unfilter_rows
from cveval.kernels.png_files import Libdeflate

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_LAST_CHUNK = b"\0\0\0\0IEND\xaeB`\x82"
_GREY, _INDEXED = 0, 3
# For each colour type, its channels and the bit depths that it allows.
_LAYOUTS = {
    _GREY: (1, (1, 2, 4, 8, 16)),
    2: (3, (8, 16)),
    _INDEXED: (1, (1, 2, 4, 8)),
    4: (2, (8, 16)),
    6: (4, (8, 16)),
}
_PLAIN_BYTES = {(1, 8): 1, (1, 16): 2, (3, 8): 3}
# The first row, first column, row step and column step of each pass of an interlaced image.
_PASSES = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
_PIECE_BYTES = 1 << 20
_BEST_COMPRESSION = 1032
_CHUNK_HEAD = struct.Struct(">I4s")
_HEADER = struct.Struct(">IIBBBBB")
# The start of a grey or indexed file of 8 bits that is not interlaced.
_BYTE_HEADER = re.compile(SIGNATURE + rb"\0\0\0\rIHDR(.{8})\x08[\0\3]\0\0\0", re.DOTALL)
_WRONG_AMOUNT = "its pixel data is corrupt, or does not fit the size in its header"


class Png(Image):
    """A PNG file whose header has been read. Its pixels can be read once.

    Samples have shape (height, width), or (height, width, channels) for more than one channel.
    They are as stored, never scaled: bool for 1-bit grey, uint16 for 16 bits, else uint8.
    """

    axes = "YX"

    def __init__(self, file: OpenFile) -> None:
        self.name = path = file.name
        self._pieces = _intact_chunks(file.head) or _chunks(file)
        kind, body = next(self._pieces)
        if kind != b"IHDR" or len(body) != _HEADER.size:
            raise _damaged(self.name, "it does not begin with a header")
        width, height, self._depth, self._type, *methods, self._interlaced = _HEADER.unpack(body)
        self._channels, depths = _LAYOUTS.get(self._type, (0, ()))
        if self._depth not in depths or any(methods) or self._interlaced > 1 or not width * height:
            raise _damaged(self.name, "its header is not valid")
        PIXELS.check(width * height, path)
        self.shape = (height, width)
        self.channels = self._channels if self._channels > 1 else 0
        while kind != b"IDAT":
            kind, body = next(self._pieces)
            if kind == b"IEND":
                raise _damaged(self.name, "it has no pixel data")
            if kind == b"acTL" and int.from_bytes(body[:4], "big") > 1:
                raise InputError(
                    f"{path}: this file has several pages or frames. Save each to a file."
                )
            if kind == b"PLTE" and self._type == _INDEXED:
                self.colour_table = np.frombuffer(body, np.uint8, len(body) // 3 * 3).reshape(-1, 3)
        self._first_piece = body

    @property
    def plain_bytes(self) -> int:
        """The bytes of a pixel for 8 or 16 bits of one channel, or 8 of RGB, in rows. Else 0."""
        return 0 if self._interlaced else _PLAIN_BYTES.get((self._channels, self._depth), 0)

    def read(self) -> Array:
        """All samples."""
        if self._interlaced:
            return self._read_interlaced()
        width = self.shape[1]
        return self._decode(self.filtered_rows(), width, self._working_rows(width))

    def filtered_rows(self) -> Array:
        """The rows of an image that is not interlaced, each led by its filter byte."""
        height, width = self.shape
        return self._inflate(height * (self._row_bytes(width) + 1))

    def strips(self, rows: int) -> Iterator[Array]:
        """The samples, `rows` rows at a time. The last strip comes once all checks have passed."""
        height, width = self.shape
        if self._interlaced:
            yield from super().strips(rows)
            return
        from cveval.images.zlib_stream import Inflater

        stride = self._row_bytes(width) + 1
        IMAGE_BYTES.check((min(rows, height) + 2) * stride, self.name)
        working = self._working_rows(width)
        inflater = Inflater(self._compressed())
        for top in range(0, height, rows):
            data = inflater.take(min(rows, height - top) * stride)
            if data is None or (top + rows >= height and not inflater.ends_here()):
                raise _damaged(self.name, _WRONG_AMOUNT)
            yield self._decode(data, width, working)

    def _read_interlaced(self) -> Array:
        height, width = self.shape
        passes = []
        for top, left, down, across in _PASSES:
            if top < height and left < width:
                rows, columns = len(range(top, height, down)), len(range(left, width, across))
                size = rows * (self._row_bytes(columns) + 1)
                passes.append((np.s_[top::down, left::across], columns, size))
        data = self._inflate(sum(size for *_, size in passes))
        whole = None
        for part, columns, size in passes:
            samples = self._decode(data[:size], columns, self._working_rows(columns))
            if whole is None:
                whole = np.empty(self.shape + samples.shape[2:], samples.dtype)
            whole[part], data = samples, data[size:]
        assert whole is not None
        return whole

    def _inflate(self, size: int) -> Array:
        # Samples of less than a byte take a whole one once unpacked.
        IMAGE_BYTES.check(max(size, self.shape[0] * self.shape[1]), self.name)
        compressed = b"".join(self._compressed())
        try:
            if size <= len(compressed) * _BEST_COMPRESSION:
                data = deflate.zlib_decompress(compressed, size)
                if len(data) == size:
                    return np.frombuffer(data, np.uint8)
        except deflate.DeflateError:
            pass
        raise _damaged(self.name, _WRONG_AMOUNT)

    def _row_bytes(self, width: int) -> int:
        return (width * self._channels * self._depth + 7) // 8

    def _working_rows(self, width: int) -> Array:
        return np.zeros((2, self._row_bytes(width) + ROW_MARGINS), np.uint8)

    def _decode(self, data: Array, width: int, working: Array) -> Array:
        depth, row_bytes = self._depth, self._row_bytes(width)
        if unfilter_rows(data, self._row_bytes(1), working) >= 0:
            raise _damaged(self.name, "a row has an unknown filter")
        height = data.size // (row_bytes + 1)
        samples = data[: height * row_bytes].reshape(height, row_bytes)
        if depth == 16:
            samples = samples.view(">u2").astype(np.uint16)
        elif depth == 1:
            samples = np.unpackbits(samples, axis=1, count=width)
            return samples.view(bool) if self._type == _GREY else samples
        elif depth < 8:
            unpacked = np.empty((height, width), np.uint8)
            for first, shift in enumerate(range(8 - depth, -1, -depth)):
                columns = unpacked[:, first :: 8 // depth]
                columns[:] = samples[:, : columns.shape[1]] >> shift & (1 << depth) - 1
            return unpacked
        return samples if self._channels == 1 else samples.reshape(height, width, self._channels)

    def _compressed(self) -> Iterator[bytes]:
        if self._first_piece:
            yield self._first_piece
        for kind, body in self._pieces:
            if kind == b"IDAT" and body:
                yield body


def shape_if_whole_bytes(data: bytes) -> tuple[int, int] | None:
    """The height and width, if this is all of a file whose pixels are one byte each, in rows."""
    if not (data.endswith(_LAST_CHUNK) and (found := _BYTE_HEADER.match(data))):
        return None
    if data.find(b"acTL", 0, data.find(b"IDAT")) >= 0:
        return None  # It is animated.
    width, height = struct.unpack(">II", found[1])
    return (height, width) if height and width else None


@functools.cache
def libdeflate() -> Libdeflate | None:
    """The functions that a kernel calls, or None where the `deflate` package hides them."""
    try:
        library = ctypes.CDLL(deflate._deflate.__file__)
        functions = [getattr(library, f"libdeflate_{name}") for name in Libdeflate._fields]
    except (OSError, AttributeError):
        return None
    addresses = [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
    return Libdeflate(*addresses) if ctypes.sizeof(ctypes.c_void_p) == 8 else None


def _intact_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]] | None:
    """A quick form of `_chunks` for a whole, sound file. None for any other."""
    if not data.endswith(_LAST_CHUNK):
        return None
    chunks, start, last = [], len(SIGNATURE), len(data) - len(_LAST_CHUNK)
    while start < last:
        size, kind = _CHUNK_HEAD.unpack_from(data, start)
        end = start + 8 + size
        if (
            kind == b"IEND"
            or deflate.crc32(data[start + 4 : end]).to_bytes(4, "big") != data[end : end + 4]
        ):
            return None
        chunks.append((kind, data[start + 8 : end]))
        start = end + 4
    return iter([*chunks, (b"IEND", b"")]) if start == last else None


def _chunks(file: OpenFile) -> Iterator[tuple[bytes, bytes]]:
    """The type and body of each chunk up to the last. A long body comes in pieces."""
    path = file.name
    try:
        with file.stream() as stream:
            stream.seek(len(SIGNATURE))
            kind = b""
            while kind != b"IEND":
                left, kind = _CHUNK_HEAD.unpack(_take(stream, _CHUNK_HEAD.size, path))
                checksum = deflate.crc32(kind)
                while left > _PIECE_BYTES:
                    body = _take(stream, _PIECE_BYTES, path)
                    checksum, left = deflate.crc32(body, checksum), left - _PIECE_BYTES
                    yield kind, body
                body = _take(stream, left, path)
                if deflate.crc32(body, checksum).to_bytes(4, "big") != _take(stream, 4, path):
                    raise _damaged(path, f"the checksum of chunk {kind.decode('latin-1')!a} fails")
                yield kind, body
    except OSError as error:
        raise unreadable(path, error) from None


def _take(stream: BinaryIO, size: int, path: str) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise _damaged(path, "it is cut short")
    return data


def _damaged(path: str, reason: str) -> InputError:
    return InputError(f"{path}: this PNG file is damaged: {reason}. Copy or write it again.")
