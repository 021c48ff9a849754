"""The mAP, the five errors and the NDS of nuScenes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.detection3d.frames import Frames, Ranking
from cveval.detection3d.nuscenes import rules
from cveval.detection3d.nuscenes.matching import match
from cveval.detection3d.nuscenes.reader import read_frames
from cveval.detection3d.nuscenes.rules import AT_2_M, CLASSES, DISTANCES, ERRORS
from cveval.detection3d.protocols import Options, Protocol, Review, Scores

_LEVELS = np.linspace(0, 1, 101)
_FIRST_LEVEL = round(100 * rules.LEAST_RECALL) + 1


def _scorer(options: Options, frames: Frames) -> Callable[[Array], Scores]:
    ranking, gt, pred = Ranking(frames, len(CLASSES)), frames.gt, frames.pred.columns
    scores, bits = pred["score"][ranking.order], pred["hits"][ranking.order]
    found = (gt.offsets[:-1].repeat(np.diff(frames.pred.offsets)) + pred["match"])[ranking.order]

    def score(chosen: Array) -> Scores:
        truths = np.bincount(
            gt.columns["label"][rows_of(gt.offsets, chosen)], minlength=len(CLASSES)
        )
        precision, confidence = np.zeros((2, len(CLASSES), len(DISTANCES), len(_LEVELS)))
        curves = np.ones((len(CLASSES), len(ERRORS), len(_LEVELS)))
        errors = np.ones((len(CLASSES), len(ERRORS)))
        for label, rows in enumerate(ranking.of(chosen)):
            own = bits[rows]
            matched = np.flatnonzero(own > 0)
            for level in range(len(DISTANCES)):
                hits = matched[own[matched] & (1 << level) > 0]
                if not len(hits):
                    continue
                points, count = _points(hits, len(rows), truths[label])
                recall = count / truths[label]
                precision[label, level] = np.interp(_LEVELS, recall, count / (points + 1), right=0)
                confidence[label, level] = np.interp(_LEVELS, recall, scores[rows[points]], right=0)
                if level == AT_2_M:
                    at, values = (
                        confidence[label, level],
                        gt.columns["errors"].take(found[rows[hits]], 0),
                    )
                    curves[label] = _error_curves(values, scores[rows[hits]], at)
                    if (last := np.flatnonzero(at).max(initial=0)) >= _FIRST_LEVEL:
                        errors[label] = curves[label, :, _FIRST_LEVEL : last + 1].mean(1)
            errors[label, rules.ERROR_COUNTS.get(CLASSES[label], len(ERRORS)) :] = np.nan
        above = np.maximum(precision[..., _FIRST_LEVEL:] - rules.LEAST_PRECISION, 0)
        # Rounding can take a perfect detector's sum just past 1.
        aps = np.minimum(above.mean(2) / (1 - rules.LEAST_PRECISION), 1)
        mean_ap, means = float(aps.mean(1).mean()), np.nanmean(errors, 0)
        total = rules.AP_WEIGHT * mean_ap + np.maximum(1 - means, 0).sum()
        summary = {"NDS": float(total / (rules.AP_WEIGHT + len(ERRORS))), "mAP": mean_ap}
        summary |= {f"m{key}": mean for key, mean in zip(ERRORS, means.tolist(), strict=True)}
        columns = {"AP": aps.mean(1), **dict(zip(ERRORS, errors.T, strict=True))}
        arrays = {
            "aps": aps,
            "truths": truths,
            "confidence": confidence[:, AT_2_M],
            "errors": curves,
        }
        return Scores(summary, columns, precision[:, AT_2_M], arrays)

    return score


def _points(hits: Array, predictions: int, truths: int) -> tuple[Array, Array]:
    """The ranks that interpolation reads, and the number of hits up to each.

    The devkit interpolates over all predictions, where recall repeats. `numpy.interp` then joins
    the last point at or under a level to the next one, which is a hit.
    """
    reached = (np.arange(1, len(hits) + 1) / truths).searchsorted(_LEVELS, "right")
    following = hits[reached[reached < len(hits)]]
    points = np.unique(np.r_[0, np.maximum(following - 1, 0), following, predictions - 1])
    return points, hits.searchsorted(points, "right")


def _error_curves(values: Array, scores: Array, confidence: Array) -> list[Array]:
    """The running mean of each error over the hits, read at the score of each level of recall."""
    curves, rising = [], scores[::-1].copy()
    for column in values.T:
        is_known = ~np.isnan(column)
        means = np.where(is_known, column, 0).cumsum() / np.maximum(is_known.cumsum(), 1)
        curve = np.interp(confidence[::-1], rising, means[::-1])[::-1]
        curves.append(curve if is_known.any() else np.ones(len(_LEVELS)))
    return curves


def _review(options: Options, frames: Frames, scores: Scores) -> Review:
    absent = [
        name for name, count in zip(CLASSES, scores.arrays["truths"], strict=True) if not count
    ]
    note = (
        f"These samples have no object of {', '.join(absent)}. As in the devkit, such a class "
        "counts with an AP of 0 and errors of 1, which lowers mAP and NDS."
    )
    warnings = []
    if frames.gt.offsets[-1] and not frames.pred.offsets[-1]:
        warnings.append(
            "No prediction is within range of the vehicle. Boxes must be in the global frame, and "
            "not in that of the vehicle or the lidar."
        )
    return Review({}, warnings, [note] if absent else [])


def _details(options: Options, frames: Frames, scores: Scores) -> dict[str, Any]:
    """The content of the devkit's metrics_summary.json."""
    summary, columns = scores.summary, {k: column.tolist() for k, column in scores.columns.items()}
    errors = {name: summary[f"m{key}"] for key, name in ERRORS.items()}
    aps = zip(CLASSES, scores.arrays["aps"].tolist(), strict=True)
    official = {
        "label_aps": {name: dict(zip(map(str, DISTANCES), row, strict=True)) for name, row in aps},
        "mean_dist_aps": dict(zip(CLASSES, columns["AP"], strict=True)),
        "mean_ap": summary["mAP"],
        "label_tp_errors": {
            name: {error: columns[key][label] for key, error in ERRORS.items()}
            for label, name in enumerate(CLASSES)
        },
        "tp_errors": errors,
        "tp_scores": {name: max(0.0, 1 - error) for name, error in errors.items()},
        "nd_score": summary["NDS"],
        "cfg": {
            "class_range": dict(rules.RANGES),
            "dist_fcn": "center_distance",
            "dist_ths": list(DISTANCES),
            "dist_th_tp": DISTANCES[AT_2_M],
            "min_recall": rules.LEAST_RECALL,
            "min_precision": rules.LEAST_PRECISION,
            "max_boxes_per_sample": rules.MOST_BOXES,
            "mean_ap_weight": rules.AP_WEIGHT,
        },
        "meta": dict(frames.meta),
    }
    return {"metrics_summary": official}


NUSCENES = Protocol(
    title="nuScenes",
    unit="sample",
    matched_by="a distance under 2 m",
    options=frozenset({"split_name"}),
    classes=lambda options: CLASSES,
    read=read_frames,
    match=match,
    scorer=_scorer,
    review=_review,
    details=_details,
)
