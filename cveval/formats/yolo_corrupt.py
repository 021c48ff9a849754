"""Finds the images that Ultralytics' `val` drops as corrupt, by their labels or their own files."""

import math
from dataclasses import replace

import numpy as np

from cveval.annotations.align import image_positions
from cveval.annotations.columns import CORRUPT, NOMINAL_SIDE, Annotations, Catalog
from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.formats.common.assembly import assemble
from cveval.formats.common.classes import class_number
from cveval.formats.common.context import Files, ReadContext, image_catalog
from cveval.formats.common.text_rows import TextRows, read_rows
from cveval.formats.yolo import is_yolo, keypoint_shape, read_yolo
from cveval.formats.yolo_description import look_around
from cveval.images.pillow import without_pillow_limit
from cveval.images.sizes import list_images, read_sizes
from cveval.io.csv_table import as_float
from cveval.io.paths import open_binary

_LEAST, _MOST = np.float32(-0.01), np.float32(1.01)
_LEAST_SIDE = 10
_SHOWN = 5


def read_as_val(files: Files, context: ReadContext) -> Annotations | None:
    """YOLO labels, with the corrupt images marked and emptied. None if they are other text."""
    faults: dict[str, str] = {}

    def blank_unreadable(paths: list[str], contents: list[bytes]) -> list[bytes]:
        found = [_text_fault(content, context) for content in contents]
        faults.update({path: fault for path, fault in zip(paths, found, strict=True) if fault})
        return [b"" if fault else content for content, fault in zip(contents, found, strict=True)]

    rows = read_rows(list(files.values()), context.threads, blank_unreadable)
    if context.format is None and all(class_number(word) is None for word in rows.words):
        return None
    context = look_around(rows.paths, context)
    had_objects = bool(len(rows) or faults)
    faults |= _label_faults(rows, context)
    rows = rows.without_files(np.array([path in faults for path in rows.paths], bool))
    # Only the sound files are asked, since corrupt ones need not look like YOLO's at all.
    if context.format is None and not is_yolo(list(files), rows, context):
        return None
    context, of_images = _image_faults(context)
    corrupt = {name: faults[path] for name, path in files.items() if path in faults} | of_images
    if had_objects and not len(rows):
        raise InputError(
            f"{context.source}: Ultralytics' val drops every labelled image as corrupt: "
            f"{_listed(corrupt)}. Correct the labels, and give the ground truth first."
        )
    gt = assemble(read_yolo(list(files), rows, context), context)
    return _marked(gt, corrupt) if corrupt else gt


def _listed(corrupt: dict[str, str]) -> str:
    names = sorted(corrupt)
    shown = ", ".join(f"{name!r} ({corrupt[name]})" for name in names[:_SHOWN])
    return shown + (f", and {some(names[_SHOWN:], 20)}" if len(names) > _SHOWN else "")


def _marked(gt: Annotations, corrupt: dict[str, str]) -> Annotations:
    """The images stay in the catalog, so that predictions for them are known and can be dropped."""
    found = image_positions(gt.images, image_catalog(list(corrupt)))[0]
    flags = np.isin(np.arange(len(gt.images)), found)
    images = replace(gt.images, entries=[{CORRUPT: True} if flag else {} for flag in flags])
    warning = (
        f"{gt.source}: {flags.sum()} of {len(flags)} images are left out, since Ultralytics' val "
        f"drops them as corrupt: {_listed(corrupt)}. Correct them to have them scored."
    )
    return replace(gt.without(flags[gt.image]), images=images, warnings=[warning, *gt.warnings])


def _text_fault(content: bytes, context: ReadContext) -> str | None:
    """`val` reads only UTF-8 with numbers between spaces, where cveval's own reader takes more."""
    encoding = "utf-8-sig" if context.val_rules == "current" else "utf-8"
    lines = [line.split() for line in content.decode(encoding, "replace").splitlines()]
    try:
        finite = all(math.isfinite(float(field)) for fields in lines for field in fields)
    except ValueError:
        finite = False
    if not finite:
        return "its labels are not plain numbers between spaces"
    lengths = set(map(len, lines))
    # Among polygons, `val` takes a single point for one. The reader refuses that line.
    too_short = {1, 2, 4} if max(lengths, default=0) > 6 else {1, 2, 3, 4}
    return "a line has too few numbers" if lengths & too_short else None


