"""Looks for the reason why few boxes of a sequence match: another layout, scale or class."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cveval.arrays.grouping import grouped
from cveval.base.aliases import Array
from cveval.geometry.misreadings import LAYOUTS, BoxLayout, estimate_scale, estimate_stretch
from cveval.tracking.parts import Video
from cveval.tracking.scores import Counts

# The boxes that it takes to tell a reading from chance, and to expect some matches.
_FEW, _PLENTY = 10, 50
_SAMPLED_BOXES, _SAMPLED_PAIRS = 200, 20_000
_AS_READ = BoxLayout("xywh")


class _Pairs(NamedTuple):
    """Some predictions, each beside every ground-truth box of its frame."""

    gt_rows: Array
    pred_rows: Array
    # Where the pairs of each prediction start.
    starts: Array

    def share(self, flags: Array) -> float:
        """The share of the predictions that are in a flagged pair."""
        return float(np.logical_or.reduceat(flags, self.starts).mean())


def check_fit(video: Video, counts: Array) -> str | None:
    """A warning, given the counts of each class. Sound input is not even sampled."""
    total = Counts(*counts.sum(axis=0))
    hits, pred_count, possible = total.hits, total.pred_count, min(total.gt_count, total.pred_count)
    if possible < _FEW or hits >= possible / 2 or (pairs := _sample(video)) is None:
        return None
    gt, pred = video.gt.boxes[pairs.gt_rows], video.pred.boxes[pairs.pred_rows]
    overlapping = _overlapping(_AS_READ.to_corners(gt), _AS_READ.to_corners(pred))
    given = pairs.share(overlapping)
    # A reading must fit far better than the plain one, and clearly better than a simpler one.
    best, least = None, max(0.4, 2 * given + 0.1)
    # The readings are mistakes in MOTChallenge's columns.
    for finding, remedy, *corners in () if video.pred.protocol else _readings(video, gt, pred):
        if (share := pairs.share(_overlapping(*corners))) > least:
            least = share + 0.1
            best = (
                f"{finding}. Read so, {share:.0%} of the sampled predictions fit an object, and "
                f"{given:.0%} as they are scored. {remedy}"
            )
    if best:
        return best
    if len(counts) > 1 and given > 0.5 and video.pred.classes:
        gt_class = np.array(video.gt.classes, object)[video.gt.label[pairs.gt_rows]]
        pred_class = np.array(video.pred.classes, object)[video.pred.label[pairs.pred_rows]]
        if pairs.share(overlapping & (gt_class == pred_class)) < given / 2:
            return (
                f"{video.pred.origin.name}: most of its boxes fit an object, but one of another "
                "class. Check that both sides number the classes alike."
            )
    if possible >= _PLENTY and hits < possible / 20 and given < 0.1:
        return (
            f"{video.pred.origin.name}: only {hits} of its {pred_count} boxes match. Check that "
            "both sides are of the same video, with the same frame numbers and image size."
        )
    return None


def _sample(video: Video) -> _Pairs | None:
    gt, pred = video.gt.frames, video.pred.frames
    frame = np.minimum(gt.values.searchsorted(pred.values), len(gt.values) - 1)
    rows = np.flatnonzero((gt.values[frame] == pred.values)[pred.codes])
    if len(rows) < _FEW:
        return None
    by_frame, offsets = grouped(gt.codes, len(gt.values), gt.codes)
    count = np.clip(_SAMPLED_PAIRS // np.diff(offsets).max(), _FEW, _SAMPLED_BOXES)
    # At random, since a fixed step may meet the same track in every frame.
    rows = np.random.default_rng(0).choice(rows, min(count, len(rows)), replace=False)
    groups = [by_frame[offsets[at] : offsets[at + 1]] for at in frame[pred.codes[rows]]]
    sizes = np.array(list(map(len, groups)))
    return _Pairs(np.concatenate(groups), rows.repeat(sizes), np.cumsum(sizes) - sizes)


def _readings(video: Video, gt: Array, pred: Array) -> Iterator[tuple[str, str, Array, Array]]:
    """What may be wrong, its remedy, and both sides' corners if so. The simplest come first."""
    gt_name, name = video.gt.origin.name, video.pred.origin.name
    gt_corners, corners = _AS_READ.to_corners(gt), _AS_READ.to_corners(pred)
    layouts = {BoxLayout(key): text for key, text in LAYOUTS.items() if key != _AS_READ.name}
    convert = "Write left, top, width and height, or name the columns in a header."
    for layout, text in layouts.items():
        yield f"{name}: its boxes seem to hold {text}", convert, gt_corners, layout.to_corners(pred)
    for layout, text in layouts.items():
        yield f"{gt_name}: its boxes seem to hold {text}", convert, layout.to_corners(gt), corners
    for layout, text in ({_AS_READ: ""} | layouts).items():
        corners = layout.to_corners(pred)
        scale = estimate_scale(None, corners, gt_corners, np.empty((0, 2)))
        for factors in (scale and [scale.size], estimate_stretch(corners, gt_corners)):
            # A lone track that has drifted fits at some scale near 1.
            if factors is None or (len(video.gt.ids.values) == 1 and np.allclose(factors, 1, 0.25)):
                continue
            amount = " in x and ".join(f"{factor:.3g}" for factor in factors)
            yield (
                f"{name}: its boxes seem to {f'hold {text}, and to ' if text else ''}be at a scale "
                f"of {amount}{' in y' if len(factors) > 1 else ''} to the ground truth's",
                "Write left, top, width and height in the pixels of the labelled video.",
                gt_corners,
                corners / np.resize(factors, 4),
            )


def _overlapping(first: Array, second: Array) -> Array:
    """Which pairs of xyxy boxes have an IoU above one half."""
    inner = np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])
    areas = sum((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) for boxes in (first, second))
    return (inner > 0).all(axis=1) & (3 * inner.prod(axis=1) > areas)
