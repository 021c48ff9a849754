"""Matches the tracks of one class in one sequence, and leaves the counts of every metric."""

from typing import NamedTuple

import numpy as np

from cveval.assignment import heaviest_matching
from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.errors import InputError
from cveval.grouping import batches, grouped, numbered
from cveval.io.mot.rows import TrackRows
from cveval.kernels.sparse_sums import SUM_SPACE
from cveval.kernels.track_matching import (
    MATCHES,
    RUNS,
    ClearState,
    PairTotals,
    add_pair_totals,
    match_aligned,
    match_continued,
    sum_association,
)
from cveval.kernels.track_overlaps import (
    EDGE,
    EPSILON,
    GT,
    PRED,
    FrameSpace,
    Overlaps,
    SearchSpace,
    Side,
    find_overlaps,
    name_pairs,
    repeated_id,
)
from cveval.tracking.protocols import Part
from cveval.tracking.scores import THRESHOLDS, Counts, Tally

# The boxes of a run of frames. Its working arrays then stay in the processor's cache.
_RUN_BOXES = 1 << 15
_EDGES_PER_BOX = 4


class Switch(NamedTuple):
    """A ground-truth track that is matched with another id than at its last match."""

    frame: int
    gt_id: int
    previous_pred_id: int
    pred_id: int


class _Run(NamedTuple):
    """Some consecutive frames."""

    first_frame: int
    overlaps: Overlaps
    # The number of each edge's pair of tracks.
    pair: Array


def match_part(part: Part, threads: int) -> tuple[Tally, list[Switch]]:
    """The result is the same on any number of threads."""
    frames = sorted({*part.gt.frames.values, *part.pred.frames.values})
    places = {frame: place for place, frame in enumerate(frames)}
    gt, pred = map_tasks(lambda side: _by_frame(side, places), [part.gt, part.pred], threads)
    gt_ids, pred_ids = part.gt.ids.values, part.pred.ids.values
    runs, pairs = _runs(gt, part.role, pred, len(pred_ids), threads)
    sizes = np.concatenate([np.diff(run.overlaps.starts, axis=0) for run in runs])
    side, edges = int(sizes[:, :EDGE].max(initial=0)), int(sizes[:, EDGE].max(initial=0))
    space = FrameSpace.of(side, edges)

    totals = PairTotals(
        np.zeros(len(gt_ids), np.int64),
        np.zeros(len(pred_ids), np.int64),
        np.zeros(pairs.shape[1]),
        np.zeros(pairs.shape[1], np.int32),
    )
    column_sums, sums = np.empty(side), np.empty(SUM_SPACE)
    state = ClearState(np.zeros((len(gt_ids), 4), np.int64), np.zeros(1, np.int64), np.zeros(1))
    switches = []
    for run in runs:
        add_pair_totals(run.overlaps, run.pair, column_sums, sums, totals)
        found = np.empty((len(run.overlaps.gt_track), 4), np.int32)
        found = found[: match_continued(run.overlaps, space, state, found)]
        switches += [
            Switch(frames[run.first_frame + frame], gt_ids[track], pred_ids[old], pred_ids[new])
            for frame, track, old, new in found.tolist()
        ]

    lengths = np.array([totals.gt_frames[pairs[GT]], totals.pred_frames[pairs[PRED]]])
    alignment = totals.shares / (lengths[GT] + lengths[PRED] - totals.shares)
    hits = np.zeros((len(alignment), len(THRESHOLDS)), np.int32)
    floors, iou_sums = THRESHOLDS - EPSILON, np.zeros((2, len(THRESHOLDS)))
    for run in runs:
        match_aligned(run.overlaps, run.pair, alignment, floors, space, hits, iou_sums)
    matched = np.flatnonzero(hits[:, 0])
    ranks = _ranks(gt_ids, totals.gt_frames), _ranks(pred_ids, totals.pred_frames)
    association = _association(hits[matched], pairs[:, matched], lengths[:, matched], ranks)
    tally = Tally.of_sums(
        _counts(totals, pairs, state, len(switches)),
        float(state.iou_sum[0]),
        hits[matched].sum(axis=0, dtype=np.int64),
        association,
        iou_sums[0],
    )
    return tally, switches


def _by_frame(side: TrackRows, places: dict[int, int]) -> Side:
    frame = np.array([places[frame] for frame in side.frames.values], np.int32)
    frame = frame.take(side.frames.codes)
    found = Side(side.boxes, side.ids.codes, *grouped(frame, len(places), frame))
    if (row := repeated_id(found, np.full(len(side.ids.values), -1, np.int64))) >= 0:
        earlier = int(((frame == frame[row]) & (found.track == found.track[row])).argmax())
        track = side.ids.values[found.track[row]]
        remedy = "Give each track one box in a frame."
        if side.ids.values == [-1]:
            remedy = "These seem to be detections. Give the output of a tracker."
        raise InputError(
            f"{side.origin.place(row)}: the id {track} is in frame "
            f"{side.frames.values[side.frames.codes[row]]} twice, here and in "
            f"{side.origin.place(earlier).rpartition(', ')[2]}. {remedy}"
        )
    return found


