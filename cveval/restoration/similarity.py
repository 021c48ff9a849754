"""The errors, SSIM and MS-SSIM of two images of shape (height, width, channels)."""

import math
import threading
from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.base.threads import map_tasks
from cveval.kernels.ssim import SPARE_ROWS, TAPS, WORKING_ROW, add_errors, add_ssim
from cveval.restoration.conventions import CONVENTIONS, Convention

# It is fixed, so that the order of the sums does not depend on the threads.
STRIP_ROWS = 96
_REACH = TAPS // 2
# ITU-R BT.601, whose Y runs from 16 to 235 of 255.
_LUMA = np.array([65.481, 128.553, 24.966])
_SCALE_WEIGHTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
LEAST_MS_SSIM_SIDE = TAPS << len(_SCALE_WEIGHTS) - 1


class Means(NamedTuple):
    """A mean for each channel. The errors are fractions of the range."""

    absolute: Array
    squared: Array
    ssim: Array
    # The term of contrast and structure, which MS-SSIM takes at its finer scales.
    structure: Array


class ImagePair(NamedTuple):
    """Two images of one shape. With `luma`, they are RGB, and only their Y is scored."""

    gt: Array
    pred: Array
    data_range: float
    luma: bool = False

    @property
    def channels(self) -> int:
        return 1 if self.luma else self.gt.shape[2]

    def view(self, luma: bool, crop_border: int) -> "ImagePair":
        """Choose what is scored. A grey image is its own luma."""
        inner = slice(crop_border, -crop_border or None)
        gt, pred = self.gt[inner, inner], self.pred[inner, inner]
        return ImagePair(gt, pred, self.data_range, luma and gt.shape[2] == 3)

    def plane(self, rows: Array, channel: int, out: Array | None = None) -> Array:
        """Give one scored channel of some rows of either image, in float64."""
        out = np.empty(rows.shape[:2]) if out is None else out
        if not self.luma:
            out[...] = rows[..., channel]
            return out
        # BasicSR, which most papers use, rounds to float32 at these three steps.
        shares = np.empty(rows.shape, np.float32)
        np.divide(rows, self.data_range, out=shares, dtype=np.float64)
        np.einsum("yxc,c->yx", shares, _LUMA, out=out)
        out += 16
        out /= 255
        np.multiply(out, 255, out=out, dtype=np.float32)
        out *= self.data_range / 255
        return out


def means(
    pair: ImagePair, convention: Convention, threads: int, stop: threading.Event | None
) -> Means:
    """Score a pair a strip at a time. Its sides must be as long as the window."""
    (height, width, _), margin = pair.gt.shape, convention.margin
    c1, c2 = (0.01 * pair.data_range) ** 2, (0.03 * pair.data_range) ** 2
    # Dividing the constant is the same as multiplying the variances and the covariance.
    c2 /= convention.correction
    # Each thread keeps its memory, since fresh pages would take as long as the arithmetic.
    kept, most_rows = threading.local(), min(STRIP_ROWS, height) + 2 * _REACH

    def sums_of(top: int) -> Array:
        if stop is not None and stop.is_set():
            raise InterruptedError
        # The strip has the pixels of these rows, and the windows that are centred on them.
        bottom = min(top + STRIP_ROWS, height)
        first, last = max(top - _REACH, 0), min(bottom + _REACH, height)
        above, below = min(margin, first - top + _REACH), min(margin, bottom + _REACH - last)
        if not vars(kept):
            kept.planes = np.empty((2, most_rows, width + 2 * margin))
            kept.working = np.empty((most_rows + SPARE_ROWS) * WORKING_ROW)
        gt, pred = kept.planes[:, : above + last - first + below]
        inside = slice(above, above + last - first), slice(margin, margin + width)
        own = slice(above + top - first, above + bottom - first)
        columns = np.zeros((4, pair.channels, width + 2 * margin))
        for channel in range(pair.channels):
            for image, plane in (pair.gt, gt), (pair.pred, pred):
                pair.plane(image[first:last], channel, plane[inside])
                if margin:
                    _fill_margins(plane, (above, below, margin, margin), convention.is_mirrored)
            absolute, squared, ssim, structure = columns[:, channel]
            add_errors(gt[own], pred[own], absolute, squared)
            add_ssim(gt, pred, convention.weights, c1, c2, kept.working, ssim, structure)
        errors = columns[:2, :, margin : margin + width].sum(axis=2)
        return np.concatenate([errors, columns[2:].sum(axis=2)])

    sums = np.sum(map_tasks(sums_of, range(0, height, STRIP_ROWS), threads), axis=0)
    windows = math.prod(side + 2 * (margin - _REACH) for side in (height, width))
    absolute, squared = sums[:2] / (height * width)
    return Means(absolute / pair.data_range, squared / pair.data_range**2, *sums[2:] / windows)


def _fill_margins(plane: Array, margins: tuple[int, ...], is_mirrored: bool) -> None:
    """Fill the top, bottom, left and right margins. A mirror does not repeat the edge."""
    for turned, count in zip((plane, plane[::-1], plane.T, plane.T[::-1]), margins, strict=True):
        turned[:count] = turned[2 * count : count : -1] if is_mirrored else 0


def multiscale_ssim(
    pair: ImagePair, convention: str, threads: int, stop: threading.Event | None
) -> float:
    """Give torchmetrics' MS-SSIM under its convention, and Wang's under any other."""
    is_torchmetrics, whole, terms = convention == "torchmetrics", CONVENTIONS["wang"], []
    for _ in _SCALE_WEIGHTS[:-1]:
        terms.append(means(pair, whole, threads, stop).structure)
        pair = _halved(pair, keep_odd=not is_torchmetrics)
    last = CONVENTIONS[convention] if is_torchmetrics else whole
    scales = np.array([*terms, means(pair, last, threads, stop).ssim])
    if is_torchmetrics:
        scales = scales.mean(axis=1, keepdims=True)
    # A negative term has no real power.
    return float((np.maximum(scales, 0) ** _SCALE_WEIGHTS[:, None]).prod(axis=0).mean())


def _halved(pair: ImagePair, keep_odd: bool) -> ImagePair:
    """Take the means of 2 x 2 pixels. An odd row or column is repeated, or else dropped."""
    height, width = ((side + keep_odd) // 2 for side in pair.gt.shape[:2])
    halves = np.empty((2, pair.channels, height, width))
    for image, half in zip((pair.gt, pair.pred), halves, strict=True):
        for top in range(0, height, STRIP_ROWS):
            rows = image[2 * top : 2 * min(top + STRIP_ROWS, height), : 2 * width]
            rows = np.pad(rows, ((0, len(rows) % 2), (0, rows.shape[1] % 2), (0, 0)), "edge")
            for channel in range(pair.channels):
                plane = pair.plane(rows, channel)
                plane = plane[::2] + plane[1::2]
                half[channel, top : top + STRIP_ROWS] = (plane[:, ::2] + plane[:, 1::2]) / 4
    gt, pred = np.moveaxis(halves, 1, -1)
    return ImagePair(gt, pred, pair.data_range)


def psnr(squared: Array) -> Array:
    """Turn mean squared errors, as fractions of the squared range, into decibels."""
    with np.errstate(divide="ignore"):
        return -10 * np.log10(squared) + 0.0
