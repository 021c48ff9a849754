"""What lies around a folder of YOLO labels: a data.yaml, the class names and the images."""

import math
import os
import re
from dataclasses import replace

from cveval.base import limits
from cveval.errors import InputError
from cveval.formats.common.context import ReadContext
from cveval.images.sizes import list_images
from cveval.io.csv_table import as_float
from cveval.io.lists import load_structured, read_class_names
from cveval.io.paths import common_folder, list_folder, normal

_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "predefined_classes.txt", "_darknet.labels")


def describe(path: str, context: ReadContext) -> tuple[dict[str, object], ReadContext]:
    """The content of a data.yaml, and the context with its classes and the shape of its poses."""
    description = load_structured(path)
    if not isinstance(description, dict):
        raise InputError(f'{path}: this describes no data set. It needs "names" and "val".')
    if context.names is None and description.get("names"):
        context = replace(context, names=read_class_names(path))
    if (count := description.get("nc")) and context.names is None:
        if not isinstance(count, str) or not re.fullmatch(r"\d{1,18}(\.0*)?", count):
            raise InputError(f"{path}: nc must be the number of classes. Correct it.")
        limits.CLASSES.check(int(float(count)), path)
        context = replace(context, class_count=int(float(count)))
    if context.keypoint_shape is None and (stated := description.get("kpt_shape")):
        shape = _numbers(stated)
        if len(shape) != 2 or shape[0] not in range(1, 10_000) or shape[1] not in (2, 3):
            raise InputError(f"{path}: kpt_shape must be like [17, 3] or [17, 2]. Correct it.")
        sigmas = _numbers(description.get("kpt_oks_sigmas") or [])
        if sigmas and (len(sigmas) != shape[0] or not all(0 < s < math.inf for s in sigmas)):
            raise InputError(
                f"{path}: kpt_oks_sigmas must be {shape[0]:g} numbers above 0, one for each "
                "keypoint. Correct it."
            )
        points = int(shape[0]), int(shape[1])
        context = replace(context, keypoint_shape=points, sigmas=tuple(sigmas) or None)
    return description, context


def _numbers(stated: object) -> list[float]:
    """NaN for whatever is no number. Nothing nested is walked, since anchors can make it vast."""
    values = stated if isinstance(stated, list) else [None]
    return [as_float(value) if isinstance(value, str) else math.nan for value in values]


def look_around(files: list[str], context: ReadContext) -> ReadContext:
    """Fill in the names and images that the caller did not give, from their usual places."""
    if not (folder := common_folder(files)):
        return context
    homes = [folder]
    if context.is_gt:
        if context.images is None and context.image_files is None:
            places = filter(None, [folder, swapped(folder, "labels", "images")])
            context = replace(context, images=next(filter(list_images, places), None))
        homes.append(os.path.dirname(folder))
        if "labels" in folder.split(os.sep)[-2:]:
            homes.append(os.path.dirname(homes[-1]))
    for home in homes:
        paths = _name_files(home)
        descriptions = [path for path in paths if path.endswith(_DESCRIPTIONS)]
        if context.names is None:
            lists = {path: _names_in(path, context) for path in paths}
            lists = {path: names for path, names in lists.items() if names}
            if len({tuple(names.items()) for names in lists.values() if names}) > 1:
                raise InputError(
                    f"{' and '.join(lists)} list different classes. Choose with "
                    f"{context.names_option}."
                )
            context = replace(context, names=next(iter(lists.values()), None))
        if descriptions:
            context = describe(descriptions[0], context)[1]
    return context


def _names_in(path: str, context: ReadContext) -> dict[int, str] | None:
    is_description = path.endswith(_DESCRIPTIONS)
    return describe(path, context)[1].names if is_description else read_class_names(path)


def _name_files(folder: str) -> list[str]:
    try:
        names = sorted(entry.name for entry in list_folder(folder))
    except InputError:
        return []
    return [
        os.path.join(folder, name)
        for name in names
        if name in (*_DESCRIPTIONS, *_NAME_LISTS) or (name.endswith(".names") and name[0] != ".")
    ]


def swapped(path: str, old: str, new: str) -> str | None:
    """The path with its last part named `old` renamed, as Ultralytics pairs its folders."""
    before, found, after = f"{os.sep}{normal(path)}{os.sep}".rpartition(f"{os.sep}{old}{os.sep}")
    return normal(f"{before}{os.sep}{new}{os.sep}{after}"[1:]) if found else None
