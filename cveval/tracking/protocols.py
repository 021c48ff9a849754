"""The rules of each benchmark: which boxes are scored, and which excuse a prediction."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cveval.annotations.columns import Id
from cveval.base.aliases import Array
from cveval.errors import InputError, brief, some
from cveval.io.column_names import column_key
from cveval.kernels.track_overlaps import COUNTED, DISTRACTOR, IGNORED
from cveval.tracking import regions
from cveval.tracking.mot.named_columns import ignored_regions
from cveval.tracking.mot.rows import TrackRows
from cveval.tracking.parts import Part, Video

PEDESTRIAN, _OTHER_VEHICLE = 1, 6
_MOT_CLASSES = range(1, 14)
# A person on a vehicle, a static person, a distractor and a reflection.
_DISTRACTORS = (2, 7, 8, 12)
# MOT15 has world coordinates where later benchmarks have a class and a visibility.
_MOT15_WIDTH = 10
_BENCHMARK = re.compile(r"MOT(16|17|20)-\d", re.IGNORECASE)
_REGION = re.compile(r"(ignored?|dontcare|crowd|distractor)(region|area|zone)?s?")
_AS_ONE = "To score all boxes as one class, pass protocol='mot15' (--protocol mot15)."


class TrackingProtocol(NamedTuple):
    name: str
    label: str
    # The classes that absorb a prediction, if only pedestrians are scored.
    distractors: tuple[int, ...] | None = None
    by_class: bool = False
    # The rules of a benchmark with named classes and ignored regions.
    named: regions.RegionRules | None = None
    # Whether a class without ground truth counts in the mean over the classes.
    averages_all: bool = False
    # The classes that are also scored together, with each box weighing the same.
    groups: tuple[tuple[str, tuple[str, ...]], ...] = ()


_BDD100K_GROUPS = (
    ("human", ("pedestrian", "rider")),
    ("vehicle", ("car", "bus", "truck", "train")),
    ("bike", ("motorcycle", "bicycle")),
    ("all", tuple(regions.BDD100K.classes)),
)

PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        TrackingProtocol("mot15", "MOT15 rules"),
        TrackingProtocol("mot17", "MOT16/17 rules", _DISTRACTORS),
        TrackingProtocol("mot20", "MOT20 rules", (*_DISTRACTORS, _OTHER_VEHICLE)),
        TrackingProtocol("multiclass", "each class by itself", by_class=True),
        TrackingProtocol("kitti", "KITTI rules", named=regions.KITTI),
        TrackingProtocol(
            "bdd100k",
            "BDD100K rules",
            named=regions.BDD100K,
            averages_all=True,
            groups=_BDD100K_GROUPS,
        ),
    )
}


def recognise(videos: Sequence[Video], warnings: list[str]) -> TrackingProtocol:
    """The protocol that the ground truth shows. If it shows none, the caller must name one."""
    if own := _of_format(videos):
        return own
    for video in videos:
        if video.gt.ambiguity:
            raise InputError(video.gt.ambiguity)
    protocol = _shown_by(videos)
    if protocol.distractors is None:
        _refuse_regions(videos)
    if protocol.distractors is None and not protocol.by_class:
        _check_pooling(videos, warnings)
    return protocol


def _of_format(videos: Sequence[Video]) -> TrackingProtocol | None:
    """Give the protocol whose own format the ground truth is in, if there is one."""
    sides = {gt.protocol: gt for _, gt, _ in videos if len(gt) or gt.protocol}
    if len(sides) > 1:
        first, second, *_ = (gt.origin.name for gt in sides.values())
        raise InputError(
            f"{first} and {second} are in the formats of different benchmarks. Score them apart, "
            "with sequences (--sequences)."
        )
    own = next(iter(sides), "")
    pred = next((pred for _, _, pred in videos if pred.protocol and len(pred)), None)
    if own or pred is None:
        return PROTOCOLS.get(own)
    if sides:
        raise InputError(
            f"{pred.origin.name} is in the format of {pred.protocol}, but {sides[''].origin.name} "
            f"is not. Name the protocol (--protocol {pred.protocol}, multiclass or mot15)."
        )
    return PROTOCOLS[pred.protocol]


def _shown_by(videos: Sequence[Video]) -> TrackingProtocol:
    filled = [video.gt for video in videos if len(video.gt)]
    classed = [gt for gt in filled if _has_classes(gt)]
    counted = {label for gt in classed for label in _counted_classes(gt)}
    present = {label for gt in classed for label in gt.classes}
    if len(classed) < len(filled) and len(present) > 1:
        plain = next(gt for gt in filled if not _has_classes(gt))
        raise InputError(
            f"{classed[0].origin.name} has classes in its eighth column, but {plain.origin.name} "
            f"has none. Score them apart, with sequences (--sequences). {_AS_ONE}"
        )
    if len(classed) < len(filled) or not classed:
        return PROTOCOLS["mot15"]
    years = {match and match[1] for match in (_BENCHMARK.match(v.name) for v in videos)}
    # MOTChallenge marks every box that is no pedestrian with a zero.
    is_mot = counted <= {PEDESTRIAN} or None not in years
    if not is_mot or not present <= set(_MOT_CLASSES):
        return PROTOCOLS["multiclass"]
    if _OTHER_VEHICLE in present and years != {"20"} and not years <= {"16", "17"}:
        raise InputError(
            f"The ground truth has class {_OTHER_VEHICLE}, which is a distractor in MOT20 only, "
            "and no name tells the benchmark. Name the protocol (--protocol mot17 or mot20)."
        )
    return PROTOCOLS["mot20" if years == {"20"} else "mot17"]


def _refuse_regions(videos: Sequence[Video]) -> None:
    """A class whose boxes never count, or that is called so, stands for ignored regions."""
    counted = {label for video in videos for label in _counted_classes(video.gt)}
    for files, gt, _ in videos if any(map(_is_class, counted)) else ():
        for label in gt.classes:
            name = files.class_names.get(label, label) if isinstance(label, int) else label
            if label not in counted or _REGION.fullmatch(column_key(str(name))):
                never = "" if label in counted else ", whose boxes all have the flag 0"
                raise InputError(
                    ignored_regions(f"{_first_of(gt, label)}: the class is {brief(name)}{never}")
                )


def _check_pooling(videos: Sequence[Video], warnings: list[str]) -> None:
    """Notice several predicted classes, where none is labelled. TrackEval takes only 0 and 1."""
    found = _predicted_classes(videos)
    if len(found) < 2:
        return
    text = (
        f"The predictions have the classes {some(found)} in their eighth column, but the ground "
        f"truth has none. Remove the predictions of classes that were not labelled. {_AS_ONE}"
    )
    if found != [0, PEDESTRIAN]:
        raise InputError(text)
    warnings.append(f"Two classes are scored as one. {text}")


def _predicted_classes(videos: Sequence[Video]) -> list[Id]:
    sides = [video.pred for video in videos if _has_classes(video.pred)]
    return _in_order({label for pred in sides for label in pred.classes if _is_class(label)})


def parts_of(
    videos: Sequence[Video], protocol: TrackingProtocol, warnings: list[str]
) -> list[Part]:
    """Give a part for each sequence. It has the classes that are in it, and at least one."""
    names = {label: name for video in videos for label, name in video.files.class_names.items()}
    if protocol.named:
        return regions.parts_of(videos, protocol.name, protocol.named, warnings)
    if protocol.by_class:
        return _by_class(videos, names, warnings)
    if protocol.distractors is None:
        return _as_one_class(videos)
    name, distractors = names.get(PEDESTRIAN, "pedestrian"), protocol.distractors
    others = {label for video in videos for label in _counted_classes(video.gt)} - {PEDESTRIAN}
    parts = [
        Part(files.name, {0: name}, gt, _roles(gt, protocol.name, distractors), pred)
        for (files, gt, _), pred in zip(videos, _pedestrians(videos, warnings), strict=True)
    ]
    if others := others - set(distractors):
        warnings.append(
            f"Under {protocol.name} only class 1 is scored, but the ground truth also has boxes of "
            f"class {some(_in_order(others))} that are not marked with a zero. To score each "
            "class, pass protocol='multiclass' (--protocol multiclass)."
        )
    return parts


def _in_order(labels: set[Id]) -> list[Id]:
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _is_class(label: Id) -> bool:
    return isinstance(label, str) or label >= 0


def _has_classes(side: TrackRows) -> bool:
    """Not if the eighth column is absent, all -1, or a coordinate."""
    check = all if side.width == _MOT15_WIDTH else any
    return bool(side.classes) and check(map(_is_class, side.classes))


def _counted_classes(gt: TrackRows) -> list[Id]:
    if len(gt.classes) < 2:
        return gt.classes if gt.counted.any() else []
    counts = np.bincount(gt.label[gt.counted], minlength=len(gt.classes))
    return [label for label, count in zip(gt.classes, counts, strict=True) if count]


def _first_of(side: TrackRows, label: Id) -> str:
    return side.origin.place(int(side.of_class(label).argmax()))


def _plain_roles(gt: TrackRows) -> Array:
    return np.where(gt.counted, np.uint8(COUNTED), np.uint8(IGNORED))


def _as_one_class(videos: Sequence[Video]) -> list[Part]:
    parts = []
    for files, gt, pred in videos:
        # KITTI's ignored regions all have one id.
        gt = gt.take(np.flatnonzero(gt.counted)) if gt.protocol else gt
        parts.append(Part(files.name, {0: "all"}, gt, _plain_roles(gt), pred))
    return parts


def _roles(gt: TrackRows, protocol: str, distractors: Sequence[int]) -> Array:
    if len(gt) and not _has_classes(gt):
        raise InputError(
            f"{gt.origin.name}: it has no classes in an eighth column, which {protocol} needs. "
            + _AS_ONE
        )
    for label in gt.classes:
        if label not in _MOT_CLASSES:
            raise InputError(
                f"{_first_of(gt, label)}: the class is {brief(label)}, but those of {protocol} are "
                f"1 to 13. To score each class, pass protocol='multiclass'. {_AS_ONE}"
            )
    roles = _plain_roles(gt) * gt.of_class(PEDESTRIAN)
    for label in set(distractors).intersection(gt.classes):
        roles[gt.of_class(label)] = DISTRACTOR
    return roles


def _pedestrians(videos: Sequence[Video], warnings: list[str]) -> list[TrackRows]:
    """The predictions that are scored. TrackEval takes any class up to 1, and refuses the rest."""
    sides = [video.pred for video in videos]
    found = {label for pred in sides for label in pred.classes}
    others = _in_order({label for label in found if isinstance(label, str) or label > PEDESTRIAN})
    if not others:
        if _predicted_classes(videos) == [0, PEDESTRIAN]:
            warnings.append(
                "The predictions have the classes 0 and 1 in their eighth column, and both are "
                "scored as pedestrians, as in TrackEval. If only one is, remove the other."
            )
        return sides
    first = _first_of(next(pred for pred in sides if others[0] in pred.classes), others[0])
    if found - set(others) != {PEDESTRIAN} or not all(pred.classes for pred in sides if len(pred)):
        raise InputError(
            f"{first}: the class is {brief(others[0])}, but the ground truth has only pedestrians, "
            f"as class 1, and the predictions have the classes {some(_in_order(found))}. Keep only "
            f"the pedestrians, with 1 or -1 in the eighth column. {_AS_ONE}"
        )
    warnings.append(
        f"{first}: predictions of class {some(others)} are not scored, since the ground truth has "
        "only pedestrians, as class 1. TrackEval refuses them."
    )
    return [pred.take(np.flatnonzero(pred.of_class(PEDESTRIAN))) for pred in sides]


def _by_class(videos: Sequence[Video], names: dict[int, str], warnings: list[str]) -> list[Part]:
    for _, gt, _ in videos:
        if len(gt) and not _has_classes(gt):
            raise InputError(f"{gt.origin.name}: it has no classes in an eighth column. {_AS_ONE}")
    labels = _in_order({label for video in videos for label in _counted_classes(video.gt)})
    if not labels:
        return _as_one_class(videos)
    _check_classes(videos, labels, warnings)
    called = [names.get(label, str(label)) if isinstance(label, int) else label for label in labels]
    if len(set(called)) < len(called):
        called = list(map(repr, labels))
    index = {label: at for at, label in enumerate(labels)}
    parts = []
    for files, gt, pred in videos:
        sides = [_ranks(side, index) for side in (gt, pred)]
        present = sorted({*sides[0], *sides[1]} - {-1}) or [0]
        places = {-1: -1} | {rank: at for at, rank in enumerate(present)}
        gt_class, pred_class = (
            np.array([places[rank] for rank in ranks], np.int32).take(side.label)
            for side, ranks in zip((gt, pred), sides, strict=True)
        )
        own = {rank: called[rank] for rank in present}
        parts.append(Part(files.name, own, gt, _plain_roles(gt), pred, (gt_class, pred_class)))
    return parts


def _check_classes(videos: Sequence[Video], labels: list[Id], warnings: list[str]) -> None:
    for _, gt, pred in videos:
        if not _is_class(labels[0]) and labels[0] in _counted_classes(gt):
            raise InputError(
                f"{_first_of(gt, labels[0])}: the class is {labels[0]}, but other boxes have "
                f"classes. Give this one its class. {_AS_ONE}"
            )
        if len(pred) and len(labels) > 1 and not _has_classes(pred):
            raise InputError(
                f"{pred.origin.name}: it has no classes in an eighth column, but the ground truth "
                f"has the classes {some(labels)}. Write each prediction's class there, or score "
                f"only the pedestrians with protocol='mot17'. {_AS_ONE}"
            )
    found = {label for _, _, pred in videos if _has_classes(pred) for label in pred.classes}
    if not (strangers := _in_order(found - set(labels))):
        return
    numbering = (
        f"The ground truth has the classes {some(labels)}: check that both number them alike."
    )
    if len(strangers) == len(found):
        raise InputError(
            f"The predictions have the classes {some(strangers)}. {numbering} {_AS_ONE}"
        )
    warnings.append(f"Predictions of class {some(strangers)} are not scored. {numbering}")


def _ranks(side: TrackRows, index: dict[Id, int]) -> list[int]:
    """The rank of each of this side's classes among those that are scored, or -1.

    Rows without classes all belong to the one class that there is.
    """
    if not _has_classes(side):
        return [0] * max(len(side.classes), 1) if len(side) else []
    return [index.get(label, -1) for label in side.classes]
