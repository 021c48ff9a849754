"""Tracks of masks in a video, compared by their IoU over all frames together."""

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.masks import with_room
from cveval.annotations.tracks import LENGTH, check_alike, complete_tracks, tracks_of
from cveval.base.aliases import Array
from cveval.geometry.base import Geometry, Similarity, SimilarityOptions, most_truths
from cveval.kernels.cells import Cells
from cveval.kernels.mask_tracks import Tracks, digest_tracks, track_ious


def track_similarity(
    gt: Annotations, pred: Annotations, options: SimilarityOptions, floor: float
) -> Similarity:
    """Give the similarity of measured tracks. A crowd has the same IoU as any other object."""
    return _similarity(tracks_of(gt), tracks_of(pred), floor, gt.source)


def _similarity(gt: Tracks, pred: Tracks, floor: float, source: str) -> Similarity:
    (gt_offsets, gt_frames), (offsets, frames) = gt, pred

    def fill(cells: Cells, out: Array) -> None:
        loaded = np.empty((most_truths(cells), 2), np.int64)
        with_room(
            lambda space: track_ious(
                cells, frames, offsets, gt_frames, gt_offsets, float(floor), loaded, space, out
            ),
            lambda _: f"{source}: one frame of a video",
        )

    return fill


def frame_ious(gt: Annotations, gt_row: int, pred: Annotations, row: int) -> Array:
    """Give the IoU of two tracks of one video in each frame, or NaN where both are absent."""
    (gt_offsets, gt_frames), (offsets, frames) = tracks_of(gt), tracks_of(pred)
    length = int(offsets[row + 1] - offsets[row])
    # Each frame becomes a track of its own, and each pair of them a cell.
    own, gt_own = offsets[row] + np.arange(length + 1), gt_offsets[gt_row] + np.arange(length + 1)
    at, ones, ious = np.arange(length, dtype=np.int32), np.ones(length, np.int64), np.empty(length)
    cells = Cells(np.column_stack([at, ones, at, ones, at]), at, at)
    _similarity(Tracks(gt_own, gt_frames), Tracks(own, frames), 0.0, gt.source)(cells, ious)
    return np.where(frames.reach[own[:-1], 0] + gt_frames.reach[gt_own[:-1], 0], ious, np.nan)


def _checked_similarity(
    gt: Annotations, pred: Annotations, options: SimilarityOptions, floor: float
) -> Similarity:
    check_alike(gt, pred)
    return track_similarity(gt, pred, options, floor)


def _digest(side: Annotations, rows: Array) -> list[Array]:
    (offsets, frames), digests = tracks_of(side), np.empty(len(rows), np.int64)
    with_room(
        lambda space: digest_tracks(frames, offsets, rows.astype(np.int64), space, digests),
        lambda _: f"{side.source}: a mask",
    )
    return [digests]


TRACKS = Geometry(
    "tracks",
    _checked_similarity,
    lambda side, options, threads: complete_tracks(side, threads),
    _digest,
    cost=10_000,
    gt_keys=("occlusion",),
    image_keys=(LENGTH,),
    unit="video",
    also_called="segm",
    needs_variant=True,
    drawn_as="tracks",
)
