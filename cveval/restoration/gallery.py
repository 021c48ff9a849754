"""The worst pairs beside their error maps."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.charts import Gallery, Picture
from cveval.errors import InputError
from cveval.restoration.inputs import read_pair
from cveval.restoration.similarity import ImagePair
from cveval.running.task import Unit, UnitInfo

# The share of the range at which the map is brightest. All images have one scale.
_LARGEST_ERROR = 0.2
_GAP = 6


def gallery(worst: Sequence[tuple[UnitInfo, str]], settings: Mapping[str, Any]) -> Gallery:
    """Draw each pair, with its note, that came from files. Arrays are not kept."""
    pictures, notes = [], []
    for image, note in worst:
        if not (image.gt_path and image.pred_path):
            continue
        try:
            pair = read_pair(Unit(*image), settings["data_range"], settings["layout"])
        except (InputError, OSError) as error:
            notes.append(f"{image.name} is not drawn: {error}")
            continue
        picture = _side_by_side(pair.view(settings["luma"], settings["crop_border"]))
        pictures.append(Picture(image.name, note, {"pair": canvas.data_uri(picture, True)}))
    shares = np.array([[0, 0.25, 0.5, 1]]) * _LARGEST_ERROR
    steps = zip(shares[0], _heat(shares)[0].tolist(), strict=True)
    legend = {f"{share:.0%}": canvas.css(colour) for share, colour in steps}
    caption = (
        "The lowest PSNR first: the ground truth, the prediction, and the absolute error as a "
        "share of the range."
    )
    return Gallery(caption, legend, pictures, notes)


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
