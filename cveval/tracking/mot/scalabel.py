"""Scalabel's JSON, in which BDD100K has its tracks: a list of frames, each with its labels."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from cveval.annotations.boxes import to_xywh
from cveval.arrays.grouping import numbered
from cveval.base.aliases import Array
from cveval.base.gc_pause import collector_paused
from cveval.errors import InputError, brief, some
from cveval.io.json_text import parse_documents
from cveval.kernels import track_json as scanner
from cveval.kernels.decimals import PADDING
from cveval.tracking.mot.rows import Origin, RawRows

# A dataset may have its configuration before its frames.
HEAD_BYTES = 1 << 16
# The names of today's files come first, and then those of earlier releases.
_VIDEO, _INDEX = ("videoName", "video_name"), ("frameIndex", "frame_index", "index")
_REGION = ("crowd", "Crowd", "ignored")
_SIDES = ("x1", "y1", "x2", "y2")
_CORNERS = itemgetter(*_SIDES)
_KINDS = (
    {key: at for at, key in enumerate((*_SIDES, "id", "category", "box2d", "attributes"))}
    | dict.fromkeys(_REGION, scanner.REGION)
    | dict.fromkeys(_VIDEO, scanner.VIDEO)
    | dict.fromkeys(_INDEX, scanner.INDEX)
    | {"labels": scanner.LABELS, "frames": scanner.FRAMES}
)
_KEYS = np.column_stack([np.array([*_KINDS], "S16").view("i8").reshape(-1, 2), [*_KINDS.values()]])
# The ids, the classes, the corners and, of ground truth, which boxes are no ignored regions.
_Labels: TypeAlias = tuple[Array, Array, Array, Array | None]
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)
# Text that is shorter for each frame or label is left to the general route.
_LEAST_BYTES = 32
_LOOKED_AT = 1000
_START = re.compile(rb"[\xef\xbb\xbf\xfe\xff\s\0]*[\[{]")
_VIDEO_KEY = re.compile(rb'"(videoName|video_name)"\s*:\s*"')
_KEY = re.compile(
    rb'"box2d"\s*:|"(frameIndex|frame_index|index)"\s*:.*"labels"\s*:\s*\[', re.DOTALL
)
_WHOLE = re.compile(r"-?[0-9]{1,18}")


def shows_videos(head: bytes) -> bool:
    """Tell whether a file starts as JSON with the frames of a video, and boxes in them."""
    return bool(_START.match(head) and _VIDEO_KEY.search(head)) and b'"labels"' in head


def has_keys(head: bytes) -> bool:
    """Tell whether a file starts as JSON with keys that only Scalabel's frames have."""
    if not _START.match(head):
        return False
    # Without its zeros, the start of UTF-16 reads as ASCII.
    head = head.replace(b"\0", b"")
    return bool(_KEY.search(head) or b'"frameIndex"' in head) or shows_videos(head)


def shows_frames(head: bytes) -> bool:
    """Tell whether a file is Scalabel's JSON, which may be an empty list."""
    return has_keys(head) or head.strip() == b"[]"


def holds_frames(given: Any) -> bool:
    """Tell whether this is what `json.load` makes of such a file."""
    frames = given.get("frames") if isinstance(given, Mapping) else given
    if not isinstance(frames, list | tuple) or not frames or not isinstance(frames[0], Mapping):
        return False
    # A frame without objects may lack "labels", and a row of a table has no such list.
    return any(isinstance(one, Mapping) and is_frame(one) for one in frames[:_LOOKED_AT])


def is_frame(given: Mapping[str, Any]) -> bool:
    """Tell whether a dict is one frame, by its list of labels."""
    labels = given.get("labels")
    return isinstance(labels, list) and all(isinstance(one, Mapping) for one in labels[:1])


def read_text(text: Array, name: str, is_gt: bool) -> RawRows:
    """Read a file's bytes, which end in a line feed and `PADDING` zeros."""
    return scan_text(text, name, is_gt) or parse_text(text[: -1 - PADDING].tobytes(), name, is_gt)


