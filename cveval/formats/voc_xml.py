"""PASCAL VOC XML: one file an image."""

import re

from cveval.annotations.columns import Annotations
from cveval.base.gc_pause import collector_paused
from cveval.errors import InputError
from cveval.formats.buffers import read_batches
from cveval.formats.common.assembly import assemble
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import (
    RawImage,
    RawObject,
    class_name,
    extents,
    flag,
    from_images,
    image_size,
    number,
)
from cveval.formats.common.xml import Element, parse_xml
from cveval.formats.voc_scan import CORNERS, scan_pages
from cveval.formats.voc_turned import oriented_outline

# What the fast route would pass over. CVAT writes a rotation of 0 for every upright box.
_TURNED = re.compile(rb"<robndbox|>rotation</name>\s*<value>(?!0(\.0)?<)")


@collector_paused()
def read_voc_xml(files: Files, context: ReadContext) -> Annotations:
    """As in the devkit, an image is named by its XML file: <filename> is often out of date."""
    names = {path: name for name, path in context.select(files).items()}

    def parse(paths: list[str], contents: list[bytes]) -> list[RawImage]:
        scanned = scan_pages([names[path] for path in paths], contents)
        return [
            parse_page(names[path], content, path, context.is_gt, context.column)
            if page is None or context.column == "quads" or _is_turned(content)
            else page
            for page, path, content in zip(scanned, paths, contents, strict=True)
        ]

    pages = [page for batch in read_batches(list(names), parse, context.threads) for page in batch]
    warnings = []
    if context.column == "boxes" and (
        turned := sum(bool(s.outline) for p in pages for s in p.shapes)
    ):
        warnings.append(
            f"{context.source}: {turned} boxes are rotated, and are scored as upright ones. To "
            "score them as drawn, set iou_type (--iou-type) to obb."
        )
    return assemble(from_images("voc", pages, warnings, lists_every_image=True), context)


def _is_turned(content: bytes) -> bool:
    return (b"<robndbox" in content or b">rotation<" in content) and bool(_TURNED.search(content))


def parse_page(
    name: str, data: bytes, path: str, is_gt: bool = False, column: str = "boxes"
) -> RawImage:
    """The general route."""
    root = parse_xml(data, path)
    if root.tag != "annotation":
        raise InputError(
            f"{path}: its root element is <{root.tag}>, but that of VOC XML is <annotation>. "
            "Move this file out of the folder."
        )
    objects = root.findall("object")
    if not objects and root.find(".//bndbox") is not None:
        raise InputError(
            f"{path}: it has boxes, but no <object> directly in <annotation>. Export it as VOC XML."
        )
    size = root.find("size")
    return RawImage(
        name,
        (root.findtext("filename") or "").strip() or None,
        (0, 0) if size is None else image_size(size.findtext("width"), size.findtext("height")),
        [_shape(one, f"{path}, object {at}", is_gt, column) for at, one in enumerate(objects, 1)],
    )


def _shape(element: Element, place: str, is_gt: bool, column: str) -> RawObject:
    # Only children count: a <part> has a name and a box of its own.
    box = element.find("bndbox")
    corners = []
    if box is not None and (box.find("xmin") is not None or box.find("x1") is None):
        corners = [number(box.findtext(tag), place, tag) for tag in CORNERS]
    outline = oriented_outline(element, corners, place, column == "quads")
    if not corners and not outline:
        raise InputError(f"{place}: it has no <bndbox>. Add one, or remove the object.")
    score = element.findtext("score") or element.findtext("confidence")
    return RawObject(
        class_name(element.findtext("name"), place),
        corners or extents(outline),
        outline,
        flag(element.findtext("difficult"), place, "difficult"),
        number(score, place, "score") if score and not is_gt else None,
    )
