"""The folders of DAVIS and YouTube-VOS: where their masks and their lists of sequences lie."""

import os
from collections.abc import Iterator

from cveval.errors import InputError
from cveval.io.paths import absolute, is_file, is_folder, list_folder

# The first and the last frame of a sequence are not scored.
LEAST_FRAMES = 3
_MASKS = ("Annotations", "Annotations_unsupervised")
# In the order in which they are preferred. DAVIS' own figures are for the first.
_RESOLUTIONS = ("480p", "1080p", "Full-Resolution")
# DAVIS 2017 also ships the lists of 2016, which do not go with its masks of several objects.
_LISTS = ("ImageSets/2017", "ImageSets/480p", "ImageSets")


def masks_folder(path: str) -> str:
    """Descend from the root of a data set to the folder of its sequences. Other paths stay."""
    for names in _MASKS[:1], _RESOLUTIONS:
        path = next(filter(is_folder, (os.path.join(path, name) for name in names)), path)
    return path


def _root(masks: str) -> str | None:
    above, name = os.path.split(absolute(masks))
    if name in _RESOLUTIONS:
        above, name = os.path.split(above)
    return above if name in _MASKS else None


def image_sets(masks: str) -> dict[str, str]:
    """Give the paths of the lists that go with a folder of sequences, by names such as "val"."""
    root = _root(masks)
    for folder in filter(is_folder, (os.path.join(root, name) for name in _LISTS) if root else ()):
        if lists := {e.name[:-4]: e.path for e in list_folder(folder) if e.name.endswith(".txt")}:
            return dict(sorted(lists.items()))
    return {}


def is_video_set(path: str) -> bool:
    """Tell whether a path leads into such a data set, which has folders of PNG files."""
    try:
        masks = masks_folder(path)
        if not (root := _root(masks)):
            return False
        is_described = image_sets(masks) or is_file(os.path.join(root, "meta.json"))
        return bool(is_described) and any(name.endswith(".png") for name in _first_frames(masks))
    except InputError:
        return False


def has_numbered_frames(path: str) -> bool:
    """Tell whether a path leads to folders of PNG files that are named as a video's frames are."""
    try:
        names = _first_frames(masks_folder(path)) if is_folder(path) else ()
        return sum(name.endswith(".png") and name[:-4].isdigit() for name in names) >= LEAST_FRAMES
    except InputError:
        return False


def _first_frames(masks: str) -> Iterator[str]:
    for folder in [e.path for e in list_folder(masks) if e.is_dir() and e.name[0] != "."][:1]:
        yield from (entry.name for entry in list_folder(folder))
