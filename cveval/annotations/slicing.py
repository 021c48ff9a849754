"""Cuts annotations into pieces, and puts them together again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cveval.annotations.columns import COLUMNS, Annotations
from cveval.arrays.grouping import grouped
from cveval.base.aliases import Array

if TYPE_CHECKING:
    from cveval.kernels.instance_masks import Masks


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
    masks = None if side.masks is None else _take_masks(side.masks, rows)
    if side.tracks is not None:
        from cveval.annotations.tracks import take_tracks

        columns["tracks"] = take_tracks(side.tracks, rows)
    return replace(side, masks=masks, **columns)


def join_sides(sides: Sequence[Annotations]) -> Annotations:
    """The objects of sides that share their catalogs, one side after the other."""
    filled = [side for side in sides if len(side)] or [sides[0]]
    columns: dict[str, Any] = dict.fromkeys(COLUMNS)
    for name in COLUMNS:
        if all(getattr(side, name) is not None for side in filled):
            columns[name] = np.concatenate([getattr(side, name) for side in filled])
    if any(side.corners is not None for side in filled):
        columns["corners"] = np.concatenate([side.as_corners() for side in filled])
    if tracks := [side.tracks for side in filled if side.tracks is not None]:
        offsets = offsets_of(np.concatenate([np.diff(part.offsets) for part in tracks]))
        frames = _join_masks([part.frames for part in tracks])
        columns["tracks"] = tracks[0]._replace(offsets=offsets, frames=frames)
    masks = [side.masks for side in filled if side.masks is not None]
    return replace(
        filled[0],
        masks=_join_masks(masks) if len(masks) == len(filled) else None,
        states_boxes=all(side.states_boxes for side in sides),
        warnings=[text for side in sides for text in side.warnings],
        **columns,
    )


def _take_masks(masks: "Masks", rows: Array) -> "Masks":
    from cveval.annotations.masks import build_masks

    ragged = []
    for offsets, pool in (masks.text_offsets, masks.text), (masks.number_offsets, masks.numbers):
        counts = offsets[rows + 1] - offsets[rows]
        ragged += [counts, pool[stretches(offsets[rows], counts)]]
    return build_masks(masks.kind[rows], masks.size[rows], *ragged)._replace(
        reach=masks.reach[rows]
    )


def mask_columns(masks: "Masks") -> tuple[Array, ...]:
    """The arguments from which `build_masks` makes these masks."""
    text, numbers = masks.text[: masks.text_offsets[-1]], masks.numbers[: masks.number_offsets[-1]]
    lengths, counts = np.diff(masks.text_offsets), np.diff(masks.number_offsets)
    return masks.kind, masks.size, lengths, text, counts, numbers


def _join_masks(parts: list["Masks"]) -> "Masks":
    from cveval.annotations.masks import build_masks

    joined = build_masks(*map(np.concatenate, zip(*map(mask_columns, parts), strict=True)))
    return joined._replace(reach=np.concatenate([part.reach for part in parts]))
