"""Matches the tracks of one class in one sequence, and leaves the counts of every metric."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cveval.arrays.assignment import Matches, heaviest_matching, match_each, new_memory
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.kernels.sparse_sums import SUM_SPACE
from cveval.kernels.track_matching import (
    MATCHES,
    RUNS,
    add_pair_totals,
    count_by_threshold,
    follow_tracks,
    sum_association,
)
from cveval.kernels.track_overlaps import EPSILON
from cveval.tracking.overlaps import HIT_IOU, FrameRun, TrackOverlaps, overlaps_of
from cveval.tracking.parts import Part
from cveval.tracking.scores import NO_BOXES, THRESHOLDS, Counts, Tally

# What it is worth to CLEAR to keep a pair of the previous frame.
_CONTINUITY = 1000.0


class Switch(NamedTuple):
    """A ground-truth track that is matched with another id than at its last match."""

    frame: int
    gt_id: int
    previous_pred_id: int
    pred_id: int


class MatchedPart(NamedTuple):
    """All that is kept of one class in one sequence. It has no boxes."""

    sequence: str
    label: str
    tally: Tally
    switches: list[Switch]


def match_part(part: Part, threads: int) -> MatchedPart:
    """The result is the same on any number of threads."""
    if not len(part.gt) and not len(part.pred):
        return MatchedPart(part.sequence, part.label, NO_BOXES, [])
    overlaps = overlaps_of(part, threads)
    gt_track, pred_track = overlaps.gt_track, overlaps.pred_track
    shares, near_frames = np.zeros(len(gt_track)), np.zeros(len(gt_track), np.int32)
    column_sums, sums = np.empty(len(overlaps.pred_lengths)), np.empty(SUM_SPACE)
    for run in overlaps.runs:
        add_pair_totals(run.frames, run.pair, column_sums, sums, shares, near_frames)
    near = np.flatnonzero(near_frames)
    shape = len(overlaps.gt_lengths), len(overlaps.pred_lengths)
    identities = near[heaviest_matching(gt_track[near], pred_track[near], near_frames[near], shape)]
    tracks, iou_sum, switches = _clear(part, overlaps)
    is_scored = overlaps.gt_lengths > 0
    tracked = tracks[is_scored, MATCHES] / overlaps.gt_lengths[is_scored]
    counts = Counts(
        gt_count=int(overlaps.gt_lengths.sum()),
        pred_count=int(overlaps.pred_lengths.sum()),
        gt_tracks=len(tracked),
        pred_tracks=int(np.count_nonzero(overlaps.pred_lengths)),
        hits=int(tracks[:, MATCHES].sum()),
        switches=len(switches),
        fragments=int(tracks[:, RUNS].sum() - np.count_nonzero(tracked)),
        mostly_tracked=int((tracked > 0.8).sum()),
        mostly_lost=int((tracked < 0.2).sum()),
        identity_hits=int(near_frames[identities].sum()),
    )
    tally = Tally.of_sums(counts, iou_sum, *_hota(overlaps, shares, threads))
    return MatchedPart(part.sequence, part.label, tally, switches)


def clear_matches(overlaps: TrackOverlaps) -> Iterator[tuple[FrameRun, int, Matches]]:
    """Give each run, the step of `follow_tracks` at which it starts, and CLEAR's matches in it."""
    memory = new_memory(_CONTINUITY, len(overlaps.gt_track))
    for run in overlaps.runs:
        step = int(memory.steps[-1])
        yield run, step, match_each(run.frames, HIT_IOU, memory._replace(key=run.pair))


def _clear(part: Part, overlaps: TrackOverlaps) -> tuple[Array, float, list[Switch]]:
    """What `follow_tracks` knows of each track at the end, the IoU of all matches, the switches."""
    gt_ids, pred_ids = part.gt.ids.values, part.pred.ids.values
    gt_track, pred_track = overlaps.gt_track, overlaps.pred_track
    tracks, iou_sum = np.zeros((len(gt_ids), 4), np.int64), np.zeros(1)
    switches: list[Switch] = []
    for (numbers, frames, pair, _, _), step, (edges, ends) in clear_matches(overlaps):
        found = np.empty((len(edges), 3), np.int32)
        count = follow_tracks(frames, pair, edges, ends, step, gt_track, tracks, iou_sum, found)
        frame, old, new = found[:count].T
        ids = gt_ids[gt_track[new]], pred_ids[pred_track[old]], pred_ids[pred_track[new]]
        switches += map(Switch, numbers[frame].tolist(), *(column.tolist() for column in ids))
    return tracks, float(iou_sum[0]), switches


def _hota(overlaps: TrackOverlaps, shares: Array, threads: int) -> tuple[Array, Array, Array]:
    """At each threshold: the true positives, and the sums of their association and their IoU.

    Each frame is matched once, by IoU times how well the two tracks align over the sequence.
    """
    gt_track, pred_track = overlaps.gt_track, overlaps.pred_track
    lengths = np.array([overlaps.gt_lengths[gt_track], overlaps.pred_lengths[pred_track]], np.int64)
    alignment = shares / (lengths.sum(axis=0) - shares)

    def match(run: FrameRun) -> Matches:
        weight = alignment.take(run.pair) * run.frames.weight
        edges, ends = match_each(run.frames._replace(weight=weight))
        return Matches(edges.copy(), ends)

    hits = np.zeros((len(shares), len(THRESHOLDS)), np.int32)
    floors, iou_sums = THRESHOLDS - EPSILON, np.zeros((2, len(THRESHOLDS)))
    for run, matches in zip(overlaps.runs, map_tasks(match, overlaps.runs, threads), strict=True):
        count_by_threshold(run.frames.weight, run.pair, *matches, floors, hits, iou_sums)

    # TrackEval sums over the matrix of all tracks, so the last bit depends on a pair's index in it.
    rows, height = _ranks(overlaps.gt_lengths)
    columns, width = _ranks(overlaps.pred_lengths)
    indices, matched = rows[gt_track] * width + columns[pred_track], np.flatnonzero(hits[:, 0])
    matched = matched[np.argsort(indices[matched])]
    hits, lengths, indices = hits[matched], lengths.take(matched, axis=1), indices[matched]
    terms, association = np.empty((3, len(matched))), np.empty((3, len(THRESHOLDS)))
    sum_association(hits, lengths, indices, height * width, terms, np.empty(SUM_SPACE), association)
    return hits.sum(axis=0, dtype=np.int64), association, iou_sums[0]


def _ranks(lengths: Array) -> tuple[Array, int]:
    """Each track's rank by id among those that are scored, and how many those are."""
    return np.cumsum(lengths > 0, dtype=np.int64) - 1, int(np.count_nonzero(lengths))
