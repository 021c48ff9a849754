"""Histograms of soft maps: the pixels at each level, for each kind of ground truth."""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import byte_at, bytes_equal, shift_right, word_at
from cveval.jit.types import F64_1D, F64_2D, I64_1D, I64_2D, U8_1D, U8_2D, U16_1D, Out
from cveval.kernels.label_digest import COLUMNS, add_product, flat_rows_weight, weigh_bytes
from cveval.kernels.png import BEFORE, ROW_MARGINS, unfilter_row
from cveval.kernels.png_files import Libdeflate, inflate

# Maps of 8 and 16 bits share this scale. A step of 8 bits is exactly `BYTE_STEP` of its levels.
TOP_LEVEL = 65535
BYTE_STEP = 257
# Neighbours often have one level. In counters of their own, they need not wait for each other.
LANES = 4
# Not 256, which would put the counters of one level in the same cache set.
LANE_SIZE = 264
# A level takes at most 3 bytes, and each of two counts at most 9.
MOST_ROW_BYTES = 21
# Saliency's F-measure weighs precision above recall.
BETA_SQUARED = 0.3


@helper
def _add_bytes(gt: Array, pred: Array, first: int, last: int, kinds: Array, table: Array) -> None:
    for block in range(first, last, 64):
        value, level = byte_at(gt, block), byte_at(pred, block)
        if last - block < 64 or bytes_equal(gt, block, value) != -1:
            for pixel in range(block, min(block + 64, last)):
                lane = byte_at(kinds, byte_at(gt, pixel)) * LANES + (pixel & 3)
                table[lane * LANE_SIZE + byte_at(pred, pixel)] += 1
            continue
        lanes = byte_at(kinds, value) * LANES * LANE_SIZE
        if bytes_equal(pred, block, level) == -1:
            table[lanes + level] += 64
            continue
        for start in range(block, block + 64, 8):
            word = word_at(pred, start)
            for place in range(8):
                table[lanes + (place & 3) * LANE_SIZE + (shift_right(word, 8 * place) & 255)] += 1


@kernel
def count_byte_levels(gt: U8_1D, pred: U8_1D, kinds: U8_1D, table: Out[I64_1D]) -> None:
    """Add each pixel to `table`, of shape (kinds, LANES, LANE_SIZE) but flat, in any one lane.

    `kinds` gives the kind of each of the 256 values of `gt`.
    """
    _add_bytes(gt, pred, 0, min(gt.size, pred.size), kinds, table)


@kernel
def count_word_levels(gt: U8_1D, pred: U16_1D, kinds: U8_1D, table: Out[I64_1D]) -> None:
    """Like `count_byte_levels` for 16 bits, into a flat table of shape (kinds, 65536)."""
    for pixel in range(min(gt.size, pred.size)):
        table[(byte_at(kinds, byte_at(gt, pixel)) << 16) + int(pred[pixel])] += 1


