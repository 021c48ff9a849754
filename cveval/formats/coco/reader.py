"""COCO ground truth and results as `Annotations`, from a file or from dicts and lists."""

import os
from collections.abc import Mapping

import numpy as np

from cveval.annotations.columns import Annotations, Catalog, Id, renumber
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError, brief, some
from cveval.formats.coco.catalogs import class_catalog, image_catalog
from cveval.formats.coco.general import convert, load_document
from cveval.formats.coco.records import (
    GT_FIELDS,
    ID_KEYS,
    NAME_KEYS,
    PRED_FIELDS,
    RaggedField,
    Records,
    Shapes,
)
from cveval.formats.coco.scanner import scan
from cveval.formats.coco.turns import TURNS, check_turns
from cveval.io.source import Source
from cveval.kernels.json_records import PLACE

# The field that holds a column of `Annotations`, where that is not the box.
SHAPE_KEYS = {"masks": "segmentation", "keypoints": "keypoints"}


def read_coco_gt(
    given: object, column: str = "boxes", threads: int = 1, angles: str | None = None
) -> Annotations:
    """Ground truth from a path or a dataset dict, with this column of `Annotations`."""
    fields = GT_FIELDS | ({TURNS.key: PLACE} if column in ("boxes", "quads") else {})
    records = read_records(given, "gt", fields, column, threads, angles)
    warnings = check_turns(records) if column == "boxes" else []
    if records.header is None:
        remedy = "Give the ground truth first, then the predictions."
        if not records.has("image_id").any():
            remedy = "If another tool wrote it, export it from there as COCO JSON."
        raise InputError(
            f'{records.source}: this is a list, but COCO ground truth is an object with "images", '
            f'"annotations" and "categories". {remedy}'
        )
    images = image_catalog(records.header, records.source, warnings)
    classes = class_catalog(records.header, records.source, warnings)
    return _with_quads(gt_annotations(records, column, images, classes, warnings), records)


def read_coco_pred(
    given: object, column: str = "boxes", threads: int = 1, angles: str | None = None
) -> Annotations:
    """Predictions from a path, a list of results or a dataset dict, on their own catalogs."""
    if isinstance(given, str | os.PathLike):
        given = Source.open(given)
    fields = PRED_FIELDS | dict.fromkeys(_name_keys(given), PLACE)
    records = read_records(given, "pred", fields, column, threads, angles)
    return _with_quads(pred_annotations(records, threads), records)


def _with_quads(side: Annotations, records: Records) -> Annotations:
    if "quads" not in records.columns:
        return side
    from cveval.formats.coco.oriented import with_quads

    return with_quads(side, records)


def _name_keys(given: object) -> list[str]:
    """The names that each result states, to go by the first. A whole dataset has its own lists."""
    if isinstance(given, Source):
        head = given.read(0, 1 << 16).replace(b"\0", b"")
        return [key for key in NAME_KEYS if f'"{key}"'.encode() in head and b'"images"' not in head]
    first = given[0] if isinstance(given, list | tuple) and given else None
    return [key for key in NAME_KEYS if isinstance(first, Mapping) and key in first]


def shapes_for(keys: set[str]) -> list[RaggedField]:
    """The readers of these fields. Without any, none of their kernels is even imported."""
    if not keys:
        return []
    from cveval.formats.coco.shapes import SHAPES

    return [shape for shape in SHAPES if shape.key in keys]


