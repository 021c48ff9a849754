"""One dict of arrays for each image, as torchvision has them, checked and copied into columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id
from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.detection.checks import LARGEST_COORDINATE
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, brief, some
from cveval.streaming.identity import image_id

# The value of each optional column where an image lacks it. NaN is filled in from the shape.
_DEFAULTS = {"area": np.nan, "iscrowd": 0, "difficult": 0, "boxes": np.nan}
_LARGEST = {"boxes": LARGEST_COORDINATE, "keypoints": LARGEST_COORDINATE, "labels": 2.0**53}
_FINITE = float(np.finfo(np.float64).max)


class Objects(NamedTuple):
    """One side of a batch. The columns are our own copies, in the caller's types."""

    # The number of objects in each image.
    counts: list[int]
    columns: dict[str, Array]
    # One COCO RLE for each object, if masks are scored.
    masks: list[Any]


def as_entries(given: Any, side: str) -> Sequence[Mapping[str, Any]]:
    """The dicts of one side of a batch."""
    entries = given
    if type(given) is not list and isinstance(given, Iterable) and not isinstance(given, Mapping):
        entries = list(given)
    if type(entries) is not list or not all(isinstance(e, dict | Mapping) for e in entries):
        raise InputError(
            f"{side} is {brief(given)}, but must be a list with one dict for each image. For a "
            "single image, give a list of one."
        )
    return entries


def batch_ids(
    pred: Sequence[Mapping[str, Any]], gt: Sequence[Mapping[str, Any]]
) -> list[Id | None]:
    """The id of each image, from whichever side has one. `gt` may be empty."""
    ids: list[Id | None] = [None] * len(pred)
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


def read_objects(entries: Sequence[Mapping[str, Any]], side: str, protocol: Protocol) -> Objects:
    """Check "pred" or "gt". Boxes that pass cannot fail later, so their matching can wait."""
    labels = _arrays(entries, side, "labels")
    counts = [array.size for array in labels]
    shapes: dict[str, tuple[int, ...]] = {"scores": ()} if side == "pred" else {}
    optional = ["area"] if side == "pred" else ["area", "iscrowd", "difficult"]
    if protocol.iou_type == "bbox":
        shapes["boxes"] = (4,)
    elif protocol.iou_type == "keypoints":
        shapes["keypoints"] = (len(protocol.sigmas), 3)
        optional += ["boxes"] * (side == "gt")
    columns = {"labels": _column(labels, counts, side, "labels", ())}
    for key, shape in shapes.items():
        columns[key] = _column(_arrays(entries, side, key), counts, side, key, shape)
    given = set(chain.from_iterable(entries))
    for key in given.intersection(optional):
        columns[key] = _optional_column(entries, counts, side, key)
    masks = []
    if protocol.iou_type in ("segm", "boundary"):
        from cveval.annotations.bitmaps import run_lengths

        for at, (entry, count) in enumerate(zip(entries, counts, strict=True)):
            if count and "masks" not in entry:
                raise _lacks(entries, side, "masks", at)
            masks += run_lengths(entry.get("masks", []), count, f'{side}[{at}]["masks"]')
    return Objects(counts, columns, masks)


def _arrays(entries: Sequence[Mapping[str, Any]], side: str, key: str) -> list[Array]:
    try:
        values = [entry[key] for entry in entries]
    except KeyError:
        raise _lacks(entries, side, key, [key in e for e in entries].index(False)) from None
    return [
        value if type(value) is np.ndarray else as_array(value, f'{side}[{at}]["{key}"]')
        for at, value in enumerate(values)
    ]


def _lacks(entries: Sequence[Mapping[str, Any]], side: str, key: str, at: int) -> InputError:
    remedy = "Add it; for an image without objects, as an empty array."
    if key == "scores":
        remedy = "Check that the predictions are given as pred, and the ground truth as gt."
    return InputError(f'{side}[{at}] has no "{key}", only {some(entries[at], 8) or "{}"}. {remedy}')


def _optional_column(
    entries: Sequence[Mapping[str, Any]], counts: list[int], side: str, key: str
) -> Array:
    shape = (4,) if key == "boxes" else ()
    has = [entry.get(key) is not None for entry in entries]
    if all(has):
        return _column(_arrays(entries, side, key), counts, side, key, shape)
    given = [entry if found else {key: ()} for entry, found in zip(entries, has, strict=True)]
    column = np.full((sum(counts), *shape), _DEFAULTS[key], np.float64)
    lengths = np.multiply(counts, has).tolist()
    column[np.repeat(has, counts)] = _column(_arrays(given, side, key), lengths, side, key, shape)
    return column


