"""Protocols: each is a small frozen value that the one engine obeys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base.aliases import Array
from cveval.base.lazy import LazyTable
from cveval.base.options import Angles, ValRules, listed, numbers
from cveval.errors import InputError, brief, check_choice
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions
from cveval.geometry.registry import GEOMETRIES, MEASURES

AreaRange: TypeAlias = tuple[str, float, float]
NO_CAP = 2**31 - 1
# Both ends belong to a range, so an area on an edge is in two.
_ALL = ("all", 0.0, 1e10)
# For a protocol that knows no ranges.
ANY_AREA = ("all", -math.inf, math.inf)
_SMALL = ("small", 0.0, 32.0**2)
_MEDIUM = ("medium", 32.0**2, 96.0**2)
_LARGE = ("large", 96.0**2, 1e10)
# The spread of repeated labellings of each of COCO's 17 keypoints, divided as COCO divides it.
_SPREADS = (0.26, 0.25, 0.25, 0.35, 0.35, 0.79, 0.79, 0.72, 0.72, 0.62, 0.62, 1.07, 1.07)
COCO_SIGMAS = tuple(spread / 10.0 for spread in (*_SPREADS, 0.87, 0.87, 0.89, 0.89))


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Everything that decides a score, apart from the data. The defaults are COCO's."""

    name: str = "coco"
    iou_type: str = "bbox"
    # The geometries that it can score, if not all. Where it has just one, that is the default.
    iou_types: tuple[str, ...] | None = None
    # The grids are the very floats of the official evaluators: 0.9 here is 0.8999999999999999.
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    recall_points: tuple[float, ...] = tuple(np.linspace(0.0, 1.0, 101).tolist())
    # Name, least area and greatest area. The first is the range of the headline figures.
    area_ranges: tuple[AreaRange, ...] = (_ALL, _SMALL, _MEDIUM, _LARGE)
    # What the ranges are of. The selection puts anything else in the place of the areas.
    ranges_of: str = "area"
    # Rising caps on the predictions of one class in one image, or the one cap of a whole image.
    max_dets: tuple[int, ...] = (1, 10, 100)
    cap_of: Literal["class", "image"] = "class"
    class_agnostic: bool = False
    # Which objects take part: a name in `SELECTIONS`, or None for all.
    selection: str | None = None
    # A crowd is ignored, or is not there at all, or is one object that absorbs all but one match.
    crowds: Literal["ignored", "dropped", "groups"] = "ignored"
    # Whether predictions for images that the ground truth lacks are left out, and no error.
    skips_unknown_images: bool = False
    # Set if files are read, and refused, so as to give the number of Ultralytics' `val`.
    val_rules: ValRules | None = None
    # Whether coordinates may stay fractions of the image, since no rule is stated in pixels.
    scale_free: bool = False

    # A name in `MEASURES`, where shapes are not compared in their geometry's usual way.
    measure: str | None = None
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
    # How a curve becomes AP: a name in `INTERPOLATIONS`.
    interpolation: str = "points"
    # Precision and recall are sampled at so many confidences from 0 to 1, if the figures need it.
    confidence_points: int = 0
    # The figures of a result: a name in `SUMMARIES`.
    summary: str = "coco"
    # Whether the official evaluator is pycocotools or descends from it, faults included.
    like_pycocotools: bool = True
    # Why the official evaluator's number cannot be given. It is an error, but an evaluator that
    # was saved with such a protocol still opens, with this as a warning.
    caveat: str | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles hold three switches that each stand for several of today's fields."""
        state = dict(state)
        if "voc_rules" in state and state["iou_type"] == "keypoints":
            state["summary"] = "keypoints"
        for switch, rules in _SWITCHES.items():
            state |= rules if state.pop(switch, False) else {}
        vars(self).update(state)

    @property
    def geometry(self) -> Geometry:
        return GEOMETRIES[self.iou_type] if self.measure is None else MEASURES[self.measure]

    @property
    def reads_whole_ranking(self) -> bool:
        """Whether a figure depends on scores, or on what ranks below the last true positive."""
        return self.confidence_points > 0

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


