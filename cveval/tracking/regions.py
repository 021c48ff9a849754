"""The rules of KITTI and BDD100K, which have named classes and ignored regions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.arrays.grouping import grouped
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.kernels.track_overlaps import COUNTED, DISTRACTOR, mark_excusable
from cveval.tracking.mot.rows import TrackRows
from cveval.tracking.parts import Part, Video


class RegionRules(NamedTuple):
    """A prediction that matches nothing is left out if most of it lies in one ignored region."""

    # Each class that is scored, with the classes whose boxes absorb a prediction of it.
    classes: Mapping[str, tuple[str, ...]]
    # The classes whose boxes are ignored regions, and those that play no part.
    regions: tuple[str, ...]
    others: tuple[str, ...] = ()
    aliases: Mapping[str, str] = {}
    # If not, a box that does not count is a region. If so, it is a distractor, as an obscured one.
    has_distractors: bool = False
    # A prediction that matches nothing is also left out if it is no higher than this.
    least_height: float = -np.inf
    drops_negative_ids: bool = False

    @property
    def known(self) -> list[str]:
        distractors = (one for own in self.classes.values() for one in own)
        return [*self.classes, *distractors, *self.regions, *self.others]


KITTI = RegionRules(
    {"car": ("van",), "pedestrian": ("person",)},
    regions=("dontcare",),
    others=("truck", "cyclist", "tram", "misc"),
    aliases={"car_2": "car", "person_sitting": "person"},
    has_distractors=True,
    least_height=25.0,
    drops_negative_ids=True,
)
BDD100K = RegionRules(
    dict.fromkeys(
        ("pedestrian", "rider", "car", "bus", "truck", "train", "motorcycle", "bicycle"), ()
    ),
    regions=("other person", "trailer", "other vehicle"),
)


class _Classed(NamedTuple):
    """One side of a sequence, with the protocol's name for each of its classes."""

    rows: TrackRows
    names: list[str]
    # Which rows belong to a track.
    tracked: Array

    def of(self, *names: str) -> Array:
        """Tell which rows have one of these classes."""
        return np.array([name in names for name in self.names], bool).take(self.rows.label)

    def ranked(self, ranks: Mapping[str, int], is_kept: Array) -> Array:
        """Give the rank of each row's class, or -1 if it has none or the row is left out."""
        table = np.array([ranks.get(name, -1) for name in self.names], np.int32)
        return np.where(is_kept, table.take(self.rows.label), np.int32(-1))


def parts_of(
    videos: Sequence[Video], protocol: str, rules: RegionRules, warnings: list[str]
) -> list[Part]:
    """Give a part for each sequence, with all classes of the protocol."""
    labels, parts, preds = dict(enumerate(rules.classes)), [], []
    ranks = {name: rank for rank, name in labels.items()}
    absorbing = {one: ranks[name] for name, own in rules.classes.items() for one in own}
    for video in videos:
        gt, pred = (_classed(side, protocol, rules) for side in (video.gt, video.pred))
        preds.append(pred)
        counts, is_region = gt.rows.counted, gt.of(*rules.regions)
        if not rules.has_distractors:
            is_region |= ~counts
        elif gt.rows.obscured is not None:
            counts = counts & ~gt.rows.obscured
        role = np.where(counts & gt.of(*ranks), np.uint8(COUNTED), np.uint8(DISTRACTOR))
        truths = gt.ranked(ranks | absorbing, gt.tracked & ~is_region)
        classes, excusable = (
            (truths, pred.ranked(ranks, pred.tracked)),
            _excusable(video, is_region, rules),
        )
        parts.append(
            Part(video.name, labels, gt.rows, role, pred.rows, classes, excusable, by_corners=True)
        )
    _check_predictions(preds, protocol, rules, warnings)
    return parts


def _classed(side: TrackRows, protocol: str, rules: RegionRules) -> _Classed:
    names = [rules.aliases.get(key := str(label).lower(), key) for label in side.classes]
    known = rules.known
    remedy = (
        f"The classes of {protocol} are {some(known, 12)}. Give each box one of these names, or "
        "score each class by itself, without ignored regions, with --protocol multiclass."
    )
    if len(side) and not names:
        raise InputError(f"{side.origin.name}: its boxes have no classes. {remedy}")
    for label, name in zip(side.classes, names, strict=True):
        if name not in known:
            place = side.origin.place(int(side.of_class(label).argmax()))
            raise InputError(f"{place}: the class is {brief(label)}. {remedy}")
    ids = side.ids
    if rules.drops_negative_ids and len(side) and not isinstance(ids.values[0], str):
        return _Classed(side, names, (ids.values >= 0).take(ids.codes))
    return _Classed(side, names, np.ones(len(side), bool))


def _check_predictions(
    preds: Sequence[_Classed], protocol: str, rules: RegionRules, warnings: list[str]
) -> None:
    """Notice predictions that the official evaluator drops without a word."""
    found = {name for pred in preds for name in pred.names}
    if found and not any(pred.tracked.any() for pred in preds):
        warnings.append(
            f"All predictions have a negative id, and {protocol} leaves those out. They seem to "
            "be detections. Give the output of a tracker."
        )
    for name, distractors in rules.classes.items():
        if name not in found and (instead := found.intersection(distractors)):
            warnings.append(
                f"Predictions of class {some(sorted(instead))} are not scored under {protocol}, "
                f"and there are none of class {name!r}. If they are of that class, call them so."
            )


def _corners(side: TrackRows) -> Array:
    return to_xyxy(side.boxes, "xywh") if side.corners is None else side.corners


def _excusable(video: Video, is_region: Array, rules: RegionRules) -> Array:
    """Tell which predictions are too small, or lie more than half in one region of their frame."""
    gt, pred, rows = video.gt.frames, video.pred.frames, np.flatnonzero(is_region)
    # The last group is empty, and stands for each frame that the ground truth lacks.
    count, frame = len(gt.values), gt.codes[rows]
    order, offsets = grouped(frame, count + 1, frame)
    at = gt.values.searchsorted(pred.values)
    group = np.where(gt.values.searchsorted(pred.values, "right") > at, at, count).take(pred.codes)
    boxes, regions = _corners(video.pred), _corners(video.gt).take(rows[order], axis=0)
    excusable = np.empty(len(boxes), np.uint8)
    mark_excusable(boxes, group, regions, offsets, rules.least_height, excusable)
    return excusable.view(bool)
