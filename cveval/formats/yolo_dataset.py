"""An Ultralytics data set: its data.yaml, and the images and labels of one split."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cveval.annotations.columns import Annotations
from cveval.annotations.names import IMAGE_EXTENSIONS, base_name, without_extension
from cveval.errors import InputError, brief, some
from cveval.formats.common.context import Files, ReadContext
from cveval.formats.text_files import is_companion, read_labels
from cveval.formats.yolo_description import describe, swapped
from cveval.images.sizes import list_images
from cveval.io.folders import list_files
from cveval.io.lists import read_image_set
from cveval.io.paths import absolute, common_folder, exists, is_file, is_folder, list_folder, normal

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
# Where yolov5_obb, and Roboflow's export for it, have DOTA's lines in place of YOLO's.
_DOTA_FOLDER = "labelTxt"


class _Member(NamedTuple):
    """One image of a split."""

    # The absolute path that the image has or would have, without its extension.
    stem: str
    image: str | None
    label: str | None


def read_yolo_dataset(files: Files, context: ReadContext) -> Annotations:
    """As in Ultralytics, the images make the split, and one without a label file has no objects."""
    (path,) = files.values()
    description, context = describe(path, replace(context, format="yolo"))
    home, stated_root = os.path.dirname(path), description.get("path") or ""
    if not isinstance(stated_root, str):
        raise InputError(f'{path}: its "path" must be one folder. Correct it.')
    members: list[_Member] = []
    listed = False
    for entry in _entries(description, path, context.split or "val"):
        roots = _roots(home, _slashed(stated_root))
        place = _locate(entry, roots, home, f"{_slashed(stated_root)}/{entry}")
        if place is None:
            raise InputError(
                f"{path}: its split {brief(entry)} is not in {some(roots)}. Correct its path, or "
                "give the folder of labels as the ground truth, and this file as class_names "
                "(--class-names)."
            )
        listed |= is_file(place)
        members += _of_list(place, roots, home) if is_file(place) else _of_folder(place)
    members, warnings = list({member.stem: member for member in members}.values()), []
    has_images = context.images is None and any(member.image for member in members)
    if has_images and (absent := [m.label or m.stem for m in members if not m.image]):
        members = [member for member in members if member.image]
        warnings.append(
            f"{path}: {len(absent)} labels or list entries have no image, and are left out, as in "
            f"Ultralytics: {some(map(os.path.basename, absent))}."
        )
    if not any(member.label for member in members):
        raise InputError(
            f"{path}: its split has no label files. They are looked for beside the images, and at "
            'the same path with "labels" in place of "images".'
        )
    # Ultralytics too names an image by its path below the folder that all of them share.
    shared = common_folder(member.stem for member in members)
    named = {_slashed(member.stem[len(shared) :]).lstrip("/"): member for member in members}
    named = dict(sorted(named.items()))
    if has_images:
        context = replace(context, image_files={n: m.image for n, m in named.items() if m.image})
    elif listed:
        context = replace(context, listed=list(named))
    labels = {name: member.label for name, member in named.items() if member.label}
    if all(_DOTA_FOLDER in _slashed(label).split("/") for label in labels.values()):
        from cveval.formats.dota import read_dota_labels

        gt = replace(read_dota_labels(labels, context), protocol="dota")
    else:
        gt = read_labels(labels, context)
    return replace(gt, warnings=warnings + gt.warnings)


def _entries(description: dict[str, object], path: str, split: str) -> list[str]:
    stated = description.get(split) or (split == "val" and description.get("validation"))
    if not stated or stated in ("null", "~"):
        others = [key for key in _SPLITS if description.get(key) and key != split]
        remedy = f"Choose {' or '.join(others)} with split (--split)" if others else "Add it"
        raise InputError(f"{path}: it has no split {brief(split)}. {remedy}.")
    entries = stated if isinstance(stated, list) else [stated]
    # The value is not shown: with YAML's anchors, a few lines can stand for billions of items.
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError(f'{path}: its "{split}" must be a path, or a list of paths. Correct it.')
    return [_slashed(str(entry)) for entry in dict.fromkeys(entries)]


def _slashed(path: str) -> str:
    # A URL becomes a relative path, so that no file can send a reader to another host.
    return path.replace("\\", "/").replace("://", "/")


def _roots(home: str, stated: str) -> list[str]:
    """Where "path" may be: from the file, from the working folder, or in Ultralytics' datasets."""
    roots = [os.path.join(home, stated), stated, home]
    roots += [os.path.join(folder, stated) for folder in ("datasets", "../datasets")]
    return list(dict.fromkeys(map(normal, roots if stated else [home])))


