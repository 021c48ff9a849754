"""The ground truth, the prediction and the errors of the worst label images."""

from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from cveval.base.aliases import Array
from cveval.drawing import canvas
from cveval.drawing.canvas import Colour, Photographs
from cveval.drawing.charts import Gallery, Picture
from cveval.errors import InputError
from cveval.labels.counting import MaskPair, open_pair, whole_labels
from cveval.labels.decode import NO_LABEL, resize_nearest, void_values
from cveval.labels.numbering import AS_STORED, candidates
from cveval.labels.planes import PLANE_VOID, plane_settings, read_planes
from cveval.labels.settings import MaskSettings
from cveval.segmentation.instances import InstanceResult
from cveval.segmentation.object_matching import object_outcomes
from cveval.segmentation.result import MaskResult
from cveval.segmentation.soft.levels import as_probabilities, soft_foreground
from cveval.segmentation.soft.scores import SoftResult
from cveval.segmentation.task import MaskTask

_WRONG: Colour = (85, 90, 250)
_MISSED: Colour = (40, 170, 245)
_MATCHED: Colour = (120, 190, 60)
_VOID: Colour = (128, 128, 128)
_MOST_IN_LEGEND = 40
# Scoring reads a larger image in pieces, but drawing would read it whole.
_MOST_PIXELS = 1 << 27
_PANELS = ("ground truth", "prediction", "errors")


class _Sides(NamedTuple):
    """One image as it was scored. `errors` is 0 wherever the prediction is right."""

    gt: Array
    pred: Array
    errors: Array


def mask_gallery(
    result: MaskResult | InstanceResult | SoftResult, folder: str | None, count: int = 12
) -> Gallery:
    """Of images that came from files, which are read again. Arrays are not kept."""
    photographs, pictures, notes = Photographs(folder), [], []
    images = result._images if isinstance(result, InstanceResult) else result.images
    by_name, seen = {info.name: info for info in images}, set[int]()
    metric, worst = _worst(result, count)
    for name, score in worst:
        title = ""
        info = by_name.get(name)
        if info is None or result._settings is None or not (info.gt_path and info.pred_path):
            continue
        try:
            pair = MaskPair(name, info.gt_path, info.pred_path)
            if isinstance(result, MaskResult) and result._settings.multilabel:
                sides, spacing, title = _worst_plane(result, pair)
            else:
                sides, spacing = _read(result, result._settings, pair)
        except (InputError, OSError) as error:
            notes.append(f"{name} is not drawn: {error}")
            continue
        note, extent = f"{metric} {score:.4f}{title}", sides.gt.shape
        if sides.gt.ndim > 2:
            sides, extent, where = _worst_slice(sides, spacing)
            note += where
        size = canvas.fitted(*extent[::-1])
        sides = _Sides(*(resize_nearest(side, size[::-1]) for side in sides))
        if isinstance(result, MaskResult):
            seen.update(np.union1d(sides.gt, sides.pred).tolist())
        layers, photograph = _layers(result, sides), photographs.read(name)
        if photograph is not None:
            ground = canvas.backdrop(photograph, size)
            layers = [cv2.addWeighted(layer, 0.55, ground, 0.45, 0) for layer in layers]
        uris = (canvas.data_uri(layer, photograph is not None) for layer in layers)
        pictures.append(Picture(name, note, dict(zip(_PANELS, uris, strict=True))))
    caption = f"The {'highest' if isinstance(result, SoftResult) else 'lowest'} {metric}."
    legend = {meaning: canvas.css(colour) for meaning, colour in _legend(result, seen).items()}
    return Gallery(caption, legend, pictures, notes + photographs.notes())


def _worst(
    result: MaskResult | InstanceResult | SoftResult, count: int
) -> tuple[str, list[tuple[str, float]]]:
    if not isinstance(result, MaskResult):
        return "MAE" if isinstance(result, SoftResult) else "PQ", result.worst_images(count)
    metric = "mDice" if result._leads_with_dice() else "mIoU"
    return metric, result._worst_by(metric, count)


def _read(
    result: MaskResult | InstanceResult | SoftResult, settings: MaskSettings, pair: MaskPair
) -> tuple[_Sides, tuple[float, ...] | None]:
    images = open_pair(pair, settings)
    if np.prod(images[0].shape) > _MOST_PIXELS:
        raise InputError("it is too large.")
    spacing = images[0].grid.spacing if images[0].grid else None
    if isinstance(result, InstanceResult):
        threshold = next(iter(result.per_threshold))
        return _Sides(*object_outcomes(pair, settings, threshold)), spacing
    sides = whole_labels(*images, settings, 1, set())
    if isinstance(result, SoftResult):
        gt, is_void = soft_foreground(sides[0], images[0], settings)
        pred = as_probabilities(sides[1], images[1], settings)
        return _Sides(gt * 1.0, pred, (pred - gt) * ~is_void), spacing
    for at, side in enumerate(("gt", "pred")):
        chosen = result.settings[f"{side}_numbering"]
        numbering = next((n for n in candidates(settings, side) if n.name == chosen), AS_STORED)
        voids, values = void_values(images[at], settings), sides[at]
        sides[at] = numbering.apply(values)
        if voids:
            sides[at] = np.where(np.isin(values, voids), np.int64(NO_LABEL), sides[at])
    gt, pred = sides
    return _Sides(gt, pred, (gt != pred) & ~np.isin(gt, (NO_LABEL, *settings.voids))), spacing


