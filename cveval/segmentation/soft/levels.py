"""From a soft map and its ground truth to a histogram, from which every soft metric comes."""

import threading

import numpy as np

from cveval.base.aliases import Array
from cveval.errors import InputError, brief
from cveval.images.image import Image, is_among
from cveval.images.open import read_head
from cveval.images.png import SIGNATURE, shape_if_whole_bytes
from cveval.io.paths import file_size
from cveval.io.text import read_bytes
from cveval.kernels.levels import (
    BYTE_STEP,
    LANE_SIZE,
    LANES,
    TOP_LEVEL,
    count_byte_levels,
    count_level_files,
    count_word_levels,
)
from cveval.labels.cells import image_digest
from cveval.labels.counting import GtDigest, label_strips, open_pair, small_files
from cveval.labels.decode import foreground, nodata_of
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings

# Marks an image whose floats lost their order in rounding. All images decide if it matters.
ROUNDED = "different floats of the foreground and the background share one of the 65,536 levels."
_MOST_TIES = 0.002
_LONGEST_FILE = 1 << 20
# Where a PNG's header says how it is coloured: 0 for grey.
_COLOUR_TYPE = 25
# What a byte of ground truth is. A 1 is foreground only in an image that has nothing higher.
_ZERO, _ONE, _DIM, _BRIGHT, _VOID = range(5)
_KINDS = np.repeat(np.array([_ZERO, _ONE, _DIM, _BRIGHT], np.uint8), [1, 1, 127, 127])


def count_levels(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int,
    stop: threading.Event | None,
    warnings: set[str],
) -> tuple[Array, int]:
    """Give rising rows of (level, background pixels, foreground pixels), and the digest of `gt`."""
    where = pair.gt if isinstance(pair.gt, str) else f"ground truth {pair.name}"
    table, digest = _count_small_files(pair, settings) or (None, 0)
    if table is None:
        gt, pred = open_pair(pair, settings, warnings)
        table, of_gt = np.zeros((_VOID + 1, 1), np.int64), GtDigest(gt, settings)
        for gt_part, pred_part in label_strips(gt, pred, settings, threads, warnings):
            if stop is not None and stop.is_set():
                raise InterruptedError
            values, kinds = _gt_kinds(gt_part, gt, settings)
            of_gt.add(gt_part)
            levels = _as_levels(pred_part, pred, settings)
            table = table + (own := _histogram(values, levels, kinds))
            if pred_part.dtype.kind == "f" and _rounding_matters(pred_part, levels, own):
                warnings.add(ROUNDED)
        digest = of_gt.value
    has = np.count_nonzero(table, 1).astype(bool).tolist()
    if has[_DIM] and not has[_BRIGHT]:
        raise InputError(
            f"{where}: it has values above 1, but none above 128, where the foreground of a mask "
            "of 0 to 255 begins. Say where it begins with threshold (--threshold 0, or 128)."
        )
    if has[_ONE] and has[_BRIGHT] and not has[_DIM]:
        raise InputError(
            f"{where}: it has 1 beside values above 128. If 1 is the foreground and 255 is void, "
            "pass ignore_index (--ignore-index 255). Otherwise pass threshold (--threshold 128)."
        )
    pixels = table[:_VOID].sum(0)
    levels = pixels.nonzero()[0]
    rows = np.empty((len(levels), 3), np.int64)
    rows[:, 0] = levels * (BYTE_STEP if len(pixels) == 256 else 1)
    rows[:, 2] = table[_foreground_kind(has), levels]
    rows[:, 1] = pixels[levels] - rows[:, 2]
    return rows, digest


def soft_foreground(gt: Array, image: Image, settings: MaskSettings) -> tuple[Array, Array]:
    """Where a whole ground truth is foreground, and where it is void."""
    values, kinds = _gt_kinds(gt, image, settings)
    kinds = kinds[values]
    return kinds == _foreground_kind(np.isin(range(_VOID), kinds).tolist()), kinds == _VOID


def as_probabilities(pred: Array, image: Image | None, settings: MaskSettings) -> Array:
    """A map as it is scored."""
    levels = _as_levels(pred, image, settings)
    return levels / np.float32(np.iinfo(levels.dtype).max)


def _count_small_files(pair: MaskPair, settings: MaskSettings) -> tuple[Array, int] | None:
    """The histogram and the digest of two grey PNGs. None where the general path takes over."""
    if settings.threshold is not None or settings.stored_voids:
        return None
    files = small_files(pair, _read_if_short)
    if files is None or files[0][_COLOUR_TYPE] or files[1][_COLOUR_TYPE]:
        return None
    table, total = _byte_table(), np.zeros(1, np.int64)
    if count_level_files(*files, _KINDS, table, total) < 0:
        return None
    shape = shape_if_whole_bytes(files[0].tobytes()) or ()
    return _without_lanes(table), image_digest(total.item(), shape)


def _read_if_short(path: str) -> bytes:
    head = read_head(path)
    is_cut = head.startswith(SIGNATURE) and shape_if_whole_bytes(head) is None
    return read_bytes(path) if is_cut and file_size(path) <= _LONGEST_FILE else head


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
    count_byte_levels(gt.ravel(), levels.ravel(), kinds, table := _byte_table())
    return _without_lanes(table)


def has_many_ties(background: Array, foreground: Array) -> bool:
    """Whether the order within the levels of these histograms could move auroc by over 0.001."""
    ties = (background * foreground.astype(np.float64)).sum()
    return bool(ties > _MOST_TIES * background.sum() * float(foreground.sum()))


def _rounding_matters(pred: Array, levels: Array, table: Array) -> bool:
    background, foreground = table[_ZERO], table[_ONE] + table[_BRIGHT]
    if not has_many_ties(background, foreground):
        return False
    return bool(np.ptp(pred[levels == (background * 1.0 * foreground).argmax()]) > 0)


def _byte_table() -> Array:
    return np.zeros((_VOID + 1) * LANES * LANE_SIZE, np.int64)


def _without_lanes(table: Array) -> Array:
    return table.reshape(_VOID + 1, LANES, LANE_SIZE).sum(1)[:, :256]