def scan_text(text: Array, name: str, is_gt: bool) -> RawRows | None:
    """The fast route: UTF-8 with boxes, and nothing missing or repeated. Else it gives None."""
    from cveval.formats.buffers import new_words, word_texts

    keys = scanner.Keys(_KEYS, np.zeros((scanner.GAPS, 3), np.int64))
    room = len(text) // _LEAST_BYTES
    words, counts = new_words(room), np.zeros(2, np.int64)
    boxes, marks, frames = (np.empty((room, width), np.int64) for width in (4, 3, 3))
    end = scanner.scan_frames(text, keys, words, scanner.Scanned(boxes, marks, frames, counts))
    if end != len(text) - PADDING or not counts[1]:
        return None
    # An absent value has the number -1, which takes the last.
    values = np.fromiter(json.loads(f"[{','.join([*word_texts(text, words), 'null'])}]"), object)
    videos, indices, ends = frames[: counts[0]].T
    ids, classes, regions = marks[: counts[1]].T
    id_words, class_words = (np.flatnonzero(np.bincount(one + 1)) - 1 for one in (ids, classes))
    titles, numbers = values[videos].tolist(), indices.tolist()
    for column, allowed in (
        (titles, {str, type(None)}),
        (values[id_words].tolist(), {str, int}),
        (values[class_words].tolist(), {str}),
    ):
        if not allowed.issuperset(map(type, column)):
            return None
    if -1 in numbers:
        return None

    def by_word(used: Array, meanings: Array, column: Array) -> Array:
        table = np.empty(len(values), meanings.dtype)
        table[used] = meanings
        return table.take(column)

    class_names, codes = numbered(values[class_words])
    labels = (
        by_word(id_words, _ids(values[id_words]), ids),
        by_word(class_words, codes, classes),
        boxes[: counts[1]].view(np.float64).copy(),
        regions == 0 if is_gt else None,
    )
    raw = _as_rows(name, [one or "" for one in titles], numbers, np.diff(ends, prepend=0), labels)
    return raw._replace(label_names=class_names)


@collector_paused()
def parse_text(content: bytes, name: str, is_gt: bool) -> RawRows:
    """The general route, which also takes a frame on each line."""
    first, *others = documents = parse_documents(content, name)
    is_whole = not others and (isinstance(first, list) or "frames" in first)
    return of_frames(first if is_whole else documents, name, is_gt)


def of_frames(given: Any, name: str, is_gt: bool) -> RawRows:
    """Read a list of frames, or a dataset that has one. A label without a box is passed over."""
    frames = given["frames"] if isinstance(given, Mapping) else given
    if not isinstance(frames, list | tuple):
        raise InputError(f'{name}: its "frames" is {brief(frames)}, but must be a list.')
    read = [_frame(frame, name, at) for at, frame in enumerate(frames)]
    videos, indices, labels = zip(*read, strict=True) if read else ((), (), ())
    if not any(labels):
        _refuse_other_shapes(frames, name)
    try:
        columns = _columns([label for own in labels for label in own], is_gt)
    except _MALFORMED:
        at, label = next(
            (at, one) for at, own in enumerate(labels) for one in own if _is_malformed(one, is_gt)
        )
        raise InputError(
            f'{name}, entry {at}: the label {brief(label)} must have an "id", a "category" as '
            'text, and a "box2d" with the numbers x1, y1, x2 and y2. Correct or remove it.'
        ) from None
    return _as_rows(name, videos, indices, np.array(list(map(len, labels)), np.int64), columns)


def _refuse_other_shapes(frames: Sequence[Any], name: str) -> None:
    """Labels of which none has a box are of another task, or keep their boxes under another key."""
    for at, frame in enumerate(frames):
        for label in frame.get("labels") or ():
            raise InputError(
                f'{name}, entry {at}: a label has {some(label)}, but none has a "box2d". Give the '
                "files of box tracking, with x1, y1, x2 and y2 under that key."
            )