def read_records(
    given: object,
    role: str,
    fields: dict[str, int],
    column: str,
    threads: int,
    angles: str | None = None,
) -> Records:
    """The columns of one side. A shape is read if it is scored, or stands in for absent boxes."""
    if isinstance(given, str | os.PathLike):
        given = Source.open(given)
    name = given.name if isinstance(given, Source) else role

    def read(keys: set[str], *others: RaggedField) -> Records:
        nonlocal given
        shapes = [*shapes_for(keys), *others, *([TURNS] if TURNS.key in fields else [])]
        if named := [key for key in NAME_KEYS if key in fields]:
            from cveval.formats.coco.stated_names import name_field

            shapes += map(name_field, named)
        if isinstance(given, Source):
            if (
                records := scan(given, fields, shapes, threads, scans_images=role == "gt")
            ) is not None:
                return records
            given = load_document(given)
        return convert(given, name, fields, shapes)

    if column == "quads":
        from cveval.formats.coco import oriented

        fields = fields | oriented.FIELDS
        records = read(set(), *oriented.SHAPES)
        if oriented.is_upright(records) and records.has("segmentation").any():
            records = oriented.with_polygons(read({"segmentation"}, *oriented.SHAPES))
        return oriented.with_boxes(records, angles, lambda row: place(records, row))
    keys = {SHAPE_KEYS[column]} if column in SHAPE_KEYS else set()
    records = read(keys)
    if not records.all_have("bbox"):
        boxless = ~records.has("bbox")
        stand_in = [k for k in ("segmentation", "keypoints") if records.has(k)[boxless].any()][:1]
        if not keys.issuperset(stand_in):
            records = read(keys.union(stand_in))
    return records


def gt_annotations(
    records: Records, column: str, images: Catalog, classes: Catalog, warnings: list[str]
) -> Annotations:
    source, columns = records.source, records.columns
    require(records, "image_id", "category_id")
    # An object that counts no points may have none written.
    shapes = _shapes(records, may_lack_points=~_flag(records, "num_keypoints"))
    boxes = _boxes(records, shapes)
    area, stated = columns["area"], records.has("area")
    if not stated.all():
        from_mask = column == "masks"
        area = np.where(stated, area, np.nan if from_mask else boxes[:, 2] * boxes[:, 3])
    flagged = _flag(records, "ignore")
    if column == "keypoints":
        labelled = (shapes["keypoints"][:, :, 2] > 0).any(axis=1)
        flagged = ~np.where(records.has("num_keypoints"), columns["num_keypoints"] != 0, labelled)
    first = images.take(np.arange(min(len(images), 1))).entries
    is_lvis = any("neg_category_ids" in entry for entry in first or ())
    return Annotations(
        source=source,
        images=images,
        classes=classes,
        image=listed_in(records, "image_id", images, "images", warnings),
        label=listed_in(records, "category_id", classes, "categories", warnings),
        boxes=boxes,
        area=area,
        crowd=_flag(records, "iscrowd"),
        flagged=flagged,
        ids=columns["id"] if records.all_have("id") else None,
        protocol="lvis" if is_lvis else "coco",
        warnings=warnings,
        **shapes,
    )


def pred_annotations(records: Records, threads: int = 1) -> Annotations:
    require(records, "image_id", "category_id", "score")
    columns, shapes = records.columns, _shapes(records)
    id_columns = [columns["image_id"], columns["category_id"]]
    (image_ids, image), (class_ids, label) = map_tasks(
        numbered, id_columns, threads if len(records) > 1 << 16 else 1
    )
    images = _named(image_ids, records, "images", "file_name")
    classes = _named(class_ids, records, "categories", "name")
    if not columns.keys().isdisjoint(NAME_KEYS):
        from cveval.formats.coco.stated_names import named_catalog

        if "file_name" in columns and images.names is None:
            images, image = named_catalog(image_ids, image, columns["file_name"])
        if "category_name" in columns and classes.names is None:
            classes, label = named_catalog(class_ids, label, columns["category_name"])
    boxes = _boxes(records, shapes)
    area = _areas(boxes, threads)
    # COCO takes the area of every result from the kind of shape that the first result has.
    if not records.all_have("bbox") and not records.has("bbox")[0]:
        if "masks" in shapes:
            area = np.where(records.has("segmentation"), np.nan, area)
        else:
            boxes = _extents(shapes["keypoints"])
            area = boxes[:, 2] * boxes[:, 3]
    return Annotations(
        source=records.source,
        images=images,
        classes=classes,
        image=image,
        label=label,
        boxes=boxes,
        area=area,
        score=columns["score"],
        crowd=np.zeros(len(records), bool),
        flagged=np.zeros(len(records), bool),
        states_boxes=records.all_have("bbox"),
        **shapes,
    )


