"""What is wrong with a sequence, or probably not what its author meant."""

from collections.abc import Iterator, Sequence

from cveval.errors import InputError, some
from cveval.io.mot.rows import Coded, TrackRows
from cveval.kernels.boxes import NEGATIVE, ORDERED, TINY
from cveval.tracking.protocols import Video

# TrackEval makes a table as long as the highest id, at 16 bytes an entry.
_HUGE_ID = 10**9
# Fewer boxes than this may all have a trait by chance.
_FEW = 20


def check_frames(video: Video) -> None:
    """Frames start at 1, or at 0 where the ground truth does, and end at the stated length."""
    for side in (video.gt, video.pred):
        if len(side) and (lowest := side.frames.values[0]) < 0:
            raise InputError(
                f"{_first_of(side, side.frames, 0)}: the frame is {lowest}, but frames are "
                "numbered from 1. Correct or remove this row."
            )
    if video.files.length is None:
        return
    length, source = video.files.length
    first = 0 if 0 in video.gt.frames.values[:1] else 1
    for side in (video.gt, video.pred):
        frames, codes = side.frames
        if (outside := (frames < first) | (frames >= first + length)).any():
            row = int(outside[codes].argmax())
            raise InputError(
                f"{side.origin.place(row)}: the frame is {frames[codes[row]]}, but by {source} "
                f"the frames are {first} to {first + length - 1}. Number the frames of both "
                "sides alike, or correct seqLength."
            )


def suspicions(videos: Sequence[Video]) -> Iterator[str]:
    """Each kind of doubt once, however many sequences raise it."""
    sides = [side for video in videos for side in (video.gt, video.pred)]
    yield from next((side.warnings for side in sides if side.warnings), ())
    yield from _odd_ids(sides)
    for doubt in (_shifted_frames, _half_of_the_frames, _odd_boxes):
        found = {
            v.files.name: text for v in videos if len(v.gt) and len(v.pred) and (text := doubt(v))
        }
        if found:
            first, *others = found
            yield found[first] + f" The same goes for {some(others)}." * bool(others)


def _first_of(side: TrackRows, column: Coded, rank: int) -> str:
    """Where the lowest value (rank 0) or the highest (-1) first stands."""
    return side.origin.place(int((column.codes == rank % len(column.values)).argmax()))


def _odd_ids(sides: Sequence[TrackRows]) -> Iterator[str]:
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
    if pred[0] == 0 < gt[0] or (gt[0] == 0 < pred[0] and pred[-1] - 1 == gt[-1]):
        return (
            f"{video.pred.origin.name} has the frames {pred[0]} to {pred[-1]}, and its ground "
            f"truth {gt[0]} to {gt[-1]}. Check that both count from the same number."
        )
    return None


def _half_of_the_frames(video: Video) -> str | None:
    """Trackers are often validated on the second half of a sequence, numbered from 1 or not."""
    gt, pred = video.gt.frames.values, video.pred.frames.values
    first, last = pred[0], pred[-1]
    inside = ((gt >= first) & (gt <= last)).sum()
    if len(gt) >= 5 * _FEW and inside < 0.55 * len(gt):
        return (
            f"{video.pred.origin.name} has only the frames {first} to {last}, and its ground truth "
            f"{gt[0]} to {gt[-1]}. The boxes of the other frames count as missed. If the "
            "tracker ran on a part of the sequence, give the ground truth of that part."
        )
    return None


def _odd_boxes(video: Video) -> str | None:
    for side, other in ((video.pred, video.gt), (video.gt, video.pred)):
        name = side.origin.name
        if side.traits[TINY] == len(side) >= _FEW and not other.traits[TINY]:
            return f"{name}: its boxes seem to be fractions of the image. Write them in pixels."
        if side.traits[ORDERED] == len(side) >= _FEW and 2 * other.traits[ORDERED] < len(other):
            return (
                f"{name}: its boxes seem to be two corners, but are scored as left, top, width "
                "and height. Convert them, or add the header frame,id,x1,y1,x2,y2."
            )
        if 2 * side.traits[NEGATIVE] > len(side):
            return (
                f"{name}: most of its boxes have a negative width or height, and overlap nothing. "
                "Check the order of the columns."
            )
    return None
