"""Pairs the files of two folders by name."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.names import without_extension
from cveval.base.missing import missing_warning
from cveval.errors import InputError, some
from cveval.images.open import EXTENSIONS, LOSSY_EXTENSIONS, open_image
from cveval.io.folders import list_files
from cveval.io.pair_names import pair_names

CHOOSE_SUFFIX = "Choose with {side}_suffix (--{side}-suffix)."
_MASK_NAME = re.compile(r"(?i)(.+)[-_. ](?:masks?|labels?|gt|seg|segmentation|pred|prediction)")
_LAST_WORD = re.compile(r"[-_. ][A-Za-z]+$")
_LARGEST_LOOKED_AT = 1 << 26
# Of files with one name, these give way to any other: photographs first, then scans.
_GIVE_WAY = (LOSSY_EXTENSIONS, (".nrrd", ".nhdr", ".mha", ".mhd"))


class FilePair(NamedTuple):
    """An image's name and its two paths. `pred` is None if the prediction is missing."""

    name: str
    gt: str
    pred: str | None


def pair_files(
    gt: str,
    pred: str,
    *,
    image_set: Sequence[str] | None = None,
    missing: str = "error",
    gt_suffix: str | None = None,
    pred_suffix: str | None = None,
    usual_suffixes: Sequence[str] = (),
    extensions: tuple[str, ...] = EXTENSIONS,
) -> tuple[list[FilePair], list[str]]:
    """The pairs of two folders in order of name, and the warnings about them.

    A name is a path below its folder, less the extension and the side's suffix. A suffix that is
    not given is inferred, but the first of `usual_suffixes` that the ground truth has is taken.
    `pair_names` has the rule.
    """
    sides = (gt, list_files(gt, extensions)), (pred, list_files(pred, extensions))
    return pair_listed(
        *sides, image_set, missing, gt_suffix, pred_suffix, usual_suffixes, extensions
    )


def pair_listed(
    gt_side: tuple[str, dict[str, list[str]]],
    pred_side: tuple[str, dict[str, list[str]]],
    image_set: Sequence[str] | None,
    missing: str,
    gt_suffix: str | None,
    pred_suffix: str | None,
    usual_suffixes: Sequence[str] = (),
    extensions: tuple[str, ...] = EXTENSIONS,
) -> tuple[list[FilePair], list[str]]:
    """Do as `pair_files` for two folders, each with what `list_files` gave for it."""
    (gt, gt_files), (pred, pred_files) = gt_side, pred_side
    if gt_suffix is None:
        gt_suffix = next((s for s in usual_suffixes if any(n.endswith(s) for n in gt_files)), None)
    if gt_suffix is None:
        gt_files = _without_photographs(gt_files, is_gt=True)
    if pred_suffix is None:
        pred_files = _without_photographs(pred_files, is_gt=False)
    gt_files, pred_files = _strip(gt_files, gt_suffix, gt), _strip(pred_files, pred_suffix, pred)
    if not gt_files or (not pred_files and missing != "empty"):
        raise InputError(
            f"{pred if gt_files else gt}: there are no label files here. "
            f"Their names must end in one of {', '.join(extensions)}."
        )
    free = gt_suffix is None, pred_suffix is None
    partners, (_, suffix), _ = pair_names(
        gt_files, pred_files, (gt, pred), infer_suffix=free, remedy=CHOOSE_SUFFIX
    )
    stems = sorted(gt_files)
    if image_set is not None:
        stems = _select(stems, partners, suffix, gt_suffix or "", image_set, gt)
    pairs = [
        FilePair(
            stem.removesuffix(suffix),
            only_file(gt_files[stem]),
            only_file(pred_files[partners[stem]]) if stem in partners else None,
        )
        for stem in stems
    ]
    warnings = []
    if absent := [pair.name for pair in pairs if pair.pred is None]:
        if len(absent) == len(pairs) and pred_files:
            raise InputError(
                f"{pred} has no prediction for {len(absent)} of {len(pairs)} images: "
                f"{some(absent)}. It has {some(sorted(pred_files), 3)}. Files are paired by name; "
                "if the names end differently, pass gt_suffix (--gt-suffix) or pred_suffix."
            )
        remedy = "Score a subset with image_set (--image-set)"
        warnings.append(missing_warning(pred, absent, len(pairs), missing, remedy))
        if missing == "skip":
            pairs = [pair for pair in pairs if pair.pred is not None]
    if image_set is None and (extra := sorted(pred_files.keys() - partners.values())):
        warnings.append(
            f"{pred} has files with no ground truth, which are left out: {some(extra)}."
        )
    return pairs, warnings


