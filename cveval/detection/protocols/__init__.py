"""The protocols, a file for each family, and `build_protocol`, which adds a caller's options."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from cveval.base.options import Angles, listed, numbers
from cveval.detection.protocols.base import COCO_SIGMAS, NO_CAP, PROTOCOLS, AreaRange, Protocol
from cveval.errors import InputError, brief, check_choice
from cveval.geometry.registry import GEOMETRIES

__all__ = ["COCO_SIGMAS", "NO_CAP", "PROTOCOLS", "Protocol", "build_protocol"]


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
    """Check a caller's options, and give the named protocol with them."""
    check_choice("protocol", name, PROTOCOLS)
    check_choice("iou_type", iou_type, GEOMETRIES)
    protocol = PROTOCOLS[name]
    if variant := (protocol.variants or {}).get(iou_type):
        protocol = replace(protocol, **variant)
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
        changes["area_ranges"] = _ranges(area_ranges, protocol)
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


def implied_iou_type(name: str, iou_type: str | None) -> str:
    """The default is boxes, or else the one geometry of a protocol that has no other."""
    check_choice("protocol", name, PROTOCOLS)
    only = PROTOCOLS[name].iou_types or ()
    if len(only) == 1 and iou_type in (None, GEOMETRIES[only[0]].also_called):
        return only[0]
    return iou_type or Protocol.iou_type


def angle_pair(given: object) -> tuple[str, str]:
    """The convention of the ground truth's angles and of the predictions', from one or two."""
    names = listed(given)
    if len(names) not in (1, 2):
        raise InputError(f"angles is {brief(given)}, but must be one convention, or one a side.")
    for name in names:
        check_choice("angles", name, get_args(Angles))
    return str(names[0]), str(names[-1])


def _can_score(name: str, iou_type: str) -> bool:
    protocol = PROTOCOLS[name]
    if protocol.iou_types is not None:
        return iou_type in protocol.iou_types
    return not GEOMETRIES[iou_type].needs_variant or iou_type in (protocol.variants or {})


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


def _ranges(given: object, protocol: Protocol) -> tuple[AreaRange, ...]:
    if not isinstance(given, Mapping):
        raise InputError("area_ranges must map names to ranges, as in {'small': (0, 1024)}.")
    ranges = {"all": protocol.area_ranges[0]}
    for name, bounds in given.items():
        ends = numbers(f"area range {name!r}", bounds, 0, math.inf)
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"Area range {name!r} is {brief(bounds)}, but must be (least, most).")
        ranges[str(name)] = (str(name), ends[0], ends[1])
    levels = dict(protocol.selection.levels)
    ranges |= {one[0]: one for one in protocol.area_ranges if one[0] in levels}
    return tuple(ranges.values())