@kernel
def count_level_files(
    gt: U8_1D,
    pred: U8_1D,
    library: Libdeflate,
    joined: Out[U8_1D],
    rows: Out[U8_2D],
    working: Out[U8_2D],
    kinds: U8_1D,
    table: Out[I64_1D],
    total: Out[I64_1D],
) -> int:
    """`count_byte_levels` for files, which returns -1 unless both are sound.

    The weighted sum of the ground truth is added to `total[0]`. `rows` is left with the pixels
    of both files, and one other byte before each row.
    """
    if not (inflate(gt, library, joined, rows[0]) and inflate(pred, library, joined, rows[1])):
        return -1
    width = working.shape[1] - ROW_MARGINS
    for y in range(rows.shape[1] // (width + 1)):
        above, here = y & 1, 1 - (y & 1)
        for side in range(2):
            if not unfilter_row(
                rows[side], y, 1, working[2 * side + above], working[2 * side + here]
            ):
                return -1
            pixels, kept = working[2 * side + here, BEFORE:], rows[side, y * (width + 1) + 1 :]
            for x in range(width):
                kept[x] = pixels[x]
        _add_bytes(working[here], working[2 + here], BEFORE, BEFORE + width, kinds, table)
        summed = weigh_bytes(working[here], BEFORE, BEFORE + width, COLUMNS)
        total[0] = add_product(int(total[0]), summed, flat_rows_weight(y, y + 1))
    return 0


@inline
def _f_measure(hits: float, predicted: float, positives: float) -> float:
    if hits == 0:
        return 0.0
    precision, recall = hits / predicted, hits / positives
    return (1 + BETA_SQUARED) * precision * recall / (BETA_SQUARED * precision + recall)


@kernel
def score_soft_map(rows: I64_2D, steps: Out[F64_2D], scores: Out[F64_1D]) -> None:
    """Score one image's rising rows of (level, background pixels, foreground pixels).

    `scores` gets its F at 256 falling thresholds, and then its MAE. `steps`, of shape (256, 2), is
    work space. The order of operations is PySODMetrics', since it decides on which side of a
    threshold a level falls.
    """
    for step in range(256):
        steps[step, 0] = steps[step, 1] = 0.0
    low, high = rows[0, 0] / TOP_LEVEL, rows[-1, 0] / TOP_LEVEL
    error = pixels = positives = 0.0
    for row in range(rows.shape[0]):
        level, background, foreground = rows[row, 0] & TOP_LEVEL, rows[row, 1], rows[row, 2]
        value = (level / TOP_LEVEL - low) / (high - low) if high > low else low
        step = 255 - (int(value * 255) & 255)
        steps[step, 0] += background + foreground
        steps[step, 1] += foreground
        error += value * background + (1 - value) * foreground
        pixels += background + foreground
        positives += foreground
    hits = predicted = 0.0
    for step in range(256):
        predicted += steps[step, 0]
        hits += steps[step, 1]
        scores[step] = _f_measure(hits, predicted, positives)
    scores[256] = error / max(pixels, 1.0)


@inline
def _write(data: Array, at: int, value: int) -> int:
    while value > 127:
        data[at] = (value & 127) + 128
        at, value = at + 1, value >> 7
    data[at] = value & 127
    return at + 1


@inline
def _read(data: Array, at: int, stop: int) -> tuple[int, int]:
    value = shift = 0
    while at < stop:
        byte = byte_at(data, at)
        value, shift, at = value + ((byte & 127) << shift), (shift + 7) & 63, at + 1
        if byte < 128:
            break
    return value, at


@kernel
def pack_levels(rows: I64_2D, data: Out[U8_1D]) -> int:
    """Write rising rows of (level, two counts) as LEB128, each level less the one before it.

    `data` has `MOST_ROW_BYTES` for each row. Return how many of them are used.
    """
    size = level = 0
    for row in range(rows.shape[0]):
        step, first, second = (rows[row, 0] - level) & TOP_LEVEL, rows[row, 1], rows[row, 2]
        if (step | first | second) < 128:
            data[size], data[size + 1], data[size + 2] = step, first, second
            size += 3
        else:
            size = _write(data, _write(data, _write(data, size, step), first), second)
        level = rows[row, 0]
    return size


@kernel
def add_levels(
    data: U8_1D,
    overlap: F64_1D,
    offsets: I64_2D,
    chosen: I64_1D,
    pixels: Out[F64_2D],
) -> None:
    """Add the histograms of some images to `pixels`, which has a row of three for each level.

    Each row of `offsets` says where an image starts in `data`, which `pack_levels` wrote, and in
    `overlap`, which has the third number for each level with foreground.
    """
    for image in chosen:
        level, at, stop = 0, max(offsets[image, 0], 0), min(offsets[image + 1, 0], data.size)
        weighed = max(offsets[image, 1], 0)
        while at + 3 <= stop:
            step, first, second = byte_at(data, at), byte_at(data, at + 1), byte_at(data, at + 2)
            if (step | first | second) < 128:
                at += 3
            else:
                step, at = _read(data, at, stop)
                first, at = _read(data, at, stop)
                second, at = _read(data, at, stop)
            level = min((level + step) & TOP_LEVEL, pixels.shape[0] - 1)
            pixels[level, 0] += first
            if second and weighed < overlap.size:
                pixels[level, 1] += second
                pixels[level, 2] += overlap[weighed]
                weighed += 1
