"""What the tasks of label images share: how they find and open images, and their report."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.annotations.columns import Catalog
from cveval.base.aliases import Array
from cveval.base.options import Missing
from cveval.drawing.charts import Chart, SpreadChart
from cveval.errors import InputError, some
from cveval.images.image import Image
from cveval.labels.decode import open_labels
from cveval.labels.packed import Packer, unpacked
from cveval.labels.pair import MaskPair
from cveval.labels.pairs import are_outlines, mask_pairs
from cveval.labels.planes import Opened, as_images, find_planes
from cveval.labels.segments import with_segment_names
from cveval.labels.settings import MaskSettings, refuse_options
from cveval.results.result import Result
from cveval.running.task import Collector, Paired, Task, UnitInfo

if TYPE_CHECKING:
    from cveval.drawing.explorer import Explorer

SPREAD_NOTE = "A dot is an image, and a box spans the quartiles."
# That is 12 MB once unpacked, which bounds what a report needs.
_MOST_KEPT_CELLS = 1 << 19
# Cells wait until there are this many, since NumPy is slow on a few at a time.
_BATCH_CELLS = 1 << 12


class Batch(NamedTuple):
    """What `MaskEvaluator.update` is told beside the images."""

    image_ids: list[object] | None
    spacing: object


class ImageCells(NamedTuple):
    """The cells of every image, one after the other, and how many each has. Only reports use it."""

    cells: Array
    lengths: Array

    def images(self) -> Array:
        """Give the image of each cell."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def packed(self) -> "PackedCells":
        """Give the form that a result keeps."""
        (packer := Packer()).add(self.cells)
        return PackedCells(packer.planes(), self.lengths)


class PackedCells(NamedTuple):
    """`ImageCells` in about a sixth of the memory."""

    planes: tuple[Array, ...]
    lengths: Array


class Work(NamedTuple):
    """The last arguments of each function that reads one image. It adds to `warnings`."""

    threads: int
    stop: threading.Event | None
    warnings: set[str]


@dataclass(frozen=True)
class LabelTask(Task):
    """The base of the tasks of label images.

    Each part has `warnings` about its own image, and a `digest` that is 0 in state that was saved
    without one. Its `content()` is its ground truth's counts and its outcome, as ordered values.
    """

    settings: MaskSettings

    def pair(
        self, gt: Any, pred: Any, threads: int, batch: Batch | None = None, **files: Any
    ) -> Paired:
        """Pair a whole set, whose `files` are chosen as in `evaluate_masks`, or else one batch."""
        if batch is None and are_outlines(gt, pred):
            return self._pair_outlines(gt, pred, threads, **files)
        if batch is None or batch.image_ids is None or len(batch.image_ids) == 1:
            gt, pred = as_images(gt, pred, self.settings)
        if any(value is not None for name, value in files.items() if name != "missing"):
            units, warnings = mask_pairs(gt, pred, self.settings, **files)
        else:
            units, warnings = self._pair_images(gt, pred, files.get("missing", "error"))
        if batch is None:
            settings = with_segment_names(units, self.settings)
            return Paired(units, warnings, replace(self, settings=settings))
        return Paired(self._of_batch(units, batch))

    def measure(self, unit: MaskPair, threads: int, stop: threading.Event | None) -> Any:
        part = self._measure(unit, work := Work(threads, stop, set()))
        return part._replace(warnings=tuple(sorted(work.warnings))) if work.warnings else part

    def check(self, infos: Sequence[UnitInfo], parts: Sequence[Any]) -> None:
        """Refuse a batch that no further image could make valid."""

    def _measure(self, pair: MaskPair, work: Work) -> Any:
        raise NotImplementedError

    def _of_batch(self, units: list[Any], batch: Batch) -> list[Any]:
        from cveval.running.evaluator import checked_ids

        for at, name in enumerate(checked_ids(batch.image_ids, len(units))):
            units[at] = units[at]._replace(name=str(name))
        return units if batch.spacing is None else self._spaced(units, batch.spacing)

    def _pair_images(self, gt: Any, pred: Any, missing: Missing) -> tuple[list[Any], list[str]]:
        """A task that can use the accelerator on which a batch lies does so here."""
        return mask_pairs(gt, pred, self.settings, missing=missing)

    def _spaced(self, pairs: list[MaskPair], spacing: object) -> list[MaskPair]:
        raise InputError("spacing has no effect without surface.")

    def _pair_outlines(
        self,
        gt: Any,
        pred: Any,
        threads: int,
        image_set: Any = None,
        missing: Missing = "error",
        gt_suffix: str | None = None,
        pred_suffix: str | None = None,
    ) -> Paired:
        from cveval.labels.outlines import outline_pairs

        if gt_suffix:
            raise InputError("gt_suffix chooses label images, but the ground truth is annotations.")
        pairs, warnings, settings = outline_pairs(
            gt, pred, self.settings, image_set, missing, pred_suffix, threads
        )
        return Paired(pairs, warnings, replace(self, settings=settings))


