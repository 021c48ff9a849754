"""Whatever holds a batch of detections, as one dict of arrays on the host for each image.

Other packages' objects are known by their attributes, so none of those packages is imported.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from cveval.annotations.bitmaps import RunEnds, run_ends
from cveval.annotations.columns import Id
from cveval.annotations.ids import image_id
from cveval.base.tensors import as_array, on_device, to_host
from cveval.errors import InputError, brief, some
from cveval.formats.arrays.frames import frame_entries, frame_entry, is_frame
from cveval.io.table_files import is_table_of_images

# Beside a caller's keys, one may hold "box_format", the image's "path", and "label_names".
Entry: TypeAlias = Mapping[str, Any]
Entries: TypeAlias = Sequence[Entry]
_KEYS = ("labels", "scores", "boxes", "image_id", "area", "iscrowd", "difficult")
_NOTHING = {"labels": (), "scores": (), "boxes": ()}
_ONE_IMAGE = "For a single image, give a list of one."


def read_entries(pred: object, gt: object, column: str) -> tuple[Entries, Entries]:
    """Both sides, image by image. A side that is None has no entries.

    `column` is the geometry's: of other shapes, nothing is copied from a device.
    """
    sides = [
        [] if given is None else _entries(given, side, column)
        for side, given in (("pred", pred), ("gt", gt))
    ]
    fetched = _on_host(sides[0] + sides[1], column)
    preds: Entries = fetched[: len(sides[0])]
    gts: Entries = fetched[len(sides[0]) :]
    if pred is None or gt is None:
        return preds, gts
    if any(isinstance(given, Mapping) or is_frame(given) for given in (pred, gt)):
        preds, gts = _by_id(preds, gts, is_frame(pred), is_frame(gt))
    if len(preds) != len(gts):
        raise InputError(
            f"pred has {len(preds)} images and gt has {len(gts)}, but each needs "
            "one dict for every image, in the same order."
        )
    return preds, gts


def holds_arrays(given: Any) -> bool:
    """Whether this is a batch in any form, and not a path, or COCO's dataset or results."""
    if is_table_of_images(given):
        return False
    if is_frame(given) or getattr(given, "ndim", 0) == 3 or _is_one_image(given):
        return True
    if isinstance(given, Mapping) and given.keys().isdisjoint(("annotations", "images")):
        given = list(given.values())
    if not isinstance(given, list | tuple) or not given:
        return False
    return _is_one_image(given[0]) or (isinstance(given[0], list) and not given[0])


def _is_pipeline_output(given: object) -> bool:
    """Whether this is the list that a pipeline of Hugging Face gives for an image with objects."""
    first = given[0] if isinstance(given, list) and given else None
    return isinstance(first, Mapping) and "label" in first and ("box" in first or "mask" in first)


def _is_one_image(given: object) -> bool:
    if isinstance(given, Mapping):
        return "labels" in given and "category_id" not in given
    is_object = hasattr(given, "xyxy") or hasattr(given, "orig_shape")
    return (
        is_object or is_frame(given) or _is_pipeline_output(given) or getattr(given, "ndim", 0) == 2
    )


def _entries(given: Any, side: str, column: str) -> list[Entry]:
    if is_table_of_images(given):
        raise InputError(
            f"{side} is a table with lists or structs of objects, which a batch cannot be. Give it "
            "to evaluate_detections, or to an evaluator as its gt, or give a dict for each image."
        )
    if is_frame(given):
        return [*frame_entries(given, side)]
    if isinstance(given, str) or not isinstance(given, Iterable) or _is_one_image(given):
        raise _no_batch(given, side)
    if not isinstance(given, Mapping):
        return [_entry(one, side, at, column) for at, one in enumerate(given)]
    entries: list[Entry] = []
    for key, one in given.items():
        if key in _KEYS:
            raise _no_batch(given, side)
        entries.append({**_entry(one, side, key, column), "image_id": key})
    return entries


def _no_batch(given: object, side: str) -> InputError:
    return InputError(
        f"{side} is {brief(given)}, but must be a list with one dict for each image. {_ONE_IMAGE}"
    )


