"""True and predicted labels, drawn over the worst images."""

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError
from cveval.report import canvas
from cveval.report.canvas import Colour, Gallery, Photographs, Picture
from cveval.segmentation.labels.decode import open_labels, resize_nearest, to_labels
from cveval.segmentation.labels.numbering import AS_STORED, candidates
from cveval.segmentation.result import MaskResult

_WRONG: Colour = (85, 90, 250)
_VOID: Colour = (128, 128, 128)
_PICTURES, _MOST_IN_LEGEND = 4, 40
# Scoring reads a larger image in strips, but drawing would read it whole.
_MOST_PIXELS = 1 << 27


def mask_gallery(result: MaskResult, folder: str | None) -> Gallery:
    """Of images that came from files, which are read again. Arrays are not kept."""
    photographs, pictures, notes = Photographs(folder), [], []
    places = {info.name: place for place, info in enumerate(result.images)}
    names = dict(zip(result.labels.tolist(), result.per_class, strict=True))
    seen: set[int] = set()
    for name, score in result.worst_images(_PICTURES):
        info = result.images[places[name]]
        if info.gt_path is None or info.pred_path is None:
            continue
        try:
            gt, pred = _labels(result, info.gt_path, "gt"), _labels(result, info.pred_path, "pred")
        except (InputError, OSError) as error:
            notes.append(f"{name} is not drawn: {error}")
            continue
        pred = pred if pred.shape == gt.shape else resize_nearest(pred, gt.shape)
        wrong, note = (gt != pred) & (gt != result._settings.ignore_index), f"mIoU {score:.4f}"
        if gt.ndim > 2:
            # Of a volume, the slice across its shortest axis that has the most errors.
            axis = int(np.argmin(gt.shape))
            at = int(np.moveaxis(wrong, axis, 0).reshape(gt.shape[axis], -1).sum(axis=1).argmax())
            gt, pred, wrong = (side.take(at, axis) for side in (gt, pred, wrong))
            note += f", slice {at} of axis {axis}"
        size = canvas.fitted(*gt.shape[::-1])
        gt, pred, wrong = (resize_nearest(side, size[::-1]) for side in (gt, pred, wrong))
        seen.update(np.union1d(gt, pred).tolist())
        photograph = photographs.read(name)
        layers = {"truth": _paint(result, gt), "prediction": _paint(result, pred)}
        layers["wrong pixels"] = np.where(wrong[..., None], _WRONG, canvas.BLANK).astype(np.uint8)
        if photograph is not None:
            ground = canvas.backdrop(photograph, size)
            layers = {k: cv2.addWeighted(v, 0.55, ground, 0.45, 0) for k, v in layers.items()}
        panels = {k: canvas.data_uri(v, photograph is not None) for k, v in layers.items()}
        pictures.append(Picture(name, note, panels))
    shown = sorted(seen)[:_MOST_IN_LEGEND]
    legend = {names.get(label, "(void)"): canvas.css(_colour(result, label)) for label in shown}
    return Gallery("The lowest mIoU.", legend, pictures, notes + photographs.notes())


def _labels(result: MaskResult, path: str, side: str) -> Array:
    """As they were scored."""
    settings, chosen = result._settings, result.settings[f"{side}_numbering"]
    image = open_labels(path, path, settings)
    if np.prod(image.shape) > _MOST_PIXELS:
        raise InputError("it is too large.")
    numbering = next((n for n in candidates(settings, side) if n.name == chosen), AS_STORED)
    return numbering.apply(to_labels(image.read(), image, settings))


def _colour(result: MaskResult, label: int) -> Colour:
    """Hues a golden angle apart, so that neighbouring labels differ most."""
    if label not in result.labels:
        return _VOID
    if label == 0 and not result._settings.zero_is_a_thing:
        return canvas.BLANK
    hsv = [int((0.58 + label * 0.381966) % 1 * 180), 150 + 45 * (label % 2), 245 - 30 * (label % 3)]
    return tuple(cv2.cvtColor(np.array([[hsv]], np.uint8), cv2.COLOR_HSV2BGR)[0, 0].tolist())


def _paint(result: MaskResult, labels: Array) -> Array:
    values, places = np.unique(labels, return_inverse=True)
    colours = np.array([_colour(result, value) for value in values.tolist()], np.uint8)
    return colours[places.reshape(labels.shape)]
