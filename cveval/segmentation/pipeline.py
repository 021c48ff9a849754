"""The two steps of every mask evaluation: measure each image alone, then collect them in order."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.segmentation.labels.counting import MaskPair, count_pair
from cveval.segmentation.result import MaskResult
from cveval.segmentation.semantic.scores import mask_result
from cveval.segmentation.semantic.tally import LabelTally
from cveval.segmentation.settings import MaskSettings, mask_settings
from cveval.segmentation.surface.settings import ContourSettings, contour_settings

if TYPE_CHECKING:
    from cveval.segmentation.instances import InstanceResult, ObjectMatches
    from cveval.segmentation.surface.measure import Contours


class _Usual(int):
    """A default that can be told from the same number given by the caller."""


USUAL_VOID = _Usual(255)
_CONTOUR_OPTIONS = [field.name for field in fields(ContourSettings)]


class Measured(NamedTuple):
    """All that is kept of one image: cells and perhaps contours, or else matches of objects."""

    cells: Array | None = None
    contours: "Contours | None" = None
    matches: "ObjectMatches | None" = None


@dataclass(frozen=True)
class MaskJob:
    """The checked options that decide the scores: a small value that can go to another process."""

    settings: MaskSettings
    contours: ContourSettings | None = None
    # Set if each value is an object.
    iou_thresholds: tuple[float, ...] | None = None

    @classmethod
    def from_options(cls, *, instances: bool, iou_thresholds: object, **options: Any) -> "MaskJob":
        """Check those options of `evaluate_masks`, and read the files that they name."""
        of_contours = {name: options.pop(name) for name in _CONTOUR_OPTIONS}
        settings, contours = mask_settings(**options), contour_settings(**of_contours)
        if not instances:
            if iou_thresholds is not None:
                raise InputError("iou_thresholds has no effect without instances (--instances).")
            return cls(settings, contours)
        if contours is not None:
            raise InputError(
                "boundary and surface score classes, so they cannot go with instances."
            )
        from cveval.segmentation.instances import checked_thresholds, instance_settings

        thresholds = checked_thresholds(iou_thresholds)
        void = None if options["ignore_index"] is USUAL_VOID else settings.ignore_index
        return cls(instance_settings(settings, void), None, thresholds)

    def measure(
        self, pair: MaskPair, threads: int = 1, stop: threading.Event | None = None
    ) -> Measured:
        """Read one image. The outcome depends on no other."""
        if self.iou_thresholds is not None:
            from cveval.segmentation.instances import match_pair

            matches = match_pair(pair, self.settings, self.iou_thresholds, threads, stop)
            return Measured(matches=matches)
        if self.contours is not None:
            from cveval.segmentation.surface.measure import measure_pair

            return Measured(*measure_pair(pair, self.settings, self.contours, threads, stop))
        return Measured(count_pair(pair, self.settings, threads, stop))


class MaskCollector:
    """Takes in measured images, in the order that the result lists them."""

    def __init__(self, job: MaskJob) -> None:
        self.job = job
        self.tally = LabelTally(job.settings)
        self.contours: list[Contours] = []
        self.names: list[str] = []
        self.matches: list[ObjectMatches] = []

    def add(self, pair: MaskPair, measured: Measured) -> None:
        if measured.cells is not None:
            self.tally.add(pair, measured.cells)
        if measured.contours is not None:
            self.contours.append(measured.contours)
        if measured.matches is not None:
            self.names.append(pair.name)
            self.matches.append(measured.matches)

    def result(self, warnings: Iterable[str] = ()) -> "MaskResult | InstanceResult":
        """A `MaskResult` or an `InstanceResult`. The warnings are kept, but not issued."""
        job = self.job
        if job.iou_thresholds is not None:
            from cveval.segmentation.instances import ObjectMatches, instance_result

            matches = self.matches or [
                ObjectMatches(np.zeros((len(job.iou_thresholds), 4)), ((), ()))
            ]
            found = instance_result(self.names, matches, job.settings, job.iou_thresholds, warnings)
            return replace(found, image_counts=found.image_counts[: len(self.names)])
        counts = self.tally.counts()
        result = mask_result(counts, job.settings, warnings)
        if job.contours is None:
            return result
        from cveval.segmentation.surface.scores import with_contours

        return with_contours(result, counts, self.contours, job.contours)
