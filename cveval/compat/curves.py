"""The arrays of `COCOeval.eval`, from a match table or from `evalImgs`."""

from dataclasses import replace
from itertools import chain, compress
from operator import itemgetter
from typing import Any

import numpy as np

from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.base.threads import map_tasks, thread_count
from cveval.compat.params import protocol_of
from cveval.detection.accumulation import accumulate
from cveval.detection.matching import MatchTable, as_words
from cveval.detection.protocols import Protocol

EvalArrays = dict[str, Array]
_FIELDS = ("dtScores", "dtMatches", "dtIgnore", "gtIgnore")


def table_curves(table: MatchTable, classes: int, protocol: Protocol) -> EvalArrays:
    """Precision, recall and scores, in C order and with -1 where there is no ground truth."""
    threads = thread_count(None)
    curves = accumulate(table, classes, protocol, threads, with_scores=True)

    def official(values: Any) -> Array:
        values = values.copy(order="C")
        values[..., curves.gt_counts == 0, :] = -1
        return values

    arrays = map_tasks(official, [curves.precision, curves.scores, curves.recall], threads)
    return dict(zip(("precision", "scores", "recall"), arrays, strict=True))


@collector_paused()
def entry_curves(entries: Any, params: Any, evaluated: Any) -> EvalArrays:
    """The same from `evalImgs`, which were made under the parameters `evaluated`.

    As in pycocotools, an entry is found by its position in `params`, not in `evaluated`.
    """

    def known(asked: Any, made: Any) -> list[int]:
        made = set(made)
        return [position for position, value in enumerate(asked) if value in made]

    classes = known(params.catIds, evaluated.catIds if evaluated.useCats else [-1])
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
        table = _table(cells, len(classes), len(params.iouThrs))
        found = table_curves(table, len(classes), protocol)
        for name, values in found.items():
            chosen = values[..., 0, [rising.index(cap) for cap in caps]]
            curves[name][..., : len(classes), slot, : len(caps)] = chosen
    restore_order(curves, np.asarray(params.recThrs, np.float64))
    return curves


def _table(cells: list[Any], classes: int, thresholds: int) -> MatchTable:
    """The entries of one area range, by image and class, as a match table."""
    is_filled = [entry is not None for entry in cells]
    entries = compress(cells, is_filled)
    labels = (np.flatnonzero(is_filled) % max(classes, 1)).astype(np.int32)

    def joined(parts: list[Any]) -> Array:
        return np.concatenate([np.zeros((thresholds, 0), bool), *parts], axis=1)

    # There are more entries than the caches hold, so each is visited once.
    fields = list(chain.from_iterable(map(itemgetter(*_FIELDS), entries)))
    scores, matches, ignored, flags = (fields[at :: len(_FIELDS)] for at in range(len(_FIELDS)))
    pred_counts, gt_counts = (np.fromiter(map(len, each), np.intp) for each in (scores, flags))
    score = np.fromiter(chain.from_iterable(scores), np.float64)
    score[np.isnan(score)] = np.copysign(np.nan, -1)  # NumPy ranks NaN last.
    flags = [flags[index] for index in np.flatnonzero(gt_counts).tolist()]
    rows = np.arange(len(score), dtype=np.int32)
    words = -(-thresholds // 64)
    gt_ignored = -(np.concatenate([np.zeros(0), *flags]) != 0).astype(np.int64)
    return MatchTable(
        rows=rows,
        image=rows,
        label=labels.repeat(pred_counts),
        score=score,
        rank=(rows - (np.cumsum(pred_counts) - pred_counts).repeat(pred_counts)).astype(np.int32),
        hit=as_words(joined(matches) != 0),
        ignored=as_words(joined(ignored) != 0),
        gt_rows=rows[:0],
        gt_image=rows[:0],
        gt_label=labels.repeat(gt_counts),
        gt_ignored=np.tile(gt_ignored, (words, 1)),
    )


def restore_order(curves: EvalArrays, points: Array) -> None:
    """Undo the sorting of recall points. pycocotools stops at the first that is not reached."""
    if (points[1:] >= points[:-1]).all():
        return
    ranks = np.argsort(np.argsort(points, kind="stable"))
    recall = curves["recall"][:, None]
    stopped = (np.maximum.accumulate(points)[:, None, None, None] > recall) & (recall >= 0)
    for name in ("precision", "scores"):
        curves[name] = np.where(stopped, 0, curves[name][:, ranks])
