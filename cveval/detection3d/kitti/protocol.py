"""KITTI's average precision, and what a reader should know of it."""

from collections.abc import Callable
from itertools import permutations
from typing import Any

import numpy as np

from cveval.arrays.grouping import rows_of
from cveval.base.aliases import Array
from cveval.base.ratios import mean_of_defined
from cveval.detection3d.frames import Frames, Ranking
from cveval.detection3d.kitti.matching import class_names, iou_limits, match
from cveval.detection3d.kitti.reader import read_frames
from cveval.detection3d.protocols import Options, Protocol, Review, Scores
from cveval.errors import some
from cveval.kernels.kitti import CURVES, MODERATE_3D, SAMPLES, sample_curves

_LEVELS = ("easy", "moderate", "hard")
# In the kernel's order.
_CURVES = [f"{kind}_{level}" for kind in ("bbox", "bev", "3d", "aos") for level in _LEVELS]
# The headline's own comes first.
_SHOWN = [7, 6, 8, 3, 4, 5, 0, 1, 2, 9, 10, 11]
# Sizes are in the wrong order if one is off by the first factor, and none by the second in another.
_FAR_OFF, _NEAR = 1.5, 1.25


def _scorer(options: Options, frames: Frames) -> Callable[[Array], Scores]:
    classes = len(class_names(options))
    ranking, gt = Ranking(frames, classes), frames.gt
    pred = {key: column[ranking.order] for key, column in frames.pred.columns.items()}
    cells = np.where(
        gt.columns["counts"], 3 * gt.columns["label"][:, None] + (0, 1, 2), 3 * classes
    )

    def score(chosen: Array) -> Scores:
        truths = np.bincount(cells[rows_of(gt.offsets, chosen)].ravel(), minlength=3 * classes)
        truths = truths[: 3 * classes].reshape(classes, 3)
        raw, is_scored = np.zeros((classes, CURVES + 3, SAMPLES)), np.zeros((classes, 4), bool)
        for label, rows in enumerate(ranking.of(chosen)):
            own = (pred[key].take(rows, 0) for key in ("score", "verdicts", "similarity"))
            sample_curves(next(own), next(own), next(own), truths, label, raw[label])
            # The devkit passes over a class that is never detected. One that is asked for gets 0.
            is_owed = bool(options.classes) and not len(rows)
            is_scored[label, :3] = pred["estimates"].take(rows, 0).any(0) | is_owed
        is_scored[:, 3] = is_scored[:, 0] & ~frames.columns["lacks_alpha"][chosen].any()
        # In the devkit's envelope a NaN stays, but does not spread.
        curves = np.fmax.accumulate(raw[..., ::-1], 2)[..., ::-1]
        curves[np.isnan(raw) | ~is_scored.repeat(3, 1)[..., None]] = np.nan
        values = (curves[..., ::4] if options.recall_points == 11 else curves[..., 1:]).mean(2)
        columns = {_CURVES[at]: values[:, at] for at in _SHOWN}
        summary = {
            f"mAP_{kind}": mean_of_defined(columns[f"{kind}_moderate"])
            for kind in ("3d", "bev", "bbox")
        }
        arrays: dict[str, Any] = {"curves": curves, "truths": truths, "is_scored": is_scored.any(1)}
        return Scores(summary, columns, curves[:, MODERATE_3D], arrays)

    return score


def _review(options: Options, frames: Frames, scores: Scores) -> Review:
    names, truths = class_names(options), scores.arrays["truths"]
    scored = np.flatnonzero(scores.arrays["is_scored"]).tolist()
    warnings = _size_warnings(frames, names)
    few = [
        f"{names[at]} ({', '.join(map(str, truths[at].tolist()))})"
        for at in scored
        if truths[at, 0] < SAMPLES
    ]
    if few:
        warnings.append(
            f"Fewer than {SAMPLES} objects count as easy, moderate or hard for {', '.join(few)}. "
            "KITTI takes at most one sample of precision for each object, so even a perfect "
            "detector stays under an AP of 1. Score more frames. An object counts only if its 2D "
            "box is over 25 pixels high, or 40 for easy."
        )
    if frames.names and not scored:
        warnings.append(
            f"There is no detection of {some(names)}. If the classes have other names, give them "
            "with --classes (classes=)."
        )
    passed = [name for at, name in enumerate(names) if at not in scored and truths[at].any()]
    notes = [
        f"As in the devkit, the means leave out what is never detected: {some(passed)}. A class "
        "that --classes names counts as 0."
    ]
    settings = {
        "recall_points": options.recall_points or 40,
        # Those in the means, so that two means over different classes are never compared.
        "classes": [names[at] for at in scored],
        "iou_thresholds": iou_limits(options).tolist(),
    }
    return Review(settings, warnings, notes if passed else [])


def _size_warnings(frames: Frames, names: tuple[str, ...]) -> list[str]:
    for label, name in enumerate(names):
        # As h, w and l.
        sides = [
            s.columns["box"][s.columns["label"] == label, 5:2:-1] for s in (frames.gt, frames.pred)
        ]
        sides = [sizes[sizes[:, 0] > 0] for sizes in sides]
        if not all(map(len, sides)):
            continue
        gt, pred = (np.median(sizes, 0) for sizes in sides)
        misfits = [np.abs(np.log(np.array(order) / gt)).max() for order in permutations(pred)]
        if misfits[0] > np.log(_FAR_OFF) and min(misfits) < np.log(_NEAR):
            return [
                f"The sizes seem to be in the wrong order: the median h, w and l of {name} are "
                f"{gt.round(2).tolist()} in the ground truth and {pred.round(2).tolist()} in the "
                "predictions. A text file has h w l, and the dimensions of a dict are l h w."
            ]
    return []


def _details(options: Options, frames: Frames, scores: Scores) -> dict[str, Any]:
    rows = zip(class_names(options), scores.arrays["curves"], strict=True)
    return {"precision": {name: dict(zip(_CURVES, own, strict=True)) for name, own in rows}}


KITTI = Protocol(
    title="KITTI",
    unit="frame",
    matched_by="3D IoU at moderate",
    options=frozenset({"recall_points", "classes", "iou_thresholds", "image_set"}),
    classes=class_names,
    read=read_frames,
    match=match,
    scorer=_scorer,
    review=_review,
    details=_details,
)
KITTI_LOOSE = KITTI._replace(title="KITTI with loose thresholds")