def _as_rows(
    name: str, videos: Sequence[str], indices: Sequence[int], sizes: Array, labels: _Labels
) -> RawRows:
    """Make rows of the frames, which have `sizes` of the labels each."""
    entries, (ids, classes, corners, counted) = np.arange(len(sizes)).repeat(sizes), labels
    return RawRows(
        Origin(name, "entry", entries),
        np.array(indices, np.int64).repeat(sizes),
        ids,
        to_xywh(corners, "xyxy"),
        counted,
        classes,
        0,
        videos=np.array(videos, object).repeat(sizes).tolist(),
        corners=corners,
        protocol="bdd100k",
        listed=_listed(videos, indices, name),
    )


def _frame(frame: Any, name: str, at: int) -> tuple[str, int, list[Any]]:
    """Give the video, the index and the labels with a box."""
    try:
        video = next((frame[key] for key in _VIDEO if frame.get(key) is not None), "")
        index = next((frame[key] for key in _INDEX if frame.get(key) is not None), None)
        labels = [one for one in frame.get("labels") or () if one.get("box2d") is not None]
    except (AttributeError, TypeError):
        raise InputError(
            f'{name}, entry {at}: {brief(frame)} is no frame. Write an object with "videoName", '
            '"frameIndex" and a list of objects as "labels".'
        ) from None
    if index is None:
        raise InputError(
            f'{name}, entry {at}: it has no "frameIndex", so this is no file of tracks in the form '
            "of BDD100K. Give the files of box tracking, not those of detection."
        )
    if not _WHOLE.fullmatch(text := str(index).removesuffix(".0")) or int(text) < 0:
        raise InputError(
            f'{name}, entry {at}: its "frameIndex" is {brief(index)}, but must be the number of '
            "the frame in its video. Write a whole number from 0 on."
        )
    return str(video), int(text), labels


def _columns(labels: Sequence[Any], is_gt: bool) -> _Labels:
    ids, classes = [one["id"] for one in labels], [one["category"] for one in labels]
    numbers = [number for one in labels for number in _CORNERS(one["box2d"])]
    for column, allowed in (ids, (str, int, float, np.integer)), (classes, (str,)):
        if not all(issubclass(kind, allowed) for kind in set(map(type, column))):
            raise TypeError
    counted = None
    if is_gt:
        marks = (one.get("attributes") or {} for one in labels)
        counted = np.array([not any(map(own.get, _REGION)) for own in marks], bool)
    corners = np.fromiter(map(float, numbers), float, len(numbers)).reshape(-1, 4)
    distinct, codes = numbered(np.array(ids, object))
    return _ids(distinct).take(codes), np.array(classes, object), corners, counted


def _ids(distinct: Iterable[object]) -> Array:
    """The ids are text, but "007" and 7 are one track to TrackEval."""
    texts = [str(int(one) if isinstance(one, float) else one) for one in distinct]
    if all(map(_WHOLE.fullmatch, texts)):
        return np.array(list(map(int, texts)), np.int64)
    return np.array(texts, object)


def _is_malformed(label: Any, is_gt: bool) -> bool:
    try:
        _columns([label], is_gt)
    except _MALFORMED:
        return True
    return False


def _listed(videos: Sequence[str], indices: Sequence[int], name: str) -> dict[str, Array]:
    """Give the frames of each video, of which none may come twice."""
    seen: dict[str, dict[int, int]] = {}
    for at, (video, index) in enumerate(zip(videos, indices, strict=True)):
        if (earlier := seen.setdefault(video, {}).setdefault(index, at)) != at:
            raise InputError(
                f"{name}, entry {at}: frame {index}{f' of {video}' if video else ''} is also entry "
                f'{earlier}. Give each frame once, with its "videoName" and all of its labels.'
            )
    if "" in seen and len(seen) > 1:
        raise InputError(
            f'{name}, entry {videos.index("")}: it has no "videoName", but other frames have. '
            "Name the video in every frame."
        )
    return {video: np.array(sorted(own), np.int64) for video, own in seen.items()}