_DEVKIT_RULES: dict[str, Any] = {
    "on_corners": True,
    "pixel_pad": 1.0,
    "choice": "best_only",
    "gt_ties": "first",
    "highest_threshold": 1.0,
    "reuse_ignored": True,
    "score_ties": "file",
    "summary": "voc",
    "like_pycocotools": False,
}
_LVIS_RULES: dict[str, Any] = {"cap_of": "image", "selection": "lvis", "summary": "lvis"}
_SWITCHES = {
    "voc_rules": _DEVKIT_RULES,
    "federated": _LVIS_RULES,
    "exact_area": {"interpolation": "area"},
}
_VOC = Protocol(
    iou_thresholds=(0.5,),
    area_ranges=(ANY_AREA,),
    max_dets=(NO_CAP,),
    epsilon=0.0,
    ignores_flagged=True,
    **_DEVKIT_RULES,
)
# Published Python results use this grid, whose 0.3, 0.6 and 0.7 are one bit too high.
_VOC07 = replace(_VOC, name="voc07", recall_points=tuple(np.arange(0, 1.1, 0.1).tolist()))
PROTOCOLS = LazyTable[Protocol](
    {
        "coco": Protocol(),
        "lvis": Protocol(name="lvis", max_dets=(300,), ignores_flagged=True, **_LVIS_RULES),
        "voc07": _VOC07,
        "voc12": replace(_VOC, name="voc12", interpolation="area"),
        "ultralytics": "cveval.detection.ultralytics:CURRENT",
        "ultralytics-8.4.175": "cveval.detection.ultralytics:MIDDLE",
        "ultralytics-8.3": "cveval.detection.ultralytics:OLD",
        "dota": replace(
            _VOC07,
            name="dota",
            iou_types=("obb",),
            threshold_rule="above",
            on_corners=False,
            pixel_pad=0.0,
        ),
        "openimages": "cveval.detection.open_images:CHALLENGE",
        "crowdpose": "cveval.detection.crowdpose:CROWDPOSE",
    }
)
_RELEASES = {"ultralytics": "CURRENT", "ultralytics-8.4.175": "MIDDLE", "ultralytics-8.3": "OLD"}
_SHAPES = {"segm": "MASKS", "keypoints": "POSES", "obb": "ORIENTED"}
# By "protocol/iou_type": where a protocol has other rules for one geometry.
VARIANTS = LazyTable[Protocol](
    {
        "coco/keypoints": Protocol(
            max_dets=(20,),
            area_ranges=(_ALL, _MEDIUM, _LARGE),
            ignores_flagged=True,
            summary="keypoints",
        ),
        **{
            f"{name}/{iou_type}": f"cveval.detection.ultralytics:{release}_{shapes}"
            for name, release in _RELEASES.items()
            for iou_type, shapes in _SHAPES.items()
        },
        "crowdpose/keypoints": "cveval.detection.crowdpose:CROWDPOSE",
    }
)


