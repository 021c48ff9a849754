"""What the drop-ins for pycocotools' relatives share: their sides as columns, and their curves.

Unlike `COCOeval`, they always run on the engine, and write nothing into the annotations.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.compat.coco import python_ids, untouched
from cveval.compat.curves import EvalArrays, restore_order, table_curves
from cveval.compat.sides import on_catalogs, packed, positions_in
from cveval.detection.matching import MatchTable
from cveval.detection.prepare import complete
from cveval.detection.protocols import NO_CAP, Protocol
from cveval.detection.protocols.lvis import FEDERATED
from cveval.errors import InputError, warn
from cveval.formats.coco.shapes import masks_of

Dicts = list[dict[str, Any]]
# Where a pose has no area of its own, this part of its box stands for it.
BOX_SHARE = 0.53


def catalogs(
    gt: Any, image_ids: Iterable[Any], class_ids: Iterable[Any]
) -> tuple[Catalog, Catalog]:
    """The images that are scored, with their sizes and entries; and the classes."""
    ids = python_ids(image_ids)
    entries = [gt.imgs.get(image, {}) for image in ids]
    sizes = [(entry.get("width") or 0, entry.get("height") or 0) for entry in entries]
    images = Catalog(ids, None, np.array(sizes, np.float64).reshape(-1, 2), entries)
    return images, Catalog(python_ids(class_ids))


def side_columns(
    coco: Any,
    is_gt: bool,
    protocol: Protocol,
    images: Catalog,
    classes: Catalog,
    mend: Callable[[Dicts], Dicts] = list,
) -> Annotations:
    """Boxes or masks, from a file's columns as long as nobody has seen its dicts.

    Of ground truth, "iscrowd" is `crowd` and "ignore" is `flagged`. `mend` may fill in what the
    dicts lack.
    """
    if (stored := untouched(coco)) is not None and stored.is_results != is_gt:
        try:
            side = stored.side(protocol.iou_type, as_filed=True)
            side = on_catalogs(stored, side, images, classes)
            return complete(side, protocol, thread_count(None))
        except InputError:
            pass  # The dicts have the outline of each box, or else they word the error.
    return dict_columns(mend(dicts_of(coco, images)), is_gt, protocol, images, classes)


def dicts_of(coco: Any, images: Catalog) -> Dicts:
    return [row for image in images.ids for row in coco.imgToAnns.get(image, ())]


def dict_columns(
    rows: Dicts, is_gt: bool, protocol: Protocol, images: Catalog, classes: Catalog
) -> Annotations:
    """The same from dicts, in any geometry."""
    source, column = "The ground truth" if is_gt else "The results", protocol.geometry.column
    rows = [row for row in rows if row["category_id"] in classes.positions]

    def numbers(key: str, *shape: int) -> Array:
        try:
            values = packed(list(map(itemgetter(key), rows)), *shape)
            return np.array(values, np.float64).reshape(len(rows), *shape)
        except (KeyError, ValueError, TypeError):
            wanted = f"{np.prod(shape)} numbers" if shape else "a number"
            remedy = "Give three for each sigma." if key == "keypoints" else "Add or correct it."
            raise InputError(f'{source}: every "{key}" must be {wanted}. {remedy}') from None

    def flags(key: str) -> Array:
        return np.array([row.get(key) for row in rows] if is_gt else np.zeros(len(rows)), bool)

    has_boxes = column == "boxes" or (column == "keypoints" and is_gt)
    boxes = numbers("bbox", 4) if has_boxes else np.zeros((len(rows), 4))
    score, shapes = None if is_gt else numbers("score"), dict[str, Any]()
    if not np.isfinite(boxes).all():
        warn([f"{source}: a box holds NaN or infinity. It is scored as overlapping nothing."])
        boxes[~np.isfinite(boxes).all(axis=1)] = 0
    if score is not None and np.isnan(score).any():
        warn([f"{source}: a score is NaN. It is ranked last."])
        score[np.isnan(score)] = -np.inf
    if column == "masks":
        segmentations = [row.get("segmentation") for row in rows]
        shapes["masks"] = masks_of(segmentations, lambda row: f"{source}, id {rows[row].get('id')}")
    if column == "keypoints":
        shapes["keypoints"] = numbers("keypoints", len(protocol.sigmas), 3)
    ids = np.array([row.get("id") for row in rows])
    side = Annotations(
        source=source,
        images=images,
        classes=classes,
        image=positions_in(images, [row["image_id"] for row in rows]),
        label=positions_in(classes, [row["category_id"] for row in rows]),
        boxes=boxes,
        area=numbers("area"),
        crowd=flags("iscrowd"),
        flagged=flags("ignore"),
        score=score,
        ids=ids if ids.dtype.kind in "iu" else np.arange(1, len(rows) + 1),
        **shapes,
    )
    return complete(side, protocol, thread_count(None))


def federated(gt: Annotations, pred: Annotations) -> Annotations:
    """The predictions under LVIS's lists of checked classes, with none of its other rules."""
    sized: Sides = replace(gt, area=np.ones(len(gt))), replace(pred, area=np.ones(len(pred)))
    checked = FEDERATED.apply(*sized, Protocol(max_dets=(NO_CAP,)))[1]
    return replace(pred, label=checked.label, flagged=checked.flagged)


def frequency_groups(gt: Any, class_ids: Iterable[Any], letters: list[str]) -> list[list[int]]:
    """The places of the rare, the common and the frequent classes."""
    frequencies = [gt.cats[value]["frequency"] for value in class_ids]
    return [[at for at, one in enumerate(frequencies) if one == letter] for letter in letters]


def warn_of_id_zero(gt: Annotations, package: str) -> None:
    if gt.ids is not None and ((gt.ids == 0) & (gt.image >= 0)).any():
        native = "`cveval.evaluate_detections` gives the right value."
        warn([f"A true positive on annotation id 0 is lost, as in {package}. {native}"])


def curves_at(table: MatchTable, classes: int, protocol: Protocol, points: Any) -> EvalArrays:
    """The arrays of `eval`, at the caller's recall points in the caller's order."""
    points = np.asarray(points, np.float64)
    curves = table_curves(table, classes, replace(protocol, recall_points=tuple(np.sort(points))))
    restore_order(curves, points)
    return curves


def refuse_overrides(evaluator: object, package: str, *steps: str) -> None:
    """A step that the engine has no place for must not be skipped in silence."""
    for step in steps:
        if step in vars(evaluator) or hasattr(type(evaluator), step):
            raise NotImplementedError(
                f"{type(evaluator).__name__} overrides {step}, which cveval's drop-in for "
                f"{package} never calls. Run this evaluation on the real {package}."
            )


def crowding_lines(evaluator: Any, cap: int, quietly: Callable[[], Any]) -> list[tuple[str, float]]:
    """CrowdPose's AP on its easy, medium and hard images, and the line that shows each.

    As in the originals, `params.imgIds` and `eval` are left as they are for the hard ones.
    """
    images, params, lines = evaluator.cocoGt.imgs, evaluator.params, []
    span = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
    for name, least, stop in ("easy", -np.inf, 0.2), ("medium", 0.2, 0.8), ("hard", 0.8, np.inf):
        params.imgIds = [key for key, one in images.items() if least <= one["crowdIndex"] < stop]
        with quietly():
            evaluator.evaluate()
            evaluator.accumulate()
        value = round(np.mean(evaluator.eval["precision"][:, :, :, 0, :]), 4)
        view = f"IoU={span:<9} | type={name:>6s} | maxDets={cap:>3d}"
        lines.append((f" Average Precision  (AP) @[ {view} ] = {value:0.3f}", value))
    return lines
