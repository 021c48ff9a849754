"""The arrays of `COCOeval.eval`, from a match table or from `evalImgs`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import map_tasks, thread_count
from cveval.compat.shared.params import categories_of, protocol_of
from cveval.detection.accumulation import accumulate
from cveval.detection.matching import MatchTable
from cveval.detection.protocols import Protocol

EvalArrays = dict[str, Array]


def table_curves(table: MatchTable, classes: int, protocol: Protocol) -> EvalArrays:
    """Precision, recall and scores, in C order and with -1 where there is no ground truth."""
    threads = thread_count(None)
    curves = accumulate(table, classes, protocol, threads, with_scores=True)
    absent = np.flatnonzero((curves.gt_counts == 0).repeat(len(protocol.max_dets)))

    def official(values: Any) -> Array:
        # One threshold at a time fits the cache. NumPy would copy in runs as short as the caps.
        by_curve, (thresholds, points) = values.transpose(2, 4, 3, 0, 1), values.shape[:2]
        numbers = np.arange(math.prod(by_curve.shape[:3])).reshape(by_curve.shape[:3])
        index = np.arange(points)[:, None] + numbers.swapaxes(1, 2).ravel() * thresholds * points
        flat, out = by_curve.reshape(-1), np.empty((thresholds, *index.shape))
        for threshold, part in enumerate(out):
            flat[threshold * points :].take(index, out=part, mode="clip")
            part[:, absent] = -1
        return out.reshape(values.shape)

    arrays = map_tasks(official, [curves.precision, curves.scores, curves.recall[:, None]], threads)
    return {"precision": arrays[0], "scores": arrays[1], "recall": arrays[2][:, 0].copy()}


@collector_paused()
def entry_curves(entries: Any, params: Any, evaluated: Any) -> EvalArrays:
    """Compute those arrays from `evalImgs`, which were made under the parameters `evaluated`.

    As in pycocotools, an entry is found by its position in `params`, not in `evaluated`.
    """
    from cveval.compat.shared.entry_table import entry_table

    def known(asked: Any, made: Any) -> list[int]:
        made = set(made)
        return [position for position, value in enumerate(asked) if value in made]

    classes = known(params.catIds, categories_of(evaluated))
    areas = known(map(tuple, params.areaRng), map(tuple, evaluated.areaRng))
    images = known(params.imgIds, evaluated.imgIds)
    caps = [params.maxDets[position] for position in known(params.maxDets, evaluated.maxDets)]
    shape = (len(params.catIds), len(params.areaRng), len(params.maxDets))
    curves = {
        "precision": np.full((len(params.iouThrs), len(params.recThrs), *shape), -1.0),
        "recall": np.full((len(params.iouThrs), *shape), -1.0),
    }
    curves["scores"] = curves["precision"].copy()
    rising = sorted(set(caps))
    protocol = replace(protocol_of(params), area_ranges=(("", 0, 0),), max_dets=tuple(rising))
    for slot, area in enumerate(areas if caps else ()):
        starts = [
            (label * len(evaluated.areaRng) + area) * len(evaluated.imgIds) for label in classes
        ]
        # Image by image, which is how they were made, and so how they lie in memory.
        cells = [entries[start + image] for image in images for start in starts]
        table = entry_table(cells, len(classes), len(params.iouThrs))
        found = table_curves(table, len(classes), protocol)
        for name, values in found.items():
            chosen = values[..., 0, [rising.index(cap) for cap in caps]]
            curves[name][..., : len(classes), slot, : len(caps)] = chosen
    _restore_order(curves, np.asarray(params.recThrs, np.float64))
    return curves


def _restore_order(curves: EvalArrays, points: Array) -> None:
    """Undo the sorting of recall points. pycocotools stops at the first that is not reached."""
    if (points[1:] >= points[:-1]).all():
        return
    ranks = np.argsort(np.argsort(points, kind="stable"))
    recall = curves["recall"][:, None]
    stopped = (np.maximum.accumulate(points)[:, None, None, None] > recall) & (recall >= 0)
    for name in ("precision", "scores"):
        curves[name] = np.where(stopped, 0, curves[name][:, ranks])


def curves_at(table: MatchTable, classes: int, protocol: Protocol, points: Any) -> EvalArrays:
    """The arrays of `eval`, at the caller's recall points in the caller's order."""
    points = np.asarray(points, np.float64)
    curves = table_curves(table, classes, replace(protocol, recall_points=tuple(np.sort(points))))
    _restore_order(curves, points)
    return curves
