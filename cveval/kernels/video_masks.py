"""The counts behind DAVIS' J and F, for all objects of a frame at once.

A pixel's block is itself and its right, lower and lower-right neighbours. It is on the contour of
each id in its block, unless all four are equal. So one plane of bits marks the contours of all
objects, and only the pixels that it marks are looked at one by one.
"""

from typing import NamedTuple

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    byte_at,
    bytes_differ,
    multiply_low,
    trailing_zeros,
    without_lowest_one,
)
from cveval.jit.types import I64_1D, I64_2D, I64_3D, U8_1D, U8_2D, Out
from cveval.kernels.label_digest import SCATTER, add_product, edge
from cveval.kernels.png import BEFORE, ROW_MARGINS, unfilter_row
from cveval.kernels.png_files import Libdeflate, inflate

# Of each id on each side: its pixels, those that its partner has too, the pixels of its contour,
# and those of them that lie near its partner's contour.
AREA, SHARED, CONTOUR, HITS = range(4)
IDS = 256
# The last hit is remembered for each stretch of this many columns.
STRETCH = 16


class Plane(NamedTuple):
    """The ids of a frame, a byte each. Row y begins at `start + y * stride`."""

    data: U8_1D
    start: int
    stride: int
    height: int
    width: int


@kernel
def inflate_frame(
    file: U8_1D, library: Libdeflate, joined: Out[U8_1D], rows: Out[U8_1D], working: Out[U8_2D]
) -> int:
    """Decode a PNG file of one byte a pixel. Returns -1 unless it is sound.

    `rows` is left with the pixels, and one other byte before each row. `working` is two rows of
    zeros, each ROW_MARGINS longer than a row of pixels.
    """
    if not inflate(file, library, joined, rows):
        return -1
    width = working.shape[1] - ROW_MARGINS
    filters = 0
    for start in range(0, rows.size, width + 1):
        filters |= byte_at(rows, start)
    # Palette images are seldom filtered.
    for y in range(rows.size // (width + 1) if filters else 0):
        row = working[1 - (y & 1)]
        if not unfilter_row(rows, y, 1, working[y & 1], row):
            return -1
        source, target = row[BEFORE:], rows[y * (width + 1) + 1 :]
        for x in range(width):
            target[x] = source[x]
    return 0


@inline
def _block(plane: Plane, y: int, x: int) -> int:
    """Give the four ids of a block, a byte each. The last row and column count twice."""
    data, at = plane.data, plane.start + y * plane.stride + x
    right, down = int(x + 1 < plane.width), plane.stride * int(y + 1 < plane.height)
    upper = byte_at(data, at) | byte_at(data, at + right) << 8
    return upper | byte_at(data, at + down) << 16 | byte_at(data, at + down + right) << 24


@inline
def _holds(block: int, label: int) -> bool:
    others = block ^ label * 0x01010101
    return (others - 0x01010101) & ~others & 0x80808080 != 0


@helper
def _mark_contours(plane: Plane, marks: Array) -> None:
    data, width = plane.data, plane.width
    for y in range(plane.height):
        start, down = plane.start + y * plane.stride, plane.stride * int(y + 1 < plane.height)
        row = marks[y]
        for word in range(row.size):
            at, left = start + 64 * word, width - 64 * word
            bits = 0
            if at + down + 65 <= data.size:
                across = bytes_differ(data, at, data, at + 1)
                across |= bytes_differ(data, at, data, at + down + 1)
                bits = bytes_differ(data, at, data, at + down)
                if left <= 64:
                    across &= ~(-1 << left - 1)
                    bits &= ~(-2 << left - 1)
                bits |= across
            else:
                for bit in range(min(64, left)):
                    block = _block(plane, y, 64 * word + bit)
                    bits |= int(block != (block & 255) * 0x01010101) << bit
            row[word] = bits


@helper
def _count_areas(gt: Plane, pred: Plane, marks: Array, partners: Array, counts: Array) -> int:
    """Count runs, which end only at marked pixels. Returns a digest of the ground truth."""
    digest = 0
    for y in range(gt.height):
        gt_start, pred_start, done = gt.start + y * gt.stride, pred.start + y * pred.stride, 0
        row_digest, last = 0, marks.shape[2] - 1
        for word in range(last + 1):
            bits = marks[0, y, word] | marks[1, y, word]
            if word == last:
                bits |= 1 << (gt.width - 1 & 63)
            while bits:
                x = 64 * word + trailing_zeros(bits)
                bits = without_lowest_one(bits)
                true, given = byte_at(gt.data, gt_start + x), byte_at(pred.data, pred_start + x)
                length = x + 1 - done
                counts[0, true, AREA] += length
                counts[1, given, AREA] += length
                counts[0, true, SHARED] += length * (byte_at(partners, true) == given)
                # The weights of a run's pieces add up, wherever the prediction cuts it.
                row_digest = add_product(row_digest, true, edge(x + 1))
                row_digest = add_product(row_digest, -true, edge(done))
                done = x + 1
        digest = add_product(multiply_low(digest, SCATTER), row_digest, 1)
    return digest


@helper
def _find_near(plane: Plane, marks: Array, y: int, x: int, label: int, reach: Array) -> int:
    """Search the disc for the contour of an id, nearest rows first. Gives y << 32 | x, or -1."""
    for step in range(1, 2 * reach.size):
        row = y + (step >> 1 if step & 1 else -(step >> 1))
        if not 0 <= row < plane.height:
            continue
        first, last = max(x - reach[step >> 1], 0), min(x + reach[step >> 1], plane.width - 1)
        for word in range(first >> 6, (last >> 6) + 1):
            bits = marks[row, word] & -1 << max(first - 64 * word, 0)
            bits &= ~(-2 << min(last - 64 * word, 63))
            while bits:
                column = 64 * word + trailing_zeros(bits)
                if _holds(_block(plane, row, column), label):
                    return row << 32 | column
                bits = without_lowest_one(bits)
    return -1


@helper
def _count_contours(
    own: Plane,
    other: Plane,
    side: int,
    marks: Array,
    partners: Array,
    reach: Array,
    known: Array,
    counts: Array,
) -> None:
    """A hit is mostly near the same pixel as the hit above it was, which spares the search."""
    radius, other_marks = reach.size - 1, marks[1 - side]
    for stretch in range(known.shape[0]):
        known[stretch, 0] = known[stretch, 2] = -1
    for y in range(own.height):
        for word in range(marks.shape[2]):
            bits = marks[side, y, word]
            while bits:
                x = 64 * word + trailing_zeros(bits)
                bits = without_lowest_one(bits)
                block = _block(own, y, x)
                while block:
                    shift = trailing_zeros(block) & -8
                    label = block >> shift & 255
                    for byte in range(0, 32, 8):
                        block &= ~(255 * int(block >> byte & 255 == label) << byte)
                    counts[side, label, CONTOUR] += 1
                    partner = byte_at(partners, label)
                    if not counts[1 - side, partner, AREA]:
                        continue
                    # Odd and even ids are remembered apart, for objects that touch.
                    stretch, slot = x // STRETCH, 2 * (label & 1)
                    near = known[stretch, slot + 1]
                    down, across = (near >> 32) - y, (near & 0xFFFFFFFF) - x
                    if known[stretch, slot] != label or down**2 + across**2 > radius**2:
                        near = _find_near(other, other_marks, y, x, partner, reach)
                        if near < 0:
                            continue
                        known[stretch, slot], known[stretch, slot + 1] = label, near
                    counts[side, label, HITS] += 1


@kernel
def count_frame(
    gt: Plane,
    pred: Plane,
    partners: U8_1D,
    reach: I64_1D,
    marks: Out[I64_3D],
    known: Out[I64_2D],
    counts: Out[I64_3D],
) -> int:
    """Add to `counts[side, id]`, which starts as zeros, and return a digest of the ground truth.

    Both planes have one size. Each id is compared with `partners[id]` of the other side, and that
    table must be its own inverse. Only the ground truth gets SHARED, and id 0 gets no contour.
    `reach[dy]` is the half width of the disc, dy rows from its centre.
    `marks` has the shape (2, height, ceil(width / 64)), and `known` (ceil(width / STRETCH), 4).
    """
    _mark_contours(gt, marks[0])
    _mark_contours(pred, marks[1])
    digest = _count_areas(gt, pred, marks, partners, counts)
    _count_contours(gt, pred, 0, marks, partners, reach, known, counts)
    _count_contours(pred, gt, 1, marks, partners, reach, known, counts)
    return digest
