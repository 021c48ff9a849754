"""From a caller's options and arrays to an evaluator's settings, a batch, or two whole sides."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.align import class_positions
from cveval.annotations.columns import (
    COLUMNS,
    CORRUPT,
    NOMINAL_SIDE,
    Annotations,
    Catalog,
    Id,
    id_order,
)
from cveval.annotations.ids import image_id
from cveval.annotations.selection import Sides, narrow, select_image_set
from cveval.annotations.slicing import RAGGED
from cveval.base.options import collected, listed
from cveval.base.tensors import as_array
from cveval.detection.batches.batches import no_objects, read_objects
from cveval.detection.batches.labels import ObjectClasses, check_shift
from cveval.detection.batches.shards import Batch, EvaluatorSettings
from cveval.detection.options import DetectionOptions
from cveval.detection.prepare import prepare_gt
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, some
from cveval.formats.arrays.entries import Entries, batch_ids, holds_arrays, read_entries
from cveval.formats.read import read_gt, read_pred
from cveval.io.table_files import is_table_of_images
from cveval.running.identity import Key, as_keys

_OF_GT_FILES = ("gt_format", "split", "image_labels", "hierarchy")


def read_batch(settings: EvaluatorSettings, pred: object, gt: object) -> Batch:
    """Check one batch. A side that is None has no objects."""
    protocol = settings.protocol
    preds, gts = read_entries(pred, gt, protocol.geometry.column)
    if (key := f"{protocol.geometry.unit}_id") != "image_id":
        preds, gts = ([{"image_id": one.get(key), **one} for one in side] for side in (preds, gts))
    ids = batch_ids(preds, gts)
    if settings.gt is not None:
        # Only here, since Ultralytics calls the first array of every batch "image0.jpg".
        pairs = zip(ids, preds, strict=True)
        keys = settings.gt_ids([one.get("path") if key is None else key for key, one in pairs])
        batch = Batch(keys, read_objects(_by_name(settings, preds), "pred", protocol), None)
        settings.check_numbered(batch.pred)
        return batch
    predicted = read_objects(preds, "pred", protocol) if preds else no_objects(len(gts), protocol)
    objects = read_objects(gts, "gt", protocol)
    if settings.known is None:
        _check_unlisted_labels(objects.columns["labels"], predicted.columns["labels"], settings)
    return Batch(as_keys(ids), predicted, objects)


def _by_name(settings: EvaluatorSettings, preds: Entries) -> Entries:
    """With names for labels, where a model's output has names that the ground truth knows."""
    named = list(preds)
    for at, entry in enumerate(preds):
        names = entry.get("label_names")
        if names and not settings.is_renamed and max(settings.places(names.values(), "pred")) >= 0:
            labels = entry["labels"]
            labels = as_array(labels, f"The labels of pred[{at}]").tolist()
            named[at] = {**entry, "labels": [names.get(label, f"{label:g}") for label in labels]}
    return named


def _check_unlisted_labels(gt: np.ndarray, pred: np.ndarray, settings: EvaluatorSettings) -> None:
    """Without a list of classes, nothing says which name a number has, or that -1 is none."""
    if len(gt) and len(pred) and (gt.dtype == object) != (pred.dtype == object):
        raise InputError(
            f"gt has labels such as {brief(gt[0])}, but pred has {brief(pred[0])}. Give the name "
            "of each number with class_names."
        )
    if gt.dtype == object and settings.chosen is not None:
        raise InputError("classes lists numbers, but the labels are text. Give class_names too.")
    if gt.dtype != object and settings.chosen is None and (least := gt.min(initial=0)) < 0:
        raise InputError(
            f"gt has the label {least:g}, which looks like padding. Remove those rows, or, if "
            "it is a class, list it in class_names."
        )


def read_any_gt(given: Any, options: DetectionOptions) -> Annotations:
    """Ground truth in every form: a path, COCO's dict, a loaded `COCO`, or arrays."""
    if holds_arrays(given := collected(given)):
        return _whole(settings_on(None, options, is_whole=True), None, given)[0]
    return read_gt(given.dataset if _is_loaded_coco(given) else given, options.reading)


