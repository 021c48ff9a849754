"""From a pair of files or arrays to the counts of that image.

The counts are cells: an int64 array of rows (gt, pred, pixels), one for each pair of
stored values that occurs. They depend on no other image.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, LABEL_PAIRS, PIXELS
from cveval.base.threads import map_tasks, stream_tasks
from cveval.errors import InputError
from cveval.images.open import Image, strip_rows
from cveval.images.png import Png, libdeflate, shape_if_whole_bytes
from cveval.images.windows import plan_windows
from cveval.kernels.label_runs import (
    BYTE_PAIRS,
    SCRATCH_SIZE,
    count_byte_runs,
    count_filtered_pixels,
    count_wide_runs,
)
from cveval.kernels.label_sums import sum_byte_cells
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.png_files import Libdeflate
from cveval.labels.axes import without_class_axes
from cveval.labels.decode import (
    NO_LABEL,
    open_labels,
    resize_nearest,
    to_labels,
    void_values,
    with_voids_filled,
)
from cveval.labels.png_pairs import count_plain_files
from cveval.labels.settings import MaskSettings, refuse_options

if TYPE_CHECKING:
    from cveval.labels.outlines import Outlines

# An image with more pixels is read in strips of this many.
STRIP_PIXELS = 1 << 23
_WIDE_BLOCK = 1 << 20
_TABLE_SLOTS = (1 << 10, 1 << 14, 1 << 17)

_of_thread = threading.local()


class MaskPair(NamedTuple):
    """An image's name, and its two sides in files or in memory. A missing prediction is None."""

    name: str
    gt: "str | Array | Image | Outlines"
    pred: str | Array | Image | None
    # This case's own, which goes before the option and the header.
    spacing: tuple[float, ...] | None = None


def count_pair(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int = 1,
    stop: threading.Event | None = None,
    doubts: set[str] | None = None,
) -> Array:
    """The cells of one image, with `NO_LABEL` for each void but the label `ignore_index`.

    A large image is abandoned between two pieces once `stop` is set. What is suspicious about
    the image is added to `doubts`.
    """
    doubts = set() if doubts is None else doubts
    try:
        if (cells := count_files([pair], settings)[0]) is not None:
            return cells
        gt, pred = open_pair(pair, settings, doubts)
        if isinstance(gt, Png) and isinstance(pred, Png) and _are_wide(gt, pred, settings):
            if (cells := _count_wide(gt, pred)) is not None:
                return with_voids_marked(cells, (gt, pred), settings)
            gt, pred = open_pair(pair, settings)  # The general path words the error.
        cells = _count_pieces(gt, pred, settings, threads, stop, doubts)
    except MemoryError:
        raise InputError(
            f"{pair.gt if isinstance(pair.gt, str) else pair.name}: this image or its prediction "
            "does not fit in memory. Use fewer threads, or PNG or TIFF files, which are read in "
            "pieces."
        ) from None
    return with_voids_marked(cells, (gt, pred), settings)


def count_files(pairs: Sequence[MaskPair], settings: MaskSettings) -> list[Array | None]:
    """`count_pair` for those that are plain PNG files, in one call. None for each other pair."""
    counted = count_plain_files([pair[1:3] for pair in pairs], settings, 3 * STRIP_PIXELS)
    if not void_values(None, settings):
        return counted
    return [c if c is None else with_voids_marked(c, (None, None), settings) for c in counted]


def with_voids_marked(
    cells: Array, images: tuple[Image | None, Image | None], settings: MaskSettings
) -> Array:
    """The cells with `NO_LABEL` in place of each side's `void_values`."""
    voids = [void_values(image, settings) for image in images]
    if not any(voids):
        return cells
    gt, pred = (np.where(np.isin(cells[:, n], voids[n]), NO_LABEL, cells[:, n]) for n in (0, 1))
    return sum_by_pair(gt, pred, cells[:, 2])


