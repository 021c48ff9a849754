"""VOC devkit results: one file a class, with an image, a score and two corners on each line."""

import os
import re

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.names import find_classes, find_images
from cveval.errors import InputError, brief
from cveval.formats.common.assembly import assemble
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.common.raw import RawAnnotations
from cveval.formats.common.text_rows import TextRows, read_rows, with_width

_DEVKIT_NAME = re.compile(r"(?:.*?_)?det_[^_]+_(.+)", re.IGNORECASE)
DOTA_NAME = re.compile(r"(\A|/)task1_", re.IGNORECASE)


def is_devkit(stems: list[str], rows: TextRows, gt: Annotations) -> bool:
    """Whether the images are named in the lines, and not by the files."""
    bases = [stem.rpartition("/")[2] for stem in stems]
    if any(re.match(r"comp\d.*_det_", base) for base in bases):
        return True
    if (find_images(gt.images, stems) >= 0).any():
        return False
    if any(map(DOTA_NAME.search, stems)):
        return True
    if any(base in (gt.classes.names or ()) or _DEVKIT_NAME.fullmatch(base) for base in bases):
        return True
    # A class number can pass for the name of an image, so it is no evidence.
    words = [word for word in rows.words if not re.fullmatch(r"0|[1-9]\d{0,3}", word)]
    return bool((find_images(gt.images, words) >= 0).any())


def read_voc_results(files: Files, context: ReadContext) -> Annotations:
    return read_devkit(list(files), read_rows(list(files.values()), context.threads), context)


def read_devkit(stems: list[str], rows: TextRows, context: ReadContext) -> Annotations:
    assert context.gt is not None
    known = [name for name in context.gt.classes.names or () if name]
    classes = _classes([stem.rpartition("/")[2] for stem in stems], known)
    form = "the image, the score, then xmin, ymin, xmax and ymax"
    return assemble(class_files("voc", classes, rows, 4, form), context)


def class_files(
    format: str, classes: list[str], rows: TextRows, width: int, form: str
) -> RawAnnotations:
    """Read a file for each class. `boxes` holds the `width` numbers after each score."""
    for at, name in enumerate(classes):
        if (first := classes.index(name)) < at:
            raise InputError(
                f"{rows.paths[first]} and {rows.paths[at]} both hold the class {brief(name)}. "
                "Keep the results of one run in a folder."
            )
    rows, numbers = with_width(rows, 1 + width, form)
    return RawAnnotations(
        format=format,
        images=list(rows.words),
        image=rows.word,
        classes=classes,
        label=rows.file,
        boxes=numbers[:, 1:],
        score=numbers[:, 0],
    )


def _classes(stems: list[str], known: list[str]) -> list[str]:
    """An image set may hold "_", so of the starts that all files share, the telling one is cut."""
    plain = [_class_of(stem, known) for stem in stems]
    if not all(map(_DEVKIT_NAME.fullmatch, stems)):
        return plain
    shared = os.path.commonprefix(stems)  # noqa: RUF071
    readings = [[stem[cut.end() :] for stem in stems] for cut in re.finditer("_", shared)]
    catalog = Catalog([*known], [*known])
    return max([plain, *readings], key=lambda names: int((find_classes(catalog, names) >= 0).sum()))


def _class_of(stem: str, known: list[str]) -> str:
    if stem in known:
        return stem
    if match := _DEVKIT_NAME.fullmatch(stem):
        return match[1]
    return max((name for name in known if stem.endswith("_" + name)), key=len, default=stem)
