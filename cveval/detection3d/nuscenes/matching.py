"""Filters the boxes of nuScenes, matches them, and measures the errors of each match."""

import numpy as np

from cveval.arrays.grouping import rows_of, sort_within
from cveval.base.aliases import Array
from cveval.detection3d.frames import FN, FP, TP, Boxes, Frames
from cveval.detection3d.nuscenes.records import hashes, indices_in
from cveval.detection3d.nuscenes.rules import AT_2_M, CLASSES, DISTANCES, ERRORS, RACK, RANGES
from cveval.detection3d.protocols import Options
from cveval.kernels.centres import Centres, Matches, match_centres

# By label. A rack, and the label -1 of a dropped category, are never in range.
_RANGES = np.array([*RANGES.values(), 0])
_CYCLES = [CLASSES.index("bicycle"), CLASSES.index("motorcycle")]


def match(options: Options, frames: Frames) -> Frames:
    """Match samples as they were read, and keep the boxes that pass the filters."""
    poses, given = frames.columns["pose"], frames.pred.columns
    label = indices_in(hashes(CLASSES), given["detection_name"]).astype(np.int8)
    racks = frames.gt.where(frames.gt.columns["label"] == RACK)
    gt = _filtered(frames.gt, poses, racks)
    pred = _filtered(
        Boxes(frames.pred.offsets, given | {"label": label}), poses, racks, "detection_score"
    )
    truths, results = gt.columns, pred.columns
    count = len(results["label"])
    out = Matches(
        np.zeros(gt.offsets[-1], np.uint8), np.zeros(count, np.uint8), np.empty(count, np.int32)
    )
    sides = (Centres(s.offsets, s.columns["label"], s.columns["translation"]) for s in (gt, pred))
    match_centres(next(sides), next(sides), np.array(DISTANCES), AT_2_M, out)
    hits = np.flatnonzero(out.match >= 0)
    found = gt.offsets[pred.frame_of_rows()[hits]] + out.match[hits]
    errors = np.full((gt.offsets[-1], len(ERRORS)), np.nan)
    errors[found] = _errors(
        {k: c[found] for k, c in truths.items()}, {k: c[hits] for k, c in results.items()}
    )
    outcomes = np.where(out.taken >> AT_2_M & 1, TP, FN), np.where(out.match >= 0, TP, FP)
    own = {"score": results["detection_score"], "match": out.match, "hits": out.hits}
    return frames._replace(
        gt=_kept(gt, poses, outcomes[0], {"errors": errors}),
        pred=_kept(pred, poses, outcomes[1], own),
    )


def _filtered(boxes: Boxes, poses: Array, racks: Boxes, score: str | None = None) -> Boxes:
    """With `score`, each sample's boxes are sorted by it. Of equals, the later comes first."""
    own, sample = boxes.columns, boxes.frame_of_rows()
    x, y = (own["translation"][:, axis] - poses[sample, axis] for axis in (0, 1))
    kept = (np.sqrt(x * x + y * y) < _RANGES[own["label"]]) & (own["num_pts"] != 0)
    cycles = np.flatnonzero(kept & np.isin(own["label"], _CYCLES))
    paired = cycles.repeat(np.diff(racks.offsets)[sample[cycles]])
    is_parked = _inside(own["translation"][paired], racks, rows_of(racks.offsets, sample[cycles]))
    kept[paired[is_parked]] = False
    rows = np.flatnonzero(kept)
    offsets = rows.searchsorted(boxes.offsets)
    if score:
        turned = (offsets[:-1] + offsets[1:] - 1)[sample[rows]] - np.arange(len(rows))
        rows = rows[turned].astype(np.int32)
        sort_within(rows, offsets, score=np.ascontiguousarray(own[score]))
    keys = (
        "label",
        "translation",
        "size",
        "rotation",
        "velocity",
        "attribute_name",
        *filter(None, [score]),
    )
    columns = {key: own[key].take(rows, 0) for key in keys}
    columns["yaw"] = _yaw(columns.pop("rotation"))
    columns["index"] = (rows - boxes.offsets[sample[rows]]).astype(np.int32)
    return Boxes(offsets, columns)


def _inside(points: Array, racks: Boxes, rows: Array) -> Array:
    """Whether each point is in the rack of its row, faces included."""
    turn = racks.columns["rotation"]
    w, x, y, z = (turn / np.linalg.norm(turn, axis=1, keepdims=True)).T
    axes = np.array(
        [
            [w * w + x * x - y * y - z * z, 2 * (x * y + w * z), 2 * (x * z - w * y)],
            [2 * (x * y - w * z), w * w - x * x + y * y - z * z, 2 * (y * z + w * x)],
            [2 * (x * z + w * y), 2 * (y * z - w * x), w * w - x * x - y * y + z * z],
        ]
    ).transpose(2, 0, 1)
    # From one corner along its three edges, which rounds on a face as the devkit does.
    halves = axes * racks.columns["size"][:, [1, 0, 2], None] / 2
    corner = halves.sum(1) + racks.columns["translation"]
    edges = (1 - 2 * np.eye(3)) @ halves + racks.columns["translation"][:, None] - corner[:, None]
    along = (edges[rows] * (points - corner[rows])[:, None]).sum(2)
    return np.asarray(((along >= 0) & (along <= (edges * edges).sum(2)[rows])).all(1))


def _yaw(quaternions: Array) -> Array:
    """The direction on the ground of the turned x axis, whatever the quaternion's length."""
    w, x, y, z = quaternions.T
    return np.asarray(np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z))


def _errors(gt: dict[str, Array], pred: dict[str, Array]) -> Array:
    shared = np.minimum(gt["size"], pred["size"]).prod(1)
    period = np.where(gt["label"] == CLASSES.index("barrier"), np.pi, 2 * np.pi)
    columns = [
        np.linalg.norm((gt["translation"] - pred["translation"])[:, :2], axis=1),
        1 - shared / (gt["size"].prod(1) + pred["size"].prod(1) - shared),
        np.abs((gt["yaw"] - pred["yaw"] + period / 2) % period - period / 2),
        np.linalg.norm(gt["velocity"] - pred["velocity"], axis=1),
        np.where(gt["attribute_name"] == 0, np.nan, gt["attribute_name"] != pred["attribute_name"]),
    ]
    return np.stack(columns, 1)


def _kept(boxes: Boxes, poses: Array, outcomes: Array, own: dict[str, Array]) -> Boxes:
    columns, sample, heading = boxes.columns, boxes.frame_of_rows(), _yaw(poses[:, 3:])
    x, y, z = (columns["translation"][:, axis] - poses[sample, axis] for axis in range(3))
    cos, sin, (width, length, height) = (
        np.cos(heading)[sample],
        np.sin(heading)[sample],
        columns["size"].T,
    )
    yaw = columns["yaw"] - heading[sample]
    yaw -= 2 * np.pi * np.rint(yaw / (2 * np.pi))
    # No metric reads these, and there may be millions.
    box = np.stack(
        [x * cos + y * sin, y * cos - x * sin, z, length, width, height, yaw], 1, dtype=np.float32
    )
    shared = {"label": columns["label"], "index": columns["index"], "box": box}
    return Boxes(boxes.offsets, shared | {"outcome": outcomes.astype(np.int8)} | own)
