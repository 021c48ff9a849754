"""Tables with one box a row: Open Images, RetinaNet, and those that scripts write."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from cveval.annotations.columns import Annotations, Id
from cveval.annotations.names import IMAGE_EXTENSIONS, find_classes, folded, without_extension
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.formats.common.assembly import assemble
from cveval.formats.common.box_guessing import (
    RowLayout,
    check_normalised,
    looks_normalised,
    plausible,
    settle,
)
from cveval.formats.common.classes import ONLY_CLASS, class_number
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import RawAnnotations, flag
from cveval.io.column_names import (
    BOXES,
    CLASS,
    CLASS_NAME,
    CLASS_NUMBER,
    CROWD,
    DIFFICULT,
    IMAGE,
    LEFT,
    ROW_NUMBERS,
    SCORE,
    column_key,
    find_box,
)
from cveval.io.csv_table import CsvTable, is_number, read_table
from cveval.io.table import T, Table

CLASS_COLUMNS = (*CLASS_NAME, *CLASS, "name", *CLASS_NUMBER)
_WHOLE = re.compile(r"0|[1-9]\d{0,17}")
# Columns that cannot be the class under another name.
_NO_CLASS = {"area", "split", "fold", *ROW_NUMBERS, *IMAGE, *SCORE, *DIFFICULT, *CROWD}
_NO_CLASS |= {start + side for start in ("", "image", "img") for side in ("width", "height")}


def read_csv_boxes(files: Files, context: ReadContext) -> Annotations:
    if len(files) > 1:
        raise InputError(f"{context.source} holds several tables: {some(files)}. Give one of them.")
    (path,) = files.values()
    table = read_table(path, header=True, known=(*IMAGE, *CLASS_COLUMNS, *LEFT))
    if table.find(*IMAGE) is None:
        table = _without_header(path, context) or table
    return read_box_table(table, context)[0]


def read_box_table(
    table: T, context: ReadContext, box: tuple[tuple[str, ...], list[int]] | None = None
) -> tuple[Annotations, T]:
    """Give the annotations, and the table with only the rows that have an object.

    `box` is the formats that the boxes may have and their four columns, if names do not tell.
    """
    images, file_names, image = images_of(table, context.gt)
    class_column = table.find(*CLASS_COLUMNS)
    formats, box_columns = box or _box_columns(table)
    sizes = _sizes(table, box_columns, image, len(images))
    only = _only_class(table, box_columns, context) if class_column is None else ""

    # A row with no class and no box lists an image that has no objects.
    telling = box_columns[0] if class_column is None else class_column
    if (is_empty := table.is_empty(telling)).any():
        blanks = table.take(np.flatnonzero(is_empty))
        if (has_box := ~np.all([blanks.is_empty(at) for at in box_columns], axis=0)).any():
            raise InputError(
                f"{blanks.place(int(has_box.argmax()), telling)}: it is empty. Fill it in."
            )
        table, image = table.take(np.flatnonzero(~is_empty)), image[~is_empty]
    if class_column is None:
        classes, label = [only][: len(table)], np.zeros(len(table), np.int32)
    else:
        classes, label = table.coded(class_column)
        context = replace(
            context, names=context.names or _names_beside(table, class_column, context)
        )

    boxes = table.numbers(box_columns)
    layouts = [RowLayout(name) for name in formats]
    if len(layouts) > 1 and context.box_format:
        layouts = [RowLayout(context.box_format)]
    elif len(layouts) > 1:
        layouts = plausible(layouts, boxes, context.sizes_of(images, sizes)[image])
    if normalised := looks_normalised(boxes):
        check_normalised(boxes, table.place)
    raw = RawAnnotations(
        format="csv",
        images=images,
        image=image,
        classes=classes,
        label=label,
        boxes=boxes,
        box_format=settle(layouts, boxes, table.name).box_format,
        normalised=normalised,
        score=None if context.is_gt else table.numbers([_column(table, SCORE)])[:, 0],
        difficult=_flags(table, *DIFFICULT),
        crowd=_flags(table, *CROWD),
        file_names=file_names,
        sizes=sizes,
        has_category_ids=class_column is not None and class_column == table.find("categoryid"),
    )
    return assemble(raw, context), table


def _without_header(path: str, context: ReadContext) -> CsvTable | None:
    """RetinaNet's table: an image, two corners, a class name and, for a prediction, a score.

    SKU-110K's ground truth has the width and the height of the image after those.
    """
    table = read_table(path, header=False)
    is_image = [cell.lower().endswith(IMAGE_EXTENSIONS) for cell in table.texts(0)]
    if table.width not in ((6, 8) if context.is_gt else (7,)) or 2 * sum(is_image) <= len(table):
        return None
    # Whatever stands above the first image is a title.
    table = table.take(range(is_image.index(True), len(table)))
    # A class that is a number could not be told from a coordinate.
    named = [at for at in range(1, table.width) if not _are_numbers(table.texts(at))]
    if len(named) != 1 or named[0] < 5:
        return None
    boxes = table.numbers(range(1, 5), blank=0)
    box_format = context.box_format or ("xyxy" if (boxes[:, 2:] >= boxes[:, :2]).all() else None)
    box = BOXES.get((str(box_format),), BOXES["xywh", "cxcywh"])
    last = ["class" if at in named else "score" for at in range(5, table.width)]
    if table.width == 8:
        sized = set(zip(*map(table.cells, (0, 6, 7)), strict=True))
        if named != [5] or len(sized) > len(set(table.cells(0))):
            return None
        last[1:] = "image_width", "image_height"
    return replace(table, header=["image", *(names[0] for names in box), *last])


def _are_numbers(cells: list[str]) -> bool:
    """Whether most are, so that one damaged cell is reported as such."""
    filled = list(filter(None, cells))
    return 2 * sum(map(is_number, filled)) >= len(filled)


def _only_class(table: Table, box_columns: list[int], context: ReadContext) -> str:
    """The class of a table with no column for it, if no column could be that under a new name."""
    keys = [column_key(name) for at, name in enumerate(table.header or ()) if at not in box_columns]
    if not _NO_CLASS.issuperset(keys) and not context.pools_classes:
        raise _missing(table, f"the class, as one of {', '.join(CLASS_COLUMNS)}")
    if (gt := context.gt) is None:
        return ONLY_CLASS
    used = np.unique(gt.label[gt.label >= 0])
    if len(used) != 1 and not (len(used) and context.pools_classes):
        raise InputError(
            f"{table.name} has no column for the class, but {gt.source} has objects of "
            f"{len(used)} classes. Add a column named class, or score without classes with "
            "class_agnostic (--class-agnostic)."
        )
    return (gt.classes.names and gt.classes.names[used[0]]) or str(gt.classes.ids[used[0]])


def _names_beside(table: Table, column: int, context: ReadContext) -> dict[int, str] | None:
    """The names of class numbers, if another column has them, as in YOLOv5's pandas output."""
    others = (table.find(name) for name in ("name", *CLASS))
    found = (_names_in(table, column, at, context) for at in others if at not in (None, column))
    return next(filter(None, found), None)


