"""Protocols: each is a small frozen value that the one engine obeys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.errors import InputError, brief, check_choice

IOU_TYPES = ("bbox", "segm", "boundary", "keypoints")
NO_CAP = 2**31 - 1
# Both ends belong to a range, so an area on an edge is in two.
_ALL = ("all", 0.0, 1e10)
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
    # The grids are the very floats of the official evaluators: 0.9 here is 0.8999999999999999.
    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    recall_points: tuple[float, ...] = tuple(np.linspace(0.0, 1.0, 101).tolist())
    # Name, least area and greatest area. The first is the range of the headline figures.
    area_ranges: tuple[tuple[str, float, float], ...] = (_ALL, _SMALL, _MEDIUM, _LARGE)
    # Rising caps on the detections of one class in one image.
    max_dets: tuple[int, ...] = (1, 10, 100)
    class_agnostic: bool = False
    # Added to the denominator of precision, so that a lone hit scores 0.9999999999999998.
    epsilon: float = 2.0**-52
    # AP is the exact area under the curve, not the mean over the recall points.
    exact_area: bool = False
    # Whether a flagged truth is ignored. COCO's boxes and masks know only crowds.
    ignores_flagged: bool = False
    # The devkit's rules: inclusive pixels, best truth only, difficult truths, ties in file order.
    voc_rules: bool = False
    # LVIS's rules: the cap is for a whole image, and a class counts only where it was checked.
    federated: bool = False
    sigmas: tuple[float, ...] = COCO_SIGMAS
    # The width of a boundary, as a fraction of the image diagonal.
    dilation_ratio: float = 0.02

    @property
    def lane_count(self) -> int:
        """Lane `a * len(iou_thresholds) + t` is area range a at threshold t."""
        return len(self.area_ranges) * len(self.iou_thresholds)

    def settings(self) -> dict[str, Any]:
        """The part of a result's settings that the protocol decides."""
        settings: dict[str, Any] = {
            "protocol": self.name,
            "iou_type": self.iou_type,
            "iou_thresholds": list(self.iou_thresholds),
            "max_dets": [None if cap == NO_CAP else cap for cap in self.max_dets],
            "area_ranges": {name: [least, most] for name, least, most in self.area_ranges},
            "class_agnostic": self.class_agnostic,
        }
        if self.iou_type == "keypoints":
            settings["sigmas"] = list(self.sigmas)
        if self.iou_type == "boundary":
            settings["dilation_ratio"] = self.dilation_ratio
        return settings


_VOC = Protocol(
    iou_thresholds=(0.5,),
    area_ranges=(("all", -math.inf, math.inf),),
    max_dets=(NO_CAP,),
    epsilon=0.0,
    ignores_flagged=True,
    voc_rules=True,
)
PROTOCOLS = {
    "coco": Protocol(),
    "lvis": Protocol(name="lvis", max_dets=(300,), ignores_flagged=True, federated=True),
    # Published Python results use this grid, whose 0.3, 0.6 and 0.7 are one bit too high.
    "voc07": replace(_VOC, name="voc07", recall_points=tuple(np.arange(0, 1.1, 0.1).tolist())),
    "voc12": replace(_VOC, name="voc12", exact_area=True),
}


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
) -> Protocol:
    """A named protocol with a caller's options, checked."""
    check_choice("protocol", name, PROTOCOLS)
    check_choice("iou_type", iou_type, IOU_TYPES)
    protocol = PROTOCOLS[name]
    changes: dict[str, Any] = {"iou_type": iou_type, "class_agnostic": bool(class_agnostic)}
    if iou_type == "keypoints":
        if name != "coco":
            raise InputError(f"Protocol {name} has no keypoints. Use protocol coco.")
        changes |= {"max_dets": (20,), "area_ranges": (_ALL, _MEDIUM, _LARGE)}
        changes["ignores_flagged"] = True
    if iou_thresholds is not None:
        changes["iou_thresholds"] = _numbers("iou_thresholds", iou_thresholds, 0, 1)
    if max_dets is not None:
        changes["max_dets"] = _caps(max_dets, protocol)
    if area_ranges is not None:
        changes["area_ranges"] = _ranges(area_ranges, protocol.area_ranges[0])
    if sigmas is not None:
        _only_for("sigmas", "keypoints", iou_type)
        changes["sigmas"] = _numbers("sigmas", sigmas, 1e-9, 1e9)
    if dilation_ratio is not None:
        _only_for("dilation_ratio", "boundary", iou_type)
        changes["dilation_ratio"] = _numbers("dilation_ratio", dilation_ratio, 0, 1)[0]
    return replace(protocol, **changes)


def _only_for(option: str, needed: str, iou_type: str) -> None:
    if iou_type != needed:
        raise InputError(f"{option} has no effect on {iou_type}. Set iou_type to {needed}.")


def _numbers(option: str, given: Any, least: float, most: float) -> tuple[float, ...]:
    try:
        values = np.atleast_1d(np.asarray(given, np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not values.size or not np.all((least <= values) & (values <= most)):
        raise InputError(
            f"{option} is {brief(given)}, but must be numbers from {least:g} to {most:g}."
        )
    return tuple(values.tolist())


def _caps(given: Any, protocol: Protocol) -> tuple[int, ...]:
    caps = _numbers("max_dets", given, 1, NO_CAP)
    if not all(cap.is_integer() for cap in caps):
        raise InputError(f"max_dets is {brief(given)}, but must be whole numbers.")
    if protocol.federated and len(caps) > 1:
        raise InputError("LVIS has one cap, for a whole image. Give max_dets one number.")
    return tuple(sorted({int(cap) for cap in caps}))


def _ranges(given: Any, everything: tuple[str, float, float]) -> tuple[Any, ...]:
    if not isinstance(given, Mapping):
        raise InputError("area_ranges must map names to ranges, as in {'small': (0, 1024)}.")
    ranges = {"all": everything}
    for name, bounds in given.items():
        ends = _numbers(f"area range {name!r}", bounds, 0, math.inf)
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"Area range {name!r} is {brief(bounds)}, but must be (least, most).")
        ranges[str(name)] = (str(name), *ends)
    return tuple(ranges.values())
