"""The task of regression, whose unit is a row of a table or an image of a stack."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, check_choice
from cveval.io.samples.arrays import Samples
from cveval.io.samples.names import SampleNames
from cveval.regression.inputs import Layout, layout_of, read_sides
from cveval.regression.result import ImageSums, Measured, RegressionResult, Values, build_result
from cveval.regression.sums import ErrorSums, sums_of_rows
from cveval.running.blocks import BlockTask, Rows, gathered, joined
from cveval.running.task import Paired, UnitInfo

# A stack is cut into blocks of about so many values, for the threads and the progress bar.
_BLOCK_VALUES = 1 << 20


class _Block(NamedTuple):
    """Some samples or images. The values of both sides, and `valid`, have a row for each."""

    name: str
    gt: Samples
    pred: Samples
    valid: Array | None
    layout: Layout
    # For messages: the index of its first row, and the shape of each side as it was given.
    first: int
    shapes: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class RegressionTask(BlockTask):
    """The checked options of regression."""

    multioutput: str | None = None
    gt_column: str | None = None
    pred_column: str | None = None
    id_column: str | None = None

    def __post_init__(self) -> None:
        if self.multioutput is not None:
            check_choice("multioutput", self.multioutput, ("mean", "pooled"))

    def pair(self, gt: Any, pred: Any, threads: int, mask: Any = None) -> Paired:  # type: ignore[override]
        return self.blocks(gt, pred, mask, is_batch=True)

    def blocks(self, truth: Any, predicted: Any, mask: Any, is_batch: bool) -> Paired:
        """Read a batch, or else the whole data set, whose shape and values may tell more."""
        columns = self.gt_column, self.pred_column
        gt, pred, valid, warnings = read_sides(truth, predicted, mask, columns, self.id_column)
        layout = layout_of(gt, pred, valid is not None, self.multioutput, is_batch)
        count, length = layout.shape
        sides = [side.values.reshape(layout.shape) for side in (gt, pred)]
        if not count * length:
            return Paired([], warnings)
        step = max(1, _BLOCK_VALUES // length) if layout.are_images else count
        blocks = []
        for first in range(0, count, step):
            rows, shapes = slice(first, first + step), (gt.values.shape, pred.values.shape)
            some = replace(gt, values=sides[0][rows]), replace(pred, values=sides[1][rows])
            shown = None if valid is None else valid.reshape(layout.shape)[rows]
            blocks.append(_Block("", *some, shown, layout, first, shapes))
        return Paired(blocks, warnings)

    def measure(self, unit: _Block, threads: int, stop: threading.Event | None) -> Rows:
        gt, pred = unit.gt.values, unit.pred.values
        names = SampleNames.of(unit.gt, len(gt))
        if not unit.layout.are_images:
            _check_finite(unit)
            return Rows(Values(names, unit.layout.outputs, gt.copy(), pred.copy(), unit.valid))
        checksums = np.zeros(len(gt), np.uint64)
        sums = sums_of_rows(gt, pred, unit.valid, threads, checksums)
        if not np.isfinite(sums.absolute).all():
            _check_finite(unit)
        return Rows(ImageSums(names, [], sums, checksums, np.full(len(gt), gt.shape[1])))

    def score_all(
        self, units: Sequence[UnitInfo], parts: Sequence[Rows], threads: int
    ) -> RegressionResult:
        return build_result(_as_one(*gathered(units, parts)), threads)


def _check_finite(block: _Block) -> None:
    for side, shape in zip((block.gt, block.pred), block.shapes, strict=True):
        is_sound = np.isfinite(side.values)
        if block.valid is not None:
            is_sound |= ~block.valid
        if not is_sound.all():
            at = int(is_sound.argmin())
            index = np.unravel_index(block.first * block.layout.shape[1] + at, shape)
            raise InputError(
                f"{side.place(*map(int, index))} is {side.values.flat[at]}, but must be a finite "
                "number. Correct it, or leave it out with mask (--mask)."
            )


def _as_one(blocks: list[Any], order: Array | None, names: SampleNames) -> Measured:
    if not blocks:
        return Values(names, [], np.empty((0, 1)), np.empty((0, 1)), None)

    def join(field: str) -> Array:
        return joined([getattr(block, field) for block in blocks], order)

    if all(isinstance(block, ImageSums) for block in blocks):
        columns = zip(*(block.sums for block in blocks), strict=True)
        sums = ErrorSums._make(joined(column, order) for column in columns)
        return ImageSums(names, [], sums, join("checksums"), join("sizes"))
    widths = {block.gt.shape[1] if isinstance(block, Values) else None for block in blocks}
    if len(widths) > 1 or len({tuple(block.outputs) for block in blocks if block.outputs}) > 1:
        raise InputError(
            "The batches differ in their columns, or some are images and some are not. Give all "
            "the same outputs in one order, and the samples or images along the first axis."
        )
    valid = None
    if any(block.valid is not None for block in blocks):
        masks = [np.ones(b.gt.shape, bool) if b.valid is None else b.valid for b in blocks]
        valid = joined(masks, order)
    # One batch with a mask pools them all, as it would in one call.
    has_outputs = names.count > 1 and all(block.outputs for block in blocks)
    outputs = blocks[0].outputs if has_outputs else []
    return Values(names, outputs, join("gt"), join("pred"), valid)
