"""Cuts annotations into pieces, and puts them together again."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.annotations.columns import COLUMNS, Annotations
from cveval.arrays.grouping import grouped
from cveval.base.aliases import Array

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks
    from cveval.kernels.mask_tracks import Tracks


def offsets_of(counts: Array) -> Array:
    """Where each of some stretches starts if they are laid end to end, and where the last ends."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    offsets[1:] = np.cumsum(counts)
    return offsets


def stretches(starts: Array, counts: Array) -> Array:
    """The numbers of `range(start, start + count)` for each pair, end to end."""
    offsets = offsets_of(counts)
    numbers = (starts - offsets[:-1]).repeat(counts)
    numbers += np.arange(offsets[-1])
    return numbers


class ByImage:
    """Finds the objects of a few images without a pass over all the others."""

    def __init__(self, side: Annotations) -> None:
        self.side = side
        self.order, self.offsets = grouped(side.image, len(side.images), side.image)
        self.counts = np.diff(self.offsets)

    def rows(self, images: Array) -> Array:
        """The rows of these images, each in the order of the file."""
        return self.order[stretches(self.offsets[images], self.counts[images])]

    def take(self, images: Array) -> Annotations:
        """A side with only these images, in this order. One that is listed twice is there twice."""
        image = np.arange(len(images), dtype=np.int32).repeat(self.counts[images])
        part = take_rows(self.side, self.rows(images))
        return replace(part, images=self.side.images.take(images), image=image)


def take_rows(side: Annotations, rows: Array) -> Annotations:
    """A copy of some objects, on the same catalogs."""
    columns: dict[str, Any] = {
        name: column.take(rows, axis=0)
        for name in COLUMNS
        if (column := getattr(side, name)) is not None
    }
    for name, ragged in RAGGED.items():
        if (column := getattr(side, name)) is not None:
            columns[name] = ragged.take(column, rows)
    return replace(side, **columns)


def join_sides(sides: Sequence[Annotations]) -> Annotations:
    """The objects of sides that share their catalogs, one side after the other."""
    filled = [side for side in sides if len(side)] or [sides[0]]
    columns: dict[str, Any] = dict.fromkeys([*COLUMNS, *RAGGED])
    for name in columns:
        if all(getattr(side, name) is not None for side in filled):
            join = RAGGED[name].join if name in RAGGED else np.concatenate
            columns[name] = join([getattr(side, name) for side in filled])
    if any(side.corners is not None for side in filled):
        columns["corners"] = np.concatenate([side.as_corners() for side in filled])
    return replace(
        filled[0],
        states_boxes=all(side.states_boxes for side in sides),
        warnings=[text for side in sides for text in side.warnings],
        **columns,
    )


def _take_masks(masks: "Masks", starts: Array, stops: Array) -> "Masks":
    """Copy stretches of masks. By slices, since an index would dwarf their text."""
    from cveval.annotations.masks import build_masks

    rows, ragged = stretches(starts, stops - starts), []
    for ends, pool in (masks.text_offsets, masks.text), (masks.number_offsets, masks.numbers):
        filled = ends[starts] < ends[stops]
        bounds = zip(ends[starts[filled]].tolist(), ends[stops[filled]].tolist(), strict=True)
        parts = [pool[start:stop] for start, stop in bounds]
        ragged += [ends[rows + 1] - ends[rows], np.concatenate([pool[:0], *parts])]
    taken = build_masks(masks.kind[rows], masks.size[rows], *ragged)
    return taken._replace(reach=masks.reach[rows])


def mask_columns(masks: "Masks") -> tuple[Array, ...]:
    """The arguments from which `build_masks` makes these masks."""
    text, numbers = masks.text[: masks.text_offsets[-1]], masks.numbers[: masks.number_offsets[-1]]
    lengths, counts = np.diff(masks.text_offsets), np.diff(masks.number_offsets)
    return masks.kind, masks.size, lengths, text, counts, numbers


def _join_masks(parts: list["Masks"]) -> "Masks":
    from cveval.annotations.masks import build_masks

    joined = build_masks(*map(np.concatenate, zip(*map(mask_columns, parts), strict=True)))
    return joined._replace(reach=np.concatenate([part.reach for part in parts]))


def _take_tracks(tracks: "Tracks", rows: Array) -> "Tracks":
    starts, stops = tracks.offsets[rows], tracks.offsets[rows + 1]
    frames = _take_masks(tracks.frames, starts, stops)
    return tracks._replace(offsets=offsets_of(stops - starts), frames=frames)


def _join_tracks(parts: list["Tracks"]) -> "Tracks":
    offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in parts]))
    return parts[0]._replace(offsets=offsets, frames=_join_masks([part.frames for part in parts]))


class Ragged(NamedTuple):
    """A field of `Annotations` whose rows differ in length."""

    take: Callable[[Any, Array], Any]
    join: Callable[[list[Any]], Any]
    # The arrays that hold all of it.
    arrays: Callable[[Any], tuple[Array, ...]]


RAGGED = {
    "masks": Ragged(lambda own, rows: _take_masks(own, rows, rows + 1), _join_masks, mask_columns),
    "tracks": Ragged(
        _take_tracks, _join_tracks, lambda own: (own.offsets, *mask_columns(own.frames))
    ),
}
