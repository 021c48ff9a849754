"""A submission to nuScenes, checked, with the ground truth of its samples."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.text import counted
from cveval.base.threads import map_tasks
from cveval.detection3d.frames import Boxes, Frames
from cveval.detection3d.nuscenes.records import (
    Field,
    Groups,
    groups_of,
    hashes,
    indices_in,
    load_json,
    read_groups,
)
from cveval.detection3d.nuscenes.rules import ATTRIBUTES, CLASSES, MOST_BOXES
from cveval.detection3d.nuscenes.tables import (
    POSE,
    Samples,
    Tables,
    Truth,
    version_folder,
    whole_version,
)
from cveval.detection3d.protocols import Options
from cveval.errors import InputError, brief, some
from cveval.io.paths import is_file
from cveval.kernels.json_tables import NUMBER

FIELDS = [
    *map(Field, ("sample_token", "detection_name", "attribute_name")),
    *POSE,
    Field("size", 3),
    Field("velocity", 2),
    Field("detection_score", NUMBER),
    Field("num_pts", NUMBER, -1),
]
# The devkit's own splits. Of the large ones, only the number of scenes is checked.
_NAMED_SPLITS = {
    "mini_val": [f"scene-{number:04d}" for number in (103, 916)],
    "mini_train": [f"scene-{n:04d}" for n in (61, 553, 655, 757, 796, 1077, 1094, 1100)],
}
_SPLIT_SIZES = {"val": 150, "train": 700, "train_detect": 350, "train_track": 350}
# So many samples' boxes fit in the processor's cache while they are checked.
_CHECKED_TOGETHER = 16
_HUGE = 1e100


def read_frames(options: Options, gt: Any, pred: Any, threads: int, is_whole: bool) -> Frames:
    """The samples are those of the results, or of a custom split."""
    if not isinstance(gt, str | os.PathLike):
        raise InputError(f"gt is {brief(gt)}, but for nuScenes it must be the data set's folder.")
    folder = version_folder(os.fspath(gt))
    if isinstance(pred, Mapping):
        name, groups = "pred", groups_of(pred, FIELDS, "pred")
    elif isinstance(pred, str | os.PathLike):
        name, groups = os.fspath(pred), read_groups(os.fspath(pred), FIELDS, threads)
    else:
        raise InputError(f"pred is {brief(pred)}, but must be a submission: its file or its dict.")
    if is_whole and not groups.names:
        raise InputError(f"{name}: its results hold no sample. Give a list of boxes for each.")
    tokens, boxes = hashes(groups.names), Boxes(groups.offsets, groups.columns)
    check = partial(_check, name, groups, tokens, hashes(CLASSES), hashes(ATTRIBUTES))
    map_tasks(check, range(0, len(tokens), _CHECKED_TOGETHER), threads)
    if is_whole:
        tables = Tables(folder, threads)
        samples = tables.samples
    else:
        samples, everything = whole_version(folder, threads)
    found = indices_in(samples.tokens, tokens)
    kept, is_custom = _selection(
        options.split_name, folder, samples, found, groups.names, name, is_whole
    )
    chosen = found[kept]
    if is_whole:
        truth = tables.truth(chosen)
    else:
        truth = Truth(everything.boxes.take(chosen), everything.poses[chosen])
    own = truth.boxes.columns
    numbers = np.c_[own["translation"], own["size"], own["rotation"], own["num_pts"]]
    rows = digests.of_rows(own["label"], own["attribute_name"], *numbers.T)
    each = digests.of_groups(rows, truth.boxes.frame_of_rows(), len(kept))
    columns = {
        "digest": digests.of_rows(each, tokens[kept], *truth.poses.T),
        # The devkit meets the samples in the file's order, but in the table's for a custom split.
        "rank": chosen if is_custom or not is_whole else kept,
        "pose": truth.poses,
    }
    names = [groups.names[at] for at in kept.tolist()]
    scenes = [samples.scene_names[at] for at in samples.scenes[chosen].tolist()]
    boxes = boxes if len(kept) == len(tokens) else boxes.take(kept)
    meta = (
        {str(k): v for k, v in groups.meta.items() if isinstance(v, int | str)}
        if isinstance(groups.meta, Mapping)
        else {}
    )
    return Frames("nuscenes", names, scenes, columns, truth.boxes, boxes, meta)


def _check(
    name: str, groups: Groups, tokens: Array, classes: Array, attributes: Array, start: int
) -> None:
    """Refuse the first bad box of a few samples."""
    boxes = Boxes(groups.offsets, groups.columns).between(start, start + _CHECKED_TOGETHER)
    own, sizes = boxes.columns, np.diff(boxes.offsets)
    for at in np.flatnonzero(sizes > MOST_BOXES)[:1]:
        raise InputError(
            f"{name}, sample {brief(groups.names[start + at])}: it has {sizes[at]:,} boxes, but "
            f"nuScenes allows {MOST_BOXES}. Keep those of the highest scores."
        )
    sample, turn, score = (
        start + boxes.frame_of_rows(),
        np.abs(own["rotation"]),
        own["detection_score"],
    )
    turn = turn[:, 0] + turn[:, 1] + turn[:, 2] + turn[:, 3]
    for key, is_sound, form in (
        ("sample_token", own["sample_token"] == tokens[sample], "that of the sample that lists it"),
        ("detection_name", np.isin(own["detection_name"], classes), f"one of {', '.join(CLASSES)}"),
        (
            "attribute_name",
            np.isin(own["attribute_name"], attributes),
            f"one of {', '.join(ATTRIBUTES)}or empty",
        ),
        ("translation", np.abs(own["translation"]) < _HUGE, "finite"),
        ("size", (own["size"] > 0) & (own["size"] < _HUGE), "finite and above 0"),
        ("rotation", (turn > 0) & (turn < _HUGE), "a quaternion: finite, and not all zeros"),
        ("velocity", ~(np.abs(own["velocity"]) >= _HUGE), "finite, or NaN where it is unknown"),
        ("detection_score", (score >= 0) & (score < _HUGE), "finite, and 0 or more"),
    ):
        if not is_sound.all():
            row = np.argwhere(~is_sound)[0, 0]
            at, index = sample[row], boxes.indices()[row]
            raise InputError(
                f"{name}, sample {brief(groups.names[at])}, box {index}: {key} is "
                f"{brief(groups.records(at)[index][key])}, but must be {form}."
            )


def _selection(
    split: str | None,
    folder: str,
    samples: Samples,
    found: Array,
    tokens: list[str],
    name: str,
    is_whole: bool,
) -> tuple[Array, bool]:
    """Which of the results' samples are scored, and whether a custom split chose them."""
    is_custom = split is not None and split not in _NAMED_SPLITS | _SPLIT_SIZES
    if not is_custom and (found < 0).any():
        raise InputError(
            f"{name} has {counted(int((found < 0).sum()), 'sample token')} that {folder} does not "
            f"know: {some(tokens[at] for at in np.flatnonzero(found < 0))}. Give the version that "
            "the model was run on."
        )
    names, scenes = samples.scene_names, np.append(samples.scenes, -1)[found]
    given = np.bincount(scenes[scenes >= 0], minlength=len(names))
    wanted = given > 0
    if is_custom or split in _NAMED_SPLITS:
        listed = (
            _custom_split(folder, str(split), names) if is_custom else _NAMED_SPLITS[str(split)]
        )
        wanted = np.isin(names, listed)
    if not is_custom and (others := [names[at] for at in np.flatnonzero((given > 0) & ~wanted)]):
        raise InputError(
            f"{name} has scenes outside the split {split}: {some(others)}. Check --split."
        )
    if is_whole:
        if wanted.sum() != _SPLIT_SIZES.get(str(split), wanted.sum()):
            raise InputError(
                f"{name} has {counted(int(wanted.sum()), 'scene')}, but the split {split} has "
                f"{_SPLIT_SIZES[str(split)]}. To score only these, leave out --split (split=)."
            )
        sizes = np.bincount(samples.scenes, minlength=len(names))
        for at in np.flatnonzero(wanted & (given < sizes))[:1]:
            raise InputError(
                f"{name} has {given[at]} of the {counted(int(sizes[at]), 'sample')} of "
                f"{names[at]}. Run the model on all of them; one with no boxes needs an empty list."
            )
    return np.flatnonzero(np.append(wanted, False)[scenes]), is_custom


def _custom_split(folder: str, split: str, scenes: list[str]) -> list[str]:
    path = os.path.join(folder, "splits.json")
    splits = load_json(path) if is_file(path) else {}
    if not isinstance(splits, dict) or not splits.get(split) or not isinstance(splits[split], list):
        known = [*_SPLIT_SIZES, *_NAMED_SPLITS, *(splits if isinstance(splits, dict) else ())]
        raise InputError(
            f"split is {brief(split)}, but must be one of {', '.join(known)}; or list the names of "
            f"its scenes under that key in {path}."
        )
    if unknown := [scene for scene in splits[split] if scene not in scenes]:
        raise InputError(
            f"{path}: {split} lists scenes that are not here: {some(unknown)}. Remove them."
        )
    return list(splits[split])
