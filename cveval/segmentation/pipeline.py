"""The two steps of every mask evaluation: measure each image alone, then collect them in order."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.options import whole
from cveval.errors import InputError, some
from cveval.segmentation.labels.counting import MaskPair, count_files, count_pair
from cveval.segmentation.labels.decode import open_labels
from cveval.segmentation.result import MaskResult
from cveval.segmentation.semantic import cityscapes
from cveval.segmentation.semantic.scores import mask_result
from cveval.segmentation.semantic.tally import ImageInfo, LabelTally
from cveval.segmentation.settings import USUAL_VOID, MaskSettings, mask_settings, refuse_options
from cveval.segmentation.surface.settings import ContourSettings, contour_settings

if TYPE_CHECKING:
    from cveval.segmentation.instances import InstanceResult
    from cveval.segmentation.object_matching import ObjectMatches
    from cveval.segmentation.soft.scores import SoftResult, SoftTally
    from cveval.segmentation.surface.measure import Contours


Scores: TypeAlias = "MaskResult | InstanceResult | SoftResult"
_CONTOUR_OPTIONS = [field.name for field in fields(ContourSettings)]


class Measured(NamedTuple):
    """All that is kept of one image: cells, or else matches of objects, or else levels.

    Cells may have `contours`, and the `weighted` counts of iIoU. `doubts` are the warnings about
    this image alone.
    """

    cells: Array | None = None
    contours: "Contours | None" = None
    matches: "ObjectMatches | None" = None
    levels: Array | None = None
    weighted: Array | None = None
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class MaskJob:
    """The checked options that decide the scores: a small value that can go to another process."""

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
    ) -> "MaskJob":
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
            return cls(soft_settings(settings, voids))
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

    def measure(
        self, pair: MaskPair, threads: int = 1, stop: threading.Event | None = None
    ) -> Measured:
        """Read one image. The outcome depends on no other."""
        doubts: set[str] = set()
        if self.settings.instance_weighted:
            measured = self._measure_weighted(pair, threads, stop, doubts)
        else:
            measured = self._measure(pair, threads, stop, doubts)
        return measured._replace(doubts=tuple(sorted(doubts))) if doubts else measured

    def measure_files(self, pairs: Sequence[MaskPair]) -> list[Measured | None]:
        """`measure` for the pairs that one kernel can read together, and None for the others."""
        settings = self.settings
        if settings.soft or settings.instance_weighted or self.iou_thresholds or self.contours:
            return [None] * len(pairs)
        return [None if one is None else Measured(one) for one in count_files(pairs, settings)]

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
        return Measured(count_pair(pair, settings, *rest))

    def _measure_weighted(
        self, pair: MaskPair, threads: int, stop: threading.Event | None, doubts: set[str]
    ) -> Measured:
        """An array of ground truth is taken for instance ids, and a file has them beside it."""
        ids = cityscapes.instance_file(pair.gt) if isinstance(pair.gt, str) else pair.gt
        if ids is pair.gt and isinstance(ids, str | np.ndarray):
            stored = open_labels(ids, f"ground truth {pair.name}", self.settings).read()
            pair = pair._replace(gt=cityscapes.label_ids(stored))
        cells = count_pair(pair._replace(gt=ids), self.settings, threads, stop, doubts)
        weighted = cityscapes.weighted_counts(cells, self.settings)
        return self._measure(pair, threads, stop, doubts)._replace(weighted=weighted)


class MaskCollector:
    """Takes in measured images, in the order that the result lists them."""

    def __init__(self, job: MaskJob) -> None:
        self.job = job
        self.images: list[ImageInfo] = []
        self.tally = LabelTally(job.settings)
        self.contours: list[Contours] = []
        self.matches: list[ObjectMatches] = []
        self.weighted: list[Array] = []
        # The names of the images that each doubt is about.
        self.doubts: dict[str, list[str]] = {}
        self.soft: SoftTally | None = None
        if job.settings.soft:
            from cveval.segmentation.soft import scores

            self.soft = scores.SoftTally()

    def add(self, pair: MaskPair, measured: Measured) -> None:
        self.images.append(ImageInfo.of(pair))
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
        for doubt in measured.doubts:
            self.doubts.setdefault(doubt, []).append(pair.name)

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
        counts = self.tally.counts()
        result = mask_result(counts, settings, warnings, self.weighted)
        if job.contours is None:
            return result
        from cveval.segmentation.surface.scores import with_contours

        return with_contours(result, counts, self.contours, job.contours)
