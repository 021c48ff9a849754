"""Ground truth that is drawn as polygons or instance masks, and is painted into label images."""

import os
from collections.abc import Iterable

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.names import find_classes, find_images, folded, without_extension
from cveval.base.aliases import Array, PathLike
from cveval.base.missing import missing_warning
from cveval.base.options import Missing
from cveval.errors import InputError, some
from cveval.images.open import EXTENSIONS, open_image
from cveval.io.folders import list_files
from cveval.io.lists import read_image_set
from cveval.io.paths import is_folder
from cveval.labels.pair import MaskPair, Outlines
from cveval.labels.settings import MaskSettings, refuse_options

_BACKGROUND_NAMES = ("background", "bg")


def outline_pairs(
    gt: PathLike,
    pred: object,
    settings: MaskSettings,
    image_set: PathLike | Iterable[str] | None,
    missing: Missing,
    pred_suffix: str | None,
    threads: int,
) -> tuple[list[MaskPair], list[str], MaskSettings]:
    """The pairs to score, the warnings, and the settings with the annotations' own classes."""
    from cveval.annotations.masks import complete_masks
    from cveval.annotations.slicing import take_rows
    from cveval.formats.read import Reading, read_gt

    source = os.fspath(gt)
    if not (isinstance(pred, str | os.PathLike) and is_folder(pred)):
        raise InputError(
            f"{source} holds annotations, so the prediction must be a folder of label images. To "
            "score polygons or RLEs against it, use cveval detect --iou-type segm."
        )
    pred = os.fspath(pred)
    clashes = {"reduce_zero_label": settings.reduce_zero_label, "preset": settings.zero_is_a_thing}
    refuse_options(f"{source} is painted on a background of 0", clashes)
    listed = None if image_set is None else read_image_set(image_set)
    # YOLO's fractions need sizes, which a bare folder of its labels does not state.
    is_bare = is_folder(source) and bool(list_files(source, (".txt",)))
    is_bare = is_bare and not list_files(source, (".yaml", ".yml", ".json", ".xml"))
    reading = Reading(
        column="masks",
        threads=threads,
        images=pred if is_bare else None,
        image_set=listed,
    )
    objects = complete_masks(read_gt(source, reading), True, threads)
    values, settings = _class_values(objects, settings)
    names = [
        without_extension(name or str(number))
        for name, number in zip(
            objects.images.names or [None] * len(objects.images), objects.images.ids, strict=True
        )
    ]
    chosen = _chosen_images(objects, listed)
    paths, warnings = _predictions(objects.images, pred, pred_suffix, listed is None)
    if absent := [names[at] for at in chosen if at not in paths]:
        if len(absent) == len(chosen) and missing != "empty":
            raise InputError(
                f"{pred} has no file named like an image of {source}, such as {some(absent, 3)}. "
                "If the names end differently, pass pred_suffix (--pred-suffix)."
            )
        warnings.append(missing_warning(pred, absent, len(chosen), missing))
    # The largest first, so that a small object is not lost under one that holds it.
    scored = np.flatnonzero((objects.image >= 0) & (objects.label >= 0))
    rows = scored[np.lexsort((-objects.area[scored], objects.image[scored]))]
    starts = np.searchsorted(objects.image[rows], np.arange(len(names) + 1))
    pairs = []
    for at in chosen:
        if at in paths or missing == "empty":
            own = take_rows(objects, rows[starts[at] : starts[at + 1]])
            assert own.masks is not None
            is_each = settings.instances and settings.connectivity is None
            painted = np.arange(1, len(own) + 1) if is_each else values[own.label]
            where = f"{source}, image {names[at]}"
            outlines = Outlines(where, _shape(own, at, paths.get(at), where), own.masks, painted)
            pairs.append(MaskPair(names[at], outlines, paths.get(at)))
    return sorted(pairs, key=lambda pair: pair.name), [*objects.warnings, *warnings], settings


def _class_values(objects: Annotations, settings: MaskSettings) -> tuple[Array, MaskSettings]:
    """The label of each class of the annotations, and settings that state and name them."""
    classes = objects.classes
    if settings.instances or settings.soft or settings.threshold is not None:
        return np.full(len(classes), 1 if settings.connectivity else 255), settings
    names, is_used = classes.labels(), np.isin(np.arange(len(classes)), objects.label)
    is_named = not all(name.isdigit() for name in names)
    if settings.class_names and is_named and not settings.label_map:
        labels, given = zip(*settings.class_names, strict=True)
        indices = find_classes(Catalog(list(labels), list(given)), names)
        if unknown := [names[at] for at in np.flatnonzero(is_used & (indices < 0))]:
            raise InputError(
                f"{objects.source} has the classes {some(unknown)}, which the class names lack. "
                "Name every class, the background first, in the order of the prediction's labels."
            )
        return np.array(labels)[indices], settings
    are_numbers = all(isinstance(number, int) and number >= 0 for number in classes.ids)
    values = np.array(classes.ids if are_numbers else range(len(classes)), np.int64)
    is_background = np.array([folded(name) in _BACKGROUND_NAMES for name in names], bool)
    # Roboflow's parent category 0 has no objects. YOLO's class 0 is an object, used or not.
    has_parent = objects.format == "coco" and not is_used[values == 0].any()
    if 0 in values and not (has_parent or is_background[values == 0].any()):
        values += 1
    values[is_background] = 0
    if settings.label_map or settings.class_names or not is_named:
        return values, settings
    named = {0: "background"} | {v: n for v, n in zip(values.tolist(), names, strict=True) if v}
    labels_stated = settings.labels or tuple(sorted(named))
    return values, settings.with_classes(labels_stated, named)


def _chosen_images(objects: Annotations, listed: list[str] | None) -> list[int]:
    if listed is None:
        return list(range(len(objects.images)))
    indices = find_images(objects.images, listed, strict=True)
    if unknown := [listed[at] for at in np.flatnonzero(indices < 0)]:
        raise InputError(
            f"{objects.source} lacks {len(unknown)} names of the image set: {some(unknown)}. Check "
            "that the list belongs to it."
        )
    return sorted(set(indices.tolist()))


def _predictions(
    images: Catalog, folder: str, suffix: str | None, warns_of_extras: bool
) -> tuple[dict[int, str], list[str]]:
    """The file of each image that has one, by the image's index."""
    ending = without_extension(suffix or "")
    files = {n: found for n, found in list_files(folder, EXTENSIONS).items() if n.endswith(ending)}
    indices = find_images(images, [name.removesuffix(ending) for name in files], strict=True)
    paths: dict[int, str] = {}
    for at, found in zip(indices.tolist(), files.values(), strict=True):
        for path in found if at >= 0 else ():
            if paths.setdefault(at, path) != path:
                raise InputError(f"{paths[at]} and {path} name the same image. Keep one of them.")
    extra = sorted(name for name, at in zip(files, indices, strict=True) if at < 0)
    warning = f"{folder} has files with no ground truth, which are left out: {some(extra)}."
    return paths, [warning] if extra and warns_of_extras else []


def _shape(own: Annotations, at: int, pred: str | None, where: str) -> tuple[int, ...]:
    assert own.masks is not None
    if len(own):
        if (own.masks.size != own.masks.size[0]).any():
            raise InputError(f"{where}: its masks differ in size. Resize them to their image.")
        return tuple(own.masks.size[0].tolist())
    if own.images.sizes is not None and own.images.sizes[at].all():
        return tuple(int(side) for side in own.images.sizes[at, ::-1])
    if pred is None:
        raise InputError(f'{where}: its size is unknown. Give it a "width" and "height".')
    return open_image(pred).shape
