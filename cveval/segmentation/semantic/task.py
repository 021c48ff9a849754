"""The task of semantic masks: a class for each pixel, or a plane for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import Missing
from cveval.base.tensors import as_array
from cveval.errors import InputError
from cveval.labels.cells import merge_cells, sum_by_pair
from cveval.labels.counting import count_files, count_pair
from cveval.labels.decode import NO_LABEL, SIDES, open_labels
from cveval.labels.numbering import AS_STORED, candidates
from cveval.labels.pair import MaskPair
from cveval.labels.planes import (
    CLASS_AXIS,
    ONE_HOT,
    PLANE_VOID,
    SAY_WHICH,
    Opened,
    has_class_axis,
    plane_settings,
    read_planes,
)
from cveval.running.task import MeasuredUnit, Paired, UnitInfo
from cveval.segmentation.base import (
    Batch,
    CellCollector,
    LabelTask,
    Work,
    gt_digests,
    image_warnings,
    open_planes,
)
from cveval.segmentation.device_batches import reduced
from cveval.segmentation.semantic import cityscapes
from cveval.segmentation.semantic.counts import LabelCounts, LabelTally
from cveval.segmentation.semantic.multilabel import check_readings, multilabel_counts, plane_counts
from cveval.segmentation.semantic.result import MaskResult
from cveval.segmentation.semantic.scores import class_labels, mask_result
from cveval.segmentation.surface.settings import ContourSettings, checked_spacing

if TYPE_CHECKING:
    from cveval.segmentation.surface.measure import Contours


class ClassCounts(NamedTuple):
    """All that is kept of one image: its `cells`, or the `plane_counts` of a multi-label one.

    `weighted` holds the counts of iIoU, and `readings` says what the image's planes held.
    """

    cells: Array | None
    digest: int
    contours: "Contours | None" = None
    weighted: Array | None = None
    planes: Array | None = None
    readings: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def content(self) -> tuple[object, object]:
        if self.planes is not None:
            return self.planes[:, 1::2].tobytes(), self.planes.tobytes()
        assert self.cells is not None
        cells = merge_cells([self.cells])
        gt = sum_by_pair(cells[:, 0], cells[:, 0], cells[:, 2])
        tables = () if self.contours is None else self.contours.tables.values()
        return gt.tobytes(), (cells.tobytes(), *(scores.tobytes() for _, scores in tables))


@dataclass(frozen=True)
class SemanticTask(LabelTask):
    """The checked options of semantic masks."""

    contours: ContourSettings | None = None
    # What the whole of a batch showed of each of its images.
    readings: tuple[str, ...] = ()

    def pair(
        self, gt: Any, pred: Any, threads: int, batch: Batch | None = None, **files: Any
    ) -> Paired:
        if has_class_axis(pred, self.settings) and not self.readings:
            task = replace(self, readings=(CLASS_AXIS,))
            paired = task.pair(gt, pred, threads, batch, **files)
            return paired._replace(task=paired.task or task)
        return super().pair(gt, pred, threads, batch, **files)

    def measure_together(self, units: Sequence[MaskPair]) -> list[ClassCounts | None]:
        if self.settings.instance_weighted or self.settings.multilabel or self.contours:
            return [None] * len(units)
        return [one and ClassCounts(*one) for one in count_files(units, self.settings)]

    def collector(self) -> "SemanticCollector":
        return SemanticCollector(self)

    def check(self, infos: Sequence[UnitInfo], parts: Sequence[ClassCounts]) -> None:
        settings = self.settings
        if not (counted := [part.cells for part in parts if part.cells is not None]):
            return
        # That every label is plainly a class or void is far quicker told than scored.
        cells = np.concatenate(counted)
        allowed = {*(settings.labels or range(256)), *settings.voids, NO_LABEL}
        # The last numbering is the one that is left when a value fits no other.
        sides = (candidates(settings, side)[-1].apply(cells[:, n]) for n, side in enumerate(SIDES))
        if not all(allowed.issuperset(labels.tolist()) for labels in sides):
            collector = self.collector()
            for info, part in zip(infos, parts, strict=True):
                collector.add(info, part)
            class_labels(collector.tally.counts(), settings)

    def _pair_images(self, gt: Any, pred: Any, missing: Missing) -> tuple[list[Any], list[str]]:
        gt, pred, counted = reduced(gt, pred, self.settings, has_contours=bool(self.contours))
        if counted is None:
            return super()._pair_images(gt, pred, missing)
        parts = (ClassCounts(*one, readings=own + self.readings) for one, own in counted)
        return [MeasuredUnit(str(at), part=part) for at, part in enumerate(parts)], []

    def _spaced(self, pairs: list[MaskPair], spacing: object) -> list[MaskPair]:
        if self.contours is None or not self.contours.surface:
            return super()._spaced(pairs, spacing)
        rows = np.atleast_2d(as_array(spacing, "spacing"))
        if rows.ndim > 2 or len(rows) not in (1, len(pairs)):
            raise InputError(
                f"spacing has shape {rows.shape}, but there are {len(pairs)} images. Give a row "
                "for each image, with a number for each of its axes."
            )
        steps = [checked_spacing(row) for row in rows] * (len(pairs) // len(rows))
        return [pair._replace(spacing=own) for pair, own in zip(pairs, steps, strict=True)]

    def _measure(self, pair: MaskPair, work: Work) -> ClassCounts:
        if self.settings.instance_weighted:
            return self._count_weighted(pair, work)
        spacing = self.contours.spacing if self.contours else None
        pair, opened = open_planes(pair, self.settings, spacing)
        if opened and opened.axes:
            return self._count_planes(pair, opened, work)
        part = self._count(pair, work)
        is_one_hot = opened and opened.is_one_hot
        return part._replace(readings=(ONE_HOT, *part.readings)) if is_one_hot else part

    def _count(self, pair: MaskPair, work: Work) -> ClassCounts:
        if self.contours is None:
            return ClassCounts(*count_pair(pair, self.settings, *work), readings=self.readings)
        from cveval.segmentation.surface.measure import measure_pair

        counted, contours = measure_pair(pair, self.settings, self.contours, *work)
        return ClassCounts(*counted, contours, readings=self.readings)

    def _count_planes(self, pair: MaskPair, opened: Opened, work: Work) -> ClassCounts:
        """Each plane is measured as a binary image of its own."""
        settings, names = self.settings, dict(self.settings.class_names)
        binary = plane_settings(settings)
        planes, readings, digest = read_planes(opened, settings)
        counts, tables, contours = [], {}, None
        for label, (gt, pred) in enumerate(planes):
            options = None if label == 0 and settings.exclude_background else self.contours
            if options is not None:
                tolerance = options.tolerance_of(names.get(label, str(label)), str(label))
                options = replace(options, tolerance=tolerance, include_background=False)
            one = SemanticTask(binary, options)._count(pair._replace(gt=gt, pred=pred), work)
            assert one.cells is not None
            counts.append(plane_counts(one.cells, [1], PLANE_VOID))
            if (contours := one.contours) is not None:
                tables[label] = contours.tables[AS_STORED, AS_STORED][1]
        if contours is not None:
            labels = np.array([label for label, rows in tables.items() if len(rows)], np.int64)
            table = labels, np.concatenate([*tables.values()])
            contours = contours._replace(tables={(AS_STORED, AS_STORED): table})
        return ClassCounts(
            None, digest, contours, planes=np.concatenate(counts), readings=(*sorted(readings),)
        )

    def _count_weighted(self, pair: MaskPair, work: Work) -> ClassCounts:
        """An array of ground truth is taken for instance ids, and a file has them beside it."""
        ids = cityscapes.instance_file(pair.gt) if isinstance(pair.gt, str) else pair.gt
        if ids is pair.gt and isinstance(ids, str | np.ndarray):
            stored = open_labels(ids, f"ground truth {pair.name}", self.settings).read()
            pair = pair._replace(gt=cityscapes.label_ids(stored))
        cells, digest = count_pair(pair._replace(gt=ids), self.settings, *work)
        weighted = cityscapes.weighted_counts(cells, self.settings)
        return self._count(pair, work)._replace(digest=digest, weighted=weighted)


class SemanticCollector(CellCollector):
    """Pools the cells as they come, since those of all images may take too much memory."""

    task: SemanticTask

    def __init__(self, task: SemanticTask) -> None:
        super().__init__(task)
        self.tally = LabelTally(task.settings)

    def add(self, info: UnitInfo, part: ClassCounts) -> None:
        if part.cells is not None:
            self.tally.add(info, part.cells)
        super().add(info, part)

    def _needs_cells(self, part: ClassCounts) -> bool:
        """A one-hot image may turn out to be of a multi-label set."""
        return ONE_HOT in part.readings

    def result(self, warnings: Sequence[str]) -> MaskResult:
        settings, options, parts = self.task.settings, self.task.contours, self.parts
        # The first image that was read in each way.
        images = zip(self.infos[::-1], parts[::-1], strict=True)
        readings = {reading: info.name for info, part in images for reading in part.readings}
        if settings.multilabel or any(part.planes is not None for part in parts):
            counts, settings = self._plane_counts(readings), replace(settings, multilabel=True)
        else:
            counts = self.tally.counts(CLASS_AXIS in readings)
        warnings = [*warnings, *image_warnings(self.infos, parts).values()]
        weighted = [part.weighted for part in parts]
        result = mask_result(counts, settings, warnings, weighted, gt_digests(parts))
        if not settings.multilabel:
            result = replace(result, _packed_cells=self._packed_cells())
        if options is None:
            return result
        from cveval.segmentation.semantic.contours import with_contours

        return with_contours(result, counts, [part.contours for part in parts], options)

    def _plane_counts(self, readings: dict[str, str]) -> LabelCounts:
        """An image of a multi-label set that is one-hot by chance was counted as labels."""
        settings, tables = self.task.settings, []
        for info, part in zip(self.infos, self.parts, strict=True):
            if part.planes is not None:
                tables.append(part.planes)
            elif ONE_HOT in part.readings and settings.labels and self.task.contours is None:
                assert part.cells is not None
                tables.append(plane_counts(part.cells, settings.labels))
            else:
                raise InputError(
                    f"Image {info.name} has one label for each pixel, but others have a plane "
                    f"for each class. {SAY_WHICH}"
                )
        check_readings(readings, bool(settings.multilabel))
        return multilabel_counts(list(self.infos), tables)
