"""The table of what one detector finds, misses or invents that another does not."""

from dataclasses import replace
from typing import NamedTuple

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

    def false_positives(self) -> Annotations:
        """Those that the threshold keeps, as plain boxes."""
        table = self.verdicts.table
        some = take_rows(
            replace(self.inputs.pred, masks=None),
            table.rows[self.verdicts.false & ~(table.score < self.threshold)],
        )
        plain = np.zeros(len(some), bool)
        return replace(some, crowd=plain, flagged=plain, area=np.ones(len(some)))


def change_table(a: Model, b: Model, threads: int) -> Columns:
    """List what B broke, its new false positives, what it fixed, and those that it removed."""
    (rows, old, has_old), (_, new, has_new) = a.objects(), b.objects()
    false_a, false_b = a.false_positives(), b.false_positives()
    gone, come = _unmatched(false_a, false_b, a.verdicts, threads)
    assert false_a.score is not None and false_b.score is not None
    broken, fixed = has_old & ~has_new, has_new & ~has_old
    kinds = {
        "broken": (a.inputs.gt, rows[broken], old[broken], new[broken]),
        "new FP": (false_b, come, np.full(len(come), np.nan), false_b.score[come]),
        "fixed": (a.inputs.gt, rows[fixed], old[fixed], new[fixed]),
        "removed FP": (false_a, gone, false_a.score[gone], np.full(len(gone), np.nan)),
    }
    parts = []
    for side, chosen, score_a, score_b in kinds.values():
        order = np.argsort(-np.fmax(score_a, score_b), kind="stable")
        at = chosen[order]
        parts.append(
            (side.image[at], side.label[at], score_a[order], score_b[order], side.boxes[at])
        )
    image, label, score_a, score_b, boxes = map(np.concatenate, zip(*parts, strict=True))
    images, classes = image_names(a.inputs.gt.images), a.inputs.gt.classes.labels()
    return {
        "image": [images[at] for at in image.tolist()],
        "class": [classes[at] for at in label.tolist()],
        "change": [kind for kind, (_, chosen, _, _) in kinds.items() for _ in chosen],
        "score_a": score_a,
        "score_b": score_b,
        **dict(zip(("x", "y", "width", "height"), boxes.T, strict=True)),
        "threshold_a": np.full(len(image), a.threshold),
        "threshold_b": np.full(len(image), b.threshold),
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
