"""Pairs the files of two folders by name."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.names import without_extension
from cveval.base.missing import missing_warning
from cveval.errors import InputError, some
from cveval.images.open import EXTENSIONS, LOSSY_EXTENSIONS, open_image
from cveval.io.folders import list_files

_SUFFIX_START = re.compile(r"(?<=[^/])[-_. ]|(?<=\d)(?=[A-Za-z])")
_WORD_FIRST = re.compile(r"[-_. ]*\d*[^\W\d_]{2}")
_LIKELY_SUFFIXES = 16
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
    If the sub-folders of the two sides differ, file names alone are compared.
    """
    gt_files, pred_files = list_files(gt, extensions), list_files(pred, extensions)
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
    partners, suffix = _match(
        gt_files, pred_files, gt_suffix is None, pred_suffix is None, gt, pred
    )
    stems = sorted(gt_files)
    if image_set is not None:
        stems = _select(stems, partners, suffix, gt_suffix or "", image_set, gt)
    pairs = [
        FilePair(
            stem.removesuffix(suffix),
            _only(gt_files[stem]),
            _only(pred_files[partners[stem]]) if stem in partners else None,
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


def _only(paths: list[str]) -> str:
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
    kept = {n.removesuffix(suffix): paths for n, paths in files.items() if n.endswith(suffix)}
    if not kept:
        raise InputError(
            f"{folder}: no file name ends in {suffix!r}. It has {some(sorted(files))}."
        )
    return kept


def _match(
    gt_files: Iterable[str],
    pred_files: Iterable[str],
    free_gt: bool,
    free_pred: bool,
    gt: str,
    pred: str,
) -> tuple[dict[str, str], str]:
    """The prediction of each ground truth that has one, and the suffix inferred for the former."""
    if same := set(gt_files) & set(pred_files):
        return {stem: stem for stem in same}, ""
    for by_base in (False, True):
        gt_options = _by_suffix(gt_files, free_gt, by_base)
        pred_options = _by_suffix(pred_files, free_pred, by_base)
        options = [
            (gt_end, pred_end, shared)
            for gt_end in gt_options
            for pred_end in pred_options
            # Endings such as _01 and _02 tell images apart, so two suffixes must both be words.
            if not (gt_end and pred_end)
            or (_WORD_FIRST.match(gt_end) and _WORD_FIRST.match(pred_end))
            if (shared := gt_options[gt_end].keys() & pred_options[pred_end].keys())
        ]
        if not options:
            continue
        options.sort(key=lambda o: (bool(o[0] or o[1]), -len(o[2]), len(o[0] + o[1]), o[:2]))
        gt_end, pred_end, shared = options[0]
        rivals = [o for o in options if len(o[2]) == len(shared)] if gt_end or pred_end else []
        for side, folder, option, chosen in ((0, gt, "gt", gt_end), (1, pred, "pred", pred_end)):
            suffixes = {rival[:2][side] for rival in rivals}
            if others := sorted(
                s for s in suffixes if not (s.endswith(chosen) or chosen.endswith(s))
            ):
                raise InputError(
                    f"{folder} has several files for each image, ending in "
                    f"{some([chosen, *others])}. Choose with {option}_suffix (--{option}-suffix)."
                )
        partners = {}
        for key in sorted(shared):
            sides = gt_options[gt_end][key], pred_options[pred_end][key]
            for folder, stems in zip((gt, pred), sides, strict=True):
                if len(stems) > 1:
                    raise InputError(
                        f"{folder}: {some(sorted(stems))} have the same file name. "
                        "Give both sides the same sub-folders."
                    )
            partners[sides[0][0]] = sides[1][0]
        return partners, gt_end
    return {}, ""


def _by_suffix(stems: Iterable[str], free: bool, by_base: bool) -> dict[str, dict[str, list[str]]]:
    """For no suffix and for each common one: the stems that have it, by the rest of their name."""
    endings: Counter[str] = Counter()
    for base in map(_base, sorted(stems) if free else ()):
        endings.update(base[match.start() :] for match in _SUFFIX_START.finditer(base))
    options: dict[str, dict[str, list[str]]] = {}
    for suffix in ("", *(ending for ending, _ in endings.most_common(_LIKELY_SUFFIXES))):
        keyed = options[suffix] = {}
        for stem in stems:
            if stem.endswith(suffix):
                key = stem.removesuffix(suffix)
                keyed.setdefault(_base(key) if by_base else key, []).append(stem)
    return options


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
