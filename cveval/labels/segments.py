"""Joins named segments by their names, since 3D Slicer numbers them in the order of drawing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cveval.annotations.names import folded
from cveval.errors import InputError, brief, some
from cveval.images.image import Image
from cveval.labels.settings import MaskSettings

# The label and the name of each segment of one image.
Segments = tuple[tuple[int, str], ...]

_GIVE_NAMES = (
    "List the segments' names with class_names (--class-names), the background first, in the "
    "order of the labels of any file that has no names."
)


def with_segment_names(pairs: Iterable[Sequence[object]], settings: MaskSettings) -> MaskSettings:
    """The settings with one numbering for the segments of all pairs, if the options give none."""
    if not _joins_by_name(settings):
        return settings
    named = [both for pair in pairs if any(both := (_segments_of(pair[1]), _segments_of(pair[2])))]
    if not named:
        return settings
    every = [entry for side in (0, 1) for both in named for entry in both[side]]
    if _labels_by_name(settings).keys() & {folded(name) for _, name in every}:
        return settings
    gt_names, pred_names = ({name for both in named for _, name in both[side]} for side in (0, 1))
    if gt_names and pred_names and not {*map(folded, gt_names)} & {*map(folded, pred_names)}:
        raise InputError(
            f"The segments of the ground truth are named {some(sorted(gt_names))}, but those of "
            f"the predictions {some(sorted(pred_names))}. Name them alike, or join them by number "
            "with pred_label_map (--pred-label-map 1:1)."
        )
    # Labels mean something apart from their names where an option or a file has only labels.
    if settings.class_names or settings.regions or not all(map(all, named)):
        _refuse_renumbered(every)
    if settings.class_names:
        return settings
    names, seen = {0: "background"}, set()
    for label, name in every:
        if folded(name) not in seen:
            seen.add(folded(name))
            names[max(names) + 1 if label in names else label] = name
    if folded(names[0]) in seen:
        names[0] = "0"
    return replace(settings, class_names=tuple(sorted(names.items())))


def by_segment_name(
    gt: Image, pred: Image | None, settings: MaskSettings
) -> tuple[Image, Image | None]:
    """Both images, with the label of each named segment taken from the class names."""
    segments = gt.segments + (pred.segments if pred else ())
    if not (segments and _joins_by_name(settings)):
        return gt, pred
    where = gt.name if gt.segments or pred is None else pred.name
    if not (labels := _labels_by_name(settings)):
        raise InputError(
            f"{where} names its segments, whose labels may change from file to file. {_GIVE_NAMES}"
        )
    if unknown := sorted({name for _, name in segments if folded(name) not in labels}):
        if any(folded(name) in labels for _, name in segments):
            raise InputError(f"{where}: the class names lack {some(unknown)}. {_GIVE_NAMES}")
        _refuse_renumbered(segments)
        return gt, pred
    return _renumbered(gt, labels), pred and _renumbered(pred, labels)


def _joins_by_name(settings: MaskSettings) -> bool:
    has_classes = not (settings.instances or settings.soft) and settings.threshold is None
    return has_classes and not (settings.label_map or settings.pred_label_map)


def _labels_by_name(settings: MaskSettings) -> dict[str, int]:
    return {folded(name): label for label, name in settings.class_names}


def _segments_of(source: object) -> Segments:
    if isinstance(source, str) and source.lower().endswith((".nrrd", ".nhdr")):
        from cveval.images.itk import segments_of_file

        return segments_of_file(source)
    return source.segments if isinstance(source, Image) else ()


def _refuse_renumbered(segments: Iterable[tuple[int, str]]) -> None:
    names: dict[int, str] = {}
    labels: dict[str, int] = {}
    for label, name in segments:
        if folded(other := names.setdefault(label, name)) != folded(name):
            clash = f"The label {label} is both {brief(other)} and {brief(name)}"
        elif (first := labels.setdefault(folded(name), label)) != label:
            clash = f"The segment {brief(name)} has both the labels {first} and {label}"
        else:
            continue
        raise InputError(f"{clash}, so the files cannot be joined by number. {_GIVE_NAMES}")


def _renumbered(image: Image, labels: dict[str, int]) -> Image:
    changes = {old: new for old, name in image.segments if (new := labels[folded(name)]) != old}
    if not changes:
        return image
    stored = image.read()
    samples = stored.astype(np.result_type(stored, *map(np.min_scalar_type, changes.values())))
    for old, new in changes.items():
        samples[stored == old] = new
    return image.with_samples(samples)