def _entry(one: Any, side: str, at: object, column: str) -> Entry:
    if isinstance(one, dict | Mapping):
        # torchvision's BoundingBoxes know their format.
        own = getattr(getattr(one.get("boxes"), "format", None), "name", None)
        if type(boxes := one.get("boxes")) is np.ndarray and boxes.dtype == object:
            # pandas and Arrow give a cell of boxes as an array of arrays.
            return {**one, "boxes": list(boxes)}
        if own is None or own == "XYXYXYXY":
            return one
        if own.endswith("R"):
            raise InputError(
                f'{side}[{at!r}]["boxes"] has the rotated format {own}. Convert it to XYXYXYXY, '
                "and score it with iou_type obb."
            )
        return {**one, "box_format": own.lower()}
    name = f"{side}[{at!r}]"
    if hasattr(one, "orig_shape"):
        return _of_ultralytics(one, name, column)
    if hasattr(one, "xyxy") and hasattr(one, "class_id"):
        return _of_supervision(one, column)
    if is_frame(one):
        return frame_entry(one, name)
    if _is_pipeline_output(one) or (isinstance(one, list) and not one):
        return _of_pipeline(one, name)
    if side == "pred" and hasattr(one, "shape"):
        # It is cut into columns on the host, after one copy.
        return {"rows": one, "name": name}
    # Tools disagree on whether the class of a target comes before its box or after it.
    forms = " an (n, 6) array," if side == "pred" else ""
    raise InputError(
        f"{name} is {brief(one)}, but {side} must be a list with one dict for each image, or in "
        f"its place{forms} a data frame, or an object of supervision or Ultralytics. {_ONE_IMAGE}"
    )


def _of_rows(given: object, name: str) -> Entry:
    rows = as_array(given, name)
    if rows.shape[1:] != (6,) and rows.size:
        raise InputError(
            f"{name} has shape {rows.shape}, but must have shape (n, 6): the four numbers of a "
            f"box, its score and its label. {_ONE_IMAGE}"
        )
    rows = rows.reshape(-1, 6)
    return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}


def _of_pipeline(objects: list[Any], name: str) -> Entry:
    """Take the output of a pipeline for object detection, or for instance segmentation."""
    try:
        entry = {f"{key}s": [one[key] for one in objects] for key in ("label", "score")}
        if not objects or "box" in objects[0]:
            sides = ("xmin", "ymin", "xmax", "ymax")
            boxes = [[one["box"][side] for side in sides] for one in objects]
            return entry | {"boxes": boxes, "box_format": "xyxy"}
        masks = np.array([np.asarray(one["mask"]) > 0 for one in objects])
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f'{name} is {brief(objects)}, but each object of a pipeline has a "label", a "score" '
            'and either a "mask" or a "box" with xmin, ymin, xmax and ymax. Pass it on unchanged.'
        ) from None
    if None in entry["scores"]:
        raise InputError(
            f"{name} has masks without scores, as semantic segmentation gives them. Score those "
            "with evaluate_masks."
        )
    return entry | {"masks": masks}


def _of_supervision(one: Any, column: str) -> Entry:
    data, labels = getattr(one, "data", {}), one.class_id
    entry = {key: data[key] for key in ("area", "iscrowd") if key in data}
    entry |= {"boxes": one.xyxy, "box_format": "xyxy", "masks": one.mask, "scores": one.confidence}
    if column not in ("boxes", "masks", "keypoints") and "xyxyxyxy" in data:
        entry |= {"boxes": data["xyxyxyxy"], "box_format": None}
    if (names := data.get("class_name")) is not None and labels is not None:
        entry["label_names"] = dict(zip(labels.tolist(), map(str, names), strict=True))
    entry["labels"] = names if labels is None else labels
    return {k: v for k, v in entry.items() if v is not None} if len(one.xyxy) else _NOTHING


