"""What a protocol is: a small frozen value that the one engine obeys. Their table is here too."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.base.options import ValRules
from cveval.detection.curves import AT_POINTS, Accumulated, Axes, Interpolation
from cveval.detection.protocols.summaries import COCO_SUMMARY, Summary
from cveval.errors import InputError, brief
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions
from cveval.geometry.registry import GEOMETRIES
from cveval.old_pickles import Upgraded
from cveval.results.result import Rescored

AreaRange: TypeAlias = tuple[str, float, float]
NO_CAP = 2**31 - 1
# Both ends belong to a range, so an area on an edge is in two.
ALL = ("all", 0.0, 1e10)
# For a protocol that knows no ranges.
ANY_AREA = ("all", -math.inf, math.inf)
SMALL = ("small", 0.0, 32.0**2)
MEDIUM = ("medium", 32.0**2, 96.0**2)
LARGE = ("large", 96.0**2, 1e10)
# The spread of repeated labellings of each of COCO's 17 keypoints, divided as COCO divides it.
_SPREADS = (0.26, 0.25, 0.25, 0.35, 0.35, 0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07)
COCO_SIGMAS = tuple(spread / 10.0 for spread in (*_SPREADS, 0.87, 0.87, 0.89, 0.89))


class Level(NamedTuple):
    """A part of the ground truth, which alone counts in the area range of the same name."""

    name: str
    # Which objects are not in it. A prediction that matches nothing is false at every level.
    outside: Callable[[Annotations], Array]


class Selection(NamedTuple):
    """Drops or flags objects, by what the ground truth says of their images and classes."""

    name: str
    apply: "Callable[[Annotations, Annotations, Protocol], Sides]"
    # What it does, in the words of `explain`.
    meaning: str
    # Refuses ground truth that lacks what `apply` reads. None stands for batches of arrays.
    check: Callable[[Annotations | None], None] = lambda gt: None
    # What an evaluator must keep of the entries of images, and of classes.
    image_keys: tuple[str, ...] = ()
    class_keys: tuple[str, ...] = ()
    levels: tuple[Level, ...] = ()


EVERYTHING = Selection("all", lambda gt, pred, protocol: (gt, pred), "all take part")


@dataclass(frozen=True, kw_only=True)
class Protocol(Upgraded):
    """Everything that decides a score, apart from the data. The defaults are COCO's."""

    name: str = "coco"
    iou_type: str = "bbox"
    # The geometries that it can score, if not all. Where it has just one, that is the default.
    iou_types: tuple[str, ...] | None = None
    # The grids are the very floats of the official evaluators: 0.9 here is 0.8999999999999999.
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    recall_points: tuple[float, ...] = tuple(np.linspace(0.0, 1.0, 101).tolist())
    # Name, least area and greatest area. The first is the range of the headline metrics.
    area_ranges: tuple[AreaRange, ...] = (ALL, SMALL, MEDIUM, LARGE)
    # What the ranges are of. The selection puts anything else in the place of the areas.
    ranges_of: str = "area"
    # Rising caps on the predictions of one class in one image, or the one cap of a whole image.
    max_dets: tuple[int, ...] = (1, 10, 100)
    cap_of: Literal["class", "image"] = "class"
    class_agnostic: bool = False
    selection: Selection = EVERYTHING
    # A crowd is ignored, or is not there at all, or is one object that absorbs all but one match.
    crowds: Literal["ignored", "dropped", "groups"] = "ignored"
    # Whether predictions for images that the ground truth lacks are left out, and no error.
    skips_unknown_images: bool = False
    # Set if files are read, and refused, so as to give the number of Ultralytics' `val`.
    val_rules: ValRules | None = None
    # Whether coordinates may stay fractions of the image, since no rule is stated in pixels.
    scale_free: bool = False

    # Set where shapes are not compared in their geometry's usual way.
    measure: Geometry | None = None
    # Whether boxes are compared by their corners as given, and what is added to their sides.
    on_corners: bool = False
    pixel_pad: float = 0.0
    sigmas: tuple[float, ...] = COCO_SIGMAS
    # Whether K keypoints, if that is another number than of `sigmas`, get 1 / K each.
    even_sigmas: bool = False
    # What the angles of the ground truth and of the predictions mean, where the caller says.
    angles: tuple[str, str] | None = None
    # The width of a boundary, as a fraction of the image diagonal.
    dilation_ratio: float = 0.02

    # A prediction takes the most similar object that is free, or tries the most similar alone.
    choice: Literal["best_free", "best_only"] = "best_free"
    # Which of equally similar ground-truth objects is taken.
    gt_ties: Literal["first", "last"] = "last"
    # A match must reach the threshold, or be above it, or reach it once both are float32.
    threshold_rule: Literal["reached", "above", "float32"] = "reached"
    # COCO lets a perfect overlap that lost its last bits pass a threshold of 1.
    highest_threshold: float = 1 - 1e-10
    # Whether flagged ground truth is ignored. COCO's boxes and masks know only crowds.
    ignores_flagged: bool = False
    # Whether any ignored object absorbs any number of predictions, as a crowd does.
    reuse_ignored: bool = False

    # Of equal scores, the lower image id comes first, or the earlier row of the file.
    score_ties: Literal["image", "file"] = "image"
    # Added to the denominator of precision, so that a lone match scores 0.9999999999999998.
    epsilon: float = 2.0**-52
    interpolation: Interpolation = AT_POINTS
    summary: Summary = COCO_SUMMARY
    # Whether the official evaluator is pycocotools or descends from it, faults included.
    like_pycocotools: bool = True
    # Why the official evaluator's number cannot be given. It is an error, but an evaluator that
    # was saved with such a protocol still opens, with this as a warning.
    caveat: str | None = None
    # By iou_type: the fields that are different for one geometry. Only `build_protocol` reads it.
    variants: Mapping[str, Mapping[str, Any]] | None = field(default=None, compare=False)

    def _saved_fields(self) -> dict[str, Any]:
        names = {key: rule.name for key in _RULES if (rule := getattr(self, key)) is not None}
        return vars(self) | names | {"variants": None}

    __getstate__ = _saved_fields

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for key in _RULES:
            if (name := vars(self).get(key)) is not None:
                vars(self)[key] = _rule_named(key, name, self.name)

    @property
    def geometry(self) -> Geometry:
        return self.measure or GEOMETRIES[self.iou_type]

    def least_similarities(self) -> Array:
        """For each threshold, the least float64 that makes a match."""
        thresholds = np.array(self.iou_thresholds, np.float64)
        if self.threshold_rule == "above":
            # An overlap of exactly one half must not pass by an error in its last bits.
            return thresholds + 1e-12
        if self.threshold_rule == "float32":
            rounded = thresholds.astype(np.float32)
            return (np.nextafter(rounded, np.float32(-1)).astype(np.float64) + rounded) / 2
        return np.minimum(thresholds, self.highest_threshold)

    @property
    def similarity_options(self) -> SimilarityOptions:
        return SimilarityOptions(*(getattr(self, name) for name in SimilarityOptions._fields))

    def similarity(self, gt: Annotations, pred: Annotations, floor: float = 0.0) -> Similarity:
        """That of the protocol's geometry. A pair below `floor` may be given as 0."""
        return self.geometry.similarity(gt, pred, self.similarity_options, floor)

    @property
    def lane_count(self) -> int:
        """Lane `a * len(iou_thresholds) + t` is area range a at threshold t."""
        return len(self.area_ranges) * len(self.iou_thresholds)

    def outside_levels(self, gt: Annotations) -> Array:
        """For each lane and object, whether the lane is of a level that the object is not in."""
        outside = np.zeros((len(self.area_ranges), len(gt)), bool)
        levels = dict(self.selection.levels)
        for flags, (name, _, _) in zip(outside, self.area_ranges, strict=True):
            flags[:] = name in levels and levels[name](gt)
        return outside.repeat(len(self.iou_thresholds), axis=0)

    @property
    def axes(self) -> Axes:
        return Axes(self.iou_thresholds, tuple(one[0] for one in self.area_ranges), self.max_dets)

    def summarize(self, curves: Accumulated, classes: Catalog, images: int) -> Rescored:
        """Give the overall metrics, and those of each class or of the one pool of all."""
        return self.summary.read(curves, Catalog([0]) if self.class_agnostic else classes, images)

    def settings(self) -> dict[str, object]:
        """The part of a result's settings that the protocol decides."""
        settings: dict[str, object] = {
            "protocol": self.name,
            "iou_type": self.iou_type,
            "iou_thresholds": list(self.iou_thresholds),
            "max_dets": [None if cap == NO_CAP else cap for cap in self.max_dets],
            "area_ranges": {name: [least, most] for name, least, most in self.area_ranges},
            "class_agnostic": self.class_agnostic,
        }
        for option in self.geometry.options:
            value = getattr(self, option)
            settings[option] = list(value) if isinstance(value, tuple) else value
        return settings


