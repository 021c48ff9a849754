"""Single frames, as a running tracker gives them, and the sequences that they make up.

Other packages' objects are known by their attributes, so none of those packages is imported.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import deflate
import numpy as np

from cveval.annotations.boxes import BOX_FORMATS, to_xyxy
from cveval.annotations.ids import image_id
from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.errors import InputError, brief, check_choice, some
from cveval.io.column_names import BOXES, FRAME, LEFT, TRACK, WHOLE_BOX, column_key, find_box
from cveval.tracking.mot import scalabel
from cveval.tracking.mot.headers import CLASSES, MARKS
from cveval.tracking.mot.layout import UNNAMED, SequenceInput
from cveval.tracking.mot.reader import as_column, columns_of, of_array
from cveval.tracking.mot.rows import LARGEST_COORDINATE, ROW_COLUMNS, Origin, RawRows, checked_rows
from cveval.tracking.parts import Video

# The id that trackers give to a box whose track is not confirmed yet.
_UNCONFIRMED = -1
# A tracker needs a few frames to confirm its first track.
_FEW_FRAMES = 10
_SINGULAR = {f"{name}s": name for name in (*TRACK, *CLASSES, "flag")}
_SINGULAR |= {"classes": "class", "categories": "category"}
_KEYS = {*FRAME, *TRACK, *MARKS, *(name for box in BOXES.values() for side in box for name in side)}
_AS_DICT = 'Name its parts, as in {"xyxy": rows[:, :4], "id": rows[:, 4]}.'
_NO_ROWS = of_array([], "", False)


class Frame(NamedTuple):
    """Both sides of one frame. A side without boxes is None."""

    sequence: str
    number: int
    gt: RawRows | None
    pred: RawRows | None
    # The name of each box's class, for each side that has both numbers and names.
    class_names: tuple[list[str] | None, list[str] | None]
    # Whether some predicted boxes belong to no track, and are left out.
    has_untracked: bool
    digests: tuple[int, int]

    @property
    def key(self) -> str:
        """Equal copies of a frame have one key, by which an evaluator counts them once."""
        return f"{self.sequence}, frame {self.number} {self.digests}"


def read_frame(gt: object, pred: object, sequence: object, frame: object) -> Frame:
    """Check one frame, and copy what is needed of it."""
    name = UNNAMED if sequence is None else str(image_id(sequence, "sequence"))
    number = image_id(frame, "frame")
    if isinstance(number, str) or not 0 <= number < 2**63:
        raise InputError(f"frame is {brief(frame)}, but must be its number in the sequence.")
    place = f"frame {number}" if sequence is None else f"{name}, frame {number}"
    truth, gt_names, _ = _side(gt, f"gt of {place}", number, True)
    found, names, has_untracked = _side(pred, f"pred of {place}", number, False)
    digests = _digest(truth), _digest(found)
    return Frame(name, number, truth, found, (gt_names, names), has_untracked, digests)


def lacks_frames(given: object) -> bool:
    """Tell whether what was given as a whole sequence is a dict of one frame's boxes and ids."""
    keys = set(map(_key, given)) if isinstance(given, Mapping) else set()
    return keys.isdisjoint(FRAME) and not (keys.isdisjoint(WHOLE_BOX) or keys.isdisjoint(TRACK))