def _base(stem: str) -> str:
    return stem.rpartition("/")[2]


def _without_photographs(files: dict[str, list[str]], is_gt: bool) -> dict[str, list[str]]:
    """Where NAME_mask.png lies beside NAME.jpg or NAME_sat.jpg, only the masks."""
    masks = {
        found[1]: stem
        for stem, paths in files.items()
        if (found := _MASK_NAME.fullmatch(stem)) and not all(map(_is_lossy, paths))
    }
    if not masks:
        return files
    others = sorted(files.keys() - masks.values())
    beside = [stem for stem in others if stem in masks or _LAST_WORD.sub("", stem) in masks]
    if not beside:
        return files
    if all(_is_lossy(path) for stem in beside for path in files[stem]):
        return {stem: paths for stem, paths in files.items() if not all(map(_is_lossy, paths))}
    # Lossless files may be labels too, beside a mask of the field of view. A predicted soft map
    # looks like a photograph, so only the ground truth is judged by its pixels.
    if is_gt and _is_photograph(files[beside[0]][0]):
        return {stem: files[stem] for stem in masks.values()}
    return files


def _is_lossy(path: str) -> bool:
    return path.lower().endswith(LOSSY_EXTENSIONS)


def _is_photograph(path: str) -> bool:
    """Whether the values are many, and change from most pixels to the next. Labels lie in runs."""
    image = open_image(path)
    if len(image.shape) != 2 or math.prod(image.shape) > _LARGEST_LOOKED_AT:
        return False
    samples = image.read()
    changes = (samples[:, 1:] != samples[:, :-1]).reshape(samples.shape[0], -1, image.channels or 1)
    return bool(
        4 * changes.any(axis=2).sum() > math.prod(image.shape) and len(np.unique(samples)) > 32
    )


def only_file(paths: list[str]) -> str:
    """The label file among files of one name. A JPEG beside it is taken for the photograph."""
    for endings in _GIVE_WAY if len(paths) > 1 else ():
        paths = [path for path in paths if not path.lower().endswith(endings)] or paths
    if len(paths) > 1:
        raise InputError(f"{' and '.join(sorted(paths))} name the same image. Keep one of them.")
    return paths[0]


def _strip(files: dict[str, list[str]], suffix: str | None, folder: str) -> dict[str, list[str]]:
    if not suffix:
        return files
    suffix = without_extension(suffix, EXTENSIONS)
    # A suffix that is a whole file name leaves the folder of its case.
    kept = {
        n.removesuffix(suffix).rstrip("/"): own for n, own in files.items() if n.endswith(suffix)
    }
    if not kept:
        raise InputError(
            f"{folder}: no file name ends in {suffix!r}. It has {some(sorted(files))}."
        )
    return kept


def _select(
    stems: list[str],
    partners: dict[str, str],
    inferred: str,
    stripped: str,
    image_set: Sequence[str],
    gt: str,
) -> list[str]:
    """The stems that an image set names, with or without folders, suffixes and extensions."""
    known: dict[str, set[str]] = {}
    for stem in stems:
        for form in (stem, stem + stripped, stem.removesuffix(inferred), partners.get(stem, stem)):
            known.setdefault(form, set()).add(stem)
            known.setdefault(_base(form), set()).add(stem)
    chosen: set[str] = set()
    unknown = []
    for name in image_set:
        listed = without_extension(name, EXTENSIONS)
        while listed not in known and "/" in listed:
            listed = listed.partition("/")[2]
        found = known.get(listed, set())
        if len(found) > 1 and listed not in found:
            raise InputError(
                f"{gt}: {name!r} of the image set could be any of {some(sorted(found))}. "
                "List it with its sub-folder."
            )
        chosen |= {listed} if listed in found else found
        if not found:
            unknown.append(name)
    if unknown:
        raise InputError(
            f"{gt} has no ground truth for {len(unknown)} names of the image set: "
            f"{some(unknown)}. Check that the list belongs to this folder."
        )
    return sorted(chosen)
