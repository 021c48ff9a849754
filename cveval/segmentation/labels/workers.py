"""Works through pairs of images on several threads."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cveval.base.threads import stream_tasks

P = TypeVar("P")
R = TypeVar("R")

_LARGE_BLOCK_BYTES = 24 << 20


def stream_pairs(
    work: Callable[..., R],
    pairs: Sequence[P],
    threads: int,
    consume: Callable[[P, R], object],
    progress: Callable[[int, int], object] | None = None,
) -> None:
    """Give each pair and its `work(pair, threads=, stop=)` to `consume`, in order."""
    stop, done = threading.Event(), 0
    threads_a_pair = max(1, threads // max(1, len(pairs)))
    # glibc returns freed memory to the system until it has seen one block this large freed. Each
    # image would then fault its pages in afresh, which doubles the time of the first call.
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)

    def run(pair: P) -> tuple[P, R]:
        try:
            return pair, work(pair, threads=threads_a_pair, stop=stop)
        except KeyboardInterrupt:
            # The other threads are waited for, and may be far from the end of a huge image.
            stop.set()
            raise

    def add(finished: tuple[P, R]) -> None:
        nonlocal done
        consume(*finished)
        done += 1
        if progress is not None:
            progress(done, len(pairs))

    try:
        stream_tasks(run, pairs, threads, add)
    finally:
        stop.set()
