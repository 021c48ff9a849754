"""Turns whatever a caller gives as ground truth and prediction into a list of pairs."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cveval.base.aliases import Array, PathLike
from cveval.errors import InputError, check_choice
from cveval.io.images.open import has_channels
from cveval.io.images.pairing import MISSING, pair_files
from cveval.io.lists import read_image_set
from cveval.io.text import unreadable
from cveval.segmentation.labels.counting import MaskPair
from cveval.segmentation.labels.presets import CITYSCAPES_SUFFIXES
from cveval.segmentation.settings import MaskSettings


def mask_pairs(
    gt: Any,
    pred: Any,
    settings: MaskSettings,
    *,
    image_set: PathLike | Iterable[str] | None = None,
    missing: str = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
) -> tuple[list[MaskPair], list[str]]:
    """The pairs to score, and the warnings about how they were found."""
    check_choice("missing", missing, MISSING)
    folders = [_is_folder(side) for side in (gt, pred)]
    if all(folders):
        pairs, warnings = pair_files(
            os.fspath(gt),
            os.fspath(pred),
            image_set=None if image_set is None else read_image_set(image_set),
            missing=missing,
            gt_suffix=gt_suffix,
            pred_suffix=pred_suffix,
            usual_suffixes=CITYSCAPES_SUFFIXES if settings.preset == "cityscapes" else (),
        )
        return [MaskPair(*pair) for pair in pairs], warnings
    if any(folders):
        raise InputError(
            f"{os.fspath(gt if folders[0] else pred)} is a folder, but the other side is not. "
            "Give two folders, or two files."
        )
    if image_set is not None or gt_suffix or pred_suffix:
        raise InputError("image_set, gt_suffix and pred_suffix choose files from two folders.")
    expect_colour = settings.palette is not None and settings.preset is None
    truths = _split(gt, "The ground truth", expect_colour)
    guesses = _split(pred, "The prediction", expect_colour)
    if len(truths) != len(guesses) or not truths:
        raise InputError(
            f"There are {len(truths)} ground-truth images and {len(guesses)} predictions, but "
            "there must be one of each for every image. An array of three or more axes is a "
            "stack of images; take the argmax of class scores first."
        )
    names = [
        _name_of(truth) if isinstance(truth, str) else str(number)
        for number, truth in enumerate(truths)
    ]
    if len(set(names)) < len(names):
        names = [str(number) for number in range(len(names))]
    return [MaskPair(*pair) for pair in zip(names, truths, guesses, strict=True)], []


def as_mask_array(values: Any, name: str) -> Array:
    """An array of numbers, from an array, a tensor on any device, an image or nested lists."""
    if isinstance(values, np.ma.MaskedArray):
        raise InputError(f"{name} is a masked array. Fill it with the void label first.")
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold numbers, but it is of type {type(values).__name__}.")
    return array


def _name_of(path: str) -> str:
    return os.path.splitext(os.path.basename(path).removesuffix(".gz"))[0]


def _is_folder(side: Any) -> bool:
    if not isinstance(side, str | os.PathLike):
        return False
    try:
        os.stat(side)
    except OSError as error:
        raise unreadable(side, error) from None
    return os.path.isdir(side)


def _split(side: Any, name: str, expect_colour: bool) -> list[str | Array]:
    """The images of one side."""
    if isinstance(side, str | os.PathLike):
        return [os.fspath(side)]
    if isinstance(side, Iterable) and not hasattr(side, "shape"):
        if isinstance(side, Mapping | set):
            raise InputError(f"{name} is a {type(side).__name__}. Give a list, in a fixed order.")
        side = list(side)
        if not side or _is_image(side[0]):
            return [
                os.fspath(one) if isinstance(one, str | os.PathLike) else as_mask_array(one, name)
                for one in side
            ]
    array = as_mask_array(side, name)
    axes = array.ndim - has_channels(array, expect_colour)
    # A last axis of length 1 is the channel of one image, not the width of many.
    return list(array) if axes > 3 or (axes == 3 and array.shape[2] != 1) else [array]


def _is_image(member: Any) -> bool:
    """Whether a member of a list is a whole image, and not a row or a pixel of one."""
    if isinstance(member, list | tuple):
        return bool(member) and isinstance(member[0], list | tuple | np.ndarray)
    is_array = getattr(member, "ndim", 0) > 0 or hasattr(member, "getbands")
    return is_array or isinstance(member, str | os.PathLike)
