"""One side of an evaluation: its dicts by cell, and its columns."""

from collections import defaultdict
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.slicing import take_rows
from cveval.base.aliases import Array
from cveval.compat.pycocotools.coco import compressed, is_original
from cveval.compat.shared.columns import Dicts, on_catalogs, packed, positions_in
from cveval.compat.shared.stored import untouched
from cveval.errors import InputError
from cveval.formats.coco.general import as_numbers
from cveval.old_pickles import Upgraded

# Annotations by (image id, category id).
DictsByCell = defaultdict[tuple[Any, Any], Dicts]


class Rows(NamedTuple):
    """Annotations, with the cell that each was in when it was prepared."""

    dicts: Dicts
    image_ids: list[Any]
    category_ids: list[Any]

    @classmethod
    def of_cells(cls, cells: DictsByCell) -> "Rows":
        keys = [key for key, members in cells.items() for _ in members]
        dicts = [annotation for members in cells.values() for annotation in members]
        return cls(dicts, [image for image, _ in keys], [category for _, category in keys])

    def cells(self) -> DictsByCell:
        cells: DictsByCell = defaultdict(list)
        for annotation, image, category in zip(*self, strict=True):
            cells[image, category].append(annotation)
        return cells


def prepared_rows(coco: Any, params: Any, is_gt: bool) -> Rows:
    """The selected annotations, through the dataset's own methods, with pycocotools' marks."""
    classes = {"catIds": params.catIds} if params.useCats else {}
    annotations = coco.loadAnns(coco.getAnnIds(imgIds=params.imgIds, **classes))
    return _marked(annotations, params, is_gt, coco.annToRLE)


def prepared_cells(coco: Any, params: Any, is_gt: bool) -> DictsByCell:
    return prepared_rows(coco, params, is_gt).cells()


def _marked(annotations: Dicts, params: Any, is_gt: bool, as_rle: Any) -> Rows:
    for annotation in annotations if params.iouType == "segm" else ():
        annotation["segmentation"] = as_rle(annotation)
    for annotation in annotations if is_gt else ():
        annotation["ignore"] = annotation.get("iscrowd", False)
        if params.iouType == "keypoints":
            annotation["ignore"] = annotation["num_keypoints"] == 0 or annotation["ignore"]
    keys = (list(map(itemgetter(key), annotations)) for key in ("image_id", "category_id"))
    return Rows(list(annotations), *keys)


def mark_range(gts: Dicts, ends: Any) -> None:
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


class Deferred(Upgraded):
    """The cells of a side that was scored from its columns. They are made with its dicts."""

    def __init__(self, coco: Any, params: Any, is_gt: bool) -> None:
        # With `coco` it would make a cycle, and a file's memory would wait for the collector.
        self.params, self.is_gt = params, is_gt
        self.images = coco.imgs
        self.made: DictsByCell | None = None
        coco._stored.pending.append(self)

    def apply_to(self, tables: dict[str, Any]) -> None:
        params, by_image = self.params, tables["imgToAnns"]
        annotations = [ann for image in params.imgIds for ann in by_image.get(image, ())]
        if params.useCats:
            classes = set(params.catIds)
            annotations = [ann for ann in annotations if ann["category_id"] in classes]
        annotations = [tables["anns"][ann["id"]] for ann in annotations]

        def as_rle(annotation: dict[str, Any]) -> dict[str, Any]:
            return compressed(annotation["segmentation"], self.images[annotation["image_id"]])

        self.made = _marked(annotations, params, self.is_gt, as_rle).cells()
        if self.is_gt:
            mark_last_range(self.made, params)

    def cells(self, coco: Any = None) -> DictsByCell:
        if self.made is None:
            # Older pickles hold their `coco`.
            vars(self).get("coco", coco)._make_tables()
        assert self.made is not None
        return self.made


def stored_columns(
    coco: Any, iou_type: str, images: Catalog, classes: Catalog, by_class: bool = True
) -> Annotations | None:
    """The columns of a side whose dicts nobody has seen; None if it takes the dicts."""
    stored = untouched(coco)
    if stored is None or not is_original(coco, "getAnnIds", "loadAnns", "annToRLE"):
        return None
    try:
        if iou_type == "segm":
            entries = [coco.imgs.get(image, {}) for image in images.ids]
            sizes = [(entry.get("width"), entry.get("height")) for entry in entries]
            images = replace(images, sizes=_column(sizes, 2))
        side = stored.side(iou_type)
    except InputError:
        return None
    if stored.last_with_id is None:
        return on_catalogs(stored, side, images, classes)
    # pycocotools selects ids, image by image, and then loads the last annotation with each.
    found, labels = positions_in(side.images, images.ids), positions_in(classes, side.classes.ids)
    rows = stored.by_image(side).rows(found[found >= 0])
    side = take_rows(
        side, stored.last_with_id[rows[labels[side.label[rows]] >= 0] if by_class else rows]
    )
    side = side.with_images(images, positions_in(images, side.images.ids))
    return side.with_classes(classes, labels)


def row_columns(
    given: Rows, iou_type: str, is_gt: bool, images: Catalog, classes: Catalog
) -> Annotations:
    """The columns of prepared dicts. Raises `InputError` for what only a cell at a time can do."""
    rows = given.dicts

    def values(key: str) -> list[Any]:
        try:
            return list(map(itemgetter(key), rows))
        except KeyError:
            raise InputError("A field is absent.") from None

    def column(key: str, *shape: int) -> Array:
        return _column(values(key), *shape)

    ids = np.array(values("id") or np.empty(0, np.int64))
    crowd = np.zeros(len(rows), bool)
    flagged, shapes = crowd, dict[str, Any]()
    if is_gt:
        crowd, flagged = column("iscrowd") != 0, column("ignore") != 0
    if ids.dtype.kind not in "iu" or (crowd & ~flagged).any() or not (is_gt or (ids > 0).all()):
        raise InputError("Ids or flags are unusual.")
    if iou_type == "segm":
        from cveval.formats.coco.shapes import masks_of

        shapes["masks"] = masks_of(values("segmentation"), str)
    if iou_type == "keypoints" and rows:
        shapes["keypoints"] = column("keypoints", -1).reshape(len(rows), -1, 3)
    has_boxes = iou_type == "bbox" or (iou_type == "keypoints" and is_gt)
    return Annotations(
        source="cocoGt" if is_gt else "cocoDt",
        images=images,
        classes=classes,
        image=positions_in(images, given.image_ids),
        label=positions_in(classes, given.category_ids),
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
    numbers = as_numbers(packed(values, *shape), None if -1 in shape else (len(values), *shape))
    if numbers is None or (-1 in shape and numbers[0].size % 3):
        raise InputError("A field is absent, or not finite.")
    return numbers
