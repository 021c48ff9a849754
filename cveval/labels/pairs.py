"""Turns whatever a caller gives as ground truth and prediction into a list of pairs."""

import os
from collections.abc import Iterable, Mapping

import numpy as np

from cveval.annotations.names import base_name
from cveval.base.aliases import Array, PathLike
from cveval.base.options import ARROW_EXTENSIONS, Missing
from cveval.base.tensors import as_array
from cveval.errors import InputError, some
from cveval.images.image import Decoded, has_channels
from cveval.images.objects import object_images
from cveval.images.open import EXTENSIONS, LOSSY_EXTENSIONS, read_head
from cveval.images.pairing import pair_files
from cveval.io.folders import ZARR_EXTENSIONS, list_files, zarr_metadata
from cveval.io.lists import read_image_set
from cveval.io.paths import check_exists, is_folder, walk
from cveval.io.table_files import is_dataset
from cveval.io.video_sets import is_video_set
from cveval.labels.axes import one_hot_axis, score_axes
from cveval.labels.pair import MaskPair
from cveval.labels.pipelines import is_segments, painted
from cveval.labels.presets import CITYSCAPES_SUFFIXES
from cveval.labels.settings import MaskSettings

_ANNOTATION_ENDINGS = (".json", ".json.gz", ".xml", ".yaml", ".yml", ".txt")
_LABEL_ENDINGS = tuple(ending for ending in EXTENSIONS if ending not in LOSSY_EXTENSIONS)
_VIDEO_HINT = (
    "{} is laid out as DAVIS or YouTube-VOS, whose values are the objects of each sequence, and "
    "not classes. For J&F, use cveval vos."
)


def mask_pairs(
    gt: object,
    pred: object,
    settings: MaskSettings,
    *,
    image_set: PathLike | Iterable[str] | None = None,
    missing: Missing = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
) -> tuple[list[MaskPair], list[str]]:
    """The pairs to score, and the warnings about how they were found."""
    gt_folder, pred_folder = as_folder(gt), as_folder(pred)
    if gt_folder and pred_folder:
        # Thresholded or soft, such masks are a fair ground truth for saliency.
        are_classes = settings.threshold is None and not (settings.soft or settings.instances)
        hints = [_VIDEO_HINT.format(gt_folder)] if are_classes and is_video_set(gt_folder) else []
        try:
            pairs, warnings = pair_files(
                gt_folder,
                pred_folder,
                image_set=None if image_set is None else read_image_set(image_set),
                missing=missing,
                gt_suffix=gt_suffix,
                pred_suffix=pred_suffix,
                usual_suffixes=CITYSCAPES_SUFFIXES if settings.preset == "cityscapes" else (),
            )
        except InputError as error:
            raise InputError(" ".join([str(error), *hints])) from None
        return [MaskPair(*pair) for pair in pairs], hints + warnings
    if gt_folder or pred_folder:
        raise InputError(
            f"{gt_folder or pred_folder} is a folder, but the other side is not. "
            "Give two folders, or two files."
        )
    if image_set is not None or gt_suffix or pred_suffix:
        raise InputError("image_set, gt_suffix and pred_suffix choose files from two folders.")
    expect_colour = settings.palette is not None and settings.preset is None
    gt_images = _split(gt, "The ground truth", expect_colour, settings)
    only = getattr(gt_images[0], "shape", ()) if len(gt_images) == 1 else ()
    pred_images = _split(pred, "The prediction", expect_colour, settings, only)
    if len(gt_images) != len(pred_images) or not gt_images:
        raise InputError(
            f"There are {len(gt_images)} ground-truth images and {len(pred_images)} predictions, "
            "but there must be one of each for every image. An array of three or more axes is a "
            "stack of images; take the argmax of class scores first."
        )
    names = [
        _name_of(image) if isinstance(image, str) else str(number)
        for number, image in enumerate(gt_images)
    ]
    if len(set(names)) < len(names):
        names = [str(number) for number in range(len(names))]
    for side, images in (("ground truth", gt_images), ("prediction", pred_images)):
        for name, image in zip(names, images, strict=True):
            if isinstance(image, Decoded):
                image.name = f"{side} {name}"
    return [MaskPair(*pair) for pair in zip(names, gt_images, pred_images, strict=True)], []


