"""Matches the tracks of some sequences, and leaves the counts of every metric for each class."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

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
from cveval.tracking.overlaps import HIT_IOU, FrameRun, TrackOverlaps, Tracks, overlaps_of
from cveval.tracking.parts import Part
from cveval.tracking.scores import THRESHOLDS, Counts, Tallies

# What it is worth to CLEAR to keep a pair of the previous frame.
_CONTINUITY = 1000.0

# A ground-truth track is matched with another id than at its last match: the sequence, the class,
# the frame, the track's id, and the previous and the new predicted id.
Switch: TypeAlias = tuple[str, str, int, int, int, int]


class MatchedPart(NamedTuple):
    """All that is kept of one sequence. It has no boxes."""

    labels: dict[int, str]
    # A row for each of those classes.
    tallies: Tallies
    switches: list[Switch]


def match_parts(parts: Sequence[Part], threads: int) -> list[MatchedPart]:
    """The result is the same on any number of threads, and whichever parts go together."""
    overlaps = overlaps_of(parts, threads)
    _, gt_track, pred_track, gt, pred, groups = overlaps
    shares, near_frames = np.zeros(len(gt_track)), np.zeros(len(gt_track), np.int32)
    column_sums, sums = np.empty(len(pred.ids)), np.empty(SUM_SPACE)
    for run in overlaps.runs:
        add_pair_totals(run.frames, run.pair, column_sums, sums, shares, near_frames)
    # No edge joins two groups, so the heaviest matching of all is also the heaviest of each.
    near, shape = np.flatnonzero(near_frames), (len(gt.ids), len(pred.ids))
    identities = near[heaviest_matching(gt_track[near], pred_track[near], near_frames[near], shape)]
    tracks, iou_sum, (switch_group, *switch_columns) = _clear(overlaps)
    is_scored, tracked = gt.lengths > 0, tracks[:, MATCHES] / np.maximum(gt.lengths, 1)

    def total(group: Array, values: Array | None = None) -> Array:
        return np.bincount(group, values, groups).astype(np.int64)

    counts = Counts(
        gt_count=total(gt.group, gt.lengths),
        pred_count=total(pred.group, pred.lengths),
        gt_tracks=total(gt.group, is_scored),
        pred_tracks=total(pred.group, pred.lengths > 0),
        hits=total(gt.group, tracks[:, MATCHES]),
        switches=total(switch_group),
        fragments=total(gt.group, np.maximum(tracks[:, RUNS] - 1, 0)),
        mostly_tracked=total(gt.group, tracked > 0.8),
        mostly_lost=total(gt.group, is_scored & (tracked < 0.2)),
        identity_hits=total(gt.group[gt_track[identities]], near_frames[identities]),
    )
    tallies = Tallies.of_sums(np.column_stack(counts), iou_sum, *_hota(overlaps, shares, threads))
    names = [(part.sequence, label) for part in parts for label in part.labels.values()]
    columns = *np.array(names, object)[switch_group].T, *switch_columns
    switches: list[Any] = list(zip(*(column.tolist() for column in columns), strict=True))
    firsts = np.cumsum([0, *(len(part.labels) for part in parts)])
    bounds = pairwise(firsts.tolist()), pairwise(switch_group.searchsorted(firsts).tolist())
    return [
        MatchedPart(part.labels, tallies.take(slice(*rows)), switches[slice(*own)])
        for part, rows, own in zip(parts, *bounds, strict=True)
    ]


def clear_matches(overlaps: TrackOverlaps) -> Iterator[tuple[FrameRun, int, Matches]]:
    """Give each run, the step of `follow_tracks` at which it starts, and CLEAR's matches in it."""
    memory = new_memory(_CONTINUITY, len(overlaps.gt_track))
    for run in overlaps.runs:
        step = int(memory.steps[-1])
        yield run, step, match_each(run.frames, HIT_IOU, memory._replace(key=run.pair))


def _clear(overlaps: TrackOverlaps) -> tuple[Array, Array, list[Array]]:
    """What `follow_tracks` knows of each track at the end, each group's sum of IoU, the switches.

    Those are columns: the group, the frame, and the three ids.
    """
    _, gt_track, pred_track, gt, pred, groups = overlaps
    tracks, iou_sum, switches = np.zeros((len(gt.ids), 4), np.int64), np.zeros(groups), []
    for (numbers, group, frames, pair, _, _), step, (edges, ends) in clear_matches(overlaps):
        found = np.empty((len(edges), 3), np.int32)
        count = follow_tracks(
            frames, pair, edges, ends, group, step, gt_track, tracks, iou_sum, found
        )
        frame, old, new = found[:count].T
        ids = gt.ids[gt_track[new]], pred.ids[pred_track[old]], pred.ids[pred_track[new]]
        switches.append((group[frame], numbers[frame], *ids))
    return tracks, iou_sum, list(map(np.concatenate, zip(*switches, strict=True)))


def _hota(overlaps: TrackOverlaps, shares: Array, threads: int) -> tuple[Array, Array, Array]:
    """By group and threshold: the true positives, and the sums of their association and their IoU.

    Each frame is matched once, by IoU times how well the two tracks align over the sequence.
    """
    _, gt_track, pred_track, gt, pred, groups = overlaps
    lengths = np.array([gt.lengths[gt_track], pred.lengths[pred_track]], np.int64)
    alignment = shares / (lengths.sum(axis=0) - shares)

    def match(run: FrameRun) -> Matches:
        weight = alignment.take(run.pair) * run.frames.weight
        edges, ends = match_each(run.frames._replace(weight=weight))
        return Matches(edges.copy(), ends)

    levels, floors = len(THRESHOLDS), THRESHOLDS - EPSILON
    hits, iou_sums = np.zeros((len(shares), levels), np.int32), np.zeros((groups, levels))
    for run, matches in zip(overlaps.runs, map_tasks(match, overlaps.runs, threads), strict=True):
        iou, in_frame = run.frames.weight, np.zeros(levels)
        count_by_threshold(iou, run.pair, *matches, run.group, floors, in_frame, hits, iou_sums)

    # TrackEval sums over the matrix of all tracks, so the last bit depends on a pair's index in it.
    (rows, heights), (columns, widths) = _ranks(gt, groups), _ranks(pred, groups)
    matched = np.flatnonzero(hits[:, 0])
    matched = matched[np.argsort(gt_track[matched] << 32 | pred_track[matched])]
    group = gt.group[gt_track[matched]]
    indices = rows[gt_track[matched]] * widths[group] + columns[pred_track[matched]]
    offsets = group.searchsorted(np.arange(groups + 1)).astype(np.int64)
    pairs = hits[matched], lengths.take(matched, axis=1), indices, offsets
    terms, sums = np.empty((3, len(matched))), np.zeros((groups, 4, levels))
    sum_association(*pairs, heights * widths, terms, np.empty(SUM_SPACE), sums.reshape(-1, levels))
    return sums[:, 0].astype(np.int64), sums[:, 1:], iou_sums


def _ranks(tracks: Tracks, groups: int) -> tuple[Array, Array]:
    """Each track's rank by id among those of its group that are scored, and how many those are."""
    is_scored = tracks.lengths > 0
    sizes = np.bincount(tracks.group[is_scored], minlength=groups).astype(np.int64)
    return np.cumsum(is_scored, dtype=np.int64) - 1 - (sizes.cumsum() - sizes)[tracks.group], sizes
