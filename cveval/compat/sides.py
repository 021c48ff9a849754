"""One side of an evaluation: its dicts by cell, and its columns."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.base.aliases import Array
from cveval.compat.coco import compressed, is_original, untouched
from cveval.errors import InputError
from cveval.io.coco.general import as_numbers

# Annotations by (image id, category id).
DictsByCell = defaultdict[tuple[Any, Any], list[dict[str, Any]]]


def prepared_cells(coco: Any, params: Any, is_gt: bool) -> DictsByCell:
    """The selected annotations, through the dataset's own methods, with pycocotools' marks."""
    classes = {"catIds": params.catIds} if params.useCats else {}
    annotations = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, **classes))
    return _marked(annotations, params, is_gt, coco.annToRLE)


def _marked(
    annotations: list[dict[str, Any]], params: Any, is_gt: bool, as_rle: Any
) -> DictsByCell:
    cells: DictsByCell = defaultdict(list)
    for annotation in annotations if params.iouType == "segm" else ():
        annotation["segmentation"] = as_rle(annotation)
    for annotation in annotations if is_gt else ():
        annotation["ignore"] = annotation.get("iscrowd", False)
        if params.iouType == "keypoints":
            annotation["ignore"] = annotation["num_keypoints"] == 0 or annotation["ignore"]
    for annotation in annotations:
        cells[annotation["image_id"], annotation["category_id"]].append(annotation)
    return cells


def mark_range(gts: list[dict[str, Any]], ends: Any) -> None:
    """Write into each annotation whether it is ignored within one area range."""
    for gt in gts:
        outside = gt["ignore"] or gt["area"] < ends[0] or gt["area"] > ends[1]
        gt["_ignore"] = 1 if outside else 0


def mark_last_range(cells: DictsByCell, params: Any) -> None:
    """Leave in the ground truth what evaluating every area range in turn leaves."""
    classes = set(params.catIds)
    for (_, category), gts in cells.items():
        if category in classes:
            mark_range(gts, params.areaRng[-1])


class Deferred:
    """The cells of a side that was scored from its columns. They are made with its dicts."""

    def __init__(self, coco: Any, params: Any, is_gt: bool) -> None:
        self.coco, self.params, self.is_gt = coco, params, is_gt
        self.images = coco.imgs
        self.made: DictsByCell | None = None
        coco._stored.pending.append(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles call `is_gt` "is_truth".
        vars(self).update({"is_gt" if key == "is_truth" else key: v for key, v in state.items()})

    def apply_to(self, tables: dict[str, Any]) -> None:
        params, by_image = self.params, tables["imgToAnns"]
        annotations = [ann for image in params.imgIds for ann in by_image.get(image, ())]
        if params.useCats:
            classes = set(params.catIds)
            annotations = [ann for ann in annotations if ann["category_id"] in classes]

        def as_rle(annotation: dict[str, Any]) -> dict[str, Any]:
            return compressed(annotation["segmentation"], self.images[annotation["image_id"]])

        self.made = _marked(annotations, params, self.is_gt, as_rle)
        if self.is_gt:
            mark_last_range(self.made, params)

    def cells(self) -> DictsByCell:
        if self.made is None:
            self.coco._make_tables()
        assert self.made is not None
        return self.made


def stored_columns(
    coco: Any, iou_type: str, images: Catalog, classes: Catalog
) -> Annotations | None:
    """The columns of a side whose dicts nobody has seen; None if it takes the dicts."""
    stored = untouched(coco)
    if stored is None or not is_original(coco, "getAnnIds", "loadAnns", "annToRLE"):
        return None
    try:
        side = stored.side(iou_type)
        if iou_type == "segm":
            entries = [coco.imgs.get(image, {}) for image in images.ids]
            sizes = [(entry.get("width"), entry.get("height")) for entry in entries]
            images = replace(images, sizes=_column(sizes, 2))
    except InputError:
        return None
    side = side.with_images(images, positions_in(images, side.images.ids))
    return side.with_classes(classes, positions_in(classes, side.classes.ids))


def cell_columns(
    cells: DictsByCell, iou_type: str, is_gt: bool, images: Catalog, classes: Catalog
) -> Annotations:
    """The columns of prepared dicts. Raises `InputError` for what only a cell at a time can do."""
    rows = [annotation for members in cells.values() for annotation in members]
    counts = np.array([len(members) for members in cells.values()], np.intp)

    def column(key: str, *shape: int) -> Array:
        return _column([row.get(key) for row in rows], *shape)

    ids = np.array([row.get("id") for row in rows] or np.empty(0, np.int64))
    crowd = np.zeros(len(rows), bool)
    flagged, shapes = crowd, dict[str, Any]()
    if is_gt:
        crowd, flagged = column("iscrowd") != 0, column("ignore") != 0
    if ids.dtype.kind not in "iu" or (crowd & ~flagged).any() or not (is_gt or (ids > 0).all()):
        raise InputError("Ids or flags are unusual.")
    if iou_type == "segm":
        from cveval.io.coco.shapes import masks_of

        shapes["masks"] = masks_of([row.get("segmentation") for row in rows], str)
    if iou_type == "keypoints" and rows:
        shapes["keypoints"] = column("keypoints", -1).reshape(len(rows), -1, 3)
    has_boxes = iou_type == "bbox" or (iou_type == "keypoints" and is_gt)
    return Annotations(
        source="cocoGt" if is_gt else "cocoDt",
        images=images,
        classes=classes,
        image=positions_in(images, [image for image, _ in cells]).repeat(counts),
        label=positions_in(classes, [category for _, category in cells]).repeat(counts),
        boxes=column("bbox", 4) if has_boxes else np.zeros((len(rows), 4)),
        area=column("area"),
        crowd=crowd,
        flagged=flagged,
        score=None if is_gt else column("score"),
        ids=ids,
        **shapes,
    )


def _column(values: list[Any], *shape: int) -> Array:
    if not values:
        return np.empty((0, *shape))
    numbers = as_numbers(values, None if -1 in shape else (len(values), *shape))
    if numbers is None or (-1 in shape and numbers[0].size % 3):
        raise InputError("A field is absent, or not finite.")
    return numbers


def positions_in(catalog: Catalog, ids: list[Any]) -> Array:
    """Unlike `Catalog.find`, this keeps "7" apart from 7, as a dict does."""
    positions = catalog.positions
    return np.array([positions.get(value, -1) for value in ids], np.int32)
