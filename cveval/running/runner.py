"""Runs any task: over threads or an executor's workers, and with its progress reported."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cveval.base.threads import stream_tasks, thread_count
from cveval.errors import warn
from cveval.io.paths import forget_versions, reading_threads
from cveval.running.task import MeasuredUnit, Paired, Task, UnitInfo

# It is called with the units done and their total, on any of the threads.
Progress: TypeAlias = Callable[[int, int], object] | None

_LARGE_BLOCK_BYTES = 24 << 20
_LARGEST_BATCH = 32
# A job costs a scheduler about as much as reading one small image does, so files go in batches.
_LEAST_REMOTE_JOBS = 64


class Runner(NamedTuple):
    """Where the work is done, and who is told of it. No result depends on either."""

    threads: int
    executor: Any = None
    progress: Progress = None

    @classmethod
    def of(cls, threads: int | None, executor: object, progress: Progress) -> "Runner":
        """Check these three options of a scoring function, before any work is done."""
        if executor is not None:
            from cveval.running.executors import check_executor

            check_executor(executor)
        return cls(thread_count(threads), executor, progress)

    def evaluate(self, task: Task, gt: object, pred: object) -> Any:
        """Score both sides, and issue the result's warnings."""
        return self.score(task, task.pair(gt, pred, self.threads))

    def score(self, task: Task, paired: Paired) -> Any:
        """Score units that are paired already, and issue the result's warnings."""
        task = paired.task or task
        collector = task.collector()
        collector.threads = self.threads
        self.measure(task, paired.units, lambda unit, part: collector.add(UnitInfo.of(unit), part))
        result = collector.result(paired.warnings)
        warn(result.warnings)
        return result

    def measure(
        self, task: Task, units: Sequence[Any], consume: Callable[[Any, Any], object]
    ) -> None:
        """Give each unit and its part to `consume`, in order."""
        done = 0

        def add(parts: Sequence[Any]) -> None:
            nonlocal done
            for part in parts:
                consume(units[done], part)
                done += 1
                if self.progress is not None:
                    self.progress(done, len(units))

        if units and isinstance(units[0], MeasuredUnit):
            add([unit.part for unit in units])
        elif self.executor is None:
            _on_threads(task, units, self.threads, add)
        else:
            _on_workers(task, units, self.executor, add)


def _on_threads(task: Task, units: Sequence[Any], threads: int, add: Callable[..., None]) -> None:
    stop, start = threading.Event(), 0
    readers = reading_threads([units[0].gt, units[0].pred] if units else [], threads)
    # The quicker way is used if it takes the first unit.
    if len(units) > 4 * threads and (first := task.measure_together(units[:1]))[0] is not None:
        add(first)
        start = 1
    elif len(units) > 1:
        # glibc returns freed memory to the system until it has seen one block this large freed.
        # Each image would then fault its pages in afresh, which doubles the time of the first call.
        np.empty(_LARGE_BLOCK_BYTES, np.uint8)
    together, batches = bool(start), []
    while start < len(units):
        # They shrink towards the end, so that the threads finish together.
        size = min(_LARGEST_BATCH, 1 + (len(units) - start) // (4 * threads)) if together else 1
        batches.append(units[start : start + size])
        start += size
    work = partial(_measure, task, together, max(1, threads // max(1, len(units))), stop)
    try:
        stream_tasks(work, batches, readers, add)
    finally:
        stop.set()


def _on_workers(task: Task, units: Sequence[Any], executor: Any, add: Callable[..., None]) -> None:
    from cveval.running.executors import for_workers, stream_remote

    are_files = all(isinstance(unit.gt, str) for unit in units)
    size = min(_LARGEST_BATCH, len(units) // _LEAST_REMOTE_JOBS + 1) if are_files else 1
    sent = [unit._replace(gt=for_workers(unit.gt), pred=for_workers(unit.pred)) for unit in units]
    batches = (sent[start : start + size] for start in range(0, len(sent), size))
    stream_remote(executor, partial(_measure_on_worker, task), batches, add)


def _measure_on_worker(task: Task, units: Sequence[Any]) -> list[Any]:
    # A worker outlives a run, and an archive may have been replaced since the last.
    forget_versions()
    return _measure(task, False, 1, None, units)


def _measure(
    task: Task, together: bool, threads: int, stop: threading.Event | None, units: Sequence[Any]
) -> list[Any]:
    parts = list(task.measure_together(units)) if together else [None] * len(units)
    try:
        for at, unit in enumerate(units):
            if parts[at] is None:
                if stop is not None and stop.is_set():
                    raise InterruptedError
                parts[at] = task.measure(unit, threads, stop)
    except KeyboardInterrupt:
        # The other threads are waited for, and may be far from the end of a huge image.
        if stop is not None:
            stop.set()
        raise
    return parts
