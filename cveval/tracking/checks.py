"""What is wrong with a sequence, or probably not what its author meant."""

from collections.abc import Iterator, Sequence

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, some
from cveval.kernels.boxes import NEGATIVE, ORDERED, TINY
from cveval.tracking.fit import check_fit
from cveval.tracking.matching import MatchedPart
from cveval.tracking.mot.rows import Coded, TrackRows
from cveval.tracking.parts import Video
from cveval.tracking.protocols import TrackingProtocol

# TrackEval makes a table as long as the highest id, at 16 bytes an entry.
_HUGE_ID = 10**9
# Fewer boxes than this may all have a trait by chance.
_FEW = 20
_SEVERAL = 3


def check_frames(video: Video) -> None:
    """Frames start at 1, or at 0 where the ground truth does, and end at the stated length."""
    for side in (video.gt, video.pred):
        if len(side) and (lowest := side.frames.values[0]) < 0:
            raise InputError(
                f"{_first_of(side, side.frames, 0)}: the frame is {lowest}, but frames are "
                "numbered from 1. Correct or remove this row."
            )
    if video.gt.listed is not None:
        frames = video.pred.frames.values if video.pred.listed is None else video.pred.listed
        if len(extra := _without(frames, video.gt.listed)):
            raise InputError(
                f"{video.pred.origin.name}: {video.name} has the frames {some(extra, 3)}, which "
                f"{video.gt.origin.name} does not list. Number the frames of both sides alike, and "
                "keep only the predictions of labelled frames."
            )
    if video.files.length is None:
        return
    length, source = video.files.length
    first = 0 if video.files.counts_from_zero or 0 in video.gt.frames.values[:1] else 1
    for side in (video.gt, video.pred):
        frames, codes = side.frames
        if (outside := (frames < first) | (frames >= first + length)).any():
            row = int(outside[codes].argmax())
            raise InputError(
                f"{side.origin.place(row)}: the frame is {frames[codes[row]]}, but by {source} "
                f"the frames are {first} to {first + length - 1}. Number the frames of both "
                "sides alike, or correct the length."
            )


def _without(frames: Array, others: Array) -> Array:
    """Like `setdiff1d`, but far quicker, since both are in order."""
    return frames[others.searchsorted(frames) == others.searchsorted(frames, "right")]


def warnings_about(
    videos: Sequence[Video], parts: Sequence[MatchedPart], protocol: TrackingProtocol
) -> Iterator[str]:
    """Give each kind of warning once, however many sequences raise it."""
    sides = [side for video in videos for side in (video.gt, video.pred)]
    yield from next((side.warnings for side in sides if side.warnings), ())
    if not protocol.named:
        yield from _unusual_ids([side for side in sides if not side.protocol])
    counts = {video.name: part.tallies.counts for video, part in zip(videos, parts, strict=True)}

    def of_boxes(video: Video) -> str | None:
        return _unusual_boxes(video) or check_fit(video, counts[video.name])

    # On a road, long stretches have no object of the classes that a tracker follows.
    lacking = _unlisted_frames if protocol.named else _frames_of_one_side
    for check in (_half_of_the_frames, _shifted_frames, lacking, of_boxes):
        found = {v.name: text for v in videos if len(v.gt) and len(v.pred) and (text := check(v))}
        if found:
            first, *others = found
            yield found[first] + (f" Check {some(others)} too." if others else "")


def _half_of_the_frames(video: Video) -> str | None:
    """ByteTrack and CenterTrack validate on the second half, whose frames they number from 1."""
    half, last = video.files.half, video.pred.frames.values[-1]
    if half is None or last > video.gt.frames.values[-1] // 2 + 1:
        return None
    return (
        f"{video.pred.origin.name} ends at frame {last}, half way through {video.gt.origin.name}. "
        f"If it is of the second half, its ground truth is {half}: pass gt_file (--gt-file) as "
        "gt_val_half.txt."
    )


def _first_of(side: TrackRows, column: Coded, rank: int) -> str:
    """Where the lowest value (rank 0) or the highest (-1) first stands."""
    return side.origin.place(int((column.codes == rank % len(column.values)).argmax()))


def _unusual_ids(sides: Sequence[TrackRows]) -> Iterator[str]:
    sides = [side for side in sides if len(side) and not isinstance(side.ids.values[0], str)]
    for side in sides:
        if len(side) and (lowest := side.ids.values[0]) < 0:
            yield (
                f"{_first_of(side, side.ids, 0)}: the id {lowest} is scored as a track of its "
                "own. TrackEval merges a negative id with another, so its values differ. If it "
                "marks boxes that belong to no track, remove them."
            )
            break
    for side in sides:
        if len(side) and (highest := side.ids.values[-1]) >= _HUGE_ID:
            yield (
                f"{_first_of(side, side.ids, -1)}: the id {highest} is scored as it is. "
                "TrackEval differs: it runs out of memory on ids so large. For it, number the "
                "tracks from 1."
            )
            break


