"""A sequence as it was read, and the parts of it that are matched."""

from typing import NamedTuple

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
    """The boxes that are scored together: those of one class in one sequence."""

    sequence: str
    label: str
    gt: TrackRows
    # For each row of `gt`: IGNORED, COUNTED or DISTRACTOR.
    role: Array
    pred: TrackRows
    # Its share of the threads.
    threads: int = 1
    # For each row of `pred`: whether it is left out unless it matches some ground truth.
    excusable: Array | None = None
    # Whether the official evaluator reads boxes as two corners, which changes the last bit of IoU.
    by_corners: bool = False
