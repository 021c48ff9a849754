"""What is odd about YOLO lines that can be read."""

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.formats.common.context import ReadContext
from cveval.formats.common.text_rows import TextRows

_LEAST_POSES = 5


def repeated_rows(rows: TextRows, boxes: Array) -> Array:
    """The rows that equal an earlier one of their file in float32, as Ultralytics compares them."""
    file = rows.file
    keys = (boxes.astype(np.float32) * np.sqrt([2, 3, 5, 7])).sum(axis=1) + 11 * file
    _, codes, uses = np.unique(keys, return_inverse=True, return_counts=True)
    starts, seen, repeats = rows.starts, set(), []
    for row in np.flatnonzero(uses[codes] > 1).tolist():
        numbers = rows.numbers[starts[row] :][: rows.counts[row]].astype(np.float32)
        if (content := (file[row], rows.word[row], numbers.tobytes())) in seen:
            repeats.append(row)
        seen.add(content)
    return np.array(repeats, np.intp)


def check_scores(scores: Array, files: Array, source: str) -> list[str]:
    """Notice track ids in the place of scores. Unlike percentages, ids never repeat in a file."""
    if not len(scores) or scores.max() <= 1 or scores.min() < 1 or (scores % 1).any():
        return []
    if len(np.unique(files + 1j * scores)) < len(scores):
        return []
    return [
        f"{source}: every line ends in a whole number, up to {scores.max():g}, which is taken as "
        "its score. If those are track ids, the ranking means nothing: in Ultralytics, set "
        "save_conf=True."
    ]


def check_labels(
    rows: TextRows, counts: Array, may_be_poses: bool, context: ReadContext
) -> list[str]:
    """Notice polygons, scored by their upright boxes, that are probably something else."""
    if not (counts == 8).all() and not may_be_poses:
        return []
    points = rows.numbers[rows.starts[:, None] + np.arange(counts[0])].reshape(len(rows), -1, 2)
    if may_be_poses:
        centres, sizes, rest = points[:, :1], points[:, 1:2], points[:, 2:]
        in_image = (np.abs(centres - 0.5) + sizes / 2 < 0.51).all()
        in_box = (np.abs(rest - centres) <= 0.6 * sizes).all(axis=2) | (rest <= 0).all(axis=2)
        if not in_image or in_box.mean() < 0.9:
            return []
        doubt = (
            f"{context.source}: its lines could be polygons, or each a box and {rest.shape[1]} "
            f"keypoints. For keypoints, put kpt_shape: [{rest.shape[1]}, 2] in data.yaml."
        )
        if context.format is None:
            raise InputError(f"{doubt} For polygons, set {context.format_option} to yolo.")
        # A data.yaml without kpt_shape states that there are no poses.
        return (
            [f"{doubt} As in Ultralytics, they are read as polygons."]
            if len(rows) >= _LEAST_POSES
            else []
        )
    sides = np.diff(points, axis=1)
    parallel = np.abs(sides[:, 0] + sides[:, 2]).max(axis=1) < 0.01
    turned = (np.abs(sides).min(axis=2) > 0.002).any(axis=1)
    if 2 * parallel.sum() <= len(rows) or not (count := (parallel & turned).sum()):
        return []
    return [
        f"{context.source}: {count} of its {len(rows)} lines are rotated boxes, and each is scored "
        "as the upright box around it. To score them as drawn, set iou_type (--iou-type) to obb."
    ]
