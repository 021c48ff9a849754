"""`_evalImgs_cpp`: what a loop collects batch by batch, and hands back joined over its ranks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cveval.annotations.slicing import offsets_of, stretches
from cveval.base.aliases import Array
from cveval.base.threads import thread_count
from cveval.compat.shared.columns import python_ids
from cveval.compat.shared.curves import EvalArrays, curves_at
from cveval.compat.shared.params import categories_of
from cveval.compat.shared.run import Run
from cveval.detection.matching import MatchTable, as_words
from cveval.detection.merging import join_tables
from cveval.detection.protocols import Protocol
from cveval.errors import InputError, some, warn

_MISALIGNED = (
    "_evalImgs_cpp does not hold each image of params.imgIds exactly once, as when a distributed "
    "sampler pads its ranks. The cells are read by position, as in faster-coco-eval, so the scores "
    "are wrong. Drop the cells of repeated images with their ids, or use FasterCocoEvaluator."
)


@dataclass(eq=False)
class MatchedBatch:
    """What one call of `evaluate` left."""

    table: MatchTable
    protocol: Protocol
    categories: list[Any]
    images: int


@dataclass(eq=False)
class MatchedImage:
    """Stands in every cell of one image, whatever its class and area range."""

    image_id: Any
    batch: MatchedBatch
    position: int


def cells_of(run: Run) -> list[MatchedImage]:
    """List the cells of a run by category, then area range, then image."""
    table, ids = replace(run.table, matched_gt=None), run.gt.images.ids
    batch = MatchedBatch(table, run.protocol, python_ids(run.categories), len(ids))
    images = [MatchedImage(image_id, batch, at) for at, image_id in enumerate(ids)]
    return images * (len(run.categories) * len(run.protocol.area_ranges))


def joined_curves(cells: Any, params: Any, protocol: Protocol) -> EvalArrays:
    """Compute the arrays of `eval` from the cells of all batches, as the real package does."""
    cells, classes = list(cells), python_ids(categories_of(params))
    images: list[MatchedImage] = list(dict.fromkeys(cells))
    known, wanted = {one.image_id for one in images}, python_ids(params.imgIds)
    if absent := [image_id for image_id in wanted if image_id not in known]:
        raise InputError(
            f"_evalImgs_cpp lacks the images {some(absent)} of params.imgIds. Join the cells of "
            "all batches and ranks."
        )
    indices = {one.batch: np.full(one.batch.images, -1) for one in images}
    for index, one in enumerate(images):
        indices[one.batch][one.position] = index
    if any((batch.protocol, batch.categories) != (protocol, classes) for batch in indices):
        raise InputError(
            "_evalImgs_cpp holds cells that were evaluated under other params. Keep the same "
            "categories, thresholds, ranges and caps for all batches and for accumulate."
        )
    tables, words = [batch.table for batch in indices], -(-protocol.lane_count // 64)
    table = join_tables(tables, list(indices.values()), words, thread_count(None))
    shape = len(classes), len(protocol.area_ranges), len(wanted)
    # `FasterCocoEvaluator` keeps one cell for each image.
    is_aligned = len(images) == len(wanted) and cells in (images, images * (shape[0] * shape[1]))
    if not is_aligned or len(known) < len(images):
        warn([_MISALIGNED])
    if is_aligned:
        return curves_at(table, len(classes), protocol, params.recThrs)
    image, label, area = _cells_by_position(cells, images, shape)
    one_range = replace(protocol, area_ranges=protocol.area_ranges[:1])
    by_range = []
    for at in range(shape[1]):
        taken = _take_cells(table, image[:, at], label[:, at], area[:, at], one_range.lane_count)
        by_range.append(curves_at(taken, len(classes), one_range, params.recThrs))
    return {name: np.concatenate([one[name] for one in by_range], -2) for name in by_range[0]}


def _cells_by_position(
    cells: list[MatchedImage], images: list[MatchedImage], shape: tuple[int, int, int]
) -> list[Array]:
    """Find the image, the class and the range of the cells that fill an array of this shape."""
    index = {image: at for at, image in enumerate(images)}
    image = np.fromiter(map(index.__getitem__, cells), np.int64, len(cells))
    counts, size = np.bincount(image), shape[0] * shape[1]
    if len(cells) < size * shape[2] or (counts % size).any():
        raise InputError(
            "_evalImgs_cpp lacks cells. Keep one for each category, range and image of "
            "params.imgIds, and join the batches along the axis of images."
        )
    # However batches are joined, the cells of one image stay in order of class and range.
    order, turn = image.argsort(kind="stable"), np.empty_like(image)
    turn[order] = np.arange(len(image)) - offsets_of(counts)[image[order]]
    label, area = np.divmod(turn * size // counts[image], shape[1])
    return [column[: size * shape[2]].reshape(shape) for column in (image, label, area)]


def _take_cells(
    table: MatchTable, image: Array, label: Array, area: Array, thresholds: int
) -> MatchTable:
    """Make the table of one range, in which row k of the arrays names the cells of class k."""
    wanted, columns = (image << 32 | label).T.ravel(), {}
    for side, names in ("", ("hit", "ignored")), ("gt_", ("ignored",)):
        keys = getattr(table, f"{side}image").astype(np.int64) << 32
        keys |= getattr(table, f"{side}label")
        starts = keys.searchsorted(wanted)
        counts = keys.searchsorted(wanted, "right") - starts
        rows, slot = (
            stretches(starts, counts),
            np.arange(len(wanted), dtype=np.int32).repeat(counts),
        )
        lanes = area.T.ravel()[slot] * thresholds + np.arange(thresholds)[:, None]
        for name in names:
            words = getattr(table, side + name)[lanes // 64, rows]
            columns[side + name] = as_words(words >> lanes % 64 & 1 == 1)
        columns[f"{side}image"], columns[f"{side}label"] = divmod(slot, len(image))
        columns[f"{side}rows"] = rows
    rows = columns["rows"]
    return MatchTable(score=table.score[rows], rank=table.rank[rows], **columns)