def read_sides(gt: Any, pred: Any, options: DetectionOptions) -> Sides:
    """Both sides in every form, as `prepare` takes them."""
    gt, pred = collected(gt), collected(pred)
    if holds_arrays(gt) and holds_arrays(pred):
        return _whole(settings_on(None, options, is_whole=True), pred, gt)
    gt_side = read_any_gt(gt, options)
    # A wrong option is refused before the larger side is read.
    reading = options.reading_for(gt_side)
    if holds_arrays(pred):
        if isinstance(pred, list) and is_table_of_images(gt):
            pred = _in_order_of(gt, read_entries(pred, None, reading.column)[0])
        return _whole(settings_on(gt_side, options, is_whole=True), pred, None)
    results = pred.dataset.get("annotations", []) if _is_loaded_coco(pred) else pred
    side = read_pred(results, gt_side, reading)
    if results is not pred and all("area" in result for result in results):
        # `loadRes` gives masks and poses a box, from which their area must not be taken.
        side = replace(side, area=np.array([result["area"] for result in results], np.float64))
    if holds_arrays(gt):
        needless = "box_format has no effect"
        side = replace(side, warnings=[text for text in side.warnings if needless not in text])
    return gt_side, side


def _in_order_of(gt: object, preds: Entries) -> Entries:
    """Outputs that name no image go with the rows of a data set, one by one."""
    if any(one.get("image_id") is not None or one.get("path") for one in preds):
        return preds
    from cveval.formats.arrow_boxes import images_in_order

    if len(ids := images_in_order(gt)) != len(preds):
        raise InputError(
            f"pred has {len(preds)} images and gt has {len(ids)} rows. Give an output for each "
            "row, in the same order, or a dict from image ids to outputs."
        )
    return [{**one, "image_id": key} for one, key in zip(preds, ids, strict=True)]


def _is_loaded_coco(given: object) -> bool:
    return all(hasattr(given, name) for name in ("imgs", "cats", "dataset"))


def _whole(settings: EvaluatorSettings, pred: object, gt: object) -> Sides:
    """One batch that holds every image."""
    batch = read_batch(settings, pred, gt)
    ids = _distinct_ids(batch.keys)
    images, sides = Catalog(ids), {}
    if settings.gt is None:
        ordered = Catalog(sorted(ids, key=id_order))
    for side, (read, unlisted) in settings.annotations([batch], images).items():
        read = replace(read, warnings=settings.check_unlisted(side, unlisted))
        sides[side] = read.with_images(ordered, ordered.find(ids)) if settings.gt is None else read
    gt_side, pred_side = sides.get("gt", settings.gt), sides["pred"]
    assert gt_side is not None and pred_side.score is not None
    image, score = pred_side.image, pred_side.score
    if settings.gt is not None:
        image = gt_side.images.find(ids)[image]
        pred_side = replace(pred_side, images=gt_side.images, image=image)
    scored = (gt_side.image >= 0) & (gt_side.label >= 0)
    labelled = ObjectClasses(gt_side.image[scored], gt_side.label[scored])
    shifted = check_shift(
        labelled, ObjectClasses(image, pred_side.label), score, gt_side.classes.ids
    )
    return gt_side, replace(pred_side, warnings=pred_side.warnings + shifted)


def _distinct_ids(keys: list[Key]) -> list[int | str]:
    """The ids that were given; or, if none was, the places of the images."""
    ids: list[int | str] = [key for key in keys if isinstance(key, int | str)]
    if not ids:
        return list(range(len(keys)))
    if len(ids) < len(keys):
        raise InputError('Only some images have an "image_id". Give one to all, or to none.')
    if len(set(ids)) < len(ids):
        positions = Catalog(ids).positions
        repeated = dict.fromkeys(key for at, key in enumerate(ids) if positions[key] != at)
        raise InputError(
            f"The image ids {some(repeated)} come more than once. Give each image once, or use a "
            "DetectionEvaluator, which counts a repeated image once."
        )
    return ids


