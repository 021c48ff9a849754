"""LabelMe JSON: one file an image."""

import base64
import io
import math
from collections.abc import Hashable

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.base import limits
from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import (
    Patch,
    RawImage,
    RawObject,
    class_name,
    ellipse,
    extents,
    flag,
    from_images,
    image_size,
    merged,
    number,
    rectangle,
    skipped_shapes,
)
from cveval.io.json_text import parse_documents
from cveval.io.text import read_each

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
# The label of regions that are no objects, which LabelMe's own exports leave out.
_IGNORE = "__ignore__"
_LEAST_POINTS = {"polygon": 3, "rotation": 3, "oriented_rectangle": 3}
_LEAST_POINTS |= {"rectangle": 2, "circle": 2, "mask": 2}


@collector_paused()
def read_labelme(files: Files, context: ReadContext) -> Annotations:
    skipped: list[str] = []
    files = context.select(files)
    contents = zip(files, read_each(files.values()), strict=True)
    pages = [_page(name, *file, skipped, context) for name, file in contents]
    raw = from_images("labelme", pages, warnings=skipped_shapes(context.source, skipped))
    return assemble(raw, context)


def _page(
    name: str, path: str, content: bytes, skipped: list[str], context: ReadContext
) -> RawImage:
    document, *others = parse_documents(content, path)
    entries = document.get("shapes") if isinstance(document, dict) else None
    if others or not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
        raise InputError(
            f'{path}: LabelMe JSON is an object with a list of objects named "shapes", which this '
            "is not. Move it out of the folder; if it is COCO JSON, give the file itself."
        )
    # Shapes with the same label and group are the parts of one object, as in LabelMe's export.
    groups: dict[Hashable, list[RawObject]] = {}
    for at, entry in enumerate(entries, 1):
        kind = str(entry.get("shape_type") or "polygon")
        if entry.get("label") == _IGNORE:
            continue
        if kind in _WITHOUT_AREA:
            skipped.append(kind)
            continue
        shape, group = _shape(entry, kind, f"{path}, shape {at}", context), entry.get("group_id")
        key = at if group in (None, "") else (shape.label, str(group))
        groups.setdefault(key, []).append(shape)
    file_name = document.get("imagePath")
    size = image_size(document.get("imageWidth"), document.get("imageHeight"))
    return RawImage(
        name, str(file_name) if file_name else None, size, list(map(merged, groups.values()))
    )


def _shape(entry: dict[str, object], kind: str, place: str, context: ReadContext) -> RawObject:
    if kind not in _LEAST_POINTS:
        raise InputError(f"{place}: shape_type {brief(kind)} is unknown. Draw it as a polygon.")
    pairs = entry.get("points")
    if (
        not isinstance(pairs, list)
        or len(pairs) < _LEAST_POINTS[kind]
        or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs)
    ):
        raise InputError(
            f"{place}: its points are {brief(pairs)}, but a {kind} needs at least "
            f"{_LEAST_POINTS[kind]} of the form [x, y]. Draw it again, or remove it."
        )
    points = [number(value, place, "coordinate") for pair in pairs for value in pair]
    patches: tuple[Patch, ...] = ()
    if kind == "circle":
        radius = math.dist(points[:2], points[2:4])
        points = ellipse(points[0], points[1], radius, radius)
    elif kind == "rectangle":
        points = rectangle(*extents([points]))
    elif kind == "mask":
        # Its points are its first pixel and its last.
        left, top, right, bottom = map(int, extents([points]))
        points = rectangle(left, top, right + 1, bottom + 1)
        if context.column == "masks":
            patches = (Patch(left, top, _bitmap(entry.get("mask"), place)),)
    flags = stated if isinstance(stated := entry.get("flags"), dict) else {}
    score = None if context.is_gt else entry.get("score")
    return RawObject(
        class_name(entry.get("label"), place),
        extents([points]),
        [] if kind == "mask" else [points],
        flag(entry.get("difficult", flags.get("difficult")), place, "difficult"),
        None if score is None else number(score, place, "score"),
        patches=patches,
    )


def _bitmap(encoded: object, place: str) -> Array:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(str(encoded))), formats=["PNG"]) as image:
            limits.IMAGE_BYTES.check(4 * image.width * image.height, place)
            pixels = np.asarray(image if len(image.getbands()) == 1 else image.convert("L"))
    except InputError:
        raise
    except Exception:  # Pillow raises many kinds on damaged files.
        raise InputError(
            f'{place}: its "mask" is {brief(encoded)}, but must be a PNG in base64. Draw it again.'
        ) from None
    return np.not_equal(pixels.view(np.uint8) if pixels.dtype == bool else pixels, 0)