def _count_pieces(
    gt: Image,
    pred: Image | None,
    settings: MaskSettings,
    threads: int,
    stop: threading.Event | None,
    doubts: set[str],
) -> Array:
    parts: list[Array] = []

    def add(cells: Array) -> None:
        if stop is not None and stop.is_set():
            raise InterruptedError
        parts[:] = [merge_cells([*parts, cells]) if parts else cells]
        if len(parts[0]) > BYTE_PAIRS:
            LABEL_PAIRS.check(len(parts[0]), gt.name)

    is_large = math.prod(gt.shape) > STRIP_PIXELS
    if is_large and pred is not None and (plan := plan_windows([gt, pred], threads)):

        def labels_in(window: tuple[slice, slice], image: Image, side: str) -> Array:
            is_void = None if image.mask is None else image.mask.window(*window)
            return to_labels(image.window(*window), image, settings, side, doubts, is_void)

        def count_window(window: tuple[slice, slice]) -> Array:
            return count_cells(labels_in(window, gt, "gt"), labels_in(window, pred, "pred"))

        stream_tasks(count_window, plan.windows, plan.threads, add)
    else:
        for strips in label_strips(gt, pred, settings, threads, doubts):
            add(count_cells(*strips))
    return parts[0]


def count_cells(gt: Array, pred: Array) -> Array:
    """The cells of two integer arrays of one shape, in no particular order."""
    if gt.strides[0] < gt.strides[-1] and pred.strides[0] < pred.strides[-1]:
        gt, pred = gt.T, pred.T  # NIfTI stores the first axis fastest.
    gt, pred = gt.ravel(), pred.ravel()
    if gt.dtype == pred.dtype == np.uint8:
        scratch = _scratch()
        return _cells_in(scratch, count_byte_runs(gt, pred, scratch))
    parts, slots = [np.empty((0, 3), np.int64)], 1 << 10
    for start in range(0, gt.size, _WIDE_BLOCK):
        gt_part, pred_part = (
            side[start : start + _WIDE_BLOCK].astype(np.int64, copy=False) for side in (gt, pred)
        )
        while gt_part.size:
            cells = np.zeros((slots, 3), np.int64)
            done = count_wide_runs(gt_part, pred_part, cells)
            parts.append(cells[cells[:, 2] > 0])
            gt_part, pred_part = gt_part[done:], pred_part[done:]
            if gt_part.size:
                slots = min(4 * slots, 2 * _WIDE_BLOCK)
    return parts[1] if len(parts) == 2 else merge_cells(parts)


def merge_cells(parts: list[Array]) -> Array:
    """Add up the cells that have the same two labels, and sort them."""
    cells = np.concatenate(parts)
    if len(cells) > BYTE_PAIRS // 64:
        summed = np.empty((min(len(cells), BYTE_PAIRS), 3), np.int64)
        if (count := sum_byte_cells(cells, np.zeros(BYTE_PAIRS, np.int64), summed)) >= 0:
            return summed[:count].copy()
    return sum_by_pair(cells[:, 0], cells[:, 1], cells[:, 2])


def sum_by_pair(first: Array, second: Array, *amounts: Array) -> Array:
    """Sorted rows of (first, second, *sums): one for each pair of keys that occurs."""
    first_keys, first = compact(first)
    second_keys, second = compact(second)
    keys, places = compact(first * len(second_keys) + second)
    occurs = np.flatnonzero(np.bincount(places, minlength=len(keys)))
    rows = np.empty((len(occurs), 2 + len(amounts)), np.int64)
    high, low = np.divmod(keys[occurs], max(1, len(second_keys)))
    rows[:, 0], rows[:, 1] = first_keys[high], second_keys[low]
    for column, amount in enumerate(amounts, 2):
        # The sums are doubles, which are exact up to 9e15 pixels.
        rows[:, column] = np.bincount(places, amount, len(keys))[occurs]
    return rows


def compact(values: Array) -> tuple[Array, Array]:
    """Sorted keys that include all `values`, and the place of each value. Sorts only if sparse."""
    if values.size:
        low, high = int(values.min()), int(values.max())
        if high - low < 8 * values.size:
            return low + np.arange(high - low + 1, dtype=np.int64), values - low
    return np.unique(values, return_inverse=True)