def _side(
    given: Any, name: str, number: int, is_gt: bool
) -> tuple[RawRows | None, list[str] | None, bool]:
    """Give the rows, the names of their classes, and whether a box of no track was left out."""
    # Ultralytics gives a list, even for one image.
    if isinstance(given, list) and len(given) == 1 and hasattr(given[0], "orig_shape"):
        given = given[0]
    names = None
    if hasattr(given, "orig_shape"):
        given, names = _of_ultralytics(given, name)
    elif hasattr(given, "tracker_id"):
        given, names = _of_supervision(given, is_gt)
    if given is None and not is_gt:
        return None, None, False
    raw = _rows(given, name, number, is_gt)
    if (raw.frames != number).any():
        raise InputError(
            f"{name}: a row is of frame {raw.frames[raw.frames != number][0]:g}. Give only the "
            f"rows of this frame. An array must have the columns of MOTChallenge's files, with the "
            f"frame first. If it has others: {_AS_DICT}"
        )
    is_tracked = is_gt | (raw.ids != _UNCONFIRMED)
    if raw.ids.dtype == object and not is_gt:
        is_tracked &= raw.ids != str(_UNCONFIRMED)
    # These are copies, whatever the reader shared with the caller.
    rows = np.flatnonzero(is_tracked)
    raw = raw.take(rows)._replace(listed=None)
    _check(raw, is_gt)
    names = None if names is None else [names[row] for row in rows.tolist()]
    return raw if len(rows) else None, names, not is_tracked.all()


def _of_ultralytics(given: Any, name: str) -> tuple[dict[str, Any], list[str] | None]:
    """Take its `Results`, or the `Boxes` of those."""
    boxes = getattr(given, "boxes", given)
    if not hasattr(boxes, "conf") or hasattr(boxes, "xywhr"):
        raise InputError(f"{name} holds no upright boxes. Give the results of a detection model.")
    # Corners, the id if it is tracked, the score and the class: one copy from the device.
    rows = as_array(boxes.data, name)
    columns = {"xyxy": rows[:, :4], "id": rows[:, 4] if boxes.is_track else None}
    known, labels = getattr(given, "names", None), rows[:, -1].astype(np.int64)
    names = (
        [known.get(one, str(one)) for one in labels.tolist()]
        if isinstance(known, Mapping)
        else None
    )
    return columns | {"class": labels}, names


def _of_supervision(given: Any, is_gt: bool) -> tuple[dict[str, Any], list[str] | None]:
    names = given.data.get("class_name")
    names = None if names is None else list(map(str, names))
    columns = {key: one for key, one in given.data.items() if column_key(key) in MARKS}
    columns |= {"xyxy": given.xyxy, "id": given.tracker_id, "class": given.class_id}
    if is_gt and given.confidence is not None:
        # MOTChallenge's flag stands where the confidence of a prediction does.
        columns.setdefault("flag", given.confidence != 0)
    return columns, names


def _rows(given: Any, name: str, number: int, is_gt: bool) -> RawRows:
    if isinstance(given, Mapping) and _is_of_scalabel(given):
        return scalabel.of_frames([{"labels": given.get("labels"), "index": number}], name, is_gt)
    if not isinstance(given, Mapping) and (named := columns_of(given, name)):
        given = dict(zip(*named, strict=True))
    if isinstance(given, Mapping):
        return of_array(_columns(given, name, number, is_gt), name, is_gt)
    rows = as_array(given, name)
    if rows.size and rows.ndim == 2 and rows.shape[1] < 6:
        raise InputError(f"{name} has {rows.shape[1]} columns, in no known order. {_AS_DICT}")
    return of_array(rows, name, is_gt)


@lru_cache(256)
def _key(name: object) -> str:
    return _SINGULAR.get(key := column_key(str(name)), key)


def _is_of_scalabel(given: Mapping[Any, Any]) -> bool:
    """One of its frames may have no labels at all, but never has ids beside them."""
    keys = set(map(_key, given))
    is_empty = "videoName" in given and given.get("labels") is None
    return (scalabel.is_frame(given) or is_empty) and keys.isdisjoint((*TRACK, *WHOLE_BOX, *LEFT))


