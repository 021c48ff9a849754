"""What lies around a folder of YOLO labels: the description, the class names and the images."""

import os
import re
from typing import Any

from cveval.errors import InputError, brief
from cveval.io.formats.common.context import Side
from cveval.io.images.sizes import list_photographs
from cveval.io.lists import _load_structured, read_class_names, read_image_set

DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
_NAME_LISTS = ("classes.txt", "predefined_classes.txt", "_darknet.labels")


def open_description(path: str, side: Side) -> str:
    """Take what a data.yaml says into `side`, and return the labels of its "val" split."""
    description = _describe(path, side)
    split = description.get("val")
    if isinstance(split, list) and len(split) == 1:
        split = split[0]
    home = os.path.dirname(path)
    roots = [os.path.join(home, str(description.get("path", ""))), home or "."]
    # Roboflow writes "../valid/images" for a folder that lies beside the file.
    places = [split, split.removeprefix("../")] if split and isinstance(split, str) else []
    for images in (os.path.join(root, place) for place in places for root in roots):
        if os.path.isfile(images):
            side.split = read_image_set(images)
            images = os.path.join(os.path.dirname(images), os.path.dirname(side.split[0]))
        labels = _swapped(images, "images", "labels") or images
        if os.path.isdir(labels):
            if side.images is None and list_photographs(images):
                side.images = images
            return labels
    raise InputError(
        f'{path}: its "val" is {brief(split)}, which leads to no single folder of labels. Give '
        "that folder as the ground truth, and this file as class_names (--class-names)."
    )


def look_around(folder: str, side: Side) -> None:
    """Fill in the names and images that the caller did not give, from their usual places."""
    folder = os.path.abspath(folder)
    if side.is_truth and side.images is None:
        places = filter(None, [folder, _swapped(folder, "labels", "images")])
        side.images = next((place for place in places if list_photographs(place)), None)
    homes = [folder]
    if side.is_truth:
        homes.append(os.path.dirname(folder))
        if "labels" in folder.split(os.sep)[-2:]:
            homes.append(os.path.dirname(homes[-1]))
    for home in homes:
        if side.names is None and (paths := _name_files(home)):
            if len({tuple(read_class_names(path).items()) for path in paths}) > 1:
                raise InputError(
                    f"{' and '.join(paths)} list different classes. Choose with "
                    f"{side.names_option}."
                )
            side.names = read_class_names(paths[0])
        if paths := [path for path in _name_files(home) if path.endswith(DESCRIPTIONS)]:
            _describe(paths[0], side)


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


def _describe(path: str, side: Side) -> dict[str, Any]:
    description = _load_structured(path)
    if not isinstance(description, dict):
        raise InputError(f'{path}: this describes no data set. It needs "names" and "val".')
    if side.names is None and "names" in description:
        side.names = read_class_names(path)
    if side.keypoint_shape is None and (shape := description.get("kpt_shape")) is not None:
        if not (match := re.fullmatch(r"\['([1-9]\d{0,3})', '([23])'\]", str(shape))):
            raise InputError(f"{path}: kpt_shape is {brief(shape)}, but must be like [17, 3].")
        side.keypoint_shape = int(match[1]), int(match[2])
    return description


def _swapped(path: str, old: str, new: str) -> str | None:
    """The path with its last part named `old` renamed, as Ultralytics pairs its folders."""
    before, found, after = f"{os.sep}{os.path.normpath(path)}{os.sep}".rpartition(
        f"{os.sep}{old}{os.sep}"
    )
    return os.path.normpath(f"{before}{os.sep}{new}{os.sep}{after}"[1:]) if found else None
