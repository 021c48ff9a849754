"""The explorer of a comparison of detectors: the objects that changed, under A and under B."""

import math
from functools import partial

import numpy as np

from cveval.base.aliases import Array
from cveval.detection.diagnosis import scenes
from cveval.detection.diagnosis.changes import KINDS, Changes, Model, find_changes
from cveval.detection.diagnosis.tables import image_names
from cveval.detection.headline import counts_by
from cveval.drawing.canvas import Photographs
from cveval.drawing.explorer import Coded, Explorer, Items
from cveval.drawing.objects import (
    FALSE_POSITIVE,
    FOUND,
    NOT_FOUND,
    TRUE_POSITIVE,
)
from cveval.drawing.pictures import IGNORED, MISSED, RIGHT, WRONG, Mark, Panel, Picture

_BROKEN, _NEW, _FIXED, _REMOVED = range(4)
_MEANINGS = (
    Mark("only A finds it", MISSED),
    Mark("only B has it", WRONG),
    Mark("only B finds it", RIGHT),
    Mark("only A has it", RIGHT),
)
_SAME_PRED = Mark("prediction, unchanged", IGNORED)
_SAME_GT = Mark("ground truth, unchanged", IGNORED, is_dashed=True)


class _Side:
    """Draws one model's panel."""

    def __init__(self, letter: str, model: Model, changes: Changes, rows: Array) -> None:
        self.letter, self.inputs = letter, model.inputs
        verdicts, table, count = model.verdicts, model.verdicts.table, len(model.inputs.gt.images)
        gt, pred = model.inputs.gt, model.inputs.pred
        objects, kept = table.gt_rows[verdicts.counted], model.kept(verdicts.hit | verdicts.false)
        self.objects = [objects[own] for own in scenes.rows_by_image(gt.image[objects], count)]
        self.kept = [kept[own] for own in scenes.rows_by_image(pred.image[kept], count)]
        # For each row of both sides, the row of its change, or -1.
        self.of_gt, self.of_pred = np.full(len(gt), -1), np.full(len(pred), -1)
        is_gt = (changes.kind == _BROKEN) | (changes.kind == _FIXED)
        for index, chosen in (self.of_gt, is_gt), (self.of_pred, ~is_gt & (rows >= 0)):
            index[rows[chosen]] = np.flatnonzero(chosen)
        assert table.matched_gt is not None
        found = table.gt_rows[table.matched_gt[verdicts.hit, 0]]
        self.of_pred[table.rows[verdicts.hit]] = self.of_gt[found]
        self.kinds, self.names = changes.kind, gt.classes.labels()

    def boxes(self, image: int) -> list[Array]:
        return [self.inputs.gt.boxes[self.objects[image]], self.inputs.pred.boxes[self.kept[image]]]

    def panel(self, image: int, scene: scenes.Scene) -> Panel:
        gt, pred, shapes = self.inputs.gt, self.inputs.pred, []
        assert pred.score is not None
        lost = _FIXED if self.letter == "A" else _BROKEN
        for row in self.objects[image].tolist():
            name, at = self.names[gt.label[row]], int(self.of_gt[row])
            if at < 0:
                shapes += scene.shapes(gt, row, _SAME_GT._replace(text=f"{name}: unchanged"), "")
            elif self.kinds[at] == lost:
                shapes += scene.shapes(gt, row, NOT_FOUND._replace(row=at), f"{name} missed")
            else:
                shapes += scene.shapes(gt, row, FOUND._replace(row=at), "")
        for row in self.kept[image].tolist():
            tag, at = f"{self.names[pred.label[row]]} {pred.score[row]:.2f}", int(self.of_pred[row])
            if at < 0:
                shapes += scene.shapes(pred, row, _SAME_PRED._replace(text=f"{tag}: unchanged"), "")
                continue
            is_false = self.kinds[at] in (_NEW, _REMOVED)
            mark = FALSE_POSITIVE if is_false else TRUE_POSITIVE
            shapes += scene.shapes(pred, row, mark._replace(row=at), tag)
        return scene.panel(shapes, self.letter)


def changed_objects(a: Model, b: Model, threads: int) -> Explorer:
    """List the rows of the table "changes", and draw each image under both models."""
    changes, gt = find_changes(a, b, threads), a.inputs.gt
    sides = _Side("A", a, changes, changes.row_a), _Side("B", b, changes, changes.row_b)
    counts = [counts_by(changes.image, changes.kind == at, len(gt.images)) for at in range(4)]
    worse, better = counts[_BROKEN] + counts[_NEW], counts[_FIXED] + counts[_REMOVED]
    names = image_names(gt.images)

    def draw(image: int, photographs: Photographs) -> list[Picture]:
        if not worse[image] + better[image]:
            return []
        boxes = np.vstack([*sides[0].boxes(image), *sides[1].boxes(image)])
        shown = scenes.scenes_of(a.inputs, image, names[image], photographs, boxes, frames=2)
        return [Picture({"objects": [side.panel(image, one) for one in shown for side in sides]})]

    items = Items(
        "change",
        changes.image,
        {
            "change": Coded(KINDS, changes.kind),
            "class": Coded(gt.classes.labels(), changes.label),
            "score A": changes.score_a,
            "score B": changes.score_b,
        },
        errors=changes.kind < _FIXED,
        bars=("change",),
        marks=dict(zip(KINDS, _MEANINGS, strict=True)),
    )
    order = np.lexsort((-better, -worse))
    crowding = np.mean([len(sides[0].objects[at]) + len(sides[0].kept[at]) for at in order[:100]])
    iou, label = a.verdicts.protocol.iou_thresholds[0], a.inputs.protocol.geometry.label
    kept = ("all scores" if math.isnan(t) else f"scores from {t:.4g}" for *_, t in (a, b))
    return Explorer(
        a.inputs.protocol.geometry.unit,
        gt.images.labels(),
        {"worse": worse, "better": better},
        order,
        [items],
        draw,
        drawn=partial(scenes.images_to_draw, a.inputs, objects=2 * float(crowding)),
        folder=gt.image_folder,
        note="Matched at {} {:g}. A keeps {}, and B {}.".format(label, iou, *kept),
    )