def build_protocol(
    name: str,
    iou_type: str = "bbox",
    *,
    iou_thresholds: float | Sequence[float] | None = None,
    max_dets: int | Sequence[int] | None = None,
    area_ranges: Mapping[str, Sequence[float]] | None = None,
    class_agnostic: bool = False,
    sigmas: Sequence[float] | None = None,
    dilation_ratio: float | None = None,
    angles: str | Sequence[str] | None = None,
) -> Protocol:
    """A named protocol with a caller's options, checked."""
    check_choice("protocol", name, PROTOCOLS)
    check_choice("iou_type", iou_type, GEOMETRIES)
    protocol = VARIANTS.get(f"{name}/{iou_type}", PROTOCOLS[name])
    if not _can_score(name, iou_type):
        able = [other for other in PROTOCOLS if _can_score(other, iou_type)]
        able = [other for other in able if not build_protocol(other, iou_type).caveat]
        raise InputError(f"Protocol {name} has no {iou_type}. Use protocol {' or '.join(able)}.")
    changes: dict[str, Any] = {"iou_type": iou_type, "class_agnostic": bool(class_agnostic)}
    if iou_thresholds is not None:
        changes["iou_thresholds"] = numbers("iou_thresholds", iou_thresholds, 0, 1)
    if max_dets is not None:
        changes["max_dets"] = _caps(max_dets, protocol)
    if area_ranges is not None:
        changes["area_ranges"] = _ranges(area_ranges, protocol.area_ranges[0])
        if protocol.ranges_of != "area" and changes["area_ranges"] != protocol.area_ranges:
            raise InputError(
                f"Protocol {name} has ranges of {protocol.ranges_of}, not of area. Leave out "
                "area_ranges, or use protocol coco."
            )
    if sigmas is not None:
        _check_taken("sigmas", iou_type)
        changes["sigmas"] = numbers("sigmas", sigmas, 1e-9, 1e9)
    if dilation_ratio is not None:
        _check_taken("dilation_ratio", iou_type)
        changes["dilation_ratio"] = numbers("dilation_ratio", dilation_ratio, 0, 1)[0]
    if angles is not None:
        _check_taken("angles", iou_type)
        changes["angles"] = angle_pair(angles)
    return replace(protocol, **changes)


def implied_iou_type(name: str, iou_type: str) -> str:
    """The default gives way to the one geometry of a protocol that has no other."""
    check_choice("protocol", name, PROTOCOLS)
    only = PROTOCOLS[name].iou_types or ()
    return only[0] if len(only) == 1 and iou_type == Protocol.iou_type else iou_type


def angle_pair(given: object) -> tuple[str, str]:
    """The convention of the ground truth's angles and of the predictions', from one or two."""
    names = listed(given)
    if len(names) not in (1, 2):
        raise InputError(f"angles is {brief(given)}, but must be one convention, or one a side.")
    for name in names:
        check_choice("angles", name, get_args(Angles))
    return str(names[0]), str(names[-1])


def _can_score(name: str, iou_type: str) -> bool:
    if GEOMETRIES[iou_type].needs_variant:
        return f"{name}/{iou_type}" in VARIANTS
    return iou_type in (PROTOCOLS[name].iou_types or (iou_type,))


def _check_taken(option: str, iou_type: str) -> None:
    if option not in GEOMETRIES[iou_type].options:
        needed = " or ".join(name for name, one in GEOMETRIES.items() if option in one.options)
        raise InputError(f"{option} has no effect on {iou_type}. Set iou_type to {needed}.")


def _caps(given: object, protocol: Protocol) -> tuple[int, ...]:
    caps = numbers("max_dets", given, 1, NO_CAP)
    if not all(cap.is_integer() for cap in caps):
        raise InputError(f"max_dets is {brief(given)}, but must be whole numbers.")
    if protocol.cap_of == "image" and len(caps) > 1:
        raise InputError(
            f"Protocol {protocol.name} has one cap, for a whole image. Give max_dets one number."
        )
    return tuple(sorted({int(cap) for cap in caps}))


def _ranges(given: object, everything: AreaRange) -> tuple[AreaRange, ...]:
    if not isinstance(given, Mapping):
        raise InputError("area_ranges must map names to ranges, as in {'small': (0, 1024)}.")
    ranges = {"all": everything}
    for name, bounds in given.items():
        ends = numbers(f"area range {name!r}", bounds, 0, math.inf)
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"Area range {name!r} is {brief(bounds)}, but must be (least, most).")
        ranges[str(name)] = (str(name), ends[0], ends[1])
    return tuple(ranges.values())
