"""From a soft map and its ground truth to a histogram, from which every soft metric comes."""

import threading

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.io.images.open import Image
from cveval.kernels.levels import LANE_SIZE, LANES, count_byte_levels, count_word_levels
from cveval.segmentation.labels.counting import MaskPair, label_strips, open_pair
from cveval.segmentation.labels.decode import foreground, is_among, nodata_of
from cveval.segmentation.settings import MaskSettings, class_options, refuse_options

# Every map is put on this scale. A step of 8 bits is exactly `BYTE_STEP` of its levels.
TOP_LEVEL = 65535
BYTE_STEP = 257
# What a byte of ground truth is. A 1 is foreground only in an image that has nothing higher.
_ZERO, _ONE, _DIM, _BRIGHT, _VOID = range(5)
_KINDS = np.repeat(np.array([_ZERO, _ONE, _DIM, _BRIGHT], np.uint8), [1, 1, 127, 127])


def soft_settings(settings: MaskSettings, voids: tuple[int, ...]) -> MaskSettings:
    """Refuse the options that are about classes."""
    maps = {"label_map": settings.label_map or settings.pred_label_map}
    refuse_options("soft scores one map of probabilities", class_options(settings) | maps)
    return MaskSettings(
        ignore_index=None,
        threshold=settings.threshold,
        resize=settings.resize,
        stored_voids=voids,
        reads_nodata=settings.reads_nodata,
        soft=True,
    )


def count_levels(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int,
    stop: threading.Event | None,
    doubts: set[str],
) -> Array:
    """Rising rows of (level, background pixels, foreground pixels), for the levels that occur."""
    gt, pred = open_pair(pair, settings, doubts)
    table: Array = np.zeros((_VOID + 1, 1), np.int64)
    for gt_part, pred_part in label_strips(gt, pred, settings, threads, doubts):
        if stop is not None and stop.is_set():
            raise InterruptedError
        values, kinds = _gt_kinds(gt_part, gt, settings)
        table = table + _histogram(values, _as_levels(pred_part, pred, settings), kinds)
    has = [bool(row.any()) for row in table]
    if has[_DIM] and not has[_BRIGHT]:
        doubts.add(
            "the ground truth has values above 1, but none above 128, so all of it is scored as "
            "background. To say where its foreground begins, pass threshold (--threshold 0)."
        )
    elif has[_ONE] and has[_BRIGHT] and not has[_DIM]:
        doubts.add(
            "the ground truth has 1, which is scored as background, beside values above 128. If "
            "1 is the foreground and 255 is void, pass ignore_index (--ignore-index 255)."
        )
    pixels = table[:_VOID].sum(0)
    levels = pixels.nonzero()[0]
    rows = np.empty((len(levels), 3), np.int64)
    rows[:, 0] = levels * (BYTE_STEP if len(pixels) == 256 else 1)
    rows[:, 2] = table[_foreground_kind(has), levels]
    rows[:, 1] = pixels[levels] - rows[:, 2]
    return rows


def soft_foreground(gt: Array, image: Image, settings: MaskSettings) -> tuple[Array, Array]:
    """Where a whole ground truth is foreground, and where it is void."""
    values, kinds = _gt_kinds(gt, image, settings)
    kinds = kinds[values]
    return kinds == _foreground_kind(np.isin(range(_VOID), kinds).tolist()), kinds == _VOID


def as_probabilities(pred: Array, image: Image | None, settings: MaskSettings) -> Array:
    """A map as it is scored."""
    levels = _as_levels(pred, image, settings)
    return levels / np.float32(np.iinfo(levels.dtype).max)


def _foreground_kind(has: list[bool]) -> int:
    return _BRIGHT if has[_BRIGHT] or has[_DIM] else _ONE


def _gt_kinds(gt: Array, image: Image, settings: MaskSettings) -> tuple[Array, Array]:
    """Bytes, and the kind of each byte."""
    nodata, threshold = nodata_of(image, settings), settings.threshold
    voids = (*settings.stored_voids, *([] if nodata is None else [nodata]))
    if gt.dtype == np.uint8:
        if threshold is None and not voids:
            return gt, _KINDS
        return gt, _kinds_of(np.arange(256), image, voids, threshold)
    return _kinds_of(gt, image, voids, threshold), np.arange(256, dtype=np.uint8).clip(max=_VOID)


def _kinds_of(gt: Array, image: Image, voids: tuple[float, ...], threshold: float | None) -> Array:
    is_void = is_among(gt, voids)
    gt = np.where(is_void, False, gt)
    if threshold is not None:
        kinds = foreground(gt, image.name, threshold).view(np.uint8) * np.uint8(_BRIGHT)
    else:
        # Each kind begins where the one before it ends.
        above = [foreground(gt * np.uint8(1), image.name, end) for end in (0.5, 1, 128)]
        kinds = np.sum(above, 0, np.uint8)
    return np.where(is_void, np.uint8(_VOID), kinds)


def _as_levels(pred: Array, image: Image | None, settings: MaskSettings) -> Array:
    if image is None:
        return pred
    if (nodata := nodata_of(image, settings)) is not None:
        pred = np.where(is_among(pred, [nodata]), False, pred)
    if pred.dtype.kind == "u" and pred.itemsize <= 2:
        return pred if pred.itemsize == 1 else pred.astype(np.uint16, copy=False)
    low, high = pred.min(initial=0), pred.max(initial=0)
    if np.isnan(high):
        raise InputError(f"{image.name}: this map holds NaN. Check the model's output.")
    if low < 0 or high > 1:
        remedy = "Take the sigmoid of logits, or scale all maps by the same two numbers."
        if pred.dtype.kind != "f":
            remedy = "If these are levels of 8 or 16 bits, give them as uint8 or uint16."
        raise InputError(
            f"{image.name}: it holds {brief(low if low < 0 else high)} as {pred.dtype}, but a "
            f"probability is from 0 to 1. {remedy}"
        )
    return np.rint(np.multiply(pred, TOP_LEVEL, dtype=np.float64)).astype(np.uint16)


def _histogram(gt: Array, levels: Array, kinds: Array) -> Array:
    """Shape (kinds, 256 or 65536)."""
    if levels.itemsize == 2:
        table = np.zeros((_VOID + 1) << 16, np.int64)
        count_word_levels(gt.ravel(), levels.ravel(), kinds, table)
        return table.reshape(_VOID + 1, -1)
    table = np.zeros((_VOID + 1) * LANES * LANE_SIZE, np.int64)
    count_byte_levels(gt.ravel(), levels.ravel(), kinds, table)
    return table.reshape(_VOID + 1, LANES, LANE_SIZE).sum(1)[:, :256]