def _scratch() -> Array:
    if not hasattr(_of_thread, "scratch"):
        _of_thread.scratch = np.zeros(SCRATCH_SIZE, np.int64)
    return _of_thread.scratch


def _cells_in(scratch: Array, used: int) -> Array:
    """The cells that a kernel left there. A copy, since the thread's next image reuses it."""
    return scratch[: 3 * used].reshape(-1, 3).copy()


def open_pair(
    pair: MaskPair, settings: MaskSettings, doubts: set[str] | None = None
) -> tuple[Image, Image | None]:
    """Open both sides as labels, and lay them on one grid."""
    doubts = set() if doubts is None else doubts
    if isinstance(pair.gt, str | np.ndarray | Image):
        gt = open_labels(pair.gt, f"ground truth {pair.name}", settings)
    else:
        gt = open_labels(pair.gt.paint(), pair.gt.name, settings)
        gt.axes = "YX"
    pred = None
    if pair.pred is not None:
        pred = open_labels(pair.pred, f"prediction {pair.name}", settings)
    zero_is_void = 0 in settings.voids or settings.reduce_zero_label or settings.preset == "ade20k"
    if gt.nodata == 0 and not (zero_is_void or settings.instances or gt.mask):
        doubts.add(
            "the ground truth's nodata value is 0, which is scored as a class. If it marks "
            "unlabelled pixels, pass --ignore-index 0; if the background, --ignore-index none."
        )
    if gt.segments or (pred and pred.segments):
        from cveval.labels.segments import by_segment_name

        gt, pred = by_segment_name(gt, pred, settings)
    if pred is not None and (gt.grid or gt.letters != pred.letters):
        from cveval.images.align import aligned

        if settings.extent == "union":
            reason = "extent union fills in a background of 0"
            refuse_options(reason, {"classes that have none": settings.zero_is_a_thing})
        gt, pred = aligned(gt, pred, resize=settings.resize, extent=settings.extent)
    gt, pred = with_voids_filled(gt), pred and with_voids_filled(pred)
    masks = gt.mask, pred and pred.mask
    gt, pred = without_class_axes(gt, pred, settings)
    for image, mask in zip((gt, pred), masks, strict=True):
        if image is not None:
            image.mask = mask
    return gt, pred


def small_files(
    pair: MaskPair, read: Callable[[str], bytes]
) -> tuple[Array, Array, Libdeflate, Array, Array, Array] | None:
    """What a kernel needs to read two 8-bit PNGs in one call, with no GIL. None for all else."""
    paths = [side for side in pair[1:3] if isinstance(side, str) and side.endswith(".png")]
    if len(paths) < 2 or (library := libdeflate()) is None:
        return None
    if (shape := shape_if_whole_bytes(first := read(paths[0]))) is None:
        return None
    if shape_if_whole_bytes(second := read(paths[1])) != shape:
        return None
    height, width = shape
    if height * (width + 1) > min(STRIP_PIXELS, PIXELS.value, IMAGE_BYTES.value):
        return None
    gt, pred = np.frombuffer(first, np.uint8), np.frombuffer(second, np.uint8)
    rows = np.empty((2, height * (width + 1)), np.uint8)
    joined = np.empty(max(gt.size, pred.size), np.uint8)
    return gt, pred, library, joined, rows, np.zeros((4, width + ROW_MARGINS), np.uint8)


def _are_wide(gt: Png, pred: Png, settings: MaskSettings) -> bool:
    """Whether each value of both files is two or three stored bytes."""
    return (
        1 < gt.plain_bytes == pred.plain_bytes <= (3 if settings.instances else 2)
        and gt.shape == pred.shape
        and math.prod(gt.shape) <= STRIP_PIXELS
        and settings.threshold is None
    )


