"""Reads a soft map and its ground truth, and reduces them to a `SoftMap`."""

import math
import threading
from typing import NamedTuple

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
    count_byte_levels,
    count_level_files,
    count_word_levels,
)
from cveval.kernels.regions import (
    BACKGROUND,
    FOREGROUND,
    SIZE,
    START,
    STOP,
    find_regions,
    split_scores,
    weigh_levels,
)
from cveval.labels.cells import image_digest
from cveval.labels.counting import GtDigest, label_strips, open_pair, small_files
from cveval.labels.decode import ROUNDING, foreground, nodata_of
from cveval.labels.pair import MaskPair
from cveval.labels.settings import MaskSettings
from cveval.segmentation.soft.maps import SoftMap
from cveval.segmentation.soft.ranks import Ranked

_LONGEST_FILE = 1 << 20
# Where a PNG's header says how it is coloured: 0 for grey.
_COLOUR_TYPE = 25
# What a byte of ground truth is. A 1 is foreground only in an image that has nothing higher.
_ZERO, _ONE, _DIM, _BRIGHT, _VOID = range(5)
_KINDS = np.repeat(np.array([_ZERO, _ONE, _DIM, _BRIGHT], np.uint8), [1, 1, 127, 127])

# The role of each kind, where the foreground is the 1s and where it is bright.
_ROLES = {
    kind: np.array(
        [FOREGROUND if own == kind else BACKGROUND for own in range(_VOID)] + [2], np.uint8
    )
    for kind in (_ONE, _BRIGHT)
}


class _Pixels(NamedTuple):
    """Both sides as flat rows, each after `margin` other values, and what reading them found."""

    gt: Array
    pred: Array
    shape: tuple[int, ...]
    margin: int
    # The kind of each byte of `gt`.
    kinds: Array
    # Shape (kinds, levels): the pixels of each. The columns of a map of floats mean nothing.
    table: Array
    digest: int


def read_map(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int,
    stop: threading.Event | None,
    warnings: set[str],
) -> SoftMap:
    """Reduce a map of 8 or 16 bits to a histogram, and any other to its sorted scores."""
    pixels = _read_small_files(pair, settings) or _read(pair, settings, threads, stop, warnings)
    gt, pred, _, _, kinds, table, digest = pixels
    where = pair.gt if isinstance(pair.gt, str) else f"ground truth {pair.name}"
    kind = _checked_foreground(np.count_nonzero(table, 1).astype(bool).tolist(), where)
    roles, counts = _ROLES[kind].take(kinds), table[:_VOID].sum(0)
    runs, regions = _regions(pixels, roles)
    if pred.dtype.kind == "f":
        true = table[kind].sum()
        sides = np.empty(counts.sum() - true, pred.dtype), np.empty(true, pred.dtype)
        split_scores(gt, roles, *(scores.view(np.uint8) for scores in (pred, *sides)))
        sides[0].sort()
        order = np.argsort(sides[1])
        overlap = (1 / runs[:, SIZE]).repeat(runs[:, STOP] - runs[:, START])
        ranked = Ranked(sides[0], sides[1][order], overlap[order])
        where = pair.pred if isinstance(pair.pred, str) else f"prediction {pair.name}"
        if counts.any() and not math.isfinite(np.ptp(ends := ranked.ends())):
            held = "NaN" if math.isnan(ends[0]) else "an infinite score"
            raise InputError(f"{where}: this map holds {held}. Check the model's output.")
        return SoftMap.of_scores(ranked, regions, digest)
    levels, true = counts.nonzero()[0], table[kind]
    rows = np.empty((len(levels), 3), np.int64)
    rows[:, 0] = levels * (BYTE_STEP if len(counts) == 256 else 1)
    rows[:, 2] = true[levels]
    rows[:, 1] = counts[levels] - rows[:, 2]
    largest = weigh_levels(pred, runs, extra := np.zeros(len(true)))
    return SoftMap.of_levels(rows, (true / largest + extra)[true > 0], regions, digest)


def _read(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int,
    stop: threading.Event | None,
    warnings: set[str],
) -> _Pixels:
    gt, pred = open_pair(pair, settings, warnings)
    digest, strips = GtDigest(gt, settings), []
    for gt_part, pred_part in label_strips(gt, pred, settings, threads, warnings):
        if stop is not None and stop.is_set():
            raise InterruptedError
        values, kinds = _gt_kinds(gt_part, gt, settings)
        digest.add(gt_part)
        strips.append((values.ravel(), _as_scores(pred_part, pred, settings).ravel()))
    values, scores = (
        strips[0] if len(strips) == 1 else map(np.concatenate, zip(*strips, strict=True))
    )
    table = _histogram(values, values if scores.dtype.kind == "f" else scores, kinds)
    return _Pixels(values, scores, gt.shape, 0, kinds, table, digest.value)


