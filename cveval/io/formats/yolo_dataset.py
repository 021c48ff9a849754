"""What lies around a folder of YOLO labels: the description, the class names and the images."""

import os
import re
from dataclasses import replace

from cveval.annotations.columns import Annotations
from cveval.errors import InputError, brief
from cveval.io.formats.common.context import Files, ReadContext
from cveval.io.formats.dispatch import read_path
from cveval.io.images.sizes import list_photographs
from cveval.io.lists import load_structured, read_class_names, read_image_set

DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "predefined_classes.txt", "_darknet.labels")


def read_yolo_dataset(files: Files, context: ReadContext) -> Annotations:
    """The labels of the "val" split of a data.yaml."""
    (path,) = files.values()
    description, context = _describe(path, replace(context, format="yolo"))
    split = description.get(context.split or "val")
    if isinstance(split, list) and len(split) == 1:
        split = split[0]
    home = os.path.dirname(path)
    roots = [os.path.join(home, str(description.get("path", ""))), home or "."]
    # Roboflow writes "../valid/images" for a folder that lies beside the file.
    places = [split, split.removeprefix("../")] if split and isinstance(split, str) else []
    for images in (os.path.join(root, place) for place in places for root in roots):
        if os.path.isfile(images):
            listed = read_image_set(images)
            context = replace(context, listed=listed)
            images = os.path.join(os.path.dirname(images), os.path.dirname(listed[0]))
        labels = _swapped(images, "images", "labels") or images
        if os.path.isdir(labels):
            if context.images is None and list_photographs(images):
                context = replace(context, images=images)
            return read_path(labels, context)
    raise InputError(
        f'{path}: its "val" is {brief(split)}, which leads to no single folder of labels. Give '
        "that folder as the ground truth, and this file as class_names (--class-names)."
    )


def look_around(folder: str, context: ReadContext) -> ReadContext:
    """Fill in the names and images that the caller did not give, from their usual places."""
    folder = os.path.abspath(folder)
    if context.is_gt and context.images is None:
        places = filter(None, [folder, _swapped(folder, "labels", "images")])
        context = replace(context, images=next(filter(list_photographs, places), None))
    homes = [folder]
    if context.is_gt:
        homes.append(os.path.dirname(folder))
        if "labels" in folder.split(os.sep)[-2:]:
            homes.append(os.path.dirname(homes[-1]))
    for home in homes:
        if context.names is None and (paths := _name_files(home)):
            if len({tuple(read_class_names(path).items()) for path in paths}) > 1:
                raise InputError(
                    f"{' and '.join(paths)} list different classes. Choose with "
                    f"{context.names_option}."
                )
            context = replace(context, names=read_class_names(paths[0]))
        if paths := [path for path in _name_files(home) if path.endswith(DESCRIPTIONS)]:
            context = _describe(paths[0], context)[1]
    return context


def _name_files(folder: str) -> list[str]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    return [
        os.path.join(folder, name)
        for name in names
        if name in (*DESCRIPTIONS, *_NAME_LISTS) or (name.endswith(".names") and name[0] != ".")
    ]


def _describe(path: str, context: ReadContext) -> tuple[dict[str, object], ReadContext]:
    description = load_structured(path)
    if not isinstance(description, dict):
        raise InputError(f'{path}: this describes no data set. It needs "names" and "val".')
    if context.names is None and "names" in description:
        context = replace(context, names=read_class_names(path))
    if context.keypoint_shape is None and (shape := description.get("kpt_shape")) is not None:
        if not (match := re.fullmatch(r"\['([1-9]\d{0,3})', '([23])'\]", str(shape))):
            raise InputError(f"{path}: kpt_shape is {brief(shape)}, but must be like [17, 3].")
        context = replace(context, keypoint_shape=(int(match[1]), int(match[2])))
    return description, context


def _swapped(path: str, old: str, new: str) -> str | None:
    """The path with its last part named `old` renamed, as Ultralytics pairs its folders."""
    before, found, after = f"{os.sep}{os.path.normpath(path)}{os.sep}".rpartition(
        f"{os.sep}{old}{os.sep}"
    )
    return os.path.normpath(f"{before}{os.sep}{new}{os.sep}{after}"[1:]) if found else None
