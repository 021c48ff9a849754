"""From a pair of files or arrays to the counts of that image."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, LABEL_PAIRS, PIXELS
from cveval.base.threads import map_tasks, stream_tasks
from cveval.errors import InputError
from cveval.images.image import Image, strip_rows
from cveval.images.png import Png, libdeflate, shape_if_whole_bytes
from cveval.images.windows import plan_windows
from cveval.kernels.label_runs import (
    BYTE_PAIRS,
)
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.png_files import Libdeflate
from cveval.labels.axes import without_class_axes
from cveval.labels.cells import Counted, count_piece, image_digest, merge_cells, sum_by_pair
from cveval.labels.decode import (
    NO_LABEL,
    open_labels,
    resize_nearest,
    to_labels,
    void_values,
    with_voids_filled,
)
from cveval.labels.pair import MaskPair
from cveval.labels.png_pairs import count_plain_files, count_wide_files
from cveval.labels.settings import MaskSettings, refuse_options

# An image with more pixels is read in strips of this many.
STRIP_PIXELS = 1 << 23


class GtDigest:
    """Digests the pixels and the shape of a ground truth from `open_pair` while it is read.

    Equal values give an equal digest, whatever their type, their order in memory and the pieces.
    """

    def __init__(self, gt: Image, settings: MaskSettings) -> None:
        self._gt, self._settings = gt, settings
        self._top = self.weighted_sum = 0

    def count(self, gt: Array, pred: Array) -> Array:
        """Take in the next strip, or the whole image, and return its cells."""
        cells, weighted_sum = count_piece(gt, pred, self._top)
        self._top, self.weighted_sum = self._top + len(gt), self.weighted_sum + weighted_sum
        return cells

    def add(self, gt: Array) -> None:
        """Like `count` where no cells are needed. The values may be those of a soft map."""
        with np.errstate(invalid="ignore"):
            values = gt if gt.dtype == np.uint8 else gt.astype(np.uint8)
        if values is not gt and not np.array_equal(values, gt):
            values = _as_integers(gt) if gt.dtype.kind == "f" else gt
        self.count(values, values)

    @property
    def value(self) -> int:
        """The digest. A frame has that of the whole image, since the prediction chose it."""
        if (whole := self._gt.unframed) is None:
            return image_digest(self.weighted_sum, self._gt.shape)
        digest = GtDigest(whole, self._settings)
        for strip in _labels_of(whole, self._settings, "gt", set()):
            digest.add(strip)
        return digest.value


def _as_integers(values: Array) -> Array:
    """Whole numbers as they are, and 20 bits of any fraction in the upper half of the word."""
    fraction, whole = np.modf(np.where(np.isfinite(values), values, np.float64(NO_LABEL)))
    return whole.clip(NO_LABEL, -NO_LABEL).astype(np.int64) + (
        (fraction * 2**20).astype(np.int64) << 32
    )


def count_pair(
    pair: MaskPair,
    settings: MaskSettings,
    threads: int = 1,
    stop: threading.Event | None = None,
    warnings: set[str] | None = None,
) -> Counted:
    """Count one image, with `NO_LABEL` for each void but the label `ignore_index`.

    A large image is abandoned between two pieces once `stop` is set. Any warning about
    the image is added to `warnings`.
    """
    warnings = set() if warnings is None else warnings
    try:
        if (counted := count_files([pair], settings)[0]) is not None:
            return counted
        gt, pred = open_pair(pair, settings, warnings)
        if (
            isinstance(gt, Png)
            and isinstance(pred, Png)
            and _are_wide(gt, pred, settings)
            and (counted := count_wide_files(gt, pred)) is None
        ):
            gt, pred = open_pair(pair, settings)  # The general path words the error.
        cells, digest = counted or _count_pieces(gt, pred, settings, threads, stop, warnings)
    except MemoryError:
        raise InputError(
            f"{pair.gt if isinstance(pair.gt, str) else pair.name}: this image or its prediction "
            "does not fit in memory. Use fewer threads, or PNG or TIFF files, which are read in "
            "pieces."
        ) from None
    return Counted(with_voids_marked(cells, (gt, pred), settings), digest)


def count_files(pairs: Sequence[MaskPair], settings: MaskSettings) -> list[Counted | None]:
    """`count_pair` for those that are plain PNG files, in one call. None for each other pair."""
    counted = count_plain_files([pair[1:3] for pair in pairs], settings, 3 * STRIP_PIXELS)
    if not void_values(None, settings):
        return counted
    return [
        one and one._replace(cells=with_voids_marked(one.cells, (None, None), settings))
        for one in counted
    ]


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
    warnings: set[str],
) -> Counted:
    parts: list[Array] = []
    digest = GtDigest(gt, settings)

    def add(cells: Array, weighted_sum: int = 0) -> None:
        digest.weighted_sum += weighted_sum
        if stop is not None and stop.is_set():
            raise InterruptedError
        parts[:] = [merge_cells([*parts, cells]) if parts else cells]
        if len(parts[0]) > BYTE_PAIRS:
            LABEL_PAIRS.check(len(parts[0]), gt.name)

    is_large = math.prod(gt.shape) > STRIP_PIXELS
    if is_large and pred is not None and (plan := plan_windows([gt, pred], threads)):

        def labels_in(window: tuple[slice, slice], image: Image, side: str) -> Array:
            is_void = None if image.mask is None else image.mask.window(*window)
            return to_labels(image.window(*window), image, settings, side, warnings, is_void)

        def count_window(window: tuple[slice, slice]) -> tuple[Array, int]:
            sides = labels_in(window, gt, "gt"), labels_in(window, pred, "pred")
            return count_piece(*sides, window[0].start, window[1].start)

        stream_tasks(count_window, plan.windows, plan.threads, lambda both: add(*both))
    else:
        for strips in label_strips(gt, pred, settings, threads, warnings):
            add(digest.count(*strips))
    return Counted(parts[0], digest.value)


def open_pair(
    pair: MaskPair, settings: MaskSettings, warnings: set[str] | None = None
) -> tuple[Image, Image | None]:
    """Open both sides as labels, and lay them on one grid."""
    warnings = set() if warnings is None else warnings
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
        warnings.add(
            "the ground truth's nodata value is 0, which is scored as a class. If it marks "
            "unlabelled pixels, pass --ignore-index 0; if the background, --ignore-index none."
        )
    if gt.segments or (pred and pred.segments):
        from cveval.labels.segments import by_segment_name

        gt, pred = by_segment_name(gt, pred, settings)
    unframed = None
    if pred is not None and (gt.grid or gt.letters != pred.letters):
        from cveval.images.align import aligned

        if settings.extent == "union":
            reason = "extent union fills in a background of 0"
            refuse_options(reason, {"classes that have none": settings.zero_is_a_thing})
        whole = gt
        gt, pred = aligned(gt, pred, resize=settings.resize, extent=settings.extent)
        unframed = None if gt is whole else _as_labels(whole, None, settings)[0]
    gt, pred = _as_labels(gt, pred, settings)
    if unframed is not None:
        gt.unframed = unframed
    return gt, pred


def _as_labels(gt: Image, pred: Image | None, settings: MaskSettings) -> tuple[Image, Image | None]:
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


def whole_labels(
    gt: Image, pred: Image | None, settings: MaskSettings, threads: int, warnings: set[str]
) -> list[Array]:
    """The values of both sides, for the metrics that need an image whole."""
    strips = zip(*label_strips(gt, pred, settings, threads, warnings), strict=True)
    return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in strips]


def label_strips(
    gt: Image, pred: Image | None, settings: MaskSettings, threads: int, warnings: set[str]
) -> Iterator[tuple[Array, Array]]:
    """The values of both sides, at the size of the ground truth, a strip of rows at a time."""
    gt_strips = _labels_of(gt, settings, "gt", warnings)
    if pred is None:
        nothing = settings.ignore_index if settings.zero_is_a_thing else 0
        for gt_part in gt_strips:
            yield gt_part, np.full(gt_part.shape, nothing, np.min_scalar_type(nothing or 0))
        return
    pred_strips = _labels_of(pred, settings, "pred", warnings)
    if gt.shape == pred.shape and math.prod(gt.shape) <= STRIP_PIXELS:
        yield next(gt_strips), next(pred_strips)
    elif gt.shape == pred.shape:
        for _ in range(0, gt.shape[0], strip_rows(gt.shape, STRIP_PIXELS)):
            gt_part, pred_part = map_tasks(next, [gt_strips, pred_strips], threads)
            yield gt_part, pred_part
    else:
        _check_resizable(gt, pred, settings)
        IMAGE_BYTES.check(math.prod(gt.shape), gt.name)
        pred_part = resize_nearest(_all_labels(pred, settings, "pred", warnings), gt.shape)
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


def _all_labels(image: Image, settings: MaskSettings, side: str, warnings: set[str]) -> Array:
    is_void = None if image.mask is None else image.mask.read()
    return to_labels(image.read(), image, settings, side, warnings, is_void)


def _labels_of(
    image: Image, settings: MaskSettings, side: str, warnings: set[str]
) -> Iterator[Array]:
    if math.prod(image.shape) <= STRIP_PIXELS:
        yield _all_labels(image, settings, side, warnings)
        return
    rows = strip_rows(image.shape, STRIP_PIXELS)
    voids = repeat(None) if image.mask is None else image.mask.strips(rows)
    for samples, is_void in zip(image.strips(rows), voids, strict=False):
        yield to_labels(samples, image, settings, side, warnings, is_void)