def _regions(pixels: _Pixels, roles: Array) -> tuple[Array, int]:
    """The runs of `find_regions`, and the number of regions."""
    height, width = (1, 1, *pixels.shape)[-2:]
    starts = np.empty(math.prod(pixels.shape[:-1]) + 1, np.int64)
    regions, room = -1, len(starts)
    while regions < 0:
        runs = np.empty((room := 4 * room, SIZE + 1), np.int64)
        regions = find_regions(pixels.gt, height, width, pixels.margin, roles, starts, runs)
    return runs[: starts[-1]], regions


def _checked_foreground(has: list[bool], where: str) -> int:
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
    return _foreground_kind(has)


def soft_foreground(gt: Array, image: Image, settings: MaskSettings) -> tuple[Array, Array]:
    """Where a whole ground truth is foreground, and where it is void."""
    values, kinds = _gt_kinds(gt, image, settings)
    kinds = kinds[values]
    return kinds == _foreground_kind(np.isin(range(_VOID), kinds).tolist()), kinds == _VOID


def as_values(pred: Array, image: Image | None, settings: MaskSettings) -> Array:
    """Give a map as floats. Levels of 8 or 16 bits are from 0 to 1."""
    scores = _as_scores(pred, image, settings)
    return scores if scores.dtype.kind == "f" else scores / np.float32(np.iinfo(scores.dtype).max)


def _read_small_files(pair: MaskPair, settings: MaskSettings) -> _Pixels | None:
    """Read two grey PNGs in one call. None where the general path takes over."""
    if settings.threshold is not None or settings.stored_voids:
        return None
    files = small_files(pair, _read_if_short)
    if files is None or files[0][_COLOUR_TYPE] or files[1][_COLOUR_TYPE]:
        return None
    table, total = _byte_table(), np.zeros(1, np.int64)
    if count_level_files(*files, _KINDS, table, total) < 0:
        return None
    shape = shape_if_whole_bytes(files[0].tobytes()) or ()
    (gt, pred), digest = files[4], image_digest(total.item(), shape)
    return _Pixels(gt, pred, shape, 1, _KINDS, _without_lanes(table), digest)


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
        above = [foreground(gt * np.uint8(1), image.name, end) for end in (0.5, 1 + ROUNDING, 128)]
        kinds = np.sum(above, 0, np.uint8)
    return np.where(is_void, np.uint8(_VOID), kinds)


def _as_scores(pred: Array, image: Image | None, settings: MaskSettings) -> Array:
    """Levels of 8 or 16 bits, or else floats that keep every rank."""
    if image is None:
        return pred
    if (nodata := nodata_of(image, settings)) is not None:
        pred = np.where(is_among(pred, [nodata]), False, pred)
    if pred.dtype.kind == "u" and pred.itemsize <= 2:
        return pred if pred.itemsize == 1 else pred.astype(np.uint16, copy=False)
    if pred.dtype.kind in "iu" and (largest := max(int(pred.max()), -int(pred.min()))) > 2**53:
        raise InputError(
            f"{image.name}: a score of {brief(largest)} is too large to be ranked exactly. "
            "Give the scores as floats."
        )
    return pred.astype(
        np.float32 if np.can_cast(pred.dtype, np.float32) else np.float64, copy=False
    )


def _histogram(gt: Array, levels: Array, kinds: Array) -> Array:
    """Shape (kinds, 256 or 65536)."""
    if levels.itemsize == 2:
        table = np.zeros((_VOID + 1) << 16, np.int64)
        count_word_levels(gt.ravel(), levels.ravel(), kinds, table)
        return table.reshape(_VOID + 1, -1)
    count_byte_levels(gt.ravel(), levels.ravel(), kinds, table := _byte_table())
    return _without_lanes(table)


def _byte_table() -> Array:
    return np.zeros((_VOID + 1) * LANES * LANE_SIZE, np.int64)


def _without_lanes(table: Array) -> Array:
    return table.reshape(_VOID + 1, LANES, LANE_SIZE).sum(1)[:, :256]