def _locate(entry: str, roots: list[str], home: str, whole: str) -> str | None:
    """The first place that `entry` leads to. Its labels are enough if the images are absent."""
    # Roboflow writes "../valid/images" for a folder that lies beside the file.
    stated = (entry, entry.removeprefix("../"))
    places = [os.path.join(root, one) for root in roots for one in stated]
    # A data set that has moved keeps the end of its old paths.
    parts = [part for part in whole.split("/") if part not in ("", ".", "..")]
    ends = ["/".join(parts[start:]) for start in range(len(parts))]
    # A bare "images" is not the same folder if either path tells the splits apart.
    has_splits = is_folder(os.path.join(home, "images", "train"))
    if parts[1:][-1:] == ["images"] and (has_splits or re.match("train|val|test", parts[-2])):
        ends.pop()
    places += [os.path.join(root, end) for end in ends for root in (home, *roots)]
    for place in map(normal, places):
        if exists(place) or is_folder(swapped(place, "images", "labels") or place):
            return place
    return None


def _labels_of(folder: str) -> str:
    """The folder that holds the labels of a folder of images."""
    found = (
        swapped(folder, "images", name) or swapped(absolute(folder), "images", name)
        for name in ("labels", _DOTA_FOLDER)
    )
    return next((labels for labels in found if labels and is_folder(labels)), folder)


def _label_files(folder: str) -> Files:
    found = list_files(folder, (".txt",)) if is_folder(folder) else {}
    return {name: min(paths) for name, paths in found.items()}


def _of_folder(folder: str) -> Iterator[_Member]:
    images, labels = list_images(folder), _label_files(_labels_of(folder))
    root, used = absolute(folder), set()
    for name, image in images.items():
        # The folder may itself hold "images" and "labels".
        inner = "/labels/".join(f"/{name}".rsplit("/images/", 1))[1:]
        used.add(key := inner if inner in labels else name)
        yield _Member(os.path.join(root, name), image, labels.get(key))
    for name in sorted(labels.keys() - used):
        if not is_companion(name, labels[name]):
            yield _Member(os.path.join(root, name), None, labels[name])


def _own_files(folder: str, extensions: tuple[str, ...]) -> Files:
    """Not those below it, which for a listed "/a.jpg" are the whole disk. Early extensions win."""
    entries = list_folder(folder) if is_folder(folder) else []
    names = sorted((entry.name for entry in entries), reverse=True)
    return {
        without_extension(name, extensions): os.path.join(folder, name)
        for extension in reversed(extensions)
        for name in names
        if name.lower().endswith(extension)
    }


def _of_list(path: str, roots: list[str], home: str) -> Iterator[_Member]:
    @cache
    def contents(stated: str) -> tuple[str, Files, Files]:
        near = [os.path.dirname(path), *([] if stated.startswith("./") else ["."]), *roots]
        folder = _locate(stated, near, home, stated)
        if folder is None:
            raise InputError(
                f"{path}: it lists images in {brief(stated)}, which is not in {some(near)}. "
                "Correct its paths."
            )
        images = _own_files(folder, IMAGE_EXTENSIONS)
        return absolute(folder), images, _own_files(_labels_of(folder), (".txt",))

    for line in map(_slashed, read_image_set(path)):
        name = base_name(line)
        folder, images, labels = contents(line[: line.rfind("/") + 1])
        yield _Member(os.path.join(folder, name), images.get(name), labels.get(name))
