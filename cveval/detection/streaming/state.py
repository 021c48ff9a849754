"""The saved form of a `DetectionEvaluator`. docs/training.md describes it, and it is a promise."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.slicing import mask_columns, offsets_of
from cveval.base.aliases import Array
from cveval.detection.matching import MatchTable
from cveval.detection.prepare import complete
from cveval.detection.protocols import NO_CAP, Protocol, build_protocol
from cveval.detection.streaming.shards import SIDES, TRAITS, Matched, Scheme
from cveval.result import plain
from cveval.streaming.identity import keys_from_json, keys_to_json
from cveval.streaming.state import State, require

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks

_MASK_ARRAYS = ("kind", "size", "text_length", "text", "number_count", "numbers")


def settings_of(scheme: Scheme) -> dict[str, Any]:
    """The settings as JSON holds them. An endless area range ends in null."""
    own = {
        "box_format": scheme.box_formats,
        "classes": scheme.chosen,
        "class_names": None if scheme.known is None else _catalog_to_json(scheme.known),
        "pred_names": scheme.pred_classes and list(scheme.pred_classes.items()),
    }
    return plain(scheme.protocol.settings() | own)


def to_state(scheme: Scheme, matched: Matched) -> State:
    """The saved form of a scheme and its images."""
    table, images = matched.table, len(matched.keys)
    header = {
        "settings": settings_of(scheme),
        "image_ids": keys_to_json(matched.keys),
        "class_ids": matched.class_ids,
        "box_traits": {
            side: dict(zip(TRAITS, row, strict=True))
            for side, row in zip(SIDES, matched.traits.tolist(), strict=True)
        },
        "unlisted_labels": dict(zip(SIDES, map(sorted, matched.unlisted), strict=True)),
        "truth": None,
    }
    arrays = {
        "pred_count": np.bincount(table.image, minlength=images).astype(np.int64),
        "pred_class": table.label,
        "pred_score": table.score,
        "pred_rank": table.rank,
        "pred_hit": table.hit,
        "pred_ignored": table.ignored,
        "gt_count": np.bincount(table.gt_image, minlength=images).astype(np.int64),
        "gt_class": table.gt_label,
        "gt_ignored": table.gt_ignored,
    }
    if (truth := scheme.truth) is not None:
        about = {"source": truth.source, "warnings": truth.warnings}
        header["truth"] = about | {"images": _catalog_to_json(truth.images)}
        arrays |= _truth_arrays(truth)
    return State(header, arrays)


def from_state(state: State) -> tuple[Scheme, Matched]:
    """The reverse of `to_state`. Kernels trust these arrays, so every index is checked."""
    header, settings = state.header, state.header["settings"]
    protocol = _protocol(settings)
    known = settings["class_names"] and _catalog_from_json(settings["class_names"])
    gt_boxes, pred_boxes = settings["box_format"]
    require({gt_boxes, pred_boxes} <= {"xyxy", "xywh", "cxcywh"}, "box_format")
    scheme = Scheme(
        protocol=protocol,
        box_formats=(gt_boxes, pred_boxes),
        known=known,
        pred_classes=settings["pred_names"] and dict(settings["pred_names"]),
        chosen=settings["classes"],
        truth=header["truth"] and _truth(state, known, protocol),
    )
    require(all(at in range(len(known)) for at in (scheme.pred_classes or {}).values()), "a class")
    keys, class_ids = keys_from_json(header["image_ids"]), header["class_ids"]
    if scheme.classes is not None:
        require(class_ids == scheme.classes.ids, "class_ids")
    require(scheme.truth is None or set(keys) <= set(scheme.truth.images.ids), "image_ids")

    found, present = (state.counts(f"{side}_count", len(keys)) for side in ("pred", "gt"))
    rows, gt_rows = int(found.sum()), int(present.sum())
    classes = 1 if protocol.class_agnostic else len(class_ids)
    image = np.arange(len(keys), dtype=np.int32)
    table = MatchTable(
        label=state.indices("pred_class", rows, classes),
        score=state.array("pred_score", np.float64, rows),
        rank=state.indices("pred_rank", rows, NO_CAP),
        hit=state.array("pred_hit", np.int64, scheme.words, rows),
        ignored=state.array("pred_ignored", np.int64, scheme.words, rows),
        gt_label=state.indices("gt_class", gt_rows, classes),
        gt_ignored=state.array("gt_ignored", np.int64, scheme.words, gt_rows),
        rows=np.arange(rows, dtype=np.int32),
        image=image.repeat(found),
        gt_rows=np.arange(gt_rows, dtype=np.int32),
        gt_image=image.repeat(present),
    )
    traits = [[header["box_traits"][side][name] for name in TRAITS] for side in SIDES]
    unlisted = tuple(frozenset(header["unlisted_labels"][side]) for side in SIDES)
    return scheme, Matched(keys, class_ids, table, np.array(traits, np.int64), unlisted)


def same_truth(ours: Annotations | None, theirs: Annotations | None) -> bool:
    """Whether two ground truths hold the same, wherever they were read from."""
    if ours is None or theirs is None or ours is theirs:
        return ours is theirs
    here, there = _truth_arrays(ours), _truth_arrays(theirs)
    return (
        _catalog_to_json(ours.images) == _catalog_to_json(theirs.images)
        and here.keys() == there.keys()
        and all(np.array_equal(here[name], there[name], equal_nan=True) for name in here)
    )


def _protocol(settings: dict[str, Any]) -> Protocol:
    ranges = settings["area_ranges"].items()
    return build_protocol(
        settings["protocol"],
        settings["iou_type"],
        iou_thresholds=settings["iou_thresholds"],
        max_dets=[NO_CAP if cap is None else cap for cap in settings["max_dets"]],
        # Only VOC's own range "all" has no lower end.
        area_ranges={
            name: (least, np.inf if most is None else most)
            for name, (least, most) in ranges
            if least is not None
        },
        class_agnostic=settings["class_agnostic"],
        sigmas=settings.get("sigmas"),
        dilation_ratio=settings.get("dilation_ratio"),
    )


def _catalog_to_json(catalog: Catalog) -> dict[str, Any]:
    lvis = None if catalog.entries is None else plain(catalog.entries)
    return {"names": catalog.names, "ids": catalog.ids, "lvis": lvis}


def _catalog_from_json(stored: dict[str, Any], sizes: Array | None = None) -> Catalog:
    ids, names, entries = stored["ids"], stored["names"], stored["lvis"]
    require(all(len(other) == len(ids) for other in (names, entries) if other), "a list of names")
    return Catalog(ids, names, sizes, entries)


def _truth_arrays(truth: Annotations) -> dict[str, Array]:
    arrays = {
        "image_size": truth.images.sizes,
        "image": truth.image,
        "class": truth.label,
        "xywh": truth.boxes,
        "xyxy": truth.corners,
        "area": truth.area,
        "crowd": truth.crowd,
        "flagged": truth.flagged,
        "keypoints": truth.keypoints,
    }
    if truth.masks is not None:
        kind, *others = mask_columns(truth.masks)
        stored = ((kind[:, None] == _mask_kinds()).argmax(axis=1).astype(np.int32), *others)
        arrays |= {f"mask_{name}": a for name, a in zip(_MASK_ARRAYS, stored, strict=True)}
    return {f"truth_{name}": array for name, array in arrays.items() if array is not None}


def _truth(state: State, classes: Catalog, protocol: Protocol) -> Annotations:
    def optional(name: str, *shape: int | None) -> Array | None:
        return state.array(name, np.float64, *shape) if name in state.arrays else None

    about = state.header["truth"]
    sizes = optional("truth_image_size", len(about["images"]["ids"]), 2)
    images = _catalog_from_json(about["images"], sizes)
    rows = len(image := state.indices("truth_image", None, len(images), -1))
    truth = Annotations(
        source=about["source"],
        images=images,
        classes=classes,
        image=image,
        label=state.indices("truth_class", rows, len(classes), -1),
        boxes=state.array("truth_xywh", np.float64, rows, 4),
        corners=optional("truth_xyxy", rows, 4),
        area=state.array("truth_area", np.float64, rows),
        crowd=state.array("truth_crowd", bool, rows),
        flagged=state.array("truth_flagged", bool, rows),
        keypoints=optional("truth_keypoints", rows, None, 3),
        masks=_masks(state, rows) if "truth_mask_kind" in state.arrays else None,
        warnings=about["warnings"],
    )
    return complete(truth, protocol, 1)


def _mask_kinds() -> Array:
    """The engine's code for each saved kind: none, RLE string, run lengths, polygons."""
    from cveval.kernels.instance_masks import LENGTHS, NO_MASK, POLYGONS, TEXT

    return np.array([NO_MASK, TEXT, LENGTHS, POLYGONS], np.int8)


def _masks(state: State, rows: int) -> "Masks":
    from cveval.annotations.masks import build_masks

    kind = state.indices("truth_mask_kind", rows, 4)
    size = state.array("truth_mask_size", np.int64, rows, 2)
    require(((size >= 0) & (size < 2**31)).all(), "the size of a mask")
    lengths = state.counts("truth_mask_text_length", rows)
    counts = state.counts("truth_mask_number_count", rows)
    text = state.array("truth_mask_text", np.uint8, int(lengths.sum()))
    numbers = state.array("truth_mask_numbers", np.float64, int(counts.sum()))
    # Each part of a polygon is the count of its coordinates, and then those.
    offsets = offsets_of(counts)
    start, stop = offsets[:-1][kind == 3], offsets[1:][kind == 3]
    while (more := start < stop).any():
        start, stop = start[more], stop[more]
        require(((numbers[start] >= 0) & (numbers[start] < stop - start)).all(), "a polygon")
        start = start + 1 + numbers[start].astype(np.int64)
    return build_masks(_mask_kinds()[kind], size, lengths, text, counts, numbers)
