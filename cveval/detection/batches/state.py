"""The saved form of a `DetectionEvaluator`. docs/output.md describes it, and it is a promise."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import COLUMNS, Annotations, Catalog, id_order
from cveval.annotations.slicing import mask_columns, offsets_of
from cveval.base.aliases import Array
from cveval.detection.batches.shards import SIDES, EvaluatorSettings, Shard
from cveval.detection.checks import Survey
from cveval.detection.matching import MatchTable
from cveval.detection.prepare import complete
from cveval.detection.protocols import NO_CAP, Protocol, build_protocol
from cveval.results.state import State, require
from cveval.results.tables import plain
from cveval.running.identity import keys_from_json, keys_to_json

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks

# The other counts of a survey are left out when they are 0.
_ALWAYS_SAVED = ("boxes", "negative", "tiny", "ordered")
_MASK_ARRAYS = ("kind", "size", "text_length", "text", "number_count", "numbers")


def settings_to_json(settings: EvaluatorSettings) -> dict[str, Any]:
    """The settings as JSON holds them. An endless area range ends in null."""
    own = {
        "box_format": settings.box_formats,
        "classes": settings.chosen,
        "class_names": None if settings.known is None else _catalog_to_json(settings.known),
        "pred_names": settings.pred_classes and list(settings.pred_classes.items()),
    }
    return plain(settings.protocol.settings() | own)


def to_state(settings: EvaluatorSettings, shard: Shard) -> State:
    """The saved form of some settings and their images."""
    table, images, protocol = shard.table, len(shard.keys), settings.protocol
    header = {
        "settings": settings_to_json(settings),
        "image_ids": keys_to_json(shard.keys),
        "class_ids": shard.class_ids,
        "box_traits": {
            side: {k: n for k, n in survey._asdict().items() if n or k in _ALWAYS_SAVED}
            for side, survey in zip(SIDES, shard.surveys, strict=True)
        },
        "unlisted_labels": {
            side: sorted(labels, key=id_order)
            for side, labels in zip(SIDES, shard.unlisted, strict=True)
        },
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
    if shard.digests.any():
        arrays["gt_digest"] = shard.digests
    if (gt := settings.gt) is not None:
        about = {"source": gt.source, "warnings": gt.warnings}
        about |= {"format": gt.format} if protocol.val_rules else {}
        header["truth"] = about | {"images": _catalog_to_json(gt.images)}
        arrays |= _gt_arrays(gt)
    return State(header, arrays)


def from_state(state: State) -> tuple[EvaluatorSettings, Shard]:
    """The reverse of `to_state`. Kernels trust these arrays, so every index is checked."""
    header, saved = state.header, state.header["settings"]
    protocol = _protocol(saved)
    known = saved["class_names"] and _catalog_from_json(saved["class_names"])
    gt_boxes, pred_boxes = saved["box_format"]
    require({gt_boxes, pred_boxes} <= {"xyxy", "xywh", "cxcywh"}, "box_format")
    settings = EvaluatorSettings(
        protocol=protocol,
        box_formats=(gt_boxes, pred_boxes),
        known=known,
        pred_classes=saved["pred_names"] and dict(saved["pred_names"]),
        chosen=saved["classes"],
        gt=header["truth"] and _gt(state, known, protocol),
    )
    require(
        all(at in range(len(known)) for at in (settings.pred_classes or {}).values()), "a class"
    )
    keys, class_ids = keys_from_json(header["image_ids"]), header["class_ids"]
    if settings.classes is not None:
        require(class_ids == settings.classes.ids, "class_ids")
    require(settings.gt is None or set(keys) <= set(settings.gt.images.ids), "image_ids")

    pred_counts, gt_counts = (state.counts(f"{side}_count", len(keys)) for side in ("pred", "gt"))
    rows, gt_rows = int(pred_counts.sum()), int(gt_counts.sum())
    classes = 1 if protocol.class_agnostic else len(class_ids)
    image = np.arange(len(keys), dtype=np.int32)
    table = MatchTable(
        label=state.indices("pred_class", rows, classes),
        score=state.array("pred_score", np.float64, rows),
        rank=state.indices("pred_rank", rows, NO_CAP),
        hit=state.array("pred_hit", np.int64, settings.words, rows),
        ignored=state.array("pred_ignored", np.int64, settings.words, rows),
        gt_label=state.indices("gt_class", gt_rows, classes),
        gt_ignored=state.array("gt_ignored", np.int64, settings.words, gt_rows),
        rows=np.arange(rows, dtype=np.int32),
        image=image.repeat(pred_counts),
        gt_rows=np.arange(gt_rows, dtype=np.int32),
        gt_image=image.repeat(gt_counts),
    )
    surveys = tuple(Survey(**header["box_traits"][side]) for side in SIDES)
    require(all(type(count) is int for survey in surveys for count in survey), "box_traits")
    unlisted = tuple(frozenset(header["unlisted_labels"][side]) for side in SIDES)
    state.arrays.setdefault("gt_digest", np.zeros(len(keys), np.uint64))
    digests = state.array("gt_digest", np.uint64, len(keys))
    return settings, Shard(keys, class_ids, table, surveys, unlisted, digests)


def same_gt(first: Annotations | None, second: Annotations | None) -> bool:
    """Whether two ground truths hold the same, wherever they were read from."""
    if first is None or second is None or first is second:
        return first is second
    here, there = _gt_arrays(first), _gt_arrays(second)
    return (
        _catalog_to_json(first.images) == _catalog_to_json(second.images)
        and here.keys() == there.keys()
        and all(np.array_equal(here[name], there[name], equal_nan=True) for name in here)
    )


def _protocol(saved: dict[str, Any]) -> Protocol:
    ranges = saved["area_ranges"].items()
    return build_protocol(
        saved["protocol"],
        saved["iou_type"],
        iou_thresholds=saved["iou_thresholds"],
        max_dets=[NO_CAP if cap is None else cap for cap in saved["max_dets"]],
        # Only VOC's own range "all" has no lower end.
        area_ranges={
            name: (least, np.inf if most is None else most)
            for name, (least, most) in ranges
            if least is not None
        },
        class_agnostic=saved["class_agnostic"],
        sigmas=saved.get("sigmas"),
        dilation_ratio=saved.get("dilation_ratio"),
        angles=saved.get("angles"),
    )


def _catalog_to_json(catalog: Catalog) -> dict[str, object]:
    lvis = None if catalog.entries is None else plain(catalog.entries)
    return {"names": catalog.names, "ids": catalog.ids, "lvis": lvis}


def _catalog_from_json(stored: dict[str, Any], sizes: Array | None = None) -> Catalog:
    ids, names, entries = stored["ids"], stored["names"], stored["lvis"]
    require(all(len(other) == len(ids) for other in (names, entries) if other), "a list of names")
    return Catalog(ids, names, sizes, entries)


def _gt_arrays(gt: Annotations) -> dict[str, Array]:
    arrays = {"image_size": gt.images.sizes}
    arrays |= {one.saved_as: getattr(gt, name) for name, one in COLUMNS.items() if one.saved_as}
    masks = gt.masks
    if gt.tracks is not None:
        masks, arrays["track_length"] = gt.tracks.frames, np.diff(gt.tracks.offsets)
    if masks is not None:
        kind, *others = mask_columns(masks)
        stored = ((kind[:, None] == _mask_kinds()).argmax(axis=1).astype(np.int32), *others)
        arrays |= {f"mask_{name}": a for name, a in zip(_MASK_ARRAYS, stored, strict=True)}
    return {f"truth_{name}": array for name, array in arrays.items() if array is not None}


def _gt(state: State, classes: Catalog, protocol: Protocol) -> Annotations:
    about, sizes = state.header["truth"], None
    if "truth_image_size" in state.arrays:
        sizes = state.array("truth_image_size", np.float64, len(about["images"]["ids"]), 2)
    images = _catalog_from_json(about["images"], sizes)
    rows = len(state.indices("truth_image", None, len(images), -1))
    state.indices("truth_class", rows, len(classes), -1)
    columns: dict[str, Any] = {
        name: state.array(saved, one.dtype, rows, *one.shape)
        for name, one in COLUMNS.items()
        if (saved := f"truth_{one.saved_as}") in state.arrays
    }
    if "truth_track_length" in state.arrays:
        from cveval.kernels.mask_tracks import Tracks

        lengths = state.counts("truth_track_length", rows)
        columns["tracks"] = Tracks(offsets_of(lengths), _masks(state, int(lengths.sum())))
    elif "truth_mask_kind" in state.arrays:
        columns["masks"] = _masks(state, rows)
    gt = Annotations(
        source=about["source"],
        images=images,
        classes=classes,
        warnings=about["warnings"],
        format=about.get("format", Annotations.format),
        **columns,
    )
    protocol.selection.check(gt)
    return complete(gt, protocol, 1)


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
