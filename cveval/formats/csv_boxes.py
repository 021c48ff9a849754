"""CSV with one box a row: Open Images, RetinaNet, and the tables that scripts write."""

import re
from dataclasses import replace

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
from cveval.formats.common.raw import RawAnnotations, distinct, flag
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

_CLASS = (*CLASS_NAME, *CLASS, "name", *CLASS_NUMBER)
# Columns that cannot be the class under another name.
_NO_CLASS = {"area", "split", "fold", *ROW_NUMBERS, *IMAGE, *SCORE, *DIFFICULT, *CROWD}
_NO_CLASS |= {start + side for start in ("", "image", "img") for side in ("width", "height")}


def read_csv_boxes(files: Files, context: ReadContext) -> Annotations:
    if len(files) > 1:
        raise InputError(f"{context.source} holds several tables: {some(files)}. Give one of them.")
    (path,) = files.values()
    table = read_table(path, header=True, known=(*IMAGE, *_CLASS, *LEFT))
    if table.find(*IMAGE) is None:
        table = _without_header(path, context) or table
    image_column, class_column = _column(table, IMAGE), table.find(*_CLASS)
    formats, box_columns = _box_columns(table)
    images, file_names, image = _images(table, image_column)
    sizes = _sizes(table, box_columns, image, len(images))

    # A row with no class and no box lists an image that has no objects.
    if class_column is None:
        only = _only_class(table, box_columns, context)
        labels = [only if cell else "" for cell in table.texts(box_columns[0])]
    else:
        labels = table.texts(class_column)
    if "" in labels:
        for row in (row for row, label in enumerate(labels) if not label):
            if any(table.row(row)[column] for column in box_columns):
                empty = box_columns[0] if class_column is None else class_column
                raise InputError(f"{table.place(row, empty)}: it is empty. Fill it in.")
        kept = [row for row, label in enumerate(labels) if label]
        table, image = table.take(kept), image[kept]
    classes, label = distinct(list(filter(None, labels)))
    if context.names is None and class_column is not None:
        context = replace(context, names=_names_beside(table, class_column, context))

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
        box_format=settle(layouts, boxes, path).box_format,
        normalised=normalised,
        score=None if context.is_gt else table.numbers([_column(table, SCORE)])[:, 0],
        difficult=_flags(table, *DIFFICULT),
        crowd=_flags(table, *CROWD),
        file_names=file_names,
        sizes=sizes,
        has_category_ids=class_column is not None and class_column == table.find("categoryid"),
    )
    return assemble(raw, context)


def _without_header(path: str, context: ReadContext) -> CsvTable | None:
    """RetinaNet's table: an image, two corners, a class name and, for a prediction, a score."""
    table = read_table(path, header=False)
    is_image = [cell.lower().endswith(IMAGE_EXTENSIONS) for cell in table.texts(0)]
    if table.width != 7 - context.is_gt or 2 * sum(is_image) <= len(table):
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
    return replace(table, header=["image", *(names[0] for names in box), *last])


def _are_numbers(cells: list[str]) -> bool:
    """Whether most are, so that one damaged cell is reported as such."""
    filled = list(filter(None, cells))
    return 2 * sum(map(is_number, filled)) >= len(filled)


def _only_class(table: CsvTable, box_columns: list[int], context: ReadContext) -> str:
    """The class of a table with no column for it, if no column could be that under a new name."""
    keys = [column_key(name) for at, name in enumerate(table.header or ()) if at not in box_columns]
    if not _NO_CLASS.issuperset(keys):
        raise _missing(table, f"the class, as one of {', '.join(_CLASS)}")
    if (gt := context.gt) is None:
        return ONLY_CLASS
    if len(used := np.unique(gt.label[gt.label >= 0])) != 1:
        raise InputError(
            f"{table.name} has no column for the class, but {gt.source} has objects of "
            f"{len(used)} classes. Add a column named class."
        )
    return (gt.classes.names and gt.classes.names[used[0]]) or str(gt.classes.ids[used[0]])


def _names_beside(table: CsvTable, column: int, context: ReadContext) -> dict[int, str] | None:
    """The names of class numbers, if another column has them, as in YOLOv5's pandas output."""
    other = table.find("name")
    if other is None or other == column:
        return None
    pairs = sorted(set(zip(table.texts(column), table.texts(other), strict=True)))
    names = {number: name for text, name in pairs if (number := class_number(text)) is not None}
    # Unless each number has a name of its own, the column names something else.
    different = {(text, folded(name)) for text, name in pairs}
    if len(set(names.values())) < len(different) or _are_numbers(list(names.values())):
        return None
    if any(not name or name.lower().endswith(IMAGE_EXTENSIONS) for name in names.values()):
        return None
    if context.gt is not None and (find_classes(context.gt.classes, [*names.values()]) < 0).all():
        return None
    return dict(sorted(names.items()))


def _column(table: CsvTable, names: tuple[str, ...]) -> int:
    if (column := table.find(*names)) is None:
        raise _missing(table, f"one of {', '.join(names)}")
    return column


def _box_columns(table: CsvTable) -> tuple[tuple[str, ...], list[int]]:
    formats, names = find_box({*map(column_key, table.header or ())})
    if not formats:
        raise _missing(table, "xmin, ymin, xmax and ymax, or else left, top, width and height")
    return formats, [_column(table, (name,)) for name in names]


def _missing(table: CsvTable, wanted: str) -> InputError:
    return InputError(
        f"{table.name}: its header has {some(table.header or (), 12)}, but must name {wanted}. "
        "Add a header row, or rename the columns."
    )


def _images(table: CsvTable, column: int) -> tuple[list[Id], list[str | None] | None, Array]:
    cells = table.texts(column)
    if "" in cells:
        raise InputError(f"{table.place(cells.index(''), column)}: it is empty. Name the image.")
    names, image = distinct(cells)
    if column == table.find("imageid") and all(re.fullmatch(r"0|[1-9]\d{0,17}", n) for n in names):
        return [int(name) for name in names], None, image
    return [without_extension(name) for name in names], [*names], image


def _sizes(table: CsvTable, box_columns: list[int], image: Array, count: int) -> Array:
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


def _flags(table: CsvTable, *names: str) -> Array | None:
    if (column := table.find(*names)) is None:
        return None
    cells = table.texts(column)
    values, codes = distinct(cells)
    flags = [flag(value, table.place(cells.index(value), column), "it") for value in values]
    return np.array(flags, bool)[codes]
