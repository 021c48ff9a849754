"""The masks or the tracks of a batch, as stacks of bitmaps or as lists of RLEs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cveval.annotations.bitmaps import Rle, run_lengths
from cveval.annotations.occlusion import occlusion_of
from cveval.annotations.slicing import offsets_of
from cveval.annotations.tracks import frame_place
from cveval.base.aliases import Array
from cveval.base.options import listed
from cveval.errors import InputError, brief
from cveval.formats.arrays.entries import Entries
from cveval.formats.coco.shapes import masks_of
from cveval.kernels.mask_tracks import Tracks

Track = list[Rle | None]
_FORMS = "an array of shape (frames, height, width), or a list with an RLE or None for each frame"


class RaggedReader(NamedTuple):
    """How a batch gives a ragged column."""

    # From one image's value, its number of objects and what messages call it: one item an object.
    read: Callable[[Any, int, str], list[Any]]
    # From those items, and a function that names a row: the column.
    build: Callable[[Sequence[Any], Callable[[int], str]], Any]
    # From the ground truth's dicts and their numbers of objects: the geometry's `gt_keys`.
    gt_columns: Callable[[Entries, list[int]], dict[str, Array]] = lambda entries, counts: {}


def _read_tracks(given: Any, count: int, name: str) -> list[Track]:
    """Give the masks, frame by frame, of each of a video's `count` tracks."""
    if not _has_length(given) or len(given) != count:
        found = f"has {len(given)} tracks" if _has_length(given) else f"is {brief(given)}"
        raise InputError(f"{name} {found}, but there are {count} labels. Give for each {_FORMS}.")
    return [_track(track, f"{name}[{index}]") for index, track in enumerate(given)]


def _read_occlusion(entries: Entries, counts: list[int]) -> dict[str, Array]:
    """Give the occlusion of each track of the ground truth, or NaN where it has none."""
    scores: list[float] = []
    for index, (entry, count) in enumerate(zip(entries, counts, strict=True)):
        given = [None] * count if entry.get("occlusion") is None else listed(entry["occlusion"])
        if len(given) != count:
            raise InputError(
                f'gt[{index}]["occlusion"] has {len(given)} members, but there are {count} labels. '
                "Give for each track a list with OVIS's label of each frame."
            )
        scores += map(occlusion_of, given)
    return {"occlusion": np.array(scores, np.float64)}


def _build_tracks(tracks: Sequence[Track], place: Callable[[int], str]) -> Tracks:
    offsets = offsets_of(np.array(list(map(len, tracks))))
    frames = [frame for track in tracks for frame in track]
    return Tracks(offsets, masks_of(frames, frame_place(offsets, place)))


def _has_length(given: object) -> bool:
    return isinstance(given, list | tuple) or getattr(given, "ndim", 0) > 0


def _track(given: Any, name: str) -> Track:
    if not _has_length(given) or getattr(given, "ndim", 3) not in (1, 3, 4):
        found = f"has shape {tuple(given.shape)}" if _has_length(given) else f"is {brief(given)}"
        raise InputError(f"{name} {found}, but a track must be {_FORMS}.")
    if getattr(given, "ndim", 1) > 1:
        return [*run_lengths(given, len(given), name)]
    return [
        frame
        if frame is None or isinstance(frame, Mapping)
        else run_lengths([frame], 1, f"{name}[{index}]")[0]
        for index, frame in enumerate(given)
    ]


MASKS = RaggedReader(run_lengths, masks_of)
TRACKS = RaggedReader(_read_tracks, _build_tracks, _read_occlusion)