def place(records: Records, row: int) -> str:
    """Where an entry is, for a message."""
    keys = [key for key in ID_KEYS if key in records.fields and records.has(key)[row]]
    ids = ", ".join(f"{key} {brief(records.columns[key][row])}" for key in keys)
    return f"{records.source}, entry {row}" + (f" ({ids})" if ids else "")


def require(records: Records, *keys: str) -> None:
    for key in keys:
        if not records.all_have(key):
            has = records.has(key)
            remedy = "Add it, or remove the entry."
            if key == "score" and not has.any():
                remedy = "Give the ground truth first, then the predictions, each with a score."
            raise InputError(f'{place(records, int(has.argmin()))}: it has no "{key}". {remedy}')


def _flag(records: Records, key: str) -> Array:
    if not records.any_has(key):
        return np.zeros(len(records), bool)
    return records.has(key) & (records.columns[key] != 0)


def _shapes(records: Records, may_lack_points: Array | None = None) -> Shapes:
    if not {"mask_kind", "keypoint_count"} & records.columns.keys():
        return {}
    from cveval.formats.coco.shapes import assemble_shapes

    return assemble_shapes(records.columns, lambda row: place(records, row), may_lack_points)


def _boxes(records: Records, shapes: Shapes) -> Array:
    """The boxes. One that is absent is NaN if a mask will give it."""
    boxes = records.columns["bbox"]
    if records.all_have("bbox"):
        return boxes
    has = records.has("bbox")
    if "masks" in shapes:
        return np.where(has[:, None], boxes, np.nan)
    if "keypoints" in shapes:
        return np.where(has[:, None], boxes, _extents(shapes["keypoints"]))
    raise InputError(
        f'{place(records, int(has.argmin()))}: it has no "bbox", and no mask or keypoints to take '
        "one from. Add [x, y, width, height], or remove the entry. If it has an oriented box, "
        "set iou_type (--iou-type) to obb."
    )


def _areas(boxes: Array, threads: int) -> Array:
    area = np.empty(len(boxes))
    parts = [slice(*part) for part in even_ranges(len(boxes), threads)]
    map_tasks(lambda at: np.multiply(boxes[at, 2], boxes[at, 3], out=area[at]), parts, threads)
    return area


def _extents(keypoints: Array) -> Array:
    least, most = keypoints[:, :, :2].min(axis=1), keypoints[:, :, :2].max(axis=1)
    return np.hstack([least, most - least])


def listed_in(
    records: Records, key: str, catalog: Catalog, name: str, warnings: list[str]
) -> Array:
    ids, codes = numbered(records.columns[key])
    positions = catalog.find(ids)
    if (positions < 0).any():
        unlisted = [value for value, at in zip(ids, positions, strict=True) if at < 0]
        warnings.append(
            f"{records.source}: {(positions < 0)[codes].sum()} annotations are not scored, since "
            f'"{name}" lacks their {key} ({some(unlisted)}). Add those entries.'
        )
    return renumber(codes, positions)


def _named(ids: list[Id], records: Records, key: str, name_key: str) -> Catalog:
    """The ids that results use, with the names that a whole dataset gives them."""
    entries = (records.header or {}).get(key)
    if not isinstance(entries, list):
        return Catalog(ids)
    named = (entry for entry in entries if isinstance(entry, dict) and name_key in entry)
    names = {str(entry.get("id")): str(entry[name_key]) for entry in named}
    return Catalog(ids, [names.get(str(value)) for value in ids])
