"""Runs kernels on threads that live for one call.

Numba's own thread pools abort when two callers enter at once, or after a fork. Plain threads
do neither, and kernels release the GIL.

`ThreadPoolExecutor` would be shorter, but hands each result to the calling thread: on 1,500 pairs
of small PNG files that took 8% more CPU time, and importing it adds 11 ms to every start.
"""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from cveval.base.options import whole

T = TypeVar("T")
R = TypeVar("R")


def thread_count(threads: int | None) -> int:
    """The value of a `threads=` option: by default, the cores that this process may use."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    return whole("threads", threads, 1)


def map_tasks(task: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`[task(item) for item in items]`, on up to `threads` threads."""
    results: list[R] = []
    stream_tasks(task, items, threads, results.append)
    return results


def stream_tasks(
    task: Callable[[T], R], items: Sequence[T], threads: int, consume: Callable[[R], object]
) -> None:
    """`for item in items: consume(task(item))`, with the tasks on up to `threads` threads.

    `consume` gets the results one at a time and in order, on any of the threads, and few results
    wait for it at once. The error raised is the one that the plain loop would raise. After an
    error or Ctrl-C no further task starts, so keep each task short.
    """
    threads = min(threads, len(items))
    if threads <= 1:
        for item in items:
            consume(task(item))
    else:
        _Stream(task, items, consume, ahead=4 * threads).run(threads)


def even_ranges(count: int, threads: int, smallest: int = 1 << 15) -> list[tuple[int, int]]:
    """Cut `range(count)` into a few (start, stop) pairs a thread, each worth a task."""
    parts = max(1, min(4 * threads, count // smallest))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


class _Stream(Generic[T, R]):
    def __init__(
        self, task: Callable[[T], R], items: Sequence[T], consume: Callable[[R], object], ahead: int
    ) -> None:
        self.task, self.items, self.consume, self.ahead = task, items, consume, ahead
        self.changed = threading.Condition()
        self.started = self.consumed = 0
        self.stop = len(items)
        self.waiting: dict[int, R] = {}
        self.errors: dict[int, Exception] = {}

    def run(self, threads: int) -> None:
        others = [threading.Thread(target=self._work) for _ in range(threads - 1)]
        try:
            for thread in others:
                thread.start()
            self._work()
        finally:
            self._stop_at(0)
            for thread in others:
                if thread.ident is not None:
                    thread.join()
        if self.errors:
            raise self.errors[min(self.errors)]

    def _work(self) -> None:
        while (index := self._claim()) is not None:
            try:
                result = self.task(self.items[index])
                with self.changed:
                    if index != self.consumed:
                        self.waiting[index] = result
                        continue
                # It is this result's turn, so this thread consumes until it meets a gap.
                while True:
                    self.consume(result)
                    with self.changed:
                        self.consumed = index = index + 1
                        self.changed.notify_all()
                        if index not in self.waiting:
                            break
                        result = self.waiting.pop(index)
            except Exception as error:
                self.errors[index] = error
                self._stop_at(index)

    def _claim(self) -> int | None:
        with self.changed:
            while self.consumed + self.ahead <= self.started < self.stop:
                self.changed.wait()
            if self.started >= self.stop:
                return None
            self.started += 1
            return self.started - 1

    def _stop_at(self, index: int) -> None:
        with self.changed:
            self.stop = min(self.stop, index)
            self.changed.notify_all()
