"""Pairs the files of two folders by name."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cveval.errors import InputError, some
from cveval.io.images.open import EXTENSIONS, LOSSY_EXTENSIONS
from cveval.io.text import unreadable

MISSING = ("error", "skip", "empty")

_SUFFIX_START = re.compile(r"(?<=[^/])[-_. ]|(?<=\d)(?=[A-Za-z])")
_WORD_FIRST = re.compile(r"[-_. ]*\d*[^\W\d_]{2}")
_LIKELY_SUFFIXES = 16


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
    truths, guesses = list_files(gt, extensions), list_files(pred, extensions)
    if gt_suffix is None:
        gt_suffix = next((s for s in usual_suffixes if any(n.endswith(s) for n in truths)), None)
    truths, guesses = _strip(truths, gt_suffix, gt), _strip(guesses, pred_suffix, pred)
    if not truths or (not guesses and missing != "empty"):
        raise InputError(
            f"{pred if truths else gt}: there are no label files here. "
            f"Their names must end in one of {', '.join(extensions)}."
        )
    partners, suffix = _match(truths, guesses, gt_suffix is None, pred_suffix is None, gt, pred)
    stems = sorted(truths)
    if image_set is not None:
        stems = _select(stems, partners, suffix, gt_suffix or "", image_set, gt)
    pairs = [
        FilePair(
            stem.removesuffix(suffix),
            _only(truths[stem]),
            _only(guesses[partners[stem]]) if stem in partners else None,
        )
        for stem in stems
    ]
    warnings = []
    if absent := [pair.name for pair in pairs if pair.pred is None]:
        found = (
            f"{pred} has no prediction for {len(absent)} of {len(pairs)} images: {some(absent)}."
        )
        if len(absent) == len(pairs) and guesses:
            raise InputError(
                f"{found} It has {some(sorted(guesses), 3)}. Files are paired by name; if the "
                "names end differently, pass gt_suffix (--gt-suffix) or pred_suffix."
            )
        if missing == "error":
            raise InputError(
                f"{found} Score a subset with image_set (--image-set), or pass "
                "missing (--missing) as skip or empty."
            )
        if missing == "skip":
            pairs = [pair for pair in pairs if pair.pred is not None]
        warnings.append(
            f"{found} They are {'left out' if missing == 'skip' else 'scored as empty'}."
        )
    if image_set is None and (extra := sorted(guesses.keys() - partners.values())):
        warnings.append(
            f"{pred} has files with no ground truth, which are left out: {some(extra)}."
        )
    return pairs, warnings


def list_files(folder: str, extensions: tuple[str, ...]) -> dict[str, list[str]]:
    """The paths of the files below `folder`, by relative path without extension.

    Hidden files and folders are left out. Links are followed, unless they lead in a circle.
    """
    found: dict[str, list[str]] = {}

    def walk(path: str, prefix: str, parents: tuple[str, ...]) -> None:
        if (real := os.path.realpath(path)) in parents:
            return
        try:
            with os.scandir(path) as listing:
                entries = [e for e in listing if e.name[0] != "." and e.name != "__MACOSX"]
        except OSError as error:
            raise unreadable(path, error) from None
        for entry in entries:
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", (*parents, real))
            elif (stem := _stem(entry.name, extensions)) != entry.name:
                found.setdefault(_composed(prefix + stem), []).append(entry.path)

    walk(folder, "", ())
    return found


def _stem(name: str, extensions: tuple[str, ...]) -> str:
    lower = name.lower()
    for extension in extensions:
        if lower.endswith(extension):
            return name[: -len(extension)]
    return name


def _composed(name: str) -> str:
    """macOS stores an accent apart from its letter, where other systems do not."""
    if name.isascii():
        return name
    import unicodedata

    return unicodedata.normalize("NFC", name)


def _base(stem: str) -> str:
    return stem.rpartition("/")[2]


def _only(paths: list[str]) -> str:
    """The label file among files of one name. A JPEG beside it is taken for the photograph."""
    if len(paths) > 1:
        paths = [path for path in paths if not path.lower().endswith(LOSSY_EXTENSIONS)] or paths
    if len(paths) > 1:
        raise InputError(f"{' and '.join(sorted(paths))} name the same image. Keep one of them.")
    return paths[0]


def _strip(files: dict[str, list[str]], suffix: str | None, folder: str) -> dict[str, list[str]]:
    if not suffix:
        return files
    suffix = _stem(suffix, EXTENSIONS)
    kept = {n.removesuffix(suffix): paths for n, paths in files.items() if n.endswith(suffix)}
    if not kept:
        raise InputError(
            f"{folder}: no file name ends in {suffix!r}. It has {some(sorted(files))}."
        )
    return kept


def _match(
    truths: Iterable[str],
    guesses: Iterable[str],
    free_gt: bool,
    free_pred: bool,
    gt: str,
    pred: str,
) -> tuple[dict[str, str], str]:
    """The prediction of each truth that has one, and the suffix inferred for the truths."""
    if same := set(truths) & set(guesses):
        return {stem: stem for stem in same}, ""
    for by_base in (False, True):
        gt_options = _by_suffix(truths, free_gt, by_base)
        pred_options = _by_suffix(guesses, free_pred, by_base)
        options = [
            (ours, theirs, shared)
            for ours in gt_options
            for theirs in pred_options
            # Endings such as _01 and _02 tell images apart, so two suffixes must both be words.
            if not (ours and theirs) or (_WORD_FIRST.match(ours) and _WORD_FIRST.match(theirs))
            if (shared := gt_options[ours].keys() & pred_options[theirs].keys())
        ]
        if not options:
            continue
        options.sort(key=lambda o: (bool(o[0] or o[1]), -len(o[2]), len(o[0] + o[1]), o[:2]))
        ours, theirs, shared = options[0]
        rivals = [o for o in options if len(o[2]) == len(shared)] if ours or theirs else []
        for side, folder, option, chosen in ((0, gt, "gt", ours), (1, pred, "pred", theirs)):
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
            sides = gt_options[ours][key], pred_options[theirs][key]
            for folder, stems in zip((gt, pred), sides, strict=True):
                if len(stems) > 1:
                    raise InputError(
                        f"{folder}: {some(sorted(stems))} have the same file name. "
                        "Give both sides the same sub-folders."
                    )
            partners[sides[0][0]] = sides[1][0]
        return partners, ours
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
    """The truths that an image set names, with or without folders, suffixes and extensions."""
    known: dict[str, set[str]] = {}
    for stem in stems:
        for form in (stem, stem + stripped, stem.removesuffix(inferred), partners.get(stem, stem)):
            known.setdefault(form, set()).add(stem)
            known.setdefault(_base(form), set()).add(stem)
    chosen: set[str] = set()
    unknown = []
    for name in image_set:
        listed = _composed(_stem(name, EXTENSIONS)).replace("\\", "/")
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
