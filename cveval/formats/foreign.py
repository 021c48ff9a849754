"""Formats that are recognised only so that the error can say what to export in their place."""

from cveval.annotations.columns import Annotations
from cveval.errors import InputError
from cveval.formats.common.context import Files, ReadContext


def refuse_label_studio(files: Files, context: ReadContext) -> Annotations:
    raise InputError(
        f"{context.source}: this is Label Studio's own JSON, which cveval does not read. In Label "
        "Studio, choose Export and then COCO, and give the result.json of that export."
    )
