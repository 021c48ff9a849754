"""Finds the readings of the predictions under which they score far better.

Readings are tried on a sample of the images, boxes first and classes next. Only the winners are
scored in full, by the same steps as the file itself.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import NamedTuple, TypeAlias, TypedDict, TypeVar

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id, renumber
from cveval.annotations.selection import Sides, select_images
from cveval.annotations.slicing import take_rows
from cveval.base.aliases import Array
from cveval.detection.explain import misreadings as readings
from cveval.detection.explain.misreadings import ClassMapping, image_pairs
from cveval.detection.headline import class_ap, counts_by, headline_only
from cveval.detection.matching import in_lane, match_detections
from cveval.detection.prepare import Inputs
from cveval.detection.protocols.summaries import defined_mean
from cveval.detection.result import DetectionResult, score_inputs
from cveval.geometry.misreadings import (
    LAYOUTS,
    LETTERBOX,
    LONGER,
    SHORTER,
    SIDES,
    BoxLayout,
    Rescaling,
    estimate_scale,
)

_SAMPLED_IMAGES = 200
# A reading must beat the plainer one by this factor, and then by this much.
_GAIN, _MARGIN = 1.1, 0.005
_INPUT_SIZES = (320, 416, 512, 608, 640, 1024, 1280)


class PredictedSubset(NamedTuple):
    """Only the images that have predictions were predicted."""

    cause: str
    remedy: str
    image_ids: tuple[Id, ...]


class LikelyCause(TypedDict):
    cause: str
    AP: float
    remedy: str


Mistake: TypeAlias = BoxLayout | Rescaling | ClassMapping | PredictedSubset
M = TypeVar("M", bound=Mistake)


def likely_causes(
    gt: Annotations,
    pred: Annotations,
    prepare: Callable[[Annotations], Inputs],
    given: DetectionResult,
    threads: int,
) -> list[LikelyCause]:
    """The `cause`, `AP` and `remedy` of each reading that beats the `given` one, best first.

    Both sides are as their readers gave them, and `prepare` makes predictions ready to be scored.
    """
    inputs = given._evidence.inputs
    assert inputs is not None
    if math.isnan(_headline(given)) or not (inputs.pred.image >= 0).any():
        return []
    sizes = inputs.gt.images.sizes
    sizes = np.zeros((len(inputs.gt.images), 2)) if sizes is None else sizes
    sizes = np.vstack([sizes, [0, 0]]).take(inputs.pred.image, axis=0)

    def score(mistakes: tuple[Mistake, ...]) -> DetectionResult:
        if not mistakes:
            return given
        read, layout, scale = pred, _among(mistakes, BoxLayout), _among(mistakes, Rescaling)
        if layout or scale:
            read = readings.with_boxes(read, layout, scale, sizes)
        if mapping := _among(mistakes, ClassMapping):
            read = replace(read, classes=Catalog(list(mapping.ids)))
        ready = prepare(read)
        if subset := _among(mistakes, PredictedSubset):
            gt_part, pred_part = select_images(ready.gt, ready.pred, subset.image_ids)
            ready = replace(ready, gt=gt_part, pred=pred_part)
        return score_inputs(ready, threads)

    suspects = _Screen(inputs, pred, sizes, threads).suspects(gt.classes)
    corrected = score(suspects)
    scored = {(): _headline(given), suspects: _headline(corrected)}
    suspects += _unpredicted(corrected)

    @cache
    def ap(mistakes: tuple[Mistake, ...]) -> float:
        return scored[mistakes] if mistakes in scored else _headline(score(mistakes))

    causes: list[LikelyCause] = [
        {
            "cause": "; ".join(mistake.cause for mistake in mistakes),
            "AP": ap(mistakes),
            "remedy": " ".join(mistake.remedy for mistake in mistakes),
        }
        for count in range(1, len(suspects) + 1)
        for mistakes in combinations(suspects, count)
        # Each mistake of a combination must earn its place there.
        if all(_beats(ap(mistakes), ap(rest)) for rest in [(), *combinations(mistakes, count - 1)])
    ]
    return sorted(causes, key=lambda cause: -cause["AP"])


def misread_shapes(
    sides: Sides,
    prepare: Callable[[Annotations, Annotations], Inputs],
    given: DetectionResult,
    threads: int,
) -> list[LikelyCause]:
    """Find the one of the geometry's own readings that scores far better, if there is one."""
    protocol = given._evidence.protocol
    best: list[LikelyCause] = []
    for cause, remedy, turned in protocol.geometry.other_readings(
        sides, protocol.similarity_options
    ):
        ap = _headline(score_inputs(prepare(*turned), threads))
        if _beats(ap, best[0]["AP"] if best else _headline(given)):
            best = [{"cause": cause, "AP": ap, "remedy": remedy}]
    return best


def _among(mistakes: tuple[Mistake, ...], kind: type[M]) -> M | None:
    return next((mistake for mistake in mistakes if isinstance(mistake, kind)), None)


def _headline(result: DetectionResult) -> float:
    return next(iter(result.summary.values()))


def _beats(ap: float, plainer: float) -> bool:
    return ap > _GAIN * plainer + _MARGIN


