"""COCO JSON as an entry of the table. The reading is in `cveval.formats.coco`."""

from dataclasses import replace

from cveval.annotations.columns import Annotations, Catalog
from cveval.errors import InputError, some
from cveval.formats.coco.reader import read_coco_gt, read_coco_pred
from cveval.formats.common.context import Files, ReadContext
from cveval.io.source import Source


def read_coco(files: Files, context: ReadContext) -> Annotations:
    if len(files) > 1:
        raise InputError(
            f"{context.source} holds several JSON files, which do not look like LabelMe's: "
            f"{some(files)}. Give one COCO file, or set {context.format_option} to labelme."
        )
    (path,) = files.values()
    return read_one(path, context)


def read_one(given: object, context: ReadContext) -> Annotations:
    """Read a path, a dataset dict or a list of results."""
    read = read_coco_gt if context.is_gt else read_coco_pred
    given = Source.open(given) if isinstance(given, str) else given
    try:
        return read(given, context.column, context.threads, context.angles)
    except InputError:
        from cveval.formats.ytvis import holds_videos, read_videos

        if not holds_videos(given):
            raise
    return read_videos(given, context)


def read_by_stems(files: Files, context: ReadContext) -> Annotations:
    """Ultralytics' predictions.json, whose image ids are the stems of files."""
    pred = read_coco(files, context)
    if any(pred.images.names or ()):
        return pred
    stems = [str(value) for value in pred.images.ids]
    return replace(pred, images=Catalog(list(stems), list(stems)))