def _columns(given: Mapping[Any, Any], name: str, number: int, is_gt: bool) -> dict[str, Array]:
    """Make a table of a dict, whose other keys, such as masks or the image's size, are left out."""
    values = {_key(one): given[one] for one in given}
    columns = {
        key: as_column(value, name)
        for key, value in values.items()
        if key in _KEYS and value is not None and not (key in FRAME and np.ndim(value) == 0)
    }
    if whole := next((key for key in WHOLE_BOX if values.get(key) is not None), None):
        columns = {key: one for key, one in columns.items() if key in (*FRAME, *TRACK, *MARKS)}
        columns |= _box_columns(values[whole], values.get("boxformat"), whole, name)
    _, box = find_box(columns)
    if not given or (box and not columns[box[0]].size):
        return {}
    track = next((key for key in TRACK if key in columns), None)
    if not box or not (track or (not is_gt and values.keys() & set(TRACK))):
        raise InputError(
            f"{name} has {some(key for key in given if given[key] is not None)}, but needs boxes "
            'as "xyxy" or "tlwh", and the ids of their tracks as "id" or "tracker_id".'
        )
    count = columns[box[0]].size
    ids = columns[track] if track else np.full(count, _UNCONFIRMED)
    ids = ids[:, 0] if ids.shape[1:] == (1,) else ids
    if not is_gt and ids.ndim == 1 and ids.dtype.kind in "Of":
        # A data frame has NaN in place of None.
        ids = as_column(
            [_UNCONFIRMED if one is None or one != one else one for one in ids.tolist()], name
        )
    columns[track or "id"] = ids
    if columns.keys().isdisjoint(FRAME):
        columns["frame"] = np.full(count, number)
    return columns


def _box_columns(given: Any, box_format: object, key: str, name: str) -> dict[str, Array]:
    # torchvision's BoundingBoxes know their format.
    own = getattr(getattr(given, "format", None), "name", "").lower()
    box_format = own or box_format or WHOLE_BOX[key]
    check_choice(f'The "box_format" of {name}', box_format, BOX_FORMATS)
    is_nested = getattr(given, "dtype", None) == np.dtype(object)
    boxes = as_array(list(given) if is_nested else given, f"{name}, {key}")
    if boxes.size and boxes.shape[1:] != (4,):
        raise InputError(f"{name}: its {key} has the shape {boxes.shape}, but must be (n, 4).")
    sides = (names[0] for names in BOXES[(str(box_format),)])
    return dict(zip(sides, boxes.reshape(-1, 4).T, strict=True))


def _check(raw: RawRows, is_gt: bool) -> None:
    """Refuse now what would be refused at the end, when the frame can no longer be taken back."""
    columns = (raw.boxes, raw.ids, raw.flags, raw.labels)
    floats = (one for one in columns if one is not None and one.dtype.kind == "f")
    is_finite = all(abs(one).max(initial=0) < LARGEST_COORDINATE for one in floats)
    if is_finite and len(set(raw.ids.tolist())) == len(raw.ids):
        return
    side = checked_rows(raw, is_gt)
    seen: dict[tuple[int, int], int] = {}
    for row in np.flatnonzero(side.counted & (raw.ids != _UNCONFIRMED)).tolist():
        if (earlier := seen.setdefault((side.ids.codes[row], side.label[row]), row)) != row:
            raise InputError(
                f"{raw.origin.place(row)}: the id {raw.ids[row]} is also in "
                f"{raw.origin.within(earlier)}. Give each track one box in a frame."
            )


def _digest(raw: RawRows | None) -> int:
    if raw is None:
        return 0
    marks = (raw.ids, raw.flags, raw.labels, raw.obscured)
    text = repr([None if one is None else one.tolist() for one in marks]).encode()
    return deflate.crc32(text) << 32 | deflate.crc32(raw.boxes.tobytes())


def refuse_frames_as_sequences(videos: Sequence[Video]) -> None:
    """Frames that are scored apart can have no identity switch, and so look far too good."""
    numbers = [{*gt.frames.values[:2], *pred.frames.values[:2]} for _, gt, pred in videos]
    if all(len(own) < 2 for own in numbers) and len(set().union(*numbers)) > 1:
        raise InputError(
            f"Each of the {len(videos)} sequences is a single frame. To give one video a frame at "
            "a time, pass frame= to update, and its name as sequence=."
        )


