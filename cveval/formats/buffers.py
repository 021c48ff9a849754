"""Many files as a few padded buffers, so that a kernel is called once for each buffer."""

import os
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.io.paths import is_local
from cveval.io.text import read_each, unreadable
from cveval.kernels.decimals import PADDING
from cveval.kernels.text_rows import Words

T = TypeVar("T")

_BATCH_BYTES = 1 << 20
_FIRST_READ = 1 << 16


def read_batches(
    paths: list[str], parse: Callable[[list[str], list[bytes]], T], threads: int
) -> list[T]:
    """What `parse` makes of each batch of paths and contents. There is at least one batch."""
    # One thread reads: with small files, several would spend their time passing the GIL around.
    is_plain = all(map(is_local, paths))
    contents = list(map(_read, paths)) if is_plain else [data for _, data in read_each(paths)]
    batches, start, size = [], 0, 0
    for stop, content in enumerate(contents[:-1], 1):
        size += len(content)
        if size >= _BATCH_BYTES:
            batches.append(slice(start, stop))
            start, size = stop, 0
    batches.append(slice(start, None))
    return map_tasks(lambda batch: parse(paths[batch], contents[batch]), batches, threads)


def join_files(contents: list[bytes]) -> tuple[Array, Array]:
    """The files with a line feed after each and zeros after all, and where each ends."""
    text = np.frombuffer(b"\n".join([*contents, bytes(PADDING)]), np.uint8)
    return text, np.cumsum([len(content) + 1 for content in contents], dtype=np.int64)


def new_words(room: int) -> Words:
    slots = np.zeros(2 << room.bit_length(), np.int32)
    return Words(slots, np.empty((room, 2), np.int64), np.zeros(1, np.int64))


def word_texts(text: Array, words: Words) -> list[str]:
    """Gathers the words with a zero after each, since one split beats thousands of slices."""
    starts, stops = words.spans[: words.used[0]].T
    lengths = stops - starts + 1
    ends = np.cumsum(lengths)
    gathered = text[(stops + 1 - ends).repeat(lengths) + np.arange(lengths.sum())]
    gathered[ends - 1] = 0
    return gathered.tobytes().decode().split("\0")[:-1]


def _read(path: str) -> bytes:
    """Like `read_bytes`, in half the system calls for a small file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            pieces = [os.read(descriptor, _FIRST_READ)]
            while pieces[-1]:
                full = len(pieces[-1]) >= _FIRST_READ
                pieces.append(os.read(descriptor, 1 << 22 if full else _FIRST_READ))
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(path, error) from None
    return pieces[0] if len(pieces) == 2 else b"".join(pieces)
