"""The explorer of detections: every scored prediction and every object that counts."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.ratios import ratio
from cveval.detection.diagnosis import scenes
from cveval.detection.diagnosis.breakdown import Breakdown
from cveval.detection.diagnosis.tables import image_names, score_grid
from cveval.detection.diagnosis.verdicts import BOTH, CLS, ERROR_TYPES, NO_ERROR
from cveval.detection.headline import counts_by
from cveval.detection.prepare import Inputs
from cveval.detection.protocols.summaries import range_key
from cveval.drawing.canvas import Photographs
from cveval.drawing.confusions import confusion_column
from cveval.drawing.explorer import Coded, Column, Explorer, Items, Link, Threshold
from cveval.drawing.objects import (
    FALSE_POSITIVE,
    FOUND,
    NOT_COUNTED,
    NOT_FOUND,
    RATIOS,
    TRUE_POSITIVE,
    kept_scores,
)
from cveval.drawing.pictures import MISSED, RIGHT, WRONG, Mark, Panel, Picture, Shape
from cveval.drawing.timelines import Curve, series

_TP, _FP, _FN = range(3)
# The five types of a false positive, and then why an object is missed.
_ERRORS = {name: Mark(ERROR_TYPES[name], WRONG) for name in list(ERROR_TYPES)[:NO_ERROR]} | {
    "Miss": Mark(ERROR_TYPES["Miss"], MISSED),
    "Near": Mark("missed by a Cls or Loc error", MISSED),
    "Low": Mark("found below the threshold", MISSED),
}
_MISS, _NEAR, _LOW = range(NO_ERROR, len(_ERRORS))
_OUTCOMES = {
    "TP": Mark("true positives", RIGHT),
    "FP": Mark("false positives", WRONG),
    "FN": Mark("missed objects", MISSED),
}
_ROUNDED = " Scores are rounded down to the slider's steps, and overlaps to two decimals."
_NOT_TIDECV = " Errors are counted by the protocol's rules here, and by tidecv's in their table."


class _Objects(NamedTuple):
    """Predictions and ground truth together. -1 and NaN stand for none."""

    image: Array
    # In its own side's annotations.
    row: Array
    label: Array
    # Of the object that a prediction of the wrong class lies on.
    true_label: Array
    outcome: Array
    error: Array
    # That of ground truth is the score of the prediction that finds it.
    score: Array
    overlap: Array
    # The row of the ground truth that a prediction has that overlap with.
    partner: Array
    # In the confusion matrix.
    cell: Array


def explorer(inputs: Inputs, parts: Breakdown) -> Explorer:
    """List the images and their objects, at the overlap and the threshold of the breakdown."""
    objects, images = _objects(parts), inputs.gt.images
    links = _threshold_links(parts)
    grid = score_grid(objects.score)
    start = grid[0] if (shown := parts.shown_threshold()) is None else shown
    stated = [link.threshold for link in links.values() if link.threshold is not None]
    steps = np.union1d(grid, [start, *stated])
    score, is_exact = kept_scores(objects.score, steps)
    overlap = objects.overlap if is_exact else objects.overlap.round(2)
    is_gt, similarity = objects.outcome == _FN, inputs.protocol.geometry.label
    ranges = _ranges(inputs, objects)
    items = Items(
        "object",
        objects.image,
        _columns(objects._replace(score=score, overlap=overlap), parts, similarity) | ranges,
        sort="-score",
        errors=objects.outcome != _TP,
        bars=("outcome", "error", "wrong class"),
        marks=_OUTCOMES | _ERRORS,
        hidden=("wrong class", "true", "predicted", *ranges),
        either={"class": ("class", "true class")} | ({"range": [*ranges]} if ranges else {}),
        threshold=Threshold("score", steps, start, is_gt, is_exact),
        ratios=RATIOS,
    )
    is_counted = (objects.score >= start) != is_gt
    hits, false, missed = (
        counts_by(objects.image, is_counted & (objects.outcome == outcome), len(images))
        for outcome in (_TP, _FP, _FN)
    )
    order = np.lexsort((hits, -(false + missed)))
    rows = scenes.rows_by_image(objects.image, len(images))
    verdicts = parts.verdicts
    ignored = verdicts.table.gt_rows[~verdicts.counted]
    ignored_of = [ignored[own] for own in scenes.rows_by_image(inputs.gt.image[ignored], len(rows))]
    names = image_names(images)

    def draw(image: int, photographs: Photographs) -> list[Picture]:
        own = rows[image]
        is_gt, at = objects.outcome[own] == _FN, objects.row[own]
        boxes = np.vstack([inputs.gt.boxes[at[is_gt]], inputs.pred.boxes[at[~is_gt]]])
        panels = [
            scene.panel(_shapes(scene, inputs, parts.names, objects, own, ignored_of[image]))
            for scene in scenes.scenes_of(inputs, image, names[image], photographs, boxes)
        ]
        views = {"objects": panels}
        if inputs.protocol.geometry.drawn_as == "tracks":
            views |= _by_frame(inputs, parts.names, objects, own)
        return [Picture(views)]

    crowding = float(np.mean([len(rows[at]) for at in order[:100]] or [0]))
    return Explorer(
        unit := inputs.protocol.geometry.unit,
        images.labels(),
        {"FP": false, "FN": missed, "TP": hits, "F1": ratio(2 * hits, 2 * hits + false + missed)},
        order,
        [items],
        draw,
        drawn=partial(scenes.images_to_draw, inputs, objects=crowding),
        folder=inputs.gt.image_folder,
        note=(
            f"Matched at {similarity} {parts.settings['hit_iou']:g}. Each {unit}'s own metrics are "
            f"for scores from {float(start)!r}."
            + ("" if is_exact else _ROUNDED)
            + (_NOT_TIDECV if parts.settings.get("error_convention") == "tidecv" else "")
        ),
        links=links | _error_links(float(steps[0])) | _range_links(inputs, float(steps[0])),
    )


def _objects(parts: Breakdown) -> _Objects:
    verdicts, table = parts.verdicts, parts.verdicts.table
    assert parts.cells is not None and verdicts.partner is not None and verdicts.overlap is not None
    found_from, none = verdicts.found_from(), np.full(len(verdicts.counted), -1)
    is_claimed = np.isin(np.arange(len(none)), verdicts.claim)
    is_other = (verdicts.kind == CLS) | (verdicts.kind == BOTH)
    sides = (
        (table.image, table.gt_image),
        (table.rows, table.gt_rows),
        (table.label, table.gt_label),
        (np.where(is_other, np.append(table.gt_label, -1)[verdicts.partner], -1), none),
        (np.where(verdicts.hit, _TP, _FP), np.full(len(none), _FN)),
        (
            np.where(verdicts.kind == NO_ERROR, -1, verdicts.kind),
            np.select([found_from > -np.inf, is_claimed], [_LOW, _NEAR], _MISS),
        ),
        (table.score, np.where(found_from > -np.inf, found_from, np.nan)),
        (verdicts.overlap, np.full(len(none), np.nan)),
        (np.append(table.gt_rows, -1)[verdicts.partner], none),
        parts.cells,
    )
    scored = verdicts.hit | verdicts.false
    objects = _Objects(
        *(np.concatenate([pred[scored], gt[verdicts.counted]]) for pred, gt in sides)
    )
    # Rows in this order compress best.
    order = np.lexsort((objects.score, objects.outcome == _FN, objects.image))
    return _Objects(*(column[order] for column in objects))


def _columns(objects: _Objects, parts: Breakdown, similarity: str) -> dict[str, Column]:
    names, is_wrong = parts.names, objects.error == CLS
    cells = np.vstack([parts.confusion[:, :2], [-1, -1]])[objects.cell]
    return {
        "class": Coded(names, objects.label),
        "true class": Coded(names, objects.true_label),
        "error": Coded(list(_ERRORS), objects.error),
        "score": objects.score,
        similarity: objects.overlap,
        "outcome": Coded(list(_OUTCOMES), objects.outcome),
        "wrong class": confusion_column(names, objects.true_label, objects.label, is_wrong),
        "true": Coded(names, cells[:, 0]),
        "predicted": Coded(names, cells[:, 1]),
    }


def _ranges(inputs: Inputs, objects: _Objects) -> dict[str, Column]:
    """Give a column for each area range, since they may overlap. A TP is in those of its object."""
    gt, pred, protocol = inputs.gt, inputs.pred, inputs.protocol
    assert gt.area is not None and pred.area is not None
    is_false = objects.outcome == _FP
    own = np.where(objects.outcome == _FN, objects.row, objects.partner)[~is_false]
    area = np.empty(len(is_false))
    area[is_false], area[~is_false] = pred.area[objects.row[is_false]], gt.area[own]
    outside = protocol.outside_levels(gt)[:: len(protocol.iou_thresholds)]
    columns: dict[str, Column] = {}
    for (name, least, most), is_outside in zip(protocol.area_ranges[1:], outside[1:], strict=True):
        is_inside = (least <= area) & (area <= most)
        is_inside[~is_false] &= ~is_outside[own]
        columns[f"range {name}"] = Coded([name], is_inside.astype(np.int8) - 1)
    return columns


def _range_links(inputs: Inputs, lowest: float) -> dict[tuple[str, str], Link]:
    """Link the AP and the AR of each area range, which count predictions of any score."""
    return {
        ("metric", key): Link({"range": name}, threshold=lowest)
        for name, _, _ in inputs.protocol.area_ranges[1:]
        for metric in ("AP", "AR")
        # CrowdPose and OVIS write a level in full. OVIS's come last, so "AP_medium" is its level.
        for key in (range_key(metric, name), f"{metric}_{name.removesuffix('_occlusion')}")
    }


def _error_links(lowest: float) -> dict[tuple[str, str], Link]:
    """Link the bars and the rows of the error types, which count predictions of any score."""
    links = {}
    for name, meaning in ERROR_TYPES.items():
        outcome = {"FalsePos": "FP", "FalseNeg": "FN"}.get(name)
        link = Link({"outcome": outcome} if outcome else {"error": name}, threshold=lowest)
        links["error", name] = links["error", f"{name}: {meaning}"] = link
    return links


def _threshold_links(parts: Breakdown) -> dict[tuple[str, str], Link]:
    """Link each row of the tables of thresholds to its class at its own threshold."""
    links = {}
    for points in filter(None, (parts.points, parts.given_point)):
        caption, (_, *rows) = points._table(per_class=True)
        for index, (name, threshold, *_) in enumerate(rows):
            least = float(str(threshold))
            where = {"class": str(name)} if index else {}
            links[caption, str(name)] = Link(
                where, threshold=least if math.isfinite(least) else None
            )
    return links


def _by_frame(
    inputs: Inputs, names: list[str], objects: _Objects, own: Array
) -> dict[str, list[Panel]]:
    """Plot the IoU of each predicted track of a video with the object that it is about."""
    from cveval.geometry.tracks import frame_ious

    curves = []
    for at in own[objects.partner[own] >= 0].tolist():
        ious = frame_ious(inputs.gt, objects.partner[at], inputs.pred, objects.row[at])
        mark = TRUE_POSITIVE if objects.outcome[at] == _TP else FALSE_POSITIVE
        text = f"{names[objects.label[at]]} {objects.score[at]:.2f}, IoU {objects.overlap[at]:.2f}"
        curves.append(Curve(np.arange(len(ious)) + 1, ious, mark._replace(text=text, row=at)))
    length = max((len(curve.frames) for curve in curves), default=0)
    return {"IoU by frame": [series(curves, 1, length, "IoU")]} if curves else {}


def _shapes(
    scene: scenes.Scene,
    inputs: Inputs,
    names: list[str],
    objects: _Objects,
    own: Array,
    ignored: Array,
) -> list[Shape]:
    gt, pred, errors, shapes = inputs.gt, inputs.pred, list(_ERRORS), []
    for row in ignored.tolist():
        shapes += scene.shapes(gt, row, NOT_COUNTED, "")
    for at, _, row, label, true, outcome, error, score, *_ in zip(
        own.tolist(), *(column[own].tolist() for column in objects), strict=True
    ):
        if outcome == _FN:
            missed = NOT_FOUND._replace(row=at)
            shapes += scene.shapes(gt, row, missed, names[label], FOUND._replace(row=at))
            continue
        tag = f"{names[label]} {score:.2f}" + (f" {errors[error]}" if error >= 0 else "")
        tag += f", is {names[true]}" if true >= 0 else ""
        mark = TRUE_POSITIVE if outcome == _TP else FALSE_POSITIVE
        shapes += scene.shapes(pred, row, mark._replace(row=at), tag)
    return shapes