# The fields that hold functions. Each is stored as its name.
_RULES = ("selection", "measure", "interpolation", "summary")


def _rule_named(key: str, name: str, protocol: str) -> object:
    """Find a stored rule: in its own protocol first, but a derived one may have another's."""
    for owner in filter(None, map(PROTOCOLS.get, [protocol, *PROTOCOLS])):
        for rules in (vars(owner), *(owner.variants or {}).values()):
            if rules.get(key) is not None and rules[key].name == name:
                return rules[key]
    raise InputError(f"The stored {key} {brief(name)} is unknown here. Upgrade cveval.")


PROTOCOLS = LazyTable[Protocol](
    {
        "coco": "cveval.detection.protocols.coco:COCO",
        "lvis": "cveval.detection.protocols.lvis:LVIS",
        "voc07": "cveval.detection.protocols.voc:VOC07",
        "voc12": "cveval.detection.protocols.voc:VOC12",
        "ultralytics": "cveval.detection.protocols.ultralytics:CURRENT",
        "ultralytics-8.4.175": "cveval.detection.protocols.ultralytics:MIDDLE",
        "ultralytics-8.3": "cveval.detection.protocols.ultralytics:OLD",
        "dota": "cveval.detection.protocols.voc:DOTA",
        "openimages": "cveval.detection.protocols.open_images:CHALLENGE",
        "crowdpose": "cveval.detection.protocols.crowdpose:CROWDPOSE",
        "ytvis": "cveval.detection.protocols.video:YTVIS",
        "ovis": "cveval.detection.protocols.video:OVIS",
    }
)