def are_outlines(gt: object, pred: object) -> bool:
    """Whether `gt` is a file of annotations, or a folder of them, and not label images."""
    if not isinstance(gt, str | os.PathLike):
        return False
    if not is_folder(gt):
        return os.fspath(gt).lower().endswith(_ANNOTATION_ENDINGS)
    if zarr_metadata(os.fspath(gt)):
        return False
    annotations: list[str] = []
    for folder, names in walk(gt, ZARR_EXTENSIONS):
        own = {name: name.lower() for name in names if name[0] != "."}
        if any(name.endswith(_LABEL_ENDINGS) for name in own.values()):
            # LabelMe saves its files beside the photographs, which may be PNG too.
            first = min((name for name in own if own[name].endswith(".json")), default=None)
            return first is not None and b'"shapes"' in read_head(os.path.join(folder, first))
        annotations += [name for name in own.values() if name.endswith(_ANNOTATION_ENDINGS)]
    if not annotations or not (pred_folder := as_folder(pred)):
        return False
    # A text file beside JPEG masks is a list of names, unless it is named like an image.
    images = {base_name(name).lower() + ".txt" for name in list_files(pred_folder, EXTENSIONS)}
    return any(name in images or not name.endswith(".txt") for name in annotations)


def _name_of(path: str) -> str:
    return base_name(path, EXTENSIONS)


def as_folder(side: object) -> str | None:
    """The path of a side that is a folder, and otherwise None."""
    if not isinstance(side, str | os.PathLike):
        return None
    check_exists(side)
    return os.fspath(side) if is_folder(side) and not zarr_metadata(os.fspath(side)) else None


def _split(
    side: object,
    name: str,
    expect_colour: bool,
    settings: MaskSettings,
    partner: tuple[int, ...] = (),
) -> list[str | Array | Decoded]:
    """The images of one side. `partner` is the shape of the other side's only array."""
    if isinstance(side, str | os.PathLike):
        if os.fspath(side).lower().endswith(ARROW_EXTENSIONS):
            raise InputError(
                f"{os.fspath(side)} is a table, and label images are not read from one. If it is a "
                'Hugging Face data set, load it, and give its column, as in dataset["annotation"].'
            )
        return [os.fspath(side)]
    if (images := object_images(side, name)) is not None:
        return [*images]
    if is_dataset(side):
        raise InputError(
            f"{name} is a whole data set, with the columns {some(side.features)}. Give the one "  # type: ignore[attr-defined]
            'that holds its label images, as in dataset["annotation"].'
        )
    if isinstance(side, Iterable) and not hasattr(side, "shape"):
        if isinstance(side, Mapping | set):
            raise InputError(f"{name} is a {type(side).__name__}. Give a list, in a fixed order.")
        side = list(side)
        outputs = [side] if is_segments(side) else side
        side = [painted(one, name, settings) if is_segments(one) else one for one in outputs]
        if not side or _is_image(side[0]):
            return [_member(one, name) for one in side]
    array = as_array(side, name)
    if array.ndim == 3 and 1 not in array.shape:
        has_classes = array.shape == partner or bool(score_axes(array.shape, partner, settings))
        if has_classes or (not settings.soft and one_hot_axis(array, settings) is not None):
            return [array]
    axes = array.ndim - has_channels(array, expect_colour)
    # A last axis of length 1 is the channel of one image, not the width of many.
    return list(array) if axes > 3 or (axes == 3 and array.shape[2] != 1) else [array]


def _member(given: object, name: str) -> str | Array | Decoded:
    """One image of a list."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    images = object_images(given, name)
    return images[0] if images and len(images) == 1 else as_array(given, name)


def _is_image(member: object) -> bool:
    """Whether a member of a list is a whole image, and not a row or a pixel of one."""
    if isinstance(member, list | tuple):
        return bool(member) and isinstance(member[0], list | tuple | np.ndarray)
    is_array = (
        getattr(member, "ndim", 0) > 0 or hasattr(member, "getbands") or hasattr(member, "GetSize")
    )
    return is_array or isinstance(member, str | os.PathLike)
