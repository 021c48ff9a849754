"""Types for the annotations of programs that call cveval."""

from typing import TypedDict

from numpy.typing import ArrayLike

from cveval.base.options import BoxFormat, IouType, Missing, ProtocolName

__all__ = ["BoxFormat", "GroundTruth", "IouType", "Missing", "Prediction", "ProtocolName"]


class _Labelled(TypedDict):
    labels: ArrayLike


class _Shapes(_Labelled, total=False):
    image_id: int | str
    # One of these three, by `iou_type`: (n, 4), (n, height, width) or (n, points, 3).
    boxes: ArrayLike
    masks: ArrayLike | list[dict[str, object]]
    keypoints: ArrayLike
    area: ArrayLike


class Prediction(_Shapes):
    """What a model found in one image of a batch."""

    scores: ArrayLike


class GroundTruth(_Shapes, total=False):
    """The objects of one image of a batch."""

    iscrowd: ArrayLike
    difficult: ArrayLike