def _shifted_frames(video: Video) -> str | None:
    gt, pred = video.gt.frames.values, video.pred.frames.values
    if video.gt.listed is not None:
        return None
    # KITTI counts from 0, whether or not that frame has an object.
    is_early = pred[0] == 0 < gt[0] and not video.gt.protocol
    if is_early or (gt[0] == 0 < pred[0] and pred[-1] - 1 == gt[-1]):
        return (
            f"{video.pred.origin.name} has the frames {pred[0]} to {pred[-1]}, and its ground "
            f"truth {gt[0]} to {gt[-1]}. Check that both count from the same number."
        )
    return None


def _unlisted_frames(video: Video) -> str | None:
    gt, pred = video.gt, video.pred
    if pred.listed is None or not len(lacking := _without(gt.frames.values, pred.listed)):
        return None
    return (
        f"{pred.origin.name}: {video.name} lacks the frames {some(lacking, 3)}, whose boxes count "
        "as missed. TrackEval refuses that. List every frame, also one without labels."
    )


def _frames_of_one_side(video: Video) -> str | None:
    """Trackers often run on a part of a video or skip frames, and labellers do both too."""
    gt, pred = video.gt, video.pred
    gt_sizes, pred_sizes = (np.bincount(side.frames.codes) for side in (gt, pred))
    # A frame that has only ignored boxes needs no prediction.
    sought = gt_sizes if gt.counted.all() else np.bincount(gt.frames.codes, gt.counted)
    if text := _lacking(pred, pred_sizes, gt.frames.values[sought > 0], sought[sought > 0]):
        return (
            f"{pred.origin.name} {text} that its ground truth has. The boxes there count as "
            "missed. If the tracker ran on only some frames, give the ground truth of those."
        )
    if text := _lacking(gt, gt_sizes, pred.frames.values, pred_sizes):
        return (
            f"{gt.origin.name} {text} that have predictions. Those count as false. If only some "
            "frames are labelled, keep only the predictions of those."
        )
    return None


def _lacking(side: TrackRows, sizes: Array, others: Array, other_sizes: Array) -> str | None:
    """Say which of the other side's frames this one lacks, if they are no ordinary misses.

    The sizes are the numbers of boxes in each frame.
    """
    frames = side.frames.values
    after = frames.searchsorted(others)
    lacks = frames[np.minimum(after, len(frames) - 1)] != others
    if (count := np.count_nonzero(lacks)) < _FEW // 2:
        return None
    outside = np.count_nonzero((others < frames[0]) | (others > frames[-1]))
    # How many of the steps from one of its frames to the next skip a frame of the other side.
    skips = len(np.setdiff1d(after[lacks], [0, len(frames)]))
    is_cut = outside >= max(_FEW, 0.45 * len(others))
    is_strided = skips >= max(4, 0.9 * (len(frames) - 1))
    # Several objects are not all lost in the same frames.
    crowded = np.count_nonzero(other_sizes[lacks] >= _SEVERAL)
    is_abrupt = np.median(sizes) >= _SEVERAL and crowded >= max(_FEW // 2, len(others) / 10)
    if not (is_cut or is_strided or is_abrupt):
        return None
    share = f"lacks {count} of the {len(others)}"
    if count == outside:
        return f"has only the frames {frames[0]} to {frames[-1]}, and {share}"
    return f"{share} frames ({some(others[lacks], 3)})"


def _may_be_corners(side: TrackRows) -> bool:
    return side.corners is None and bool(side.traits[ORDERED] == len(side) >= _FEW)


def _unusual_boxes(video: Video) -> str | None:
    for side, other in ((video.pred, video.gt), (video.gt, video.pred)):
        name = side.origin.name
        if side.traits[TINY] == len(side) >= _FEW and not other.traits[TINY]:
            if not side.boxes[:, 2:].any():
                return f"{name}: its boxes have no size. Write each object's box in the image."
            return f"{name}: its boxes seem to be fractions of the image. Write them in pixels."
        if _may_be_corners(side) and 2 * other.traits[ORDERED] < len(other):
            return (
                f"{name}: its boxes seem to be two corners, but are scored as left, top, width "
                "and height. Convert them, or add the header frame,id,x1,y1,x2,y2, with y first if "
                "they have it so."
            )
        if 2 * side.traits[NEGATIVE] > len(side):
            return (
                f"{name}: most of its boxes have a negative width or height, and overlap nothing. "
                "Check the order of the columns."
            )
    # Two sides that are misread alike still match, and far too well.
    sides = video.gt, video.pred
    if len(video.gt.ids.values) >= _SEVERAL and all(map(_may_be_corners, sides)):
        return (
            f"{video.gt.origin.name}: its boxes and those of the predictions seem to be two "
            "corners, but are scored as left, top, width and height. If so, convert both, or add "
            "the header frame,id,x1,y1,x2,y2."
        )
    return None
