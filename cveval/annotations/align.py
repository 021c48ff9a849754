"""Puts the predictions on the ground truth's images and classes."""

from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.names import base_name, find_classes, find_images, without_extension
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some

_IDS_SAMPLED = 8
_BACKGROUND = " Images that have no objects are added by images (--images)."
_IDS_OR_STEMS = (
    "its image ids are read as the ground truth's ids, but each is also the file stem of an image "
    "with another id. If they are stems, as Ultralytics writes them, set pred_format "
    "(--pred-format) to yolo."
)


def join(gt: Annotations, pred: Annotations, *, subset: bool = False) -> Annotations:
    """The predictions with the ground truth's catalogs. An unknown class is -1, with a warning.

    An unknown image is an error, unless only a `subset` of the images is to be scored.
    """
    images, image_warning = image_positions(gt.images, pred.images, strict=True)
    if (images < 0).any() and (not subset or (images < 0).all()):
        labels = pred.images.labels() if any(pred.images.names or ()) else pred.images.ids
        unknown = [labels[at] for at in np.flatnonzero(images < 0)]
        raise InputError(
            f"{pred.source}: it has results for {gt.unit}s that {gt.source} does not list: "
            f"{some(unknown)}. It lists {some(gt.images.ids, 3)}. Check that both are of the same "
            f"split, or name the {gt.unit}s to score with image_set (--image-set)."
            + (_BACKGROUND if gt.format in ("yolo", "text", "csv", "labelme") else "")
        )
    classes, class_warning = class_positions(gt.classes, pred.classes)
    found = [f"{pred.source}: {warning}" for warning in (image_warning, class_warning) if warning]
    warnings = pred.warnings + found
    if (classes < 0).any() and (count := (classes < 0)[pred.label].sum()):
        at = np.flatnonzero(classes < 0)
        unscored = f"{pred.source}: {count} predictions are not scored, since {gt.source} has no"
        if pred.format == "coco" and not class_warning and pred.classes.ids != pred.classes.names:
            unknown = sorted((pred.classes.ids[place] for place in at), key=str)
            warnings.append(
                f"{unscored} category with their id ({some(unknown)}). The category ids may be "
                "shifted by one, or numbered without gaps; `cveval explain` tries those readings."
            )
        else:
            warnings.append(
                f"{unscored} objects of their class ({some(pred.classes.take(at).labels())})"
                f"{' in the scored images' if subset else ''}. "
                f"Check the spelling against its own: {some(gt.classes.labels())}."
            )
    joined = pred.with_images(gt.images, images).with_classes(gt.classes, classes)
    return replace(joined, warnings=warnings)


def image_positions(known: Catalog, own: Catalog, strict: bool = False) -> tuple[Array, str | None]:
    """Where each of a side's own images is among the known ones, or -1; and any warning.

    If `strict`, a name that fits several images is an error, as are two names for one image.
    """
    by_id = known.find(own.ids)
    named = any(own.names or ())
    if (by_id >= 0).all() and (
        _same_files(known, own, by_id) if named else not _may_be_stems(known, by_id)
    ):
        return by_id, None
    pairs = zip(own.names or [None] * len(own), own.ids, strict=True)
    wanted = [name or value for name, value in pairs]
    by_name = find_images(known, wanted, strict and (named or bool((by_id < 0).any())))
    differing = np.flatnonzero((by_id >= 0) & (by_id != by_name))
    if not named:
        if (by_id >= 0).sum() >= (by_name >= 0).sum():
            is_ambiguous = len(differing) and (by_name >= 0).all()
            return by_id, _IDS_OR_STEMS if is_ambiguous else None
    elif own.ids == own.names:
        # These are the stems of files, which may have been named after ids.
        if (by_name < 0).all():
            return by_id, None
    elif (by_name < 0).all() and (by_id >= 0).any():
        if not any(known.names or ()):
            return by_id, None
        return by_id, _contradiction("image", known, own, by_id, differing, "id")
    if strict:
        _check_distinct(known, wanted, by_name)
    # A stem that spells another image's id is chance, but a dataset's own ids say something.
    contradicts = named and own.ids != own.names and known.entries is not None and len(differing)
    contradicts = contradicts and not ids_are_stems(own)
    warning = _contradiction("image", known, own, by_id, differing, "name") if contradicts else None
    return by_name, warning


