"""Parquet, Arrow and Hugging Face data sets: a box in each row, or a list for each image."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cveval.annotations.columns import Annotations, Id
from cveval.annotations.slicing import take_rows
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.formats.coco.reader import pred_annotations
from cveval.formats.coco.records import NAME_KEYS, PRED_FIELDS, Records
from cveval.formats.common.box_guessing import looks_normalised
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.csv_boxes import CLASS_COLUMNS, images_of, read_box_table
from cveval.io.column_names import IMAGE, LEFT, SCORE, WHOLE_BOX, column_key, find_box
from cveval.io.table_files import arrow_table
from cveval.kernels.json_records import PLACE

if TYPE_CHECKING:
    from cveval.io.arrow_table import ArrowTable

# torchvision's labels are category ids.
_SINGULAR = {"labels": "category_id", "categories": "category", "classes": "class"}
_SINGULAR |= {"scores": "score", "confidences": "score", "classids": "class_id"}
_SINGULAR |= {"categoryids": "category_id", "classnames": "class_name", "areas": "area"}
_SIDES = ("box 1", "box 2", "box 3", "box 4")
_OF_OBJECTS = {*CLASS_COLUMNS, *SCORE, *LEFT, *WHOLE_BOX, "iscrowd", "difficult"}


def read_arrow_boxes(files: Files, context: ReadContext) -> Annotations:
    """Read one file, or all shards of a folder as one table."""
    return read_held_table(
        next(iter(files.values())) if len(files) == 1 else context.source, context
    )


def read_held_table(given: object, context: ReadContext) -> Annotations:
    """Read a path, a `Dataset`, or a data frame with a row for each image."""
    source = arrow_table(given, context.source)
    if not len(source):
        if context.is_gt:
            raise InputError(f"{context.source}: it has no rows. Check that it is the right file.")
        return _as_coco([], context)
    if not context.is_gt and context.column == "boxes" and (side := _of_results(source, context)):
        return side if len(source.files) == 1 else _without_repeats(side, source.file)
    table = _by_image(source, numbers_rows=context.is_gt)
    listed = (at for at in map(table.find, (*CLASS_COLUMNS, *SCORE, *LEFT)) if at is not None)
    whole = table.find(*WHOLE_BOX)
    lists = [at for at in listed if table.depth(at)]
    if lists := lists + ([whole] if whole is not None and table.depth(whole) > 1 else []):
        table = table.exploded(lists[0], _OF_OBJECTS)
    if context.column != "boxes" and not context.is_gt and table.find("categoryid") is not None:
        # These are COCO's results, whose shapes have many forms and need no box.
        rows = table.take(np.flatnonzero(~table.is_empty(table.find("categoryid") or 0)))
        values = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        return _as_coco([dict(zip(rows.header, row, strict=True)) for row in values], context)
    label = table.find(*CLASS_COLUMNS)
    if context.names is None and label is not None:
        names = table.class_names.get(table.header[label])
        context = replace(context, names=names and dict(enumerate(names)))  # type: ignore[arg-type]
    table, box = _with_box_columns(table, "objects" in source.header, context)
    side, table = read_box_table(table, replace(context, column="boxes"), box)
    side = _with_shapes(side, table, context)
    return side if context.is_gt or len(table.files) == 1 else _without_repeats(side, table.file)


def _of_results(table: "ArrowTable", context: ReadContext) -> Annotations | None:
    """Read the columns of COCO's results as their JSON is read. None leaves the table to others."""
    keys = [key for key, kind in PRED_FIELDS.items() if kind != PLACE]
    if (
        not {*keys} <= {*table.header}
        or not {*table.header}.isdisjoint(NAME_KEYS)
        or table.class_names
    ):
        return None
    columns = {}
    for key in keys:
        values = table.stored(table.header.index(key), 4 if key == "bbox" else 0)
        if values is None or (key.endswith("_id") and not np.can_cast(values.dtype, np.int64)):
            return None
        columns[key] = values.astype(np.int64 if key.endswith("_id") else np.float64)
    columns["present"] = np.full(len(table), (1 << len(keys)) - 1, np.int16)
    return pred_annotations(Records(context.source, PRED_FIELDS, columns, None), context.threads)


def images_in_order(given: object) -> list[Id]:
    """Give the image of each row of a table that has a row for each image."""
    ids, _, rows = images_of(_by_image(arrow_table(given, "gt"), numbers_rows=True), None)
    return [ids[at] for at in rows.tolist()]


