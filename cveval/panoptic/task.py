"""The task of panoptic segmentation."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from cveval.base.aliases import Array
from cveval.labels.counting import MaskPair, count_files, count_pair
from cveval.labels.settings import MaskSettings
from cveval.running.task import Task


@dataclass(frozen=True)
class PanopticTask(Task):
    """The checked options of panoptic segmentation."""

    settings: MaskSettings

    def measure(self, unit: MaskPair, threads: int, stop: threading.Event | None) -> Array:
        return count_pair(unit, self.settings, threads, stop).cells

    def measure_together(self, units: Sequence[MaskPair]) -> list[Array | None]:
        return [one and one.cells for one in count_files(units, self.settings)]