def _worst_plane(
    result: MaskResult, pair: MaskPair
) -> tuple[_Sides, tuple[float, ...] | None, str]:
    """The class with the lowest IoU, since overlapping ones would hide each other; and its name."""
    settings, scores = result._settings, result.per_image_class[pair.name]
    name = min(scores, key=lambda name: scores[name]["IoU"], default=next(iter(result.per_class)))
    label, opened = list(result.per_class).index(name), MaskTask(settings).opened(pair)
    assert opened is not None
    if np.prod(opened.gt.shape) > _MOST_PIXELS:
        raise InputError("it is too large.")
    for gt, pred in islice(read_planes(opened, settings)[0], label, label + 1):
        binary = plane_settings(settings)
        images = open_pair(pair._replace(gt=gt, pred=pred), binary)
        planes = whole_labels(*images, binary, 1, set())
        errors = (planes[0] != planes[1]) & (planes[0] != PLANE_VOID)
        # Every label is raised by 1, so that class 0 differs from the pixels of no class.
        drawn = (np.array([0, label + 1, NO_LABEL])[plane] for plane in planes)
        spacing = images[0].grid.spacing if images[0].grid else None
        return _Sides(next(drawn), next(drawn), errors), spacing, f", class {name}"
    raise InputError("its planes have changed.")


def _worst_slice(
    sides: _Sides, spacing: tuple[float, ...] | None
) -> tuple[_Sides, tuple[int, ...], str]:
    """The slice with the most errors, cut to what it holds; its extent in space; and its place."""
    shape = sides.gt.shape
    steps = np.array(spacing if spacing and len(spacing) == len(shape) else [1.0] * len(shape))
    # Scanners acquire across the coarsest axis, which is usually the shortest too.
    axis = int(np.lexsort((shape, -steps.round(3)))[0])
    at = int(_cost_of_slices(sides, axis).argmax())
    planes = [side.take(at, axis) for side in sides]
    filled, crop = (planes[0] > 0) | (planes[1] > 0), []
    for line in (np.flatnonzero(filled.any(1)), np.flatnonzero(filled.any(0))):
        margin = 8 + len(line) // 8
        crop.append(slice(max(0, line[0] - margin), line[-1] + 1 + margin) if len(line) else ...)
    planes = [plane[tuple(crop)] if filled.any() else plane for plane in planes]
    extent = tuple((np.delete(steps, axis) * planes[0].shape).tolist())
    return _Sides(*planes), extent, f", slice {at} of axis {axis}"


def _cost_of_slices(sides: _Sides, axis: int) -> Array:
    if sides.errors.dtype.kind == "f":
        return np.moveaxis(abs(sides.errors), axis, 0).sum((1, 2))
    wrong = np.nonzero(sides.errors > 0)
    # Each class or object weighs alike, as in a mean, so that a missed lesion is what is shown.
    owner = np.where(sides.gt[wrong] != 0, sides.gt[wrong], sides.pred[wrong])
    _, place, pixels = np.unique(owner, return_inverse=True, return_counts=True)
    return np.bincount(wrong[axis], 1 / pixels[place], sides.gt.shape[axis])


def _layers(result: MaskResult | InstanceResult | SoftResult, sides: _Sides) -> list[Array]:
    gt, pred, errors = sides
    if isinstance(result, SoftResult):
        tint = np.where(errors[..., None] > 0, _WRONG, _MISSED)
        return [_shaded(gt, 255), _shaded(pred, 255), _shaded(abs(errors), tint)]
    if isinstance(result, InstanceResult):
        # By `object_outcomes`' codes, of which -1 is the last.
        colours = np.array([canvas.BLANK, _MISSED, _WRONG, _MATCHED], np.uint8)
        return [_paint(result, gt), _paint(result, pred), colours[errors]]
    return [_paint(result, gt), _paint(result, pred), _shaded(errors, np.array(_WRONG))]


def _shaded(share: Array, colour: Array | int) -> Array:
    return (canvas.BLANK + share[..., None] * np.subtract(colour, canvas.BLANK)).astype(np.uint8)


def _legend(result: MaskResult | InstanceResult | SoftResult, seen: set[int]) -> dict[str, Colour]:
    if isinstance(result, SoftResult):
        return {"too high": _WRONG, "too low": _MISSED}
    if isinstance(result, InstanceResult):
        return {"true positive": _MATCHED, "false positive": _WRONG, "false negative": _MISSED}
    names = dict(zip(_drawn_labels(result), result._label_names(), strict=True))
    seen = seen - {0} if result._settings.multilabel else seen
    return {names.get(n, "(void)"): _colour(result, n) for n in sorted(seen)[:_MOST_IN_LEGEND]}


def _drawn_labels(result: MaskResult) -> list[int]:
    return (result.labels + bool(result._settings.multilabel)).tolist()


def _colour(result: MaskResult | InstanceResult, label: int) -> Colour:
    """Hues a golden angle apart, so that neighbouring labels differ most."""
    is_class = isinstance(result, MaskResult)
    if isinstance(result, MaskResult) and result._settings.multilabel and label == 0:
        return canvas.BLANK
    if label < 0 or (isinstance(result, MaskResult) and label not in _drawn_labels(result)):
        return _VOID
    if label == 0 and not (is_class and result._settings and result._settings.zero_is_a_thing):
        return canvas.BLANK
    hsv = [int((0.58 + label * 0.381966) % 1 * 180), 150 + 45 * (label % 2), 245 - 30 * (label % 3)]
    return tuple(cv2.cvtColor(np.array([[hsv]], np.uint8), cv2.COLOR_HSV2BGR)[0, 0].tolist())


def _paint(result: MaskResult | InstanceResult, labels: Array) -> Array:
    values, places = np.unique(labels, return_inverse=True)
    colours = np.array([_colour(result, value) for value in values.tolist()], np.uint8)
    return colours[places.reshape(labels.shape)]