def _runs(
    gt: Side, role: Array, pred: Side, pred_tracks: int, threads: int
) -> tuple[list[_Run], Array]:
    """The overlaps, and as (2, pairs) the tracks of each pair."""

    def link(span: tuple[int, int]) -> tuple[_Run, Array]:
        cut = [side._replace(offsets=side.offsets[span[0] : span[1] + 1]) for side in (gt, pred)]
        overlaps = _overlaps(cut[GT], role, cut[PRED])
        keys = np.empty(len(overlaps.iou), np.int64)
        name_pairs(overlaps, pred_tracks, keys)
        distinct, pair = numbered(keys)
        return _Run(span[0], overlaps, pair), np.array(distinct, np.int64)

    linked = map_tasks(link, batches(np.diff(gt.offsets + pred.offsets), _RUN_BOXES), threads)
    keys, numbers = numbered(np.concatenate([distinct for _, distinct in linked]))
    start = 0
    for run, distinct in linked:
        run.pair[:] = numbers[start:].take(run.pair)
        start += len(distinct)
    pairs = np.array(np.divmod(np.array(keys, np.int64), max(pred_tracks, 1)))
    return [run for run, _ in linked], pairs


def _overlaps(gt: Side, role: Array, pred: Side) -> Overlaps:
    counts = [np.diff(side.offsets) for side in (gt, pred)]
    side = int(np.max(counts, initial=0))
    starts = np.empty((len(gt.offsets), 3), np.int64)
    gt_track, pred_track = (np.empty(count.sum(), np.int32) for count in counts)
    search, room = SearchSpace.of(side), _EDGES_PER_BOX * (len(gt_track) + len(pred_track))
    while True:
        row, column, iou = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
        out = Overlaps(starts, gt_track, pred_track, row, column, iou)
        if find_overlaps(gt, role, pred, search, FrameSpace.of(side, room), out) == 0:
            break
        room *= 4
    end = starts[-1]
    # Copies, which let go of the spare room.
    edges = row[: end[EDGE]].copy(), column[: end[EDGE]].copy(), iou[: end[EDGE]].copy()
    return Overlaps(starts, gt_track[: end[GT]], pred_track[: end[PRED]], *edges)


def _ranks(ids: list[int], frames: Array) -> Array:
    """Each track's place by id among those that are scored, or -1."""
    scored = sorted(np.flatnonzero(frames).tolist(), key=ids.__getitem__)
    ranks = np.full(len(ids), -1, np.int64)
    ranks[scored] = np.arange(len(scored))
    return ranks


def _association(hits: Array, pairs: Array, lengths: Array, ranks: tuple[Array, Array]) -> Array:
    """TrackEval sums over the matrix of all tracks, so the last bit depends on a pair's place."""
    height, width = (int(side.max(initial=-1)) + 1 for side in ranks)
    places = ranks[GT][pairs[GT]] * width + ranks[PRED][pairs[PRED]]
    order, out = np.argsort(places), np.empty((3, len(THRESHOLDS)))
    terms, sums, lengths = np.empty((3, len(order))), np.empty(SUM_SPACE), lengths.take(order, 1)
    sum_association(hits[order], lengths, places[order], height * width, terms, sums, out)
    return out


def _counts(totals: PairTotals, pairs: Array, state: ClearState, switches: int) -> Counts:
    is_scored, near = totals.gt_frames > 0, np.flatnonzero(totals.hits)
    matches, runs = state.tracks[is_scored][:, [MATCHES, RUNS]].T
    tracked = matches / totals.gt_frames[is_scored]
    shape = len(totals.gt_frames), len(totals.pred_frames)
    identities = heaviest_matching(pairs[GT, near], pairs[PRED, near], totals.hits[near], shape)
    return Counts(
        gt_count=int(totals.gt_frames.sum()),
        pred_count=int(totals.pred_frames.sum()),
        gt_tracks=len(tracked),
        pred_tracks=int(np.count_nonzero(totals.pred_frames)),
        hits=int(matches.sum()),
        switches=switches,
        fragments=int(runs.sum() - np.count_nonzero(runs)),
        mostly_tracked=int((tracked > 0.8).sum()),
        mostly_lost=int((tracked < 0.2).sum()),
        identity_hits=int(totals.hits[near[identities]].sum()),
    )