class CellCollector(Collector):
    """Keeps the `cells` of the parts for the report, until they are too many."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._packer: Packer | None = Packer()
        self._waiting: list[Array] = []
        self._lengths: list[int] = []
        self._count = self._packed_count = 0

    def add(self, info: UnitInfo, part: Any) -> None:
        if part.cells is None or self._count + len(part.cells) > _MOST_KEPT_CELLS:
            self._packer = None
        if self._packer is not None:
            self._waiting.append(part.cells)
            self._lengths.append(len(part.cells))
            self._count += len(part.cells)
            if self._count >= self._packed_count + _BATCH_CELLS:
                self._pack(self._packer)
        super().add(info, part if self._needs_cells(part) else part._replace(cells=None))

    def result(self, warnings: Sequence[str]) -> Result:
        return replace(super().result(warnings), _packed_cells=self._packed_cells())  # type: ignore[call-arg]

    def _pack(self, packer: Packer) -> None:
        if self._waiting:
            packer.add(np.concatenate(self._waiting, dtype=np.int64))
        self._waiting, self._packed_count = [], self._count

    def _packed_cells(self) -> PackedCells | None:
        """Give None if an image lacks its cells, or if all together have too many to keep."""
        if self._packer is None or not self._lengths:
            return None
        self._pack(self._packer)
        return PackedCells(self._packer.planes(), np.array(self._lengths, np.int64))

    def _needs_cells(self, part: Any) -> bool:
        return False


def open_planes(
    pair: MaskPair, settings: MaskSettings, spacing: Sequence[float] | None = None
) -> tuple[MaskPair, Opened | None]:
    """Find out whether an image is multi-label. The pair comes back open if that read it."""
    name, gt, pred, own_spacing = pair
    if not isinstance(gt, str | np.ndarray | Image):
        refuse_options("the ground truth is annotations", {"multilabel": settings.multilabel})
        return pair, None
    is_flat = gt.lower().endswith(".png") if isinstance(gt, str) else len(gt.shape) < 3
    if settings.multilabel is False or (is_flat and not settings.multilabel):
        return pair, None
    try:
        opened = find_planes(
            open_labels(gt, f"ground truth {name}", settings),
            None if pred is None else open_labels(pred, f"prediction {name}", settings),
            settings,
            is_volume=len(own_spacing or spacing or ()) == 3,
        )
    except MemoryError:
        raise InputError(
            f"Image {name} or its prediction does not fit in memory. Use fewer threads."
        ) from None
    return pair._replace(gt=opened.gt, pred=opened.pred), opened


def image_warnings(infos: Sequence[UnitInfo], parts: Sequence[Any]) -> dict[str, str]:
    """Word each warning of the parts once, with the images that it is about."""
    names: dict[str, list[str]] = {}
    for info, part in zip(infos, parts, strict=True):
        for warning in part.warnings:
            names.setdefault(warning, []).append(info.name)
    return {warning: f"For {some(own, 3)}: {warning}" for warning, own in names.items()}


def gt_digests(parts: Iterable[Any]) -> Array:
    """Give the value of a result's `_digests`."""
    return np.array([part.digest for part in parts], np.uint64)[:, None].repeat(2, axis=1)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LabelResult(Result):
    """The base of the results of label images."""

    _packed_cells: PackedCells | None = None

    @property
    def _cells(self) -> ImageCells | None:
        kept = self._packed_cells
        return kept and ImageCells(unpacked(kept.planes).reshape(-1, 3), kept.lengths)

    def _infos(self) -> Sequence[UnitInfo]:
        raise NotImplementedError

    def _worst_first_by(self) -> str:
        """The column of `_unit_scores` by which the report orders the images."""
        return self._ranking_metric()

    @cached_property
    def _units(self) -> Catalog:
        return Catalog([info.name for info in self._infos()])

    def _has_units(self) -> bool:
        return True

    def _explorer(self) -> "Explorer":
        key, scores = self._worst_first_by(), self._unit_scores()
        order = np.argsort(self._metric(key).sign * scores[key], kind="stable")
        columns = {key: scores[key]} | scores
        return super()._explorer()._replace(columns=columns, order=order)

    def _spread(self, keys: Sequence[str]) -> dict[str, Chart]:
        """Chart those of these metrics that the images have, with a dot for each image."""
        scores, units = self._unit_scores(), np.arange(self._unit_count())
        cases = {key: scores[key] for key in keys if key in scores}
        chart = SpreadChart(
            "Scores over images", SPREAD_NOTE, "score", cases, dict.fromkeys(cases, units), of=""
        )
        return {"spread": chart} if len(units) > 1 else {}
