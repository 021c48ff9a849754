"""Matches detections on an executor's workers, which send back match tables."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.slicing import ByImage
from cveval.arrays.grouping import batches
from cveval.base.aliases import Array
from cveval.detection.batches.reading import read_sides
from cveval.detection.matching import MatchTable, match_detections
from cveval.detection.merging import join_tables
from cveval.detection.options import DetectionOptions
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import Protocol
from cveval.formats.coco.reader import read_coco_pred
from cveval.formats.read import read_gt
from cveval.running.executors import for_workers, stream_remote
from cveval.running.runner import Runner

_LEAST_TASKS = 16
# The objects of a task, at most. More would be more than Dask likes to send in one message.
_TASK_ROWS = 1 << 15


def _gathered(runner: Runner, work: Any, items: Iterable[Any], ends: Sequence[int]) -> list[Any]:
    """Do the work for each item on the workers. `ends` has the progress once each is done."""
    outcomes: list[Any] = []

    def add(outcome: object) -> None:
        if runner.progress is not None:
            runner.progress(ends[len(outcomes)], ends[-1])
        outcomes.append(outcome)

    stream_remote(runner.executor, work, items, add)
    return outcomes


def match_by_images(inputs: Inputs, runner: Runner) -> MatchTable:
    """Send each worker a range of images. Workers need not see any file."""
    # File names and other entries would be most of each message.
    images = replace(inputs.gt.images, names=None, entries=None)
    classes = replace(inputs.gt.classes, names=None, entries=None)
    gt, pred = (
        ByImage(replace(side, images=images, classes=classes)) for side in (inputs.gt, inputs.pred)
    )
    costs = gt.counts + pred.counts + 1
    budget = min(_TASK_ROWS, int(costs.sum()) // _LEAST_TASKS + 1)
    bounds = batches(costs, budget)
    ranges = [np.arange(*ends) for ends in bounds]
    shards = ((gt.take(some), pred.take(some), inputs.protocol) for some in ranges)
    tables = _gathered(runner, _match_shard, shards, [stop for _, stop in bounds])
    tables = [
        replace(table, rows=pred.rows(some)[table.rows], gt_rows=gt.rows(some)[table.gt_rows])
        for table, some in zip(tables, ranges, strict=True)
    ]
    return join_tables(tables, ranges, len(tables[0].hit), runner.threads)


def _match_shard(shard: tuple[Annotations, Annotations, Protocol]) -> MatchTable:
    return match_detections(*shard)


class _FileTask(NamedTuple):
    options: DetectionOptions
    # A path or a dataset.
    gt: Any
    files: list[str]
    # The positions of the images to match, or None for all that the files have results for.
    images: Array | None = None


class _FileOutcome(NamedTuple):
    # It has only the images in `images`, in that order.
    table: MatchTable
    images: Array
    # The number of results in the files.
    rows: int
    warnings: list[str]


def match_by_files(
    options: DetectionOptions, gt: Any, files: Sequence[Any], runner: Runner
) -> tuple[Inputs, MatchTable]:
    """Let each worker read and match one file of results. The `Inputs` hold no predictions."""
    inputs = options.prepare(
        read_gt(gt, options.reading), read_coco_pred([], options.reading.column)
    )
    paths = ("images", "image_labels", "hierarchy")
    moved: dict[str, Any] = {key: for_workers(getattr(options.reading, key)) for key in paths}
    reading = replace(options.reading, threads=1, **moved)
    task = _FileTask(
        replace(options, reading=reading), for_workers(gt), list(map(for_workers, files))
    )
    tasks = [task._replace(files=[file]) for file in task.files]
    outcomes = _gathered(runner, _match_files, tasks, range(1, len(tasks) + 1))

    holders = np.zeros(len(inputs.gt.images), np.int64)
    for outcome in outcomes:
        holders[outcome.images] += 1
    # VOC's ties go by a result's place among all results, so rows are numbered through the files.
    starts = np.cumsum([0, *(outcome.rows for outcome in outcomes)]).tolist()
    tables = [replace(o.table, rows=o.table.rows + starts[at]) for at, o in enumerate(outcomes)]
    places = [np.where(holders[outcome.images] == 1, outcome.images, -1) for outcome in outcomes]
    warnings = [text for outcome in outcomes for text in outcome.warnings]

    if (holders > 1).any():
        # An image's results must be matched together, so the files that share one are read again.
        sharing = [at for at, place in enumerate(places) if (place < 0).any()]
        shared = task._replace(files=[task.files[at] for at in sharing])
        again: list[_FileOutcome] = []
        images = np.flatnonzero(holders > 1)
        stream_remote(runner.executor, _match_files, [shared._replace(images=images)], again.append)
        rows = np.concatenate([np.arange(starts[at], starts[at + 1]) for at in sharing])
        tables.append(replace(again[0].table, rows=rows[again[0].table.rows]))
        places.append(images)
        warnings += again[0].warnings
    without_results = np.flatnonzero(holders == 0)
    tables.append(_match_images(inputs, without_results))
    places.append(without_results)
    table = join_tables(tables, places, len(tables[0].hit), runner.threads)
    pred = replace(inputs.pred, source=f"{files[0]} and {len(files) - 1} more")
    warnings = list(dict.fromkeys(_as_given(warnings, [gt, *files], inputs.warnings)))
    return replace(inputs, pred=pred, warnings=warnings), table


def _match_files(task: _FileTask) -> _FileOutcome:
    inputs = task.options.prepare(*read_sides(task.gt, task.files, task.options))
    pred = inputs.pred
    images = np.unique(pred.image[pred.image >= 0]) if task.images is None else task.images
    return _FileOutcome(_match_images(inputs, images), images, len(pred), inputs.warnings)


def _match_images(inputs: Inputs, images: Array) -> MatchTable:
    """The table of some images, which are numbered from 0 in it. Rows keep their numbers."""
    positions = np.full(len(inputs.gt.images), -1, np.int32)
    positions[images] = np.arange(len(images))
    catalog = inputs.gt.images.take(images)
    gt, pred = (side.with_images(catalog, positions) for side in (inputs.gt, inputs.pred))
    return match_detections(gt, pred, inputs.protocol)


def _as_given(warnings: list[str], sources: list[Any], own: list[str]) -> Iterator[str]:
    """Our own warnings, then the workers' with paths as the caller wrote them."""
    yield from own
    paths = [(path, str(one)) for one in sources if isinstance(path := for_workers(one), str)]
    for text in dict.fromkeys(warnings):
        for path, given in paths:
            text = text.replace(path, given)
        yield text
