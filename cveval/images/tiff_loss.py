"""Whether the compressed stream of a TIFF's tile or strip has lost data, by what it states."""

import re
import struct
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from cveval.images.jpeg_2000 import is_whole
from cveval.io.open_file import HEAD_BYTES, OpenFile

if TYPE_CHECKING:
    from tifffile import TiffPage

_LOSSLESS_FRAME, _START_OF_SCAN = 0xC3, 0xDA
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def is_lossy(page: "TiffPage", file: OpenFile) -> bool:
    """By its longest tile or strip: a writer codes all alike, but a bit rate cuts only some."""
    if (loses := _CODECS.get(page.keyframe.compression)) is None:
        return False
    length, offset = max(zip(page.databytecounts, page.dataoffsets, strict=True), default=(0, 0))
    return length > 0 and loses(file.read(offset, length))


def _jpeg(stream: bytes) -> bool:
    segments, start = {}, 2
    while stream[start : start + 1] == b"\xff" and _START_OF_SCAN not in segments:
        end = start + 2 + int.from_bytes(stream[start + 2 : start + 4], "big")
        segments[stream[start + 1]], start = stream[start + 4 : end], end
    # The last four bits of a lossless scan's header say how many bits of a sample it drops.
    return _LOSSLESS_FRAME not in segments or bool(segments[_START_OF_SCAN][-1] & 15)


def _webp(stream: bytes) -> bool:
    start = 12
    while (kind := stream[start : start + 4]) not in (b"VP8 ", b"VP8L", b""):
        start += 8 + (int.from_bytes(stream[start + 4 : start + 8], "little") + 1) // 2 * 2
    return kind != b"VP8L"


def _jpeg_xl(stream: bytes) -> bool:
    """Lossy streams are in the XYB colour space. The fields are those of ISO 18181-1."""
    boxed = re.search(rb"(?s)jxlc|jxlp....", stream) if stream[:2] != b"\xff\x0a" else None
    start = 2 + (boxed.end() if boxed else 0)
    bits = int.from_bytes(stream[start : start + 64], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def skip_size(is_small: int) -> None:
        take(5 if is_small else (9, 13, 18, 30)[take(2)])

    skip_size(is_small := take(1))
    if not take(3):
        skip_size(is_small)
    if take(1) or take(1):  # All is default, and so XYB; or there are fields that no TIFF needs.
        return True
    is_float = take(1)
    take(6 * (take(2) == 3) + 4 * is_float)
    take(1)
    extra_channels = take(2)
    if extra_channels > 1 or (extra_channels and not take(1)):
        return True
    return bool(take(1))


def _lerc(stream: bytes) -> bool:
    """An error of up to 0.5 keeps every whole number."""
    if stream.startswith(_ZSTD_MAGIC):
        import imagecodecs

        stream = bytes(imagecodecs.zstd_decode(stream))
    elif not stream.startswith(b"Lerc2 "):
        stream = zlib.decompressobj().decompress(stream, HEAD_BYTES)
    version = stream[6]
    start = 34 + 4 * (version >= 3) + 4 * (version >= 4) + 8 * (version >= 6)
    return not struct.unpack_from("<d", stream, start)[0] <= 0.5


# The codes of the Compression tag that can lose data. Of JPEG XR and Jetraw it is assumed.
_CODECS: dict[int, Callable[[bytes], bool]] = {
    **dict.fromkeys((6, 7, 33007, 34892), _jpeg),
    **dict.fromkeys((33003, 33004, 33005, 34712), lambda stream: not is_whole(stream)),
    **dict.fromkeys((34927, 50001), _webp),
    **dict.fromkeys((50002, 52546), _jpeg_xl),
    34887: _lerc,
    **dict.fromkeys((22610, 34934, 48124), lambda stream: True),
}
