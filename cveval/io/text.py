"""Text files as people save them."""

import io
import json
import os
import zlib
from collections.abc import Iterable, Iterator

from cveval.base import limits
from cveval.base.aliases import PathLike
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.io.paths import read_start, reading_threads
from cveval.io.paths import unreadable as unreadable

GZIP_MAGIC = b"\x1f\x8b"
# A small file may expand by any factor, up to this size.
_ALWAYS_ALLOWED = 1 << 26


def read_bytes(path: PathLike) -> bytes:
    """The content of a file, or an `InputError` that names it."""
    return read_start(path, None)


def read_each(paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Each path with the content of its file. Remote files are read several at a time."""
    paths = list(paths)
    threads = reading_threads(paths[:1], 1)
    step = 1 if threads == 1 else 32 * threads
    for start in range(0, len(paths), step):
        batch = paths[start : start + step]
        yield from zip(batch, map_tasks(read_bytes, batch, threads), strict=True)


def unpacked(data: bytes, name: str) -> bytes | bytearray:
    """The content of a gzip file, within the limits. Other bytes are returned as they are."""
    if not data.startswith(GZIP_MAGIC):
        return data
    import gzip

    content, stream = bytearray(), io.BytesIO(data)
    try:
        with gzip.GzipFile(fileobj=stream) as archive:
            while piece := archive.read(1 << 22):
                content += piece
                limits.DECOMPRESSED_BYTES.check(len(content), name)
                if len(content) > _ALWAYS_ALLOWED:
                    limits.EXPANSION.check(len(content) // stream.tell(), name)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name}: damaged gzip data ({error}). Write the file again.") from None
    return content


def decode(data: bytes | bytearray, name: str) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with or without a mark, and else Windows-1252."""
    # Not a statistical detector: charset_normalizer misread 6% of short class lists in UTF-8.
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" not in data:
            return data.decode("cp1252", errors="replace")  # Excel's plain "CSV".
        raise InputError(
            f"{name}, byte {error.start}: this is not text, or its encoding is damaged. "
            "Save the file as UTF-8."
        ) from None


def read_text(path: PathLike) -> str:
    """The text of a file, perhaps gzipped, with every kind of line end as a line feed."""
    name = os.fspath(path)
    text = decode(unpacked(read_bytes(name), name), name)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: PathLike) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its line number."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [(number, line) for number, line in enumerate(lines, 1) if line]
