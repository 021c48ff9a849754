"""The two passes of the KITTI object benchmark, and the samples of its precision curves."""

import math
from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, kernel
from cveval.jit.types import F64_1D, F64_2D, F64_3D, I32_1D, I64_1D, I64_2D, U8_2D, Bool_2D, Out
from cveval.kernels.quads import _shared_area

# The numbers of a line, in its order.
TRUNCATION, OCCLUSION, ALPHA, LEFT, TOP, RIGHT, BOTTOM, HEIGHT, WIDTH, LENGTH, X, Y, Z, YAW = range(
    14
)
SCORE = 14
# A curve is 3 * overlap + difficulty. The overlaps are in 2D, from above and in 3D.
CURVES, SAMPLES, MODERATE_3D = 9, 41, 7
# The bits of a verdict: admitting the detection adds a hit or a false one; pass 1 keeps its score.
HIT, FALSE, KEPT = 1, 2, 4
DONT_CARE = -2


class Side(NamedTuple):
    """The boxes of some frames, in file order."""

    offsets: I64_1D
    # The index of the class; else -1, or `DONT_CARE`.
    label: I64_1D
    numbers: F64_2D
    footprints: F64_3D
    # For each difficulty: whether a truth is easy enough, or a detection tall enough.
    counts: Bool_2D


class Work(NamedTuple):
    # (3, the most pairs of a frame).
    overlaps: F64_2D
    points: F64_2D
    # As long as the most truths of a frame, and as the most detections.
    choices: I64_1D
    taken: I64_1D


class Verdicts(NamedTuple):
    """A row for each detection, of zeros at first."""

    bits: U8_2D
    # What admitting it adds to the sum behind AOS, for each difficulty.
    similarity: F64_2D
    # One more than the index in its frame of the truth that it finds, in 3D at moderate.
    found: I64_1D


@helper
def _image_overlap(pred: Array, d: int, gt: Array, g: int, of_own_area: bool) -> float:
    width = min(pred[d, RIGHT], gt[g, RIGHT]) - max(pred[d, LEFT], gt[g, LEFT])
    height = min(pred[d, BOTTOM], gt[g, BOTTOM]) - max(pred[d, TOP], gt[g, TOP])
    if width <= 0 or height <= 0:
        return 0.0
    area = (pred[d, RIGHT] - pred[d, LEFT]) * (pred[d, BOTTOM] - pred[d, TOP])
    gt_area = (gt[g, RIGHT] - gt[g, LEFT]) * (gt[g, BOTTOM] - gt[g, TOP])
    whole = area if of_own_area else area + gt_area - width * height
    return width * height / whole if whole > 0 else 0.0


@helper
def _fill_overlaps(gt: Side, pred: Side, frame: int, work: Work) -> None:
    """Of a DontCare region, the 2D overlap is the share of the detection that it covers."""
    a, b, pair = pred.numbers, gt.numbers, -1
    for g in range(gt.offsets[frame], gt.offsets[frame + 1]):
        for d in range(pred.offsets[frame], pred.offsets[frame + 1]):
            pair += 1
            work.overlaps[0, pair] = _image_overlap(a, d, b, g, gt.label[g] == DONT_CARE)
            work.overlaps[1, pair] = work.overlaps[2, pair] = 0.0
            reach = (a[d, LENGTH] + a[d, WIDTH] + b[g, LENGTH] + b[g, WIDTH]) / 2
            if abs(a[d, X] - b[g, X]) > reach or abs(a[d, Z] - b[g, Z]) > reach:
                continue
            area, gt_area = a[d, LENGTH] * a[d, WIDTH], b[g, LENGTH] * b[g, WIDTH]
            if min(a[d, LENGTH], a[d, WIDTH], b[g, LENGTH], b[g, WIDTH], area, gt_area) <= 0:
                continue
            shared = abs(_shared_area(pred.footprints, d, gt.footprints, g, work.points))
            shared = min(shared, area, gt_area)
            work.overlaps[1, pair] = shared / (area + gt_area - shared)
            rise = min(a[d, Y], b[g, Y]) - max(a[d, Y] - a[d, HEIGHT], b[g, Y] - b[g, HEIGHT])
            union = area * a[d, HEIGHT] + gt_area * b[g, HEIGHT] - shared * rise
            if rise > 0 and union > 0:
                work.overlaps[2, pair] = shared * rise / union


@helper
def _similarity(gt: Array, g: int, pred: Array, d: int) -> float:
    return (1.0 + math.cos(gt[g, ALPHA] - pred[d, ALPHA])) / 2.0