def _label_faults(rows: TextRows, context: ReadContext) -> dict[str, str]:
    """The reason why `val` drops each label file that it does drop, by the file's path."""
    if not len(rows):
        return {}
    current, file, counts = context.val_rules == "current", rows.file, rows.counts
    numbers, shape = rows.numbers.astype(np.float32), keypoint_shape(rows, context)
    column = np.arange(len(numbers)) - rows.starts.repeat(counts)

    def extreme(pick: np.ufunc, chosen: Array) -> Array:
        """The least or the greatest of some columns in each row."""
        return pick.reduceat(np.where(chosen, numbers, np.float32("nan")), rows.starts)

    boxes = numbers[rows.starts[:, None] + np.arange(4)]
    polygon = (counts > 5) & (shape is None)
    if shape is not None:
        misshapen = counts != 4 + shape[0] * shape[1]
        # Of a pose, only the points have an upper limit.
        most = extreme(np.fmax, (column >= 4) & ((column - 4) % shape[1] < 2))
        least = np.minimum.reduceat(numbers, rows.starts)
    else:
        misshapen = counts % 2 == 1
        if polygon.any():
            # It is the centre and the size of a polygon that are checked, and not its points.
            low, high = (
                np.column_stack([extreme(pick, column % 2 == axis) for axis in (0, 1)])
                for pick in (np.fmin, np.fmax)
            )
            boxes[polygon] = np.hstack([(low + high) / 2, high - low])[polygon]
        least, most = boxes.min(axis=1), boxes.max(axis=1)
    classes = np.array([as_float(word) for word in rows.words])[rows.word]
    known = max(context.names) + 1 if context.names else context.class_count
    # Pooled classes are Ultralytics' `single_cls`, under which any number will do.
    limit = known if known and not context.pools_classes else math.inf
    mixed = (counts == 4) & np.isin(file, file[polygon])
    checks = {
        "a line has the wrong count of numbers": misshapen,
        "it has boxes among polygons": mixed & current,
        "a coordinate is above 1.01": most > _MOST,
        "a coordinate is below -0.01": least < _LEAST,
        "a box has a negative size": (boxes[:, 2:] < 0).any(axis=1) & current,
        "a class is no class number": ~(classes >= 0) | ((classes % 1 != 0) & current),
        f"a class is past the {known} of the data set": classes >= limit,
    }
    faults: dict[str, str] = {}
    for reason, failed in checks.items():
        for at in np.unique(file[failed]).tolist():
            faults.setdefault(rows.paths[at], reason)
    if not current:
        sound = ~np.array([path in faults for path in rows.paths])[file]
        _refuse_unsettled(rows, mixed & sound, polygon & sound, np.c_[file, classes, boxes])
    return faults


def _refuse_unsettled(rows: TextRows, mixed: Array, polygon: Array, keys: Array) -> None:
    """Refuse the labels that older releases misread, and not all in the same way."""
    if mixed.any():
        raise InputError(
            f"{rows.place(int(mixed.argmax()))}: this is a box among polygons. Some releases of "
            "this protocol take it for a polygon of two points, and others drop its image. Write "
            "it as a polygon."
        )
    chosen = np.flatnonzero(polygon)
    _, firsts, codes = np.unique(keys[chosen], axis=0, return_index=True, return_inverse=True)
    earlier, starts = chosen[firsts[codes.ravel()]], rows.starts
    for pair in np.c_[chosen, earlier][chosen != earlier].tolist():
        one, other = (rows.numbers[starts[at] :][: rows.counts[at]] for at in pair)
        if not np.array_equal(one, other):
            raise InputError(
                f"{rows.place(pair[0])}: this polygon has the class and the box of another one. "
                "Some releases of this protocol take it for a repeat, and others do not. Move a "
                "point of it, or remove it."
            )


def _image_faults(context: ReadContext) -> tuple[ReadContext, dict[str, str]]:
    """The context with the sizes of the images, and the fault of each that has one, by its name."""
    files = context.select(context.image_files or list_images(context.images or ""))
    if not files:
        return context, {}
    sizes, faults = np.full((len(files), 2), NOMINAL_SIDE), {}
    for at, (name, path) in enumerate(files.items()):
        try:
            sizes[at] = read_sizes([path])[0]
            fault = _file_fault(path)
        except (InputError, OSError, SyntaxError):
            fault = "its image file is damaged"
        if fault or 0 < sizes[at].min() < _LEAST_SIDE:
            faults[name] = fault or f"it has a side of under {_LEAST_SIDE} pixels"
    return replace(context, measured=Catalog(list(files), None, sizes)), faults


def _file_fault(path: str) -> str | None:
    """Raises if the checksums of a PNG fail. Pillow verifies no other format beyond its header."""
    from PIL import Image

    with open_binary(path) as stream:
        head = stream.read(4)
        if head == b"\x89PNG":
            with without_pillow_limit():
                Image.open(stream, formats=["PNG"]).verify()
    return "it is a GIF or PNM file" if head.startswith((b"GIF8", b"P")) else None
