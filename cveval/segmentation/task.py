"""The two steps of every mask evaluation: measure each image alone, then collect them in order."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import whole
from cveval.errors import InputError, some
from cveval.images.image import Image
from cveval.images.open import EXTENSIONS
from cveval.labels.counting import MaskPair, count_files, count_pair
from cveval.labels.decode import open_labels
from cveval.labels.numbering import AS_STORED
from cveval.labels.planes import (
    CLASS_AXIS,
    ONE_HOT,
    PLANE_VOID,
    SAY_WHICH,
    Opened,
    find_planes,
    plane_settings,
    read_planes,
)
from cveval.labels.settings import USUAL_VOID, MaskSettings, mask_settings, refuse_options
from cveval.running.task import Collector, Task, UnitInfo
from cveval.segmentation.result import MaskResult
from cveval.segmentation.semantic import cityscapes
from cveval.segmentation.semantic.counts import LabelCounts, LabelTally
from cveval.segmentation.semantic.multilabel import check_readings, multilabel_counts, plane_counts
from cveval.segmentation.semantic.scores import class_labels, mask_result
from cveval.segmentation.surface.settings import ContourSettings, contour_settings

if TYPE_CHECKING:
    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.object_matching import ObjectMatches
    from cveval.segmentation.soft.scores import SoftResult, SoftTally
    from cveval.segmentation.surface.measure import Contours


Scores: TypeAlias = "MaskResult | InstanceResult | SoftResult"
_FILES_SEEN = 200
_CONTOUR_OPTIONS = [field.name for field in fields(ContourSettings)]


class Measured(NamedTuple):
    """All that is kept of one image: cells, or else planes, matches of objects or levels.

    Cells may have `contours`, and the `weighted` counts of iIoU. `doubts` are the warnings about
    this image alone. `planes` is the `plane_counts` of a multi-label image, and `readings` says
    what its planes held.
    """

    cells: Array | None = None
    contours: "Contours | None" = None
    matches: "ObjectMatches | None" = None
    levels: Array | None = None
    weighted: Array | None = None
    doubts: tuple[str, ...] = ()
    planes: Array | None = None
    readings: tuple[str, ...] = ()


@dataclass(frozen=True)
class MaskTask(Task):
    """The checked options that decide the scores: a small value that can go to another process."""

    evaluator = "cveval.segmentation.evaluator:MaskEvaluator"

    settings: MaskSettings
    contours: ContourSettings | None = None
    # Set if each value is an object.
    iou_thresholds: tuple[float, ...] | None = None

    @classmethod
    def from_options(
        cls,
        *,
        instances: bool = False,
        iou_thresholds: object = None,
        components: bool = False,
        connectivity: int | None = None,
        soft: bool = False,
        **options: Any,
    ) -> "MaskTask":
        """Check those options of `evaluate_masks`, and read the files that they name."""
        of_contours = {name: options.pop(name) for name in _CONTOUR_OPTIONS if name in options}
        settings = mask_settings(**options)
        contours = contour_settings(settings, **of_contours)
        for option, is_given, needed, is_on in (
            ("iou_thresholds", iou_thresholds is not None, "instances", instances),
            ("components", components, "instances", instances),
            ("connectivity", connectivity is not None, "components", components),
        ):
            if is_given and not is_on:
                raise InputError(f"{option} has no effect without {needed} (--{needed}).")
        if not (instances or soft):
            return cls(settings, contours)
        if contours is not None:
            raise InputError(
                "boundary and surface score classes, so they cannot go with "
                f"{'instances' if instances else 'soft'}."
            )
        voids = () if options.get("ignore_index", USUAL_VOID) is USUAL_VOID else settings.voids
        if soft:
            from cveval.segmentation.soft.levels import soft_settings

            refuse_options("soft scores pixels", {"instances": instances})
            return cls(replace(soft_settings(settings, voids), multilabel=settings.multilabel))
        from cveval.segmentation.instances import checked_thresholds, instance_settings

        if components:
            connectivity = 3 if connectivity is None else whole("connectivity", connectivity, 1)
            if connectivity > 3:
                raise InputError(
                    f"connectivity is {connectivity}, but must be 1 (faces: 4 or 6 neighbours), "
                    "2 (edges too: 8 or 18) or 3 (corners too: 26)."
                )
        thresholds = checked_thresholds(iou_thresholds)
        return cls(instance_settings(settings, voids, connectivity), None, thresholds)

    @staticmethod
    def recognise(paths: Sequence[str]) -> bool:
        """Most predicted files are label images. A set of detections has a text file for each."""

        def holds_masks(path: str) -> bool:
            inside = (name for _, _, names in os.walk(path) for name in names if name[0] != ".")
            names = list(islice(inside, _FILES_SEEN)) if os.path.isdir(path) else [path]
            return 2 * sum(name.lower().endswith(EXTENSIONS) for name in names) > len(names)

        return all(map(holds_masks, paths[1:]))

    def collector(self) -> "MaskCollector":
        return MaskCollector(self)

    def measure(
        self, pair: MaskPair, threads: int = 1, stop: threading.Event | None = None
    ) -> Measured:
        """Read one image. The outcome depends on no other."""
        doubts: set[str] = set()
        if self.settings.instance_weighted:
            measured = self._measure_weighted(pair, threads, stop, doubts)
        else:
            measured = self._measure_any(pair, threads, stop, doubts)
        return measured._replace(doubts=tuple(sorted(doubts))) if doubts else measured

    def measure_together(self, pairs: Sequence[MaskPair]) -> list[Measured | None]:
        """`measure` for the pairs that one kernel can read together, and None for the others."""
        settings = self.settings
        is_special = settings.soft or settings.instance_weighted or settings.multilabel
        if is_special or self.iou_thresholds or self.contours:
            return [None] * len(pairs)
        return [
            None if one is None else Measured(one.cells) for one in count_files(pairs, settings)
        ]

    def opened(self, pair: MaskPair) -> Opened | None:
        """Both sides, and whether they are multi-label. None for what cannot be."""
        settings, (name, gt, pred, spacing) = self.settings, pair
        if not isinstance(gt, str | np.ndarray | Image):
            refuse_options("the ground truth is annotations", {"multilabel": settings.multilabel})
            return None
        is_flat = gt.lower().endswith(".png") if isinstance(gt, str) else len(gt.shape) < 3
        if settings.multilabel is False or (is_flat and not settings.multilabel):
            return None
        spacing = spacing or (self.contours and self.contours.spacing) or ()
        return find_planes(
            open_labels(gt, f"ground truth {name}", settings),
            None if pred is None else open_labels(pred, f"prediction {name}", settings),
            settings,
            is_volume=len(spacing) == 3,
        )

    def _measure_any(
        self, pair: MaskPair, threads: int, stop: threading.Event | None, doubts: set[str]
    ) -> Measured:
        try:
            opened = self.opened(pair)
        except MemoryError:
            raise InputError(
                f"Image {pair.name} or its prediction does not fit in memory. Use fewer threads."
            ) from None
        if opened is None:
            return self._measure(pair, threads, stop, doubts)
        if opened.axes is not None:
            return self._measure_planes(pair, opened, threads, stop, doubts)
        measured = self._measure(
            pair._replace(gt=opened.gt, pred=opened.pred), threads, stop, doubts
        )
        return measured._replace(readings=(ONE_HOT,)) if opened.is_one_hot else measured

    def _measure_planes(
        self,
        pair: MaskPair,
        opened: Opened,
        threads: int,
        stop: threading.Event | None,
        doubts: set[str],
    ) -> Measured:
        """Each plane is measured as a binary image of its own."""
        settings, names = self.settings, dict(self.settings.class_names)
        binary = plane_settings(settings)
        planes, readings, _ = read_planes(opened, settings)
        counts, tables, contours = [], {}, None
        for label, (gt, pred) in enumerate(planes):
            options = None if label == 0 and settings.exclude_background else self.contours
            if options is not None:
                tolerance = options.tolerance_of(names.get(label, str(label)), str(label))
                options = replace(options, tolerance=tolerance, include_background=False)
            plane = pair._replace(gt=gt, pred=pred)
            one = MaskTask(binary, options)._measure(plane, threads, stop, doubts)
            assert one.cells is not None
            counts.append(plane_counts(one.cells, [1], PLANE_VOID))
            if (contours := one.contours) is not None:
                tables[label] = contours.tables[AS_STORED, AS_STORED][1]
        if contours is not None:
            labels = np.array([label for label, rows in tables.items() if len(rows)], np.int64)
            table = labels, np.concatenate([*tables.values()])
            contours = contours._replace(tables={(AS_STORED, AS_STORED): table})
        return Measured(
            contours=contours, planes=np.concatenate(counts), readings=tuple(sorted(readings))
        )

    def _measure(
        self, pair: MaskPair, threads: int, stop: threading.Event | None, doubts: set[str]
    ) -> Measured:
        settings, rest = self.settings, (threads, stop, doubts)
        if settings.soft:
            from cveval.segmentation.soft.levels import count_levels

            return Measured(levels=count_levels(pair, settings, *rest))
        if self.iou_thresholds is not None:
            from cveval.segmentation.object_matching import match_pair

            return Measured(matches=match_pair(pair, settings, self.iou_thresholds, *rest))
        if self.contours is not None:
            from cveval.segmentation.surface.measure import measure_pair

            return Measured(*measure_pair(pair, settings, self.contours, *rest))
        return Measured(count_pair(pair, settings, *rest).cells)

    def _measure_weighted(
        self, pair: MaskPair, threads: int, stop: threading.Event | None, doubts: set[str]
    ) -> Measured:
        """An array of ground truth is taken for instance ids, and a file has them beside it."""
        ids = cityscapes.instance_file(pair.gt) if isinstance(pair.gt, str) else pair.gt
        if ids is pair.gt and isinstance(ids, str | np.ndarray):
            stored = open_labels(ids, f"ground truth {pair.name}", self.settings).read()
            pair = pair._replace(gt=cityscapes.label_ids(stored))
        cells = count_pair(pair._replace(gt=ids), self.settings, threads, stop, doubts).cells
        weighted = cityscapes.weighted_counts(cells, self.settings)
        return self._measure(pair, threads, stop, doubts)._replace(weighted=weighted)


class MaskCollector(Collector):
    """Takes in measured images, in the order that the result lists them."""

    def __init__(self, job: MaskTask) -> None:
        self.job = job
        self.images: list[UnitInfo] = []
        self.tally = LabelTally(job.settings)
        self.contours: list[Contours] = []
        self.matches: list[ObjectMatches] = []
        self.weighted: list[Array] = []
        # The names of the images that each doubt is about.
        self.doubts: dict[str, list[str]] = {}
        # Each multi-label or one-hot image, and the first image that was read in each way.
        self.planes: dict[int, Measured] = {}
        self.readings: dict[str, str] = {}
        self.soft: SoftTally | None = None
        if job.settings.soft:
            from cveval.segmentation.soft import scores

            self.soft = scores.SoftTally()

    def add(self, pair: UnitInfo, measured: Measured) -> None:
        self.images.append(pair)
        if measured.cells is not None:
            self.tally.add(self.images[-1], measured.cells)
        if measured.contours is not None:
            self.contours.append(measured.contours)
        if measured.matches is not None:
            self.matches.append(measured.matches)
        if measured.weighted is not None:
            self.weighted.append(measured.weighted)
        if measured.levels is not None and self.soft is not None:
            self.soft.add(measured.levels)
        if measured.planes is not None or ONE_HOT in measured.readings:
            self.planes[len(self.images) - 1] = measured
        for reading in measured.readings:
            self.readings.setdefault(reading, pair.name)
        for doubt in measured.doubts:
            self.doubts.setdefault(doubt, []).append(pair.name)

    def check_labels(self) -> None:
        """Refuse a label that no further image could make valid."""
        class_labels(self.tally.counts(), self.job.settings)

    def _plane_counts(self) -> LabelCounts:
        """An image of a multi-label set that is one-hot by chance was counted as labels."""
        settings, tables = self.job.settings, []
        for index, image in enumerate(self.images):
            one = self.planes.get(index, Measured())
            if one.planes is not None:
                tables.append(one.planes)
            elif one.cells is not None and settings.labels and self.job.contours is None:
                tables.append(plane_counts(one.cells, settings.labels))
            else:
                raise InputError(
                    f"Image {image.name} has one label for each pixel, but others have a plane "
                    f"for each class. {SAY_WHICH}"
                )
        check_readings(self.readings, bool(settings.multilabel))
        return multilabel_counts(list(self.images), tables)

    def result(self, warnings: Iterable[str] = ()) -> Scores:
        """The warnings are kept, but not issued."""
        job, settings = self.job, self.job.settings
        doubts = (f"For {some(names, 3)}: {doubt}" for doubt, names in self.doubts.items())
        warnings = [*warnings, *doubts]
        if self.soft is not None:
            return self.soft.result(self.images, settings, warnings)
        if job.iou_thresholds is not None:
            from cveval.segmentation.instances import instance_result

            return instance_result(
                self.images, self.matches, settings, job.iou_thresholds, warnings
            )
        if settings.multilabel or any(one.planes is not None for one in self.planes.values()):
            counts, settings = self._plane_counts(), replace(settings, multilabel=True)
        else:
            counts = self.tally.counts(CLASS_AXIS in self.readings)
        result = mask_result(counts, settings, warnings, self.weighted)
        if job.contours is None:
            return result
        from cveval.segmentation.surface.scores import with_contours

        return with_contours(result, counts, self.contours, job.contours)
