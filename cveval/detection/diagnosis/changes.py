"""The table of what one detector finds, misses or invents that another does not."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.slicing import take_rows
from cveval.base.aliases import Array
from cveval.detection.diagnosis.tables import image_names
from cveval.detection.diagnosis.verdicts import Verdicts
from cveval.detection.matching import match_detections
from cveval.detection.prepare import Inputs
from cveval.detection.protocols import build_protocol
from cveval.detection.protocols.base import NO_CAP
from cveval.results.tables import Columns

KINDS = ("broken", "new FP", "fixed", "removed FP")


class Model(NamedTuple):
    """One side of a comparison, at its own confidence threshold. NaN keeps every prediction."""

    inputs: Inputs
    verdicts: Verdicts
    threshold: float

    def objects(self) -> tuple[Array, Array, Array]:
        """The rows of the objects that count, the score that finds each, and whether it is kept."""
        gt, counted = self.inputs.gt, self.verdicts.counted
        rows, found = self.verdicts.table.gt_rows[counted], self.verdicts.found_from()[counted]
        # Two files of one ground truth may list its objects in different orders.
        order = np.lexsort((*np.rint(1000 * gt.boxes[rows]).T, gt.label[rows], gt.image[rows]))
        score = np.where(np.isneginf(found), np.nan, found)[order]
        return rows[order], score, ~np.isnan(score) & ~(score < self.threshold)

    def kept(self, chosen: Array) -> Array:
        """The rows of those of the chosen predictions that the threshold keeps."""
        return self.verdicts.table.rows[chosen & ~(self.verdicts.table.score < self.threshold)]

    def false_positives(self) -> Annotations:
        """Those that the threshold keeps, as plain boxes."""
        some = take_rows(replace(self.inputs.pred, masks=None), self.kept(self.verdicts.false))
        plain = np.zeros(len(some), bool)
        return replace(some, crowd=plain, flagged=plain, area=np.ones(len(some)))


class Changes(NamedTuple):
    """A row for each object that changed, in the order of `KINDS`, and then the surest first."""

    kind: Array
    image: Array
    label: Array
    score_a: Array
    score_b: Array
    boxes: Array
    # In each model's ground truth, or for a false positive in its predictions. -1 is none.
    row_a: Array
    row_b: Array


def find_changes(a: Model, b: Model, threads: int) -> Changes:
    """Find what B broke, its new false positives, what it fixed, and those that it removed."""
    (rows_a, old, has_old), (rows_b, new, has_new) = a.objects(), b.objects()
    gone, come = _unmatched(a.false_positives(), b.false_positives(), a.verdicts, threads)
    gone, come = a.kept(a.verdicts.false)[gone], b.kept(b.verdicts.false)[come]
    pred_a, pred_b = a.inputs.pred, b.inputs.pred
    assert pred_a.score is not None and pred_b.score is not None
    broken, fixed = (
        (a.inputs.gt, rows_a[own], old[own], new[own], rows_a[own], rows_b[own])
        for own in (has_old & ~has_new, has_new & ~has_old)
    )
    kinds: tuple[tuple[Any, ...], ...] = (
        broken,
        (pred_b, come, np.nan, pred_b.score[come], -1, come),
        fixed,
        (pred_a, gone, pred_a.score[gone], np.nan, gone, -1),
    )
    parts = []
    for kind, (side, chosen, *columns) in enumerate(kinds):
        order = np.argsort(-np.fmax(columns[0], columns[1]), kind="stable")
        score_a, score_b, *rows = (np.broadcast_to(one, len(chosen))[order] for one in columns)
        at = chosen[order]
        where = np.full(len(at), kind), side.image[at], side.label[at]
        parts.append((*where, score_a, score_b, side.boxes[at], *rows))
    return Changes(*map(np.concatenate, zip(*parts, strict=True)))


def change_table(a: Model, b: Model, threads: int) -> Columns:
    """List the objects that changed, with the threshold of each model."""
    changes = find_changes(a, b, threads)
    images, classes = image_names(a.inputs.gt.images), a.inputs.gt.classes.labels()
    return {
        "image": [images[at] for at in changes.image.tolist()],
        "class": [classes[at] for at in changes.label.tolist()],
        "change": [KINDS[at] for at in changes.kind.tolist()],
        "score_a": changes.score_a,
        "score_b": changes.score_b,
        **dict(zip(("x", "y", "width", "height"), changes.boxes.T, strict=True)),
        "threshold_a": np.full(len(changes.kind), a.threshold),
        "threshold_b": np.full(len(changes.kind), b.threshold),
    }


def _unmatched(
    a: Annotations, b: Annotations, verdicts: Verdicts, threads: int
) -> tuple[Array, Array]:
    """The rows of each side that the other lacks. Boxes that overlap as a hit would are one."""
    protocol = build_protocol(
        "coco",
        iou_thresholds=verdicts.protocol.iou_thresholds,
        max_dets=NO_CAP,
        area_ranges={},
        class_agnostic=verdicts.protocol.class_agnostic,
    )
    table = match_detections(replace(a, score=None), b, protocol, threads, with_gt=True)
    assert table.matched_gt is not None
    partner = table.matched_gt[:, 0]
    return np.delete(table.gt_rows, partner[partner >= 0]), table.rows[partner < 0]
