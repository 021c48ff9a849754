"""Types for the annotations of programs that call cveval."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from cveval.base.options import Angles, BoxFormat, IouType, Missing, ProtocolName

__all__ = [
    "Angles",
    "BoxFormat",
    "GroundTruth",
    "GroundTruthBatch",
    "IouType",
    "Missing",
    "Prediction",
    "PredictionBatch",
    "ProtocolName",
]


class _WithLabels(TypedDict):
    labels: ArrayLike


class _ImageObjects(_WithLabels, total=False):
    image_id: int | str
    # One of these three, by `iou_type`: (n, 4), (n, height, width) or (n, points, 3).
    boxes: ArrayLike
    masks: ArrayLike | list[dict[str, object]]
    keypoints: ArrayLike
    # For a video: (n, frames, height, width), or for each track an RLE or None for each frame.
    tracks: ArrayLike | Sequence[Sequence[dict[str, object] | None]]
    area: ArrayLike


class Prediction(_ImageObjects):
    """What a model found in one image of a batch."""

    scores: ArrayLike


class GroundTruth(_ImageObjects, total=False):
    """The objects of one image of a batch."""

    iscrowd: ArrayLike
    difficult: ArrayLike
    # For OVIS: each track's label of each frame.
    occlusion: ArrayLike | Sequence[Sequence[str | None]]


class _Indexed(Protocol):
    """An array, a data frame, supervision's `Detections` or Ultralytics' `Results`."""

    def __getitem__(self, key: Any, /) -> object: ...


_Predicted: TypeAlias = Prediction | Mapping[str, object] | _Indexed
_True: TypeAlias = GroundTruth | Mapping[str, object] | _Indexed
# One member for each image: in order, or by image id. One data frame may hold all images.
PredictionBatch: TypeAlias = Iterable[_Predicted] | Mapping[Any, _Predicted]
GroundTruthBatch: TypeAlias = Iterable[_True] | Mapping[Any, _True]