def as_videos(
    frames: Sequence[Frame], whole: Sequence[Video], by_name: bool, warnings: list[str]
) -> list[Video]:
    """Join the frames, and give all sequences by name. `by_name` prefers the names of classes."""
    sequences: dict[str, dict[int, Frame]] = {}
    for frame in frames:
        first = sequences.setdefault(frame.sequence, {}).setdefault(frame.number, frame)
        if first.digests != frame.digests:
            raise InputError(
                f"Frame {frame.number} of {brief(frame.sequence)} came twice, with different "
                f"{'predictions' if first.digests[0] == frame.digests[0] else 'ground truths'}. "
                "Give all boxes of a frame together, name each video with sequence=, and call "
                "reset() before the tracker runs again."
            )
    if both := [video.name for video in whole if video.name in sequences]:
        raise InputError(f"{some(both)} came both whole and frame by frame. Give each in one way.")
    untracked = sum(frame.has_untracked for frame in frames)
    if untracked >= _FEW_FRAMES and all(frame.pred is None for frame in frames):
        warnings.append(
            f"{untracked} frames have predicted boxes, but none has the id of a track, so all are "
            "left out. They seem to be detections. Give the output of a tracker."
        )
    by_name = by_name or any(map(_has_only_names, frames))
    videos = list(whole)
    for name, own in sequences.items():
        in_order = [own[number] for number in sorted(own)]
        gt, pred = (_joined(in_order, is_gt, by_name) for is_gt in (True, False))
        files = SequenceInput(name, None, None, None, {})
        videos.append(Video(files, checked_rows(gt, True), checked_rows(pred, False)))
    return sorted(videos, key=lambda video: video.name)


def _has_only_names(frame: Frame) -> bool:
    sides = (raw.labels for raw in (frame.gt, frame.pred) if raw)
    return any(labels is not None and labels.dtype == object for labels in sides)


def _joined(frames: Sequence[Frame], is_gt: bool, by_name: bool) -> RawRows:
    """Make the rows that a file would have of one side."""
    name, parts = f"{'gt' if is_gt else 'pred'}[{frames[0].sequence!r}]", []
    for frame in frames:
        raw, names = frame.gt if is_gt else frame.pred, frame.class_names[not is_gt]
        if raw:
            parts.append(raw._replace(labels=np.array(names, object)) if by_name and names else raw)
    listed = {"": np.array([frame.number for frame in frames])}
    if not parts:
        return _NO_ROWS._replace(origin=Origin(name, "row", 0), listed=listed)
    columns: dict[str, Any] = {key: _column(parts, key, name) for key in ROW_COLUMNS}
    return RawRows(
        Origin(name, "frame", columns["frames"].astype(np.int64)),
        width=max(raw.width for raw in parts),
        ambiguity=max(raw.ambiguity for raw in parts),
        protocol=max(raw.protocol for raw in parts),
        listed=listed,
        **columns,
    )


def _column(parts: Sequence[RawRows], key: str, name: str) -> Array | None:
    """Join a column. A frame that lacks it has the value that says nothing."""
    pieces = [getattr(raw, key) for raw in parts]
    if all(piece is None for piece in pieces):
        return None
    for at, raw in enumerate(parts):
        if pieces[at] is None and key == "corners":
            pieces[at] = to_xyxy(raw.boxes, "xywh")
        elif pieces[at] is None:
            pieces[at] = np.full(len(raw.boxes), {"flags": 1, "labels": -1, "obscured": False}[key])
    if len({isinstance(piece[0], str) for piece in pieces}) > 1:
        raise InputError(
            f"{name}: its {key} are text in some frames, and numbers or missing in others. Give "
            "them alike in every frame."
        )
    if key == "ids" and len({piece.dtype.kind for piece in pieces}) > 1:
        # As floats, which NumPy would make of these, two large ids could become one.
        return np.array([int(one) for piece in pieces for one in piece.tolist()], object)
    return np.concatenate(pieces)
