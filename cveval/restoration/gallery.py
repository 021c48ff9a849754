"""The worst pairs beside their error maps."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.pictures import Panel, Photo, Picture
from cveval.restoration.inputs import read_pair
from cveval.restoration.similarity import ImagePair
from cveval.running.task import Unit, UnitInfo

# The share of the range at which the map is brightest. All images have one scale.
_LARGEST_ERROR = 0.2
_GAP = 6


def draw(image: UnitInfo, settings: Mapping[str, Any]) -> list[Picture]:
    """Draw a pair that came from files. Arrays are not kept."""
    if not (image.gt_path and image.pred_path):
        return []
    pair = read_pair(Unit(*image), settings["data_range"], settings["layout"])
    picture = _side_by_side(pair.view(settings["luma"], settings["crop_border"]))
    panel = Panel((picture.shape[1], picture.shape[0]), [Photo(picture)])
    note = f"ground truth, prediction, and the error up to {_LARGEST_ERROR:.0%} of the range"
    return [Picture({"pair": [panel]}, note=note)]


def _side_by_side(pair: ImagePair) -> Array:
    size = canvas.fitted(pair.gt.shape[1], pair.gt.shape[0])
    # Enlarged pixels stay sharp, so that the drawing adds no blur of its own.
    how = cv2.INTER_AREA if size[0] < pair.gt.shape[1] else cv2.INTER_NEAREST
    errors = sum(
        abs(pair.plane(pair.gt, channel) - pair.plane(pair.pred, channel))
        for channel in range(pair.channels)
    )
    black, panels = min(0.0, float(pair.gt.min())), []
    for side in pair.gt, pair.pred:
        shown = side[..., ::-1] if side.shape[2] == 3 else side.mean(axis=2)
        small = np.atleast_3d(cv2.resize(shown.astype(np.float32), size, interpolation=how))
        panels.append(np.broadcast_to(_bytes((small - black) / pair.data_range), (*size[::-1], 3)))
    shares = np.divide(errors, pair.channels * pair.data_range)
    panels.append(_heat(cv2.resize(shares, size, interpolation=how)))
    gap = np.full((size[1], _GAP, 3), 255, np.uint8)
    return np.hstack([panels[0], gap, panels[1], gap, panels[2]])


def _bytes(shares: Array) -> Array:
    return np.rint(255 * np.clip(shares, 0, 1)).astype(np.uint8)


def _heat(shares: Array) -> Array:
    return cv2.applyColorMap(_bytes(shares / _LARGEST_ERROR), cv2.COLORMAP_INFERNO)
