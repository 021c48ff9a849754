"""Measures images on an executor's workers, which send back counts."""

from collections.abc import Callable, Sequence
from functools import partial

from cveval.base.executors import check_executor, for_workers, stream_remote
from cveval.segmentation.labels.counting import MaskPair
from cveval.segmentation.pipeline import MaskCollector, MaskJob, Measured

# A task costs a scheduler about as much as reading one small image does.
_MOST_FILES = 32
_LEAST_TASKS = 64


def collect_remotely(
    collector: MaskCollector,
    pairs: Sequence[MaskPair],
    executor: object,
    progress: Callable[[int, int], object] | None,
) -> None:
    """Send out a few files at a time, by path, or the arrays of one image."""
    check_executor(executor)
    are_files = all(isinstance(pair.gt, str) for pair in pairs)
    size = min(_MOST_FILES, len(pairs) // _LEAST_TASKS + 1) if are_files else 1
    sent = [pair._replace(gt=for_workers(pair.gt), pred=for_workers(pair.pred)) for pair in pairs]
    done = 0

    def add(outcomes: list[Measured]) -> None:
        nonlocal done
        for measured in outcomes:
            collector.add(pairs[done], measured)
            done += 1
            if progress is not None:
                progress(done, len(pairs))

    groups = (sent[start : start + size] for start in range(0, len(sent), size))
    stream_remote(executor, partial(_measure_all, collector.job), groups, add)


def _measure_all(job: MaskJob, pairs: list[MaskPair]) -> list[Measured]:
    return [job.measure(pair) for pair in pairs]