def _by_image(table: "ArrowTable", numbers_rows: bool) -> "ArrowTable":
    """Give columns the names that CSV has. Images that nothing names go by their index."""
    table = table.without_structs(whole=("segmentation",))
    keys = [*map(column_key, table.header)]
    renamed = {
        title: _SINGULAR[key]
        for title, key in zip(table.header, keys, strict=True)
        if key in _SINGULAR and column_key(_SINGULAR[key]) not in keys
    }
    table = replace(
        table,
        header=[renamed.get(title, title) for title in table.header],
        class_names={renamed.get(title, title): n for title, n in table.class_names.items()},
    )
    is_nested = any(table.depth(at) for at in map(table.find, CLASS_COLUMNS) if at is not None)
    if table.find(*IMAGE) is not None or not (is_nested and numbers_rows):
        return table
    import pyarrow as pa

    own = table.find("id")
    ids = pa.array(table.origins) if own is None or table.depth(own) else table.columns[own]
    return table.with_columns([("image_id", ids), *zip(table.header, table.columns, strict=True)])


def _with_box_columns(
    table: "ArrowTable", is_dataset: bool, context: ReadContext
) -> "tuple[ArrowTable, tuple[tuple[str, ...], list[int]] | None]":
    """Split a column of whole boxes in four, and give the formats that those may have."""
    whole = table.find(*WHOLE_BOX)
    if whole is None or not table.depth(whole) or find_box({*map(column_key, table.header)})[0]:
        return table, None
    key, table = column_key(table.header[whole]), table.spread(whole, _SIDES)
    columns = list(range(whole, whole + 4))
    # The data sets of Hugging Face have boxes of any format under the name "bbox".
    usual = None if is_dataset else WHOLE_BOX[key]
    has_ids = table.find("categoryid") is not None
    is_fixed = key in ("xyxy", "tlwh", "tlbr") or (usual == "xywh" and has_ids)
    if stated := usual if is_fixed else context.box_format or usual:
        return table, ((stated,), columns)
    boxes = table.numbers(columns, blank=0)
    formats: tuple[str, ...] = ("xywh", "xyxy")
    if looks_normalised(boxes[boxes.any(axis=1)]):
        formats += ("cxcywh",)
    if (column := table.find("area")) is not None:
        area = table.numbers([column], blank=0)[:, 0]
        sides = {name: boxes[:, 2:] - (boxes[:, :2] if name == "xyxy" else 0) for name in formats}
        fitting = [name for name in formats if np.allclose(sides[name].prod(axis=1), area, 0.02, 1)]
        formats = tuple(fitting) or formats
    return table, (formats, columns)


def _as_coco(results: list[dict[str, object]], context: ReadContext) -> Annotations:
    from cveval.formats.coco_json import read_one

    try:
        return replace(read_one(results, context), source=context.source)
    except InputError as error:
        raise InputError(context.source + str(error).removeprefix("pred")) from None


def _with_shapes(side: Annotations, table: "ArrowTable", context: ReadContext) -> Annotations:
    """Add COCO's area, by which objects are small or large, and the masks if those are scored."""
    if context.column != "boxes":
        column = table.find("segmentation") if context.column == "masks" else None
        if column is None:
            raise InputError(
                f"{context.source}: it has the columns {some(table.header, 12)}, of which only the "
                'boxes can be scored. Masks need a column "segmentation"; for other shapes, give '
                "the ground truth as COCO JSON, and predictions with the columns of its results."
            )
        from cveval.formats.coco.shapes import masks_of

        masks = masks_of(table.columns[column].to_pylist(), table.place)
        side = replace(side, masks=masks, area=np.full(len(side), np.nan))
    if context.is_gt and side.in_pixels and (column := table.find("area")) is not None:
        stated = table.numbers([column], blank=np.nan)[:, 0]
        side = replace(side, area=np.where(np.isnan(stated), side.area, stated))
    return side


def _without_repeats(side: Annotations, file: Array) -> Annotations:
    """Keep one copy of an image's results that several shards have, as a sampler pads its ranks."""
    assert side.score is not None
    shards = int(file.max(initial=0)) + 1
    cells, cell = np.unique(side.image.astype(np.int64) * shards + file, return_inverse=True)
    sums = [np.bincount(cell, values) for values in (None, side.score, side.label, *side.boxes.T)]
    _, first = np.unique(np.column_stack([cells // shards, *sums]), axis=0, return_index=True)
    return (
        side if len(first) == len(cells) else take_rows(side, np.flatnonzero(np.isin(cell, first)))
    )
