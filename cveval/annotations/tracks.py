"""The column of tracks, each a mask for every frame of its video: checking and measuring."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cveval.annotations.columns import Annotations
from cveval.annotations.masks import measure, polygon_masks
from cveval.base import limits
from cveval.base.aliases import Array
from cveval.base.threads import even_ranges, map_tasks
from cveval.errors import InputError
from cveval.kernels.instance_masks import NO_MASK, POLYGONS
from cveval.kernels.mask_tracks import Tracks

# The key, in a video's entry, of its number of frames.
LENGTH = "length"
_EVERY_FRAME = "Give one mask for each frame, and null (None) where the object is absent."


def tracks_of(side: Annotations) -> Tracks:
    """Give the tracks of a side that has them."""
    assert side.tracks is not None
    return side.tracks


def frame_place(offsets: Array, place: Callable[[int], str]) -> Callable[[int], str]:
    """Turn a function that names a track for a message into one that names a mask."""

    def of_frame(row: int) -> str:
        track = int(offsets.searchsorted(row, "right")) - 1
        return f"{place(track)}, frame {row - offsets[track]}"

    return of_frame


def complete_tracks(side: Annotations, threads: int) -> Annotations:
    """Refuse tracks that do not fit their video, and measure the others."""
    if side.tracks is None:
        if len(side):
            raise InputError(f"{side.source}: it has no tracks. Use a protocol for images.")
        side = replace(side, tracks=Tracks(np.zeros(1, np.int64), polygon_masks([])))
    offsets, frames = tracks_of(side)
    lengths = np.diff(offsets)
    entries = side.images.entries or [{}] * len(side.images)
    stated = np.array([*(entry.get(LENGTH) or 0 for entry in entries), 0], np.int64)[side.image]
    if (wrong := (side.image >= 0) & (lengths != np.where(stated, stated, lengths.clip(1)))).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{side.place(row)}: the track's length is {lengths[row]}, but its video's is "
            f"{stated[row] or 'at least 1'}. {_EVERY_FRAME}"
        )
    sized = frames._replace(size=_sizes(side))
    return measure_tracks(replace(side, tracks=Tracks(offsets, sized)), threads)


def measure_tracks(side: Annotations, threads: int) -> Annotations:
    """Check each mask, and fill in each area that is NaN, and the box around all of a track.

    A track's area is the mean over the frames in which it has any pixel.
    """
    offsets, frames = tracks_of(side)
    frames = frames._replace(reach=np.zeros_like(frames.reach))
    track = np.arange(len(side)).repeat(np.diff(offsets))
    rows = np.flatnonzero((frames.kind != NO_MASK) & (side.image[track] >= 0))
    pixels, boxes = np.full(len(track), np.nan), np.full((len(track), 4), np.nan)
    place = frame_place(offsets, side.place)
    map_tasks(
        lambda ends: measure(frames, rows[slice(*ends)], pixels, boxes, place),
        even_ranges(len(rows), threads, 1024),
        threads,
    )
    rows = rows[pixels[rows] > 0]
    counts = np.bincount(track[rows], minlength=len(side))
    mean = np.bincount(track[rows], pixels[rows], len(side)) / counts.clip(1)
    around, starts = np.zeros((len(side), 4)), (counts.cumsum() - counts)[counts > 0]
    if len(rows):
        least = np.minimum.reduceat(boxes[rows, :2], starts)
        most = np.maximum.reduceat(boxes[rows, :2] + boxes[rows, 2:], starts)
        around[counts > 0] = np.hstack([least, most - least])
    area = np.where(np.isnan(side.area), mean, side.area)
    return replace(side, tracks=Tracks(offsets, frames), area=area, boxes=around)


def check_alike(gt: Annotations, pred: Annotations) -> None:
    """Where a video states no length or size, its complete tracks must agree with each other."""
    sides = [(side, np.flatnonzero(side.image >= 0)) for side in (pred, gt)]
    for found, wording in (_lengths, _other_length), (_track_sizes, _other_size):
        values = [found(tracks_of(side), rows) for side, rows in sides]
        seen = np.zeros((len(gt.images), values[0].shape[1]), np.int64)
        for (side, rows), own in zip(sides, values, strict=True):
            seen[side.image[rows[own[:, 0] > 0]]] = own[own[:, 0] > 0]
        for (side, rows), own in zip(sides, values, strict=True):
            usual = seen[side.image[rows]]
            if (wrong := (own != usual).any(axis=1) & (own[:, 0] > 0)).any():
                at = int(wrong.argmax())
                raise InputError(f"{side.place(int(rows[at]))}: {wording(own[at], usual[at])}")


def _lengths(tracks: Tracks, rows: Array) -> Array:
    return np.diff(tracks.offsets)[rows, None]


def _track_sizes(tracks: Tracks, rows: Array) -> Array:
    return tracks.frames.size[tracks.offsets[rows]]


def _other_length(own: Array, usual: Array) -> str:
    return f"the track's length is {own[0]}, but another's there is {usual[0]}. {_EVERY_FRAME}"


def _other_size(own: Array, usual: Array) -> str:
    return (
        "its mask is {} high and {} wide, but the video is {} high and {} wide. Resize masks to "
        "their video before encoding them.".format(*own, *usual)
    )


def _sizes(side: Annotations) -> Array:
    """Give every frame the size of its video, or else that of its track's masks, if it has any."""
    offsets, frames = tracks_of(side)
    place, track = frame_place(offsets, side.place), np.arange(len(side)).repeat(np.diff(offsets))
    scored = side.image[track] >= 0
    encoded = scored & (frames.kind != NO_MASK) & (frames.kind != POLYGONS)
    sizes = np.zeros((len(side), 2), np.int64)
    # In reverse, so that the first mask of a track is the one that stays.
    sizes[track[encoded][::-1]] = frames.size[encoded][::-1]
    if side.images.sizes is not None:
        stated = np.vstack([side.images.sizes[:, ::-1].clip(0, 2**31 - 1), [0, 0]])[side.image]
        np.copyto(sizes, stated, casting="unsafe", where=stated > 0)
    if len(side):
        largest = int((pixels := sizes[:, 0] * sizes[:, 1]).argmax())
        limits.PIXELS.check(int(pixels[largest]), f"{side.place(largest)}: its mask")
    sizes = sizes[track]
    if (wrong := encoded & (frames.size != sizes).any(axis=1)).any():
        row = int(wrong.argmax())
        raise InputError(f"{place(row)}: {_other_size(frames.size[row], sizes[row])}")
    if (wrong := scored & (frames.kind == POLYGONS) & (sizes[:, 0] == 0)).any():
        raise InputError(
            f"{place(int(wrong.argmax()))}: a polygon needs the size of its video. Give the video "
            'a "width" and "height".'
        )
    return sizes
