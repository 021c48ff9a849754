"""The rules of KITTI and BDD100K, which have named classes and ignored regions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.arrays.grouping import batches, grouped, rows_of
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.kernels.track_overlaps import COUNTED, DISTRACTOR, EPSILON
from cveval.tracking.mot.rows import TrackRows
from cveval.tracking.parts import Part, Video

_PAIRS_AT_ONCE = 1 << 16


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
    least_height=25,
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


def parts_of(
    videos: Sequence[Video], protocol: str, rules: RegionRules, warnings: list[str]
) -> list[Part]:
    """Give a part for every class in every sequence, class by class."""
    parts: dict[str, list[Part]] = {name: [] for name in rules.classes}
    preds = []
    for video in videos:
        gt, pred = (_classed(side, protocol, rules) for side in (video.gt, video.pred))
        preds.append(pred)
        counts, is_region = gt.rows.counted, gt.of(*rules.regions)
        if not rules.has_distractors:
            is_region |= ~counts
        elif gt.rows.obscured is not None:
            counts = counts & ~gt.rows.obscured
        is_object, excusable = gt.tracked & ~is_region, _excusable(video, is_region, rules)
        for name, distractors in rules.classes.items():
            truths = np.flatnonzero(gt.of(name, *distractors) & is_object)
            found = np.flatnonzero(pred.of(name) & pred.tracked)
            role = np.where((counts & gt.of(name))[truths], np.uint8(COUNTED), np.uint8(DISTRACTOR))
            sides = gt.rows.take(truths), role, pred.rows.take(found)
            parts[name].append(
                Part(video.name, name, *sides, excusable=excusable[found], by_corners=True)
            )
    _check_predictions(preds, protocol, rules, warnings)
    return [part for own in parts.values() for part in own]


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
    gt, pred, boxes = video.gt, video.pred, _corners(video.pred)
    width, height = boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1]
    excusable, area = height <= rules.least_height + EPSILON, width * height
    if not is_region.any():
        return excusable
    # The last group is empty, and stands for each frame that the ground truth lacks.
    count, frame = len(gt.frames.values), gt.frames.codes[is_region]
    order, offsets = grouped(frame, count + 1, frame)
    regions = _corners(gt)[is_region][order]
    at = np.minimum(gt.frames.values.searchsorted(pred.frames.values), count - 1)
    group = np.where(gt.frames.values[at] == pred.frames.values, at, count).take(pred.frames.codes)
    group[area <= EPSILON] = count
    sizes = np.diff(offsets).take(group)
    for start, stop in batches(sizes, _PAIRS_AT_ONCE):
        rows = np.arange(start, stop).repeat(sizes[start:stop])
        box, region = boxes.take(rows, axis=0), regions.take(rows_of(offsets, group[start:stop]), 0)
        sides = (
            np.minimum(box[:, far], region[:, far]) - np.maximum(box[:, near], region[:, near])
            for near, far in ((0, 2), (1, 3))
        )
        shared = np.multiply(*(np.maximum(side, 0) for side in sides))
        excusable[rows[shared / area[rows] > 0.5 + EPSILON]] = True
    return excusable