def settings_on(
    gt: Annotations | None, options: DetectionOptions, *, is_whole: bool = False
) -> EvaluatorSettings:
    """Check the options, for a ground truth as it was read, or for batches that bring their own.

    `is_whole` is for one batch of all images, whose sides `prepare` will check and select from.
    """
    reading, protocol = options.reading, options.protocol_for(gt)
    if gt is not None:
        if not gt.in_pixels and protocol.scale_free:
            gt = _in_fractions(gt)
        if not gt.in_pixels:
            raise InputError(
                f"{gt.source}: its coordinates are fractions of images whose sizes are unknown. "
                "Give the folder of the images with images."
            )
        if reading.image_set is not None and not is_whole:
            gt, _ = select_image_set(gt, gt, reading.image_set)
        if not is_whole:
            gt = _lean(prepare_gt(gt, protocol, reading.threads), protocol)
        known, source = gt.classes, gt.source
    else:
        for option in (*_OF_GT_FILES, *(() if is_whole else ("images", "image_set"))):
            if getattr(reading, option) is not None:
                raise InputError(f"{option} says how gt is read, but there is no gt. Leave it out.")
        protocol.selection.check(None)
        names, source = reading.class_names, "class_names"
        known = None if names is None else Catalog(list(names), list(names.values()))  # type: ignore[assignment]
    chosen = None if is_whole else options.classes
    gt_boxes, pred_boxes = reading.box_formats
    return EvaluatorSettings(
        protocol=protocol,
        box_formats=(gt_boxes or "xyxy", pred_boxes or "xyxy"),
        known=known,
        pred_classes=_pred_classes(known, reading.pred_names, source),
        chosen=None if chosen is None else _chosen_ids(known, chosen, source),
        gt=gt,
    )


def _in_fractions(gt: Annotations) -> Annotations:
    """The ground truth in the numbers of its file, which those of the batches then have too."""
    boxes, corners = gt.boxes / NOMINAL_SIDE, gt.as_corners() / NOMINAL_SIDE
    return replace(gt, boxes=boxes, corners=corners, area=gt.area / NOMINAL_SIDE**2, in_pixels=True)


def _lean(gt: Annotations, protocol: Protocol) -> Annotations:
    """The ground truth without what no score depends on."""

    def keep(catalog: Catalog, keys: Sequence[str]) -> Catalog:
        entries = catalog.entries if keys else None
        return replace(catalog, entries=entries and [{k: e.get(k) for k in keys} for e in entries])

    selection = protocol.selection
    optional = {*RAGGED, *(name for name in COLUMNS if hasattr(Annotations, name))}
    geometry = protocol.geometry
    needed = {geometry.column, *geometry.gt_keys, "corners" if protocol.on_corners else None}
    image_keys = (*selection.image_keys, *geometry.image_keys)
    return replace(
        gt,
        images=keep(gt.images, (CORRUPT,) if gt.images.corrupt() else image_keys),
        classes=keep(gt.classes, selection.class_keys),
        **dict.fromkeys(optional - needed),  # type: ignore[arg-type]
    )


def _pred_classes(
    known: Catalog | None, names: dict[int, str] | None, source: str
) -> dict[int, int] | None:
    """Where each label of the model is among the known classes, unless the labels are their ids."""
    if names is None:
        if known is None or all(isinstance(value, int) for value in known.ids):
            return None
        if all(str(value).isdecimal() for value in known.ids):
            return {int(value): at for at, value in enumerate(known.ids)}
        # The labels must then be text, which `check_numbered` sees to.
        return None
    if known is None:
        raise InputError(
            "pred_names joins the model's classes to the ground truth's by name, so those need "
            "names too. Give class_names as well, or instead if both sides number them alike."
        )
    texts: list = list(names.values())
    found = class_positions(known, Catalog(texts, texts))[0].tolist()
    if max(found) < 0:
        raise InputError(
            f"pred_names has none of the classes of {source}: {some(known.labels())}. Check the "
            "spelling."
        )
    return {label: at for label, at in zip(names, found, strict=True) if at >= 0}


def _chosen_ids(known: Catalog | None, classes: object, source: str) -> list[Id]:
    if known is not None:
        return narrow(known, classes, "classes", source)[0].ids
    ids = {image_id(value, "A member of classes") for value in listed(classes)}
    if not ids or not all(isinstance(value, int) for value in ids):
        raise InputError(
            f"classes is {brief(classes)}, but must list labels. To choose by name, give "
            "class_names too."
        )
    return sorted(ids)