def _column(
    arrays: list[Array], counts: list[int], side: str, key: str, shape: tuple[int, ...]
) -> Array:
    """The arrays end to end. All are checked at once, and one by one only if that fails."""
    try:
        column = np.concatenate(arrays)
        if column.shape[1:] == shape and list(map(len, arrays)) == counts and _sound(column, key):
            return column
    except (ValueError, TypeError):
        pass
    pairs = enumerate(zip(arrays, counts, strict=True))
    checked = [_checked(one, (n, *shape), key, f'{side}[{at}]["{key}"]') for at, (one, n) in pairs]
    return np.concatenate([array for array in checked if len(array)] or [np.empty((0, *shape))])


def _sound(values: Array, key: str) -> bool:
    kind = values.dtype.kind
    if kind not in "buif":
        return False
    if not values.size or (kind != "f" and key not in ("boxes", "keypoints") and kind != "u"):
        return True
    largest = _LARGEST.get(key, _FINITE)
    if not (-largest <= float(values.min()) and float(values.max()) <= largest):
        return False
    return key != "labels" or bool((values % 1 == 0).all())


def _checked(given: Array, shape: tuple[int, ...], key: str, name: str) -> Array:
    array = as_array(given, name)
    if key == "keypoints" and array.shape == (*shape[:2], 2) and name.startswith("pred"):
        array = np.concatenate([array, np.ones_like(array[..., :1])], axis=2)
    is_flat = key == "keypoints" and array.shape == (shape[0], 3 * shape[1])
    if array.shape != shape and (is_flat or array.size == shape[0] == 0):
        array = array.reshape(shape)
    if array.shape != shape:
        remedy = " For another skeleton, give its sigmas." * (key == "keypoints")
        raise InputError(
            f"{name} has shape {array.shape}, but must have shape {shape}, with one row for each "
            f"of the image's labels.{remedy}"
        )
    if not _sound(array, key):
        row = [_sound(array[at : at + 1], key) for at in range(len(array))].index(False)
        wanted = "a whole number" if key == "labels" else "finite"
        limit = f", of size {_LARGEST[key]:g} at most" if key in _LARGEST else ""
        raise InputError(
            f"{name}[{row}] is {brief(array[row])}, but must be {wanted}{limit}. Check where it "
            "comes from."
        )
    return array


def joined_labels(batches: Sequence[Objects]) -> Array:
    """The labels of some batches, as int64."""
    labels = [batch.columns["labels"] for batch in batches]
    return np.concatenate(labels, dtype=np.int64, casting="unsafe")


def as_annotations(
    batches: Sequence[Objects],
    side: str,
    box_format: str,
    protocol: Protocol,
    images: Catalog,
    classes: Catalog,
    label: Array,
) -> Annotations:
    """One side of some batches, with the classes that `joined_labels` was turned into."""
    count = len(label)

    def column(key: str, dtype: Any, *shape: int) -> Array:
        parts = [
            batch.columns[key]
            if key in batch.columns
            else np.full((len(batch.columns["labels"]), *shape), _DEFAULTS[key], dtype)
            for batch in batches
        ]
        # Arrays that were in column order are still so, which no kernel takes.
        return np.concatenate(parts, out=np.empty((count, *shape), dtype), casting="unsafe")

    def has(key: str) -> bool:
        return any(key in batch.columns for batch in batches)

    boxes = column("boxes", np.float64, 4)
    corners = boxes.copy() if protocol.voc_rules and box_format == "xyxy" else None
    for axis in (0, 1):
        if box_format == "xyxy":
            boxes[:, axis + 2] -= boxes[:, axis]
        elif box_format == "cxcywh":
            boxes[:, axis] -= boxes[:, axis + 2] / 2
    flagged, keypoints = column("difficult", bool), None
    if protocol.iou_type == "keypoints":
        keypoints = column("keypoints", np.float64, len(protocol.sigmas), 3)
        least, most = keypoints[:, :, :2].min(axis=1), keypoints[:, :, :2].max(axis=1)
        boxes = np.where(np.isnan(boxes), np.hstack([least, most - least]), boxes)
        if side == "gt":
            flagged = np.asarray((keypoints[:, :, 2] <= 0).all(axis=1))
    area = boxes[:, 2] * boxes[:, 3]
    if has("area"):
        stated = column("area", np.float64)
        area = np.where(np.isnan(stated), area, stated)
    counts = list(chain.from_iterable(batch.counts for batch in batches))
    annotations = Annotations(
        source=side,
        format="arrays",
        images=images,
        classes=classes,
        image=np.arange(len(counts), dtype=np.int32).repeat(counts),
        label=label,
        boxes=boxes,
        corners=corners,
        area=area,
        crowd=column("iscrowd", bool),
        flagged=flagged,
        score=column("scores", np.float64) if side == "pred" else None,
        keypoints=keypoints,
    )
    if masks := [mask for batch in batches for mask in batch.masks]:
        from cveval.io.coco.shapes import masks_of

        return replace(annotations, masks=masks_of(masks, annotations.place))
    return annotations


def no_objects(images: int, protocol: Protocol) -> Objects:
    """Predictions for some images in which nothing was found."""
    return read_objects([], "pred", protocol)._replace(counts=[0] * images)
