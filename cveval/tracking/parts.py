"""A sequence as it was read, and as it is matched."""

from typing import NamedTuple

import numpy as np

from cveval.arrays.grouping import grouped
from cveval.base.aliases import Array
from cveval.tracking.mot.layout import SequenceInput
from cveval.tracking.mot.rows import TrackRows


class Video(NamedTuple):
    """A sequence that has been read."""

    files: SequenceInput
    gt: TrackRows
    pred: TrackRows

    @property
    def name(self) -> str:
        return self.files.name


class Part(NamedTuple):
    """A sequence under the rules of a protocol. Each of its classes is scored by itself."""

    sequence: str
    # The names of its classes, by their ascending ranks among those of all sequences.
    labels: dict[int, str]
    gt: TrackRows
    # For each row of `gt`: IGNORED, COUNTED or DISTRACTOR.
    role: Array
    pred: TrackRows
    # For each row of `gt`, and of `pred`: the position of its class in `labels`, or -1 to leave
    # it out. None if all rows are of the one class.
    classes: tuple[Array, Array] | None = None
    # For each row of `pred`: whether it is left out unless it matches some ground truth.
    excusable: Array | None = None
    # Whether the official evaluator reads boxes as two corners, which changes the last bit of IoU.
    by_corners: bool = False

    def split(self) -> list["Part"]:
        """Give a part for each class, with only its rows."""
        if self.classes is None:
            return [self]
        by_class = (grouped(own, len(self.labels), own) for own in self.classes)
        sides = (np.split(rows, offsets[1:-1]) for rows, offsets in by_class)
        return [
            self._replace(
                labels={rank: name},
                gt=self.gt.take(truths),
                role=self.role[truths],
                pred=self.pred.take(found),
                classes=None,
                excusable=None if self.excusable is None else self.excusable[found],
            )
            for (rank, name), truths, found in zip(self.labels.items(), *sides, strict=True)
        ]