def _names_in(table: Table, column: int, other: Any, context: ReadContext) -> dict[int, str] | None:
    (numbers, number), (texts, text) = table.coded(column), table.coded(other)
    both = np.unique(number.astype(np.int64) * len(texts) + text).tolist()
    pairs = sorted((numbers[one // len(texts)], texts[one % len(texts)]) for one in both)
    names = {key: name for cell, name in pairs if (key := class_number(cell)) is not None}
    # Unless each number has a name of its own, the column names something else.
    different = {(text, folded(name)) for text, name in pairs}
    if len(set(names.values())) < len(different) or _are_numbers(list(names.values())):
        return None
    if any(not name or name.lower().endswith(IMAGE_EXTENSIONS) for name in names.values()):
        return None
    if context.gt is not None and (find_classes(context.gt.classes, [*names.values()]) < 0).all():
        return None
    return dict(sorted(names.items()))


def _column(table: Table, names: tuple[str, ...]) -> int:
    if (column := table.find(*names)) is None:
        raise _missing(table, f"one of {', '.join(names)}")
    return column


def _box_columns(table: Table) -> tuple[tuple[str, ...], list[int]]:
    formats, names = find_box({*map(column_key, table.header or ())})
    if not formats:
        raise _missing(table, "xmin, ymin, xmax and ymax, or else left, top, width and height")
    return formats, [_column(table, (name,)) for name in names]


def _missing(table: Table, wanted: str) -> InputError:
    return InputError(
        f"{table.name}: its header has {some(table.header or (), 12)}, but must name {wanted}. "
        "Add a header row, or rename the columns."
    )


def images_of(
    table: Table, gt: Annotations | None
) -> tuple[list[Id], list[str | None] | None, Array]:
    """Give the ids of a table's images, their file names if it has any, and each row's index."""
    column, id_column = _column(table, IMAGE), table.find("imageid")
    names, image = table.coded(column)
    if "" in names:
        row = int((image == names.index("")).argmax())
        raise InputError(f"{table.place(row, column)}: it is empty. Name the image.")
    # A data set has both, and predictions may then go by either.
    takes_ids = column == id_column or not (
        isinstance(table, CsvTable) or (gt is not None and any(gt.images.names or ()))
    )
    if id_column is not None and takes_ids:
        ids, by_id = (names, image) if column == id_column else table.coded(id_column)
        if np.array_equal(by_id, image) and all(map(_WHOLE.fullmatch, ids)):
            return list(map(int, ids)), None if column == id_column else [*names], image
    return [without_extension(name) for name in names], [*names], image


def _sizes(table: Table, box_columns: list[int], image: Array, count: int) -> Array:
    """Beside two corners, a width and a height are the image's, unless they are the box's."""
    sizes = np.zeros((count, 2))
    found = [table.find(f"image{side}", f"img{side}", side) for side in ("width", "height")]
    columns = [column for column in found if column is not None and column not in box_columns]
    if len(columns) == 2:
        stated = table.numbers(columns, blank=0)
        boxes = table.numbers(box_columns, blank=0)
        if not np.allclose(stated, boxes[:, 2:] - boxes[:, :2], rtol=0.01, atol=1.01):
            known = (stated > 0).all(axis=1)
            sizes[image[known]] = stated[known]
    return sizes


def _flags(table: Table, *names: str) -> Array | None:
    if (column := table.find(*names)) is None:
        return None
    values, codes = table.coded(column)
    firsts = np.unique(codes, return_index=True)[1].tolist()
    flags = [
        flag(one, table.place(at, column), "it") for one, at in zip(values, firsts, strict=True)
    ]
    return np.array(flags, bool)[codes]
