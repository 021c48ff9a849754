"""From what a caller holds in memory to a checked batch, or to both sides of an evaluation."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, id_order
from cveval.annotations.selection import Sides
from cveval.base.tensors import as_array
from cveval.detection.batches.batches import no_objects, read_objects
from cveval.detection.batches.entries import Entries, batch_ids, holds_arrays, read_entries
from cveval.detection.batches.labels import ObjectClasses, check_shift
from cveval.detection.batches.options import settings_on
from cveval.detection.batches.shards import Batch, EvaluatorSettings
from cveval.errors import InputError, brief, some
from cveval.formats.read import read_gt, read_pred
from cveval.running.identity import Key, as_keys

if TYPE_CHECKING:
    from cveval.detection.evaluate import Job


def read_batch(settings: EvaluatorSettings, pred: object, gt: object) -> Batch:
    """Check one batch. A side that is None has no objects."""
    protocol = settings.protocol
    preds, gts = read_entries(pred, gt, protocol.geometry.column)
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


def read_any_gt(given: Any, job: "Job") -> Annotations:
    """Ground truth in every form: a path, COCO's dict, a loaded `COCO`, or arrays."""
    if holds_arrays(given):
        return _whole(settings_on(None, job, is_whole=True), None, given)[0]
    return read_gt(given.dataset if _is_loaded_coco(given) else given, job.reading)


def read_sides(gt: Any, pred: Any, job: "Job") -> Sides:
    """Both sides in every form, as `prepare` takes them."""
    if holds_arrays(gt) and holds_arrays(pred):
        return _whole(settings_on(None, job, is_whole=True), pred, gt)
    gt_side = read_any_gt(gt, job)
    # A wrong option is refused before the larger side is read.
    reading = job.reading_for(gt_side)
    if holds_arrays(pred):
        return _whole(settings_on(gt_side, job, is_whole=True), pred, None)
    results = pred.dataset.get("annotations", []) if _is_loaded_coco(pred) else pred
    side = read_pred(results, gt_side, reading)
    if results is not pred and all("area" in result for result in results):
        # `loadRes` gives masks and poses a box, from which their area must not be taken.
        side = replace(side, area=np.array([result["area"] for result in results], np.float64))
    if holds_arrays(gt):
        needless = "box_format has no effect"
        side = replace(side, warnings=[text for text in side.warnings if needless not in text])
    return gt_side, side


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
