"""Works through pairs of images on several threads."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from cveval.base.threads import stream_tasks

P = TypeVar("P")
R = TypeVar("R")

_LARGE_BLOCK_BYTES = 24 << 20
_LARGEST_BATCH = 32


def stream_pairs(
    work: Callable[..., R],
    pairs: Sequence[P],
    threads: int,
    consume: Callable[[P, R], object],
    progress: Callable[[int, int], object] | None = None,
    at_once: Callable[[Sequence[P]], Sequence[R | None]] | None = None,
) -> None:
    """Give each pair and its `work(pair, threads=, stop=)` to `consume`, in order.

    `at_once` is a quicker way for several pairs, which gives None for those that need `work`. It
    is used if it takes the first pair.
    """
    stop, done = threading.Event(), 0
    threads_a_pair = max(1, threads // max(1, len(pairs)))

    def run(batch: Sequence[P]) -> list[tuple[P, R]]:
        finished = []
        try:
            for pair, outcome in zip(batch, quick(batch) if quick else [None], strict=True):
                if outcome is None:
                    if stop.is_set():
                        raise InterruptedError
                    outcome = work(pair, threads=threads_a_pair, stop=stop)
                finished.append((pair, outcome))
        except KeyboardInterrupt:
            # The other threads are waited for, and may be far from the end of a huge image.
            stop.set()
            raise
        return finished

    def add(finished: list[tuple[P, R]]) -> None:
        nonlocal done
        for pair, outcome in finished:
            consume(pair, outcome)
            done += 1
            if progress is not None:
                progress(done, len(pairs))

    first = at_once(pairs[:1])[0] if at_once and len(pairs) > 4 * threads else None
    quick = None if first is None else at_once
    if first is not None:
        add([(pairs[0], first)])
    else:
        # glibc returns freed memory to the system until it has seen one block this large freed.
        # Each image would then fault its pages in afresh, which doubles the time of the first call.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    batches, start = [], done
    while start < len(pairs):
        # They shrink towards the end, so that the threads finish together.
        size = min(_LARGEST_BATCH, 1 + (len(pairs) - start) // (4 * threads)) if quick else 1
        batches.append(pairs[start : start + size])
        start += size
    try:
        stream_tasks(run, batches, threads, add)
    finally:
        stop.set()