def class_positions(known: Catalog, own: Catalog) -> tuple[Array, str | None]:
    """Like `image_positions`, for classes. Names decide wherever they contradict the ids."""
    by_id = known.find(own.ids)
    texts = [value if isinstance(value, str) else None for value in own.ids]
    names = own.names if own.names and any(own.names) else texts
    if not any(names):
        return by_id, None
    if known.names is None or not any(known.names):
        # Classes that are named by numbers have those as their ids.
        by_text = known.find([name or "" for name in names])
        return by_text if (by_text >= 0).all() else by_id, None
    if (by_id >= 0).all() and (names is texts or _same_names(known, own, by_id)):
        return by_id, None
    wanted = [name or "" for name in names]
    by_name = find_classes(known, wanted)
    if starts_with_parent(known):
        # The parent is often named like a class, and never has objects of its own.
        below = find_classes(replace(known, names=[None, *known.names[1:]]), wanted)
        by_name = np.where(below >= 0, below, by_name)
    if own.ids == names:
        # A name such as "7" may still be an id.
        return by_id if (by_name < 0).all() else by_name, None
    if not any("id" in entry for entry in known.entries or ()) and isinstance(known.ids[0], str):
        return by_name, None
    unnamed = np.array([not name for name in names], bool)
    # Of two classes with one name, the id still tells which is meant.
    agreed = [at >= 0 and known.names[at] == name for at, name in zip(by_id, names, strict=True)]
    by_name = np.where(agreed, by_id, by_name)
    renumbered = np.flatnonzero((by_name >= 0) & (by_name != by_id))
    if len(renumbered):
        differing = renumbered[by_id[renumbered] >= 0]
        warning = "its category ids are not the ground truth's, so classes are joined by name."
        if len(differing):
            warning = _contradiction("category", known, own, by_id, differing, "name")
        return by_name, warning
    renamed = np.flatnonzero((by_id >= 0) & (by_name < 0) & ~unnamed)
    if not len(renamed):
        return by_id, None
    return by_id, _contradiction("category", known, own, by_id, renamed, "id")


def starts_with_parent(classes: Catalog) -> bool:
    """Whether the first category is the supercategory of all others, as Roboflow writes them."""
    if classes.entries is None or len(classes) < 2 or classes.ids[0] != 0:
        return False
    parent, *others = classes.entries
    is_root = parent.get("supercategory") in (None, "none") and parent.get("name") is not None
    return is_root and all(entry.get("supercategory") == parent["name"] for entry in others)


def ids_are_stems(images: Catalog) -> bool:
    """Whether results name each image by its file, and by that file's stem as the id."""
    if images.names is None or images.ids == images.names:
        return False
    pairs = zip(images.ids, images.names, strict=True)
    return all(name and str(at).lstrip("0") == base_name(name).lstrip("0") for at, name in pairs)


def _same_files(known: Catalog, own: Catalog, positions: Array) -> bool:
    """Like `_same_names`, where one side may leave out the folders or the extension."""
    if _same_names(known, own, positions):
        return True
    for name, at in zip(own.names or (), positions.tolist(), strict=True):
        paths = (name, known.names and known.names[at])
        shorter, longer = sorted((f"/{without_extension(path or '')}" for path in paths), key=len)
        if name is not None and not longer.endswith(shorter):
            return False
    return True


def _same_names(known: Catalog, own: Catalog, positions: Array) -> bool:
    """Whether no entry has one name here and another there."""
    if known.names is None or own.names is None:
        return True
    pairs = zip(own.names, positions.tolist(), strict=True)
    return all(name in (None, known.ids[at], known.names[at]) for name, at in pairs)


def _may_be_stems(known: Catalog, positions: Array) -> bool:
    """Whether the ids at these positions are also the stems of files, and not their own."""

    def stem(name: str | None) -> str:
        return base_name(name or "").lstrip("0")

    def spelt(at: int) -> str:
        return str(known.ids[at]).lstrip("0")

    sample = positions[:_IDS_SAMPLED]
    pairs = zip(map(stem, known.take(sample).names or ()), map(spelt, sample), strict=False)
    if not any(number.isdigit() and number != own for number, own in pairs):
        return False
    names = known.names or []
    # A number that is in no name settles it, without making a stem of each.
    last = spelt(int(positions.max()))
    if last.isascii() and last.isdigit() and last not in " ".join(filter(None, names)):
        return False
    return set(map(stem, names)).issuperset(map(spelt, positions.tolist()))


def _check_distinct(known: Catalog, wanted: list[int | str], positions: Array) -> None:
    first: dict[int, int | str] = {}
    for name, at in zip(wanted, positions.tolist(), strict=True):
        if at >= 0 and first.setdefault(at, name) != name:
            raise InputError(
                f"The predictions for {brief(first[at])} and for {brief(name)} both fit the image "
                f"{brief(known.labels()[at])}. Keep one of them, or name each as the ground "
                "truth does."
            )


def _contradiction(
    kind: str, known: Catalog, own: Catalog, by_id: Array, rows: Array, joined_by: str
) -> str:
    row = int(rows[0])
    return (
        f"{len(rows)} {kind} ids have another name in the ground truth: {brief(own.ids[row])} is "
        f"{brief(own.labels()[row])} here and {brief(known.labels()[by_id[row]])} there. They are "
        f"joined by {joined_by}; pycocotools joins by id. Check that this is what you mean."
    )