@kernel
def match_frames(
    gt: Side,
    pred: Side,
    neighbour_of: I64_1D,
    by_score: I32_1D,
    limits: F64_2D,
    work: Out[Work],
    out: Out[Verdicts],
) -> None:
    """Judge each detection on all curves of its class. `limits` is the IoU by class and overlap.

    A truth is ignored for the class `neighbour_of` it. `by_score` lists each frame's detections by
    falling score. The devkit matches afresh at each threshold. Admitting one more detection gives
    the same: a truth that prefers it lets go of its own, which is offered to the truths after it.
    """
    for frame in range(gt.offsets.size - 1):
        first_gt, truths = gt.offsets[frame], gt.offsets[frame + 1] - gt.offsets[frame]
        first, count = pred.offsets[frame], pred.offsets[frame + 1] - pred.offsets[frame]
        _fill_overlaps(gt, pred, frame, work)
        for cell in range(limits.shape[0] * CURVES):
            label, curve = cell // CURVES, cell % CURVES
            kind, level = curve // 3, curve % 3
            limit = limits[label, kind]
            for d in range(count):
                work.taken[d] = 0
            for g in range(truths):
                work.choices[g], row = -2, first_gt + g
                if gt.label[row] != label and neighbour_of[row] != label:
                    continue
                work.choices[g], best, highest = -1, -1, -math.inf
                for d in range(count):
                    # As in the devkit, a short detection of any class takes part in this pass.
                    takes_part = pred.label[first + d] == label or not pred.counts[first + d, level]
                    is_free = takes_part and not work.taken[d]
                    score = pred.numbers[first + d, SCORE]
                    if is_free and work.overlaps[kind, g * count + d] > limit and score > highest:
                        best, highest = d, score
                if best >= 0:
                    work.taken[best] = 1
                    counts = gt.label[row] == label and gt.counts[row, level]
                    if counts and pred.counts[first + best, level]:
                        out.bits[first + best, curve] |= KEPT
            for at in range(first, first + count):
                new = by_score[at]
                if pred.label[new] != label or not pred.counts[new, level]:
                    continue
                loose = new - first
                for g in range(truths):
                    held, overlap = work.choices[g], work.overlaps[kind, g * count + loose]
                    if held == -2 or not overlap > limit:
                        continue
                    rival = work.overlaps[kind, g * count + held] if held >= 0 else 0.0
                    if overlap < rival or (overlap == rival and held < loose):
                        continue
                    row = first_gt + g
                    counts = gt.label[row] == label and gt.counts[row, level]
                    if counts and kind == 0:
                        gain = _similarity(gt.numbers, row, pred.numbers, first + loose)
                        if held >= 0:
                            gain -= _similarity(gt.numbers, row, pred.numbers, first + held)
                        out.similarity[new, level] += gain
                    work.choices[g], loose = loose, held
                    if loose < 0:
                        if counts:
                            out.bits[new, curve] |= HIT
                            if curve == MODERATE_3D:
                                out.found[new] = g + 1
                        break
                for g in range(truths if kind == 0 and loose >= 0 else 0):
                    is_region = gt.label[first_gt + g] == DONT_CARE
                    if is_region and work.overlaps[0, g * count + loose] > limit:
                        loose = -1
                        break
                if loose >= 0:
                    out.bits[new, curve] |= FALSE


@kernel
def sample_curves(
    scores: F64_1D, bits: U8_2D, similarity: F64_2D, truths: I64_2D, label: int, out: Out[F64_2D]
) -> None:
    """The raw precision at each threshold, from the detections of one class by falling score.

    `truths` is their number by class and difficulty. `out` is zeros of (CURVES + 3, SAMPLES), and
    its last rows are those of AOS. A sample with neither hits nor false ones is NaN.
    """
    for curve in range(CURVES):
        total, kept = truths[label, curve % 3], 0
        for row in range(scores.size):
            kept += bits[row, curve] & KEPT != 0
        seen = sample = admitted = hits = judged = 0
        recall = agreement = 0.0
        for row in range(scores.size if total else 0):
            if not bits[row, curve] & KEPT or sample == SAMPLES:
                continue
            seen += 1
            if seen < kept and (seen + 1) / total - recall < recall - seen / total:
                continue
            while admitted < scores.size and scores[admitted] >= scores[row]:
                hits += bits[admitted, curve] & HIT != 0
                judged += bits[admitted, curve] & (HIT | FALSE) != 0
                agreement += similarity[admitted, curve % 3]
                admitted += 1
            out[curve, sample] = hits / judged if judged else math.nan
            if curve < 3:
                out[CURVES + curve, sample] = agreement / judged if judged else math.nan
            # Adding, as the devkit does: k / 40 picks other thresholds.
            sample, recall = sample + 1, recall + 1 / (SAMPLES - 1)
