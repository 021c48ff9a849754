"""The checked options of detection, and the protocol that they give for a ground truth."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cveval.annotations.columns import VERIFIED, Annotations
from cveval.base.options import listed
from cveval.detection.prepare import Inputs, prepare
from cveval.detection.protocols import (
    PROTOCOLS,
    Protocol,
    angle_pair,
    build_protocol,
    implied_iou_type,
)
from cveval.errors import InputError, brief, check_choice
from cveval.formats.read import Reading
from cveval.geometry.registry import GEOMETRIES

Options = TypeVar("Options", bound="DetectionOptions")
_OF_OPEN_IMAGES = ("image_labels", "hierarchy")
# By the format of the ground truth: what to say where the caller named no protocol.
_NOTES = {
    "yolo": "This is COCO's AP. For the mAP that Ultralytics prints, add --protocol ultralytics."
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DetectionOptions:
    """The options of `evaluate_detections`, as a value that can go to another process."""

    reading: Reading
    protocol: str | None
    # The arguments of `build_protocol`.
    rules: dict[str, Any]
    image_ids: object
    classes: object

    @classmethod
    def from_options(
        cls: type[Options],
        *,
        iou_type: str | None = None,
        protocol: str | None = None,
        image_ids: object = None,
        classes: object = None,
        **rest: Any,
    ) -> Options:
        if iou_type is not None:
            check_choice("iou_type", iou_type, GEOMETRIES)
        if protocol is None and any(rest.get(key) is not None for key in _OF_OPEN_IMAGES):
            protocol = _protocol_for_labels(None)
        implied = implied_iou_type(protocol or "coco", iou_type)
        if not isinstance(image_set := rest.get("image_set"), Iterable | os.PathLike | None):
            raise InputError(f"image_set is {brief(image_set)}, but must be names, or their file.")
        reading, rules = Reading.from_options(column=GEOMETRIES[implied].column, **rest)
        if reading.image_labels is not None or reading.hierarchy is not None:
            _protocol_for_labels(protocol)
        rules.pop("column", None)
        if rules.get("angles") is not None:
            reading = replace(reading, angles=angle_pair(rules["angles"]))
        if protocol is not None:
            own = PROTOCOLS[protocol]
            if caveat := build_protocol(protocol, implied).caveat:
                raise InputError(caveat)
            reading = replace(
                reading,
                scale_free=own.scale_free,
                skips_unknown_images=own.skips_unknown_images,
                val_rules=own.val_rules,
            )
        reading = replace(reading, pools_classes=bool(rules.get("class_agnostic")))
        return cls(
            reading=reading,
            protocol=protocol,
            # With no protocol, the ground truth may still choose the geometry.
            rules=rules | {"iou_type": iou_type if protocol is None else implied},
            image_ids=None if image_ids is None else listed(image_ids),
            classes=None if classes is None else listed(classes),
        )

    def protocol_for(self, gt: Annotations | None) -> Protocol:
        """The protocol that was asked for, or else the one that goes with the ground truth."""
        name = self.protocol or ("coco" if gt is None else gt.protocol)
        rules = dict(self.rules)
        rules["iou_type"] = implied_iou_type(name, rules["iou_type"])
        if gt is not None and gt.unit not in ("image", GEOMETRIES[rules["iou_type"]].unit):
            raise InputError(
                f"{gt.source}: it has {gt.unit}s, but {rules['iou_type']} under protocol "
                f"{name} is for images. Use protocol {gt.protocol}, and leave out iou_type."
            )
        self._check_needs(build_protocol(name, rules["iou_type"]), gt)
        if gt is None:
            return build_protocol(name, **rules)
        if rules.get("sigmas") is None and "sigmas" in GEOMETRIES[rules["iou_type"]].options:
            rules["sigmas"] = gt.sigmas or _even_sigmas(gt, build_protocol(name, rules["iou_type"]))
        if rules.get("area_ranges") is None and not gt.in_pixels:
            rules["area_ranges"] = {}
        return build_protocol(name, **rules)

    def _check_needs(self, protocol: Protocol, gt: Annotations | None) -> None:
        """Refuse ground truth that lacks something on which the protocol's number depends."""
        if gt is not None and protocol.pixel_pad and not gt.in_pixels:
            raise InputError(
                f"{gt.source}: the sizes of its images are unknown, but protocol {protocol.name} "
                "adds a pixel to each box. Give the folder of the images with images (--images)."
            )
        if VERIFIED not in protocol.selection.image_keys or self.reading.no_image_labels:
            return
        entries = None if gt is None else gt.images.entries
        if not any(entry.get(VERIFIED) is not None for entry in entries or ()):
            remedy = "Give the ground truth as a file, and" if gt is None else "Give"
            raise InputError(
                f"Protocol {protocol.name} needs the verified image labels. Without them, a "
                "prediction counts only where its class has a box, and the score is too high. "
                f"{remedy} their CSV file with image_labels (--image-labels). If the data set has "
                'no such labels, set that to "none".'
            )

    def reading_for(self, gt: Annotations) -> Reading:
        """How to read predictions, now that the ground truth may have chosen the geometry."""
        return replace(self.reading, column=self.protocol_for(gt).geometry.column)

    def prepare(self, gt: Annotations, pred: Annotations) -> Inputs:
        """Join and check both sides as their readers gave them."""
        inputs = prepare(
            gt,
            pred,
            self.protocol_for(gt),
            image_ids=self.image_ids,
            image_set=self.reading.image_set,
            classes=self.classes,
            threads=self.reading.threads,
        )
        note = _NOTES.get(gt.format) if self.protocol is None else None
        return inputs if note is None else replace(inputs, notes=(note,))


def _protocol_for_labels(protocol: str | None) -> str:
    """The protocol that `image_labels` and `hierarchy` are for."""
    able = [name for name, rules in PROTOCOLS.items() if VERIFIED in rules.selection.image_keys]
    if protocol is not None and protocol not in able:
        raise InputError(
            f"Protocol {protocol} has no image labels or hierarchy. Leave them out, or use "
            f"protocol {' or '.join(able)}."
        )
    return protocol or able[0]


def _even_sigmas(gt: Annotations, protocol: Protocol) -> list[float] | None:
    """1 / K for each of K keypoints, where the protocol has that for a skeleton not its own."""
    if not protocol.even_sigmas or gt.keypoints is None or not (points := gt.keypoints.shape[1]):
        return None
    return None if points == len(protocol.sigmas) and gt.has_visibility else [1 / points] * points