class _Screen:
    """Scores readings quickly, on some of the images that have objects on both sides."""

    def __init__(self, inputs: Inputs, raw: Annotations, sizes: Array, threads: int) -> None:
        gt, pred = inputs.gt, inputs.pred
        shared = np.intersect1d(gt.image[gt.label >= 0], pred.image)
        shared = shared[shared >= 0]
        sample = shared[:: max(1, -(-len(shared) // _SAMPLED_IMAGES))]
        self.gt = gt.without(~np.isin(gt.image, sample))
        self.sampled = np.isin(pred.image, sample)
        self.pred, self.raw, self.sizes, self.threads = pred, raw, sizes, threads
        self.protocol = headline_only(inputs.protocol)

    def suspects(self, all_classes: Catalog) -> tuple[Mistake, ...]:
        """The mistakes of the best reading. `all_classes` has those that are not scored too."""
        layout = scale = None
        if not self.sampled.any():
            return ()
        # Boxes that were derived from masks cannot have been misread.
        if self.protocol.geometry.is_box and np.isfinite(self.raw.boxes).all():
            layout, scale = self._best_boxes()
        pred = self.pred
        if layout or scale:
            pred = readings.with_boxes(pred, layout, scale, self.sizes)
        return tuple(filter(None, [layout, scale, self._best_numbering(pred, all_classes)]))

    def _ap(self, pred: Annotations, pooled: bool = False) -> float:
        protocol = replace(self.protocol, class_agnostic=True) if pooled else self.protocol
        table = match_detections(self.gt, pred, protocol, self.threads)
        return defined_mean(class_ap(table, len(self.gt.classes), protocol, self.threads))

    def _best_boxes(self) -> tuple[BoxLayout | None, Rescaling | None]:
        """Judged with all classes pooled, since their ids may be wrong as well."""
        rows = np.flatnonzero(self.sampled)
        pred = take_rows(replace(self.pred, masks=None), rows)
        pred = replace(pred, label=np.zeros(len(rows), np.int32))
        sizes, best, best_ap = self.sizes[rows], (None, None), self._ap(pred, pooled=True)
        for reading in self._box_readings(pred, sizes):
            ap = self._ap(readings.with_boxes(pred, *reading, sizes), pooled=True)
            if _beats(ap, best_ap):
                best, best_ap = reading, ap  # type: ignore[assignment]
        return best

    def _box_readings(
        self, pred: Annotations, sizes: Array
    ) -> Iterator[tuple[BoxLayout | None, Rescaling | None]]:
        """The plainest first: where images are of one size, several scales come to the same."""
        own = readings.own_layout(pred)
        layouts = [None, *(BoxLayout(name) for name in LAYOUTS if name != own.name)]
        yield from ((layout, None) for layout in layouts[1:])
        units: list[str | None] = [None]
        if sizes.all():
            yield from ((layout, Rescaling(SIDES, 1.0)) for layout in layouts)
            units += [SIDES, LONGER, SHORTER]
        pred_rows, gt_rows = image_pairs(self.gt, pred)
        gt_corners = self.gt.as_corners()[gt_rows]
        for unit in units:
            for layout in layouts:
                corners = readings.corners_as(pred, layout or own)[pred_rows]
                scale = estimate_scale(unit, corners, gt_corners, sizes[pred_rows])
                if scale is not None and (unit is not None or abs(scale.size - 1) > 0.015):
                    yield layout, scale
        for size in _INPUT_SIZES if sizes.all() else ():
            yield from ((layout, Rescaling(LETTERBOX, size)) for layout in layouts)

    def _best_numbering(self, pred: Annotations, all_classes: Catalog) -> ClassMapping | None:
        known, label = self.gt.classes, np.where(self.sampled, self.raw.label, -1)
        candidates = list(readings.numberings(all_classes, self.raw.classes))
        if self.protocol.class_agnostic or not candidates:
            return None
        ids = [self.raw.classes.ids, *(list(numbering.ids) for numbering in candidates)]
        aps = [self._ap(replace(pred, label=renumber(label, known.find(each)))) for each in ids]
        return [None, *candidates][int(np.argmax(aps))]


def _unpredicted(result: DetectionResult) -> tuple[PredictedSubset, ...]:
    """Whether more images lack predictions than a model with this recall would leave empty."""
    table, inputs = result._evidence.table, result._evidence.inputs
    assert inputs is not None
    images = inputs.gt.images
    gt_counts = counts_by(table.gt_image, ~in_lane(table.gt_ignored, 0), len(images))
    predicted = counts_by(inputs.pred.image, inputs.pred.image >= 0, len(images)) > 0
    if not gt_counts[predicted].any():
        return ()
    recall = (in_lane(table.hit, 0) & ~in_lane(table.ignored, 0)).sum() / gt_counts[predicted].sum()
    by_chance = ((1 - recall) ** gt_counts[gt_counts > 0]).sum()
    empty = np.count_nonzero(gt_counts[~predicted])
    if empty <= 2 * by_chance and empty < np.count_nonzero(gt_counts) / 2:
        return ()
    part = PredictedSubset(
        f"predictions cover only a part of the images ({predicted.sum()} of {len(images)})",
        "Predict the other images, or select these with image_ids or image_set.",
        tuple(images.ids[at] for at in np.flatnonzero(predicted)),
    )
    return (part,)