def _of_ultralytics(one: Any, name: str, column: str) -> Entry:
    """Its `Results`, or the `Boxes` of those."""
    oriented = getattr(one, "obb", None)
    boxes = getattr(one, "boxes", one) if oriented is None else oriented
    if not hasattr(boxes, "conf"):
        raise InputError(f"{name} holds no boxes. Give the results of a detection model.")
    entry = {"boxes": boxes.xyxy, "box_format": "xyxy", "scores": boxes.conf, "labels": boxes.cls}
    entry |= {"path": getattr(one, "path", None), "label_names": getattr(one, "names", None)}
    if oriented is not None and column != "boxes":
        entry |= {"boxes": oriented.xyxyxyxy, "box_format": None}
    elif column != "boxes" and (shapes := getattr(one, column, None)) is not None:
        entry[column] = shapes.data
        if column == "masks" and tuple(shapes.data.shape[1:]) != tuple(one.orig_shape):
            raise InputError(
                f"{name} has masks of the model's size {tuple(shapes.data.shape[1:])}, but its "
                f"image has the size {tuple(one.orig_shape)}. Predict with retina_masks=True."
            )
    return entry if len(boxes.conf) else entry | {column: ()}


def _on_host(entries: list[Entry], column: str) -> list[Entry]:
    """The entries with all tensors of a device copied at once, and masks reduced before that."""
    keys = dict.fromkeys((*_KEYS, "rows", column))
    places = [
        (at, key)
        for at, entry in enumerate(entries)
        for key, value in entry.items()
        if key in keys and on_device(value)
    ]
    values = [entries[at][key] for at, key in places]
    values = [
        run_ends(value) or value if key == "masks" else value
        for value, (_, key) in zip(values, places, strict=True)
    ]
    parts = [[*v.blocks, *v.ranges] if isinstance(v, RunEnds) else [v] for v in values]
    arrays, entries = iter(to_host([one for part in parts for one in part])), list(entries)
    for (at, key), value in zip(places, values, strict=True):
        if isinstance(value, RunEnds):
            blocks, ranges = ([next(arrays) for _ in part] for part in value[1:])
            value = RunEnds(value.shape, blocks, ranges)
        else:
            value = next(arrays)
        entries[at] = {**entries[at], key: value}
    return [
        {**entry, **_of_rows(entry["rows"], entry["name"])}
        if "rows" in entry and "name" in entry and "labels" not in entry
        else entry
        for entry in entries
    ]


def _by_id(
    pred: Entries, gt: Entries, is_pred_frame: bool, is_gt_frame: bool
) -> tuple[Entries, Entries]:
    """Sides of which one is keyed by image, in one order. A frame has no row for an empty image."""
    ids = [batch_ids(pred, []), batch_ids([], gt)]
    if None in ids[0] or None in ids[1]:
        if is_pred_frame or is_gt_frame:
            raise InputError('Beside a data frame, every image needs an "image_id". Add it.')
        return pred, gt
    preds, gts = dict(zip(ids[0], pred, strict=True)), dict(zip(ids[1], gt, strict=True))
    if len(preds) < len(pred) or len(gts) < len(gt):
        raise InputError(
            "One side is keyed by image, and an image id comes twice. Give each image once."
        )
    for side, known, is_complete in (
        ("pred", preds, not is_pred_frame),
        ("gt", gts, not is_gt_frame),
    ):
        if is_complete and (absent := [key for key in gts | preds if key not in known]):
            raise InputError(
                f"{side} lacks the images {some(absent)}, which the other side has. Give both for "
                "every image; for one without objects, as empty arrays."
            )
    if preds and gts and preds.keys().isdisjoint(gts):
        raise InputError(
            f"pred has the images {some(preds, 3)} and gt has {some(gts, 3)}, with none in "
            "common. Name them alike."
        )
    empty = {key: _NOTHING | {"image_id": key} for key in gts | preds}
    return list((empty | preds).values()), list((empty | gts).values())


def batch_ids(pred: Entries, gt: Entries) -> list[Id | None]:
    """The id of each image, from whichever side has one. One side may be empty."""
    ids: list[Id | None] = [None] * max(len(pred), len(gt))
    for side, entries in ("pred", pred), ("gt", gt):
        for at, entry in enumerate(entries):
            if (value := entry.get("image_id")) is None:
                continue
            if type(value) is not int:
                value = image_id(value, f'{side}[{at}]["image_id"]')
            if ids[at] is not None and ids[at] != value:
                raise InputError(
                    f"pred[{at}] is of image {brief(ids[at])}, but gt[{at}] is of image "
                    f"{brief(value)}. Give both lists in the same order."
                )
            ids[at] = value
    return ids
