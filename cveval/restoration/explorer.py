"""A pair of images beside its error map: whole, and pixel for pixel where the error is largest."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.drawing.pictures import Heat, Layer, Panel, Photo, Picture
from cveval.restoration.inputs import read_pair
from cveval.running.task import Unit, UnitInfo

# The share of the range at which the map is brightest. All images and models have one scale.
_LARGEST_ERROR = 0.2
_PATCH = 96
# A larger image is stored with loss, which keeps the page small.
_MOST_EXACT_PIXELS = 1 << 16


def draw(image: UnitInfo, settings: Mapping[str, Any]) -> list[Picture]:
    """Draw a pair that came from files. Arrays are not kept."""
    if not (image.gt_path and image.pred_path):
        return []
    pair = read_pair(Unit(*image), settings["data_range"], settings["layout"])
    border = settings["crop_border"]
    pair = pair.view(settings["luma"], border)
    errors = np.zeros(pair.gt.shape[:2], np.float32)
    for channel in range(pair.channels):
        errors += abs(pair.plane(pair.gt, channel) - pair.plane(pair.pred, channel)) / pair.channels
    black = min(0.0, float(pair.gt.min()))
    gt, pred = (_shown(side, black, pair.data_range) for side in (pair.gt, pair.pred))

    def panels(part: tuple[slice, slice], where: str = "") -> list[Panel]:
        height, width = errors[part].shape
        is_exact = height * width <= _MOST_EXACT_PIXELS
        layers: dict[str, Layer] = {
            "ground truth": Photo(gt[part], is_exact),
            "prediction": Photo(pred[part], is_exact),
            f"error{where}": Heat(
                errors[part], "absolute error", (0, _LARGEST_ERROR * pair.data_range)
            ),
        }
        return [Panel((width, height), [layer], title) for title, layer in layers.items()]

    views = {"whole": panels(np.s_[:, :])}
    if max(errors.shape) > 2 * _PATCH:
        top, left = _worst_patch(errors)
        where = f" at {left + border}, {top + border}"
        views["worst part"] = panels(np.s_[top : top + _PATCH, left : left + _PATCH], where)
    return [Picture(views)]


def _shown(image: Array, black: float, data_range: float) -> Array:
    shown = image[..., ::-1] if image.shape[2] == 3 else image.mean(axis=2)
    shares = (shown.astype(np.float32) - black) / data_range
    return np.rint(255 * shares.clip(0, 1)).astype(np.uint8)


def _worst_patch(errors: Array) -> tuple[int, int]:
    """Give the top and the left of the square that has the largest squared error."""
    sums = cv2.blur(errors**2, (_PATCH, _PATCH), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    inside = sums[: max(1, len(sums) - _PATCH + 1), : max(1, sums.shape[1] - _PATCH + 1)]
    return divmod(int(inside.argmax()), inside.shape[1])
