"""Predictions that come as several files, such as one from each rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cveval.annotations.align import join
from cveval.annotations.columns import COLUMNS, Annotations, id_order
from cveval.annotations.slicing import RAGGED, ByImage, join_sides, take_rows
from cveval.base.aliases import Array
from cveval.errors import InputError, some


def join_parts(gt: Annotations, parts: Sequence[Annotations], subset: bool) -> Annotations:
    """The results of all files in turn, on the catalogs of `gt`.

    Results that a later file repeats exactly, for a whole image, count once.
    """
    sides = [join(gt, part, subset=subset) for part in parts]
    indexes = [ByImage(side) for side in sides]
    holders = np.sum([index.counts > 0 for index in indexes], axis=0)
    repeats = [np.zeros(len(side), bool) for side in sides]
    spread = []
    for image in np.flatnonzero(holders > 1).tolist():
        seen = set()
        for index, repeated in zip(indexes, repeats, strict=True):
            if len(rows := index.rows(np.array([image]))):
                content = _content(take_rows(index.side, rows))
                repeated[rows] = content in seen
                seen.add(content)
        if len(seen) > 1:
            spread.append(gt.images.ids[image])
    for side in sides:
        _check_alike(next((first for first in sides if len(first)), side), side)
    joined = join_sides(sides)
    # By image and not by class, or the repeats would still count towards LVIS's cap.
    joined = replace(joined, image=np.where(np.concatenate(repeats), np.int32(-1), joined.image))
    source = f"{parts[0].source} and {len(parts) - 1} more"
    warnings = list(joined.warnings)
    if 2 * len(spread) > (predicted := np.count_nonzero(holders)) and len(spread) > 2:
        warnings.append(
            f"The files look like rival models, not parts of one: {len(spread)} of {predicted} "
            "images have different results in several files, and all are scored together. To rank "
            "them, use `cveval compare GT A B ...`."
        )
    elif spread:
        warnings.append(
            f"Images have different results in several files ({some(sorted(spread, key=id_order))})"
            ", and all are scored together. If a sampler repeated those images, keep one copy."
        )
    return replace(joined, source=source, warnings=warnings)


def _content(side: Annotations) -> tuple[bytes, ...]:
    columns: list[Array | None] = [getattr(side, name) for name in COLUMNS if name != "corners"]
    for name, ragged in RAGGED.items():
        columns += [] if (column := getattr(side, name)) is None else ragged.arrays(column)
    return tuple(column.tobytes() for column in columns if column is not None)


def _check_alike(first: Annotations, side: Annotations) -> None:
    def shapes(one: Annotations) -> tuple[bool, int]:
        return one.masks is None, 0 if one.keypoints is None else one.keypoints.shape[1]

    if len(side) and shapes(side) != shapes(first):
        raise InputError(
            f"{side.source}: its results differ from those of {first.source} in their masks or "
            "keypoints. Give files that one model wrote in one form."
        )