def _count_wide(gt: Png, pred: Png) -> Array | None:
    """For what `count_files` leaves. None where the general path must take over."""
    step, rows = gt.plain_bytes, (gt.filtered_rows(), pred.filtered_rows())
    for slots in _TABLE_SLOTS:
        working = np.zeros((4, gt.shape[1] * step + ROW_MARGINS), np.uint8)
        table = np.zeros((slots, 3), np.int64)
        if count_filtered_pixels(*rows, step, working, table) > 0:
            cells = table[table[:, 2] > 0]
            cells[:, 2] //= step
            if step == 2:  # PNG has the high byte first.
                cells[:, :2] = cells[:, :2].astype(np.uint16).byteswap()
            return cells
    return None


def whole_labels(
    gt: Image, pred: Image | None, settings: MaskSettings, threads: int, doubts: set[str]
) -> list[Array]:
    """The values of both sides, for the metrics that need an image whole."""
    strips = zip(*label_strips(gt, pred, settings, threads, doubts), strict=True)
    return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in strips]


def label_strips(
    gt: Image, pred: Image | None, settings: MaskSettings, threads: int, doubts: set[str]
) -> Iterator[tuple[Array, Array]]:
    """The values of both sides, at the size of the ground truth, a strip of rows at a time."""
    gt_strips = _labels_of(gt, settings, "gt", doubts)
    if pred is None:
        nothing = settings.ignore_index if settings.zero_is_a_thing else 0
        for gt_part in gt_strips:
            yield gt_part, np.full(gt_part.shape, nothing, np.min_scalar_type(nothing or 0))
        return
    pred_strips = _labels_of(pred, settings, "pred", doubts)
    if gt.shape == pred.shape and math.prod(gt.shape) <= STRIP_PIXELS:
        yield next(gt_strips), next(pred_strips)
    elif gt.shape == pred.shape:
        for _ in range(0, gt.shape[0], strip_rows(gt.shape, STRIP_PIXELS)):
            gt_part, pred_part = map_tasks(next, [gt_strips, pred_strips], threads)
            yield gt_part, pred_part
    else:
        _check_resizable(gt, pred, settings)
        IMAGE_BYTES.check(math.prod(gt.shape), gt.name)
        pred_part = resize_nearest(_all_labels(pred, settings, "pred", doubts), gt.shape)
        for gt_part in gt_strips:
            yield gt_part, pred_part[: len(gt_part)]
            pred_part = pred_part[len(gt_part) :]


def _check_resizable(gt: Image, pred: Image, settings: MaskSettings) -> None:
    from cveval.images.align import refuse_transposed

    refuse_transposed(gt.name, gt.shape, pred.name, pred.shape)
    if settings.resize and len(gt.shape) == len(pred.shape) and all(pred.shape):
        return
    remedy = "Pass resize (--resize) to scale each prediction to its ground truth."
    if settings.extent:
        remedy = f"extent needs two files that state where they lie. {remedy}"
    if len(gt.shape) != len(pred.shape):
        remedy = "If the prediction has a score for each class, take the argmax first."
    if len(gt.shape) != len(pred.shape) and settings.soft:
        remedy = "If the prediction has a channel for each class, give the foreground's alone."
    raise InputError(
        f"{pred.name} has shape {pred.shape}, but {gt.name} has shape {gt.shape}. {remedy}"
    )


def _all_labels(image: Image, settings: MaskSettings, side: str, doubts: set[str]) -> Array:
    is_void = None if image.mask is None else image.mask.read()
    return to_labels(image.read(), image, settings, side, doubts, is_void)


def _labels_of(
    image: Image, settings: MaskSettings, side: str, doubts: set[str]
) -> Iterator[Array]:
    if math.prod(image.shape) <= STRIP_PIXELS:
        yield _all_labels(image, settings, side, doubts)
        return
    rows = strip_rows(image.shape, STRIP_PIXELS)
    voids = repeat(None) if image.mask is None else image.mask.strips(rows)
    for samples, is_void in zip(image.strips(rows), voids, strict=False):
        yield to_labels(samples, image, settings, side, doubts, is_void)
