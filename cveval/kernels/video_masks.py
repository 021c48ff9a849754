"""The counts behind DAVIS' J and F, for all objects of a frame at once.

A pixel's block is itself and its right, lower and lower-right neighbours. It is on the contour of
each id in its block, unless all four are equal. So one plane of bits marks the contours of all
objects, and only the pixels that it marks are looked at one by one. Areas come from the same
pixels, since a run of a row can end only there.
"""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    address_of,
    byte_at,
    bytes_differ,
    bytes_equal,
    call_c,
    leading_zeros,
    put_word,
    trailing_zeros,
    without_lowest_one,
    word_at,
)
from cveval.jit.types import I32_1D, I64_1D, I64_2D, I64_3D, I64_4D, U8_1D, U8_2D, Out
from cveval.kernels.inflate import BIT, CHECKSUM, DONE, FILLED, SLACK, inflate_more
from cveval.kernels.label_digest import add_product, edge
from cveval.kernels.png import BEFORE, unfilter_row
from cveval.kernels.png_files import LOW_HALF, Libdeflate, join_pixel_chunks

# Of each id on each side: its pixels, those that its partner has too, the pixels of its contour,
# and those of them that lie near its partner's contour.
AREA, SHARED, CONTOUR, HITS = range(4)
IDS = 256
# The last hit is remembered for each stretch of this many columns.
STRETCH = 16
# A probe looks at this many marks of one row, which one load holds at any offset.
PROBE_BITS = 56
_EACH_BYTE, _LOW_BITS = 0x01010101, 0x7F7F7F7F


class Space(NamedTuple):
    """The memory for frames of one size, and the disc within which a contour is a hit."""

    height: int
    width: int
    radius: int
    # Row y of the marks begins at bit `(y + radius) * pitch + margin`. Both are multiples of 64.
    pitch: int
    margin: int
    # Rows of (dy, dx, offset in bytes from the disc's upper left corner, mask of the marks).
    probes: I64_2D
    # For each side: its marks, which are zeros between frames, and y << 32 | x of each word of
    # them that is not 0.
    marks: U8_2D
    words: I64_2D
    word_counts: I64_1D
    # For each stretch of columns, an odd and an even id, each with y << 32 | x of its last hit.
    hits: I64_3D


class Decoder(NamedTuple):
    """The memory for PNG files of one size. `rows` has SLACK after the rows of each side."""

    joined: U8_1D
    rows: U8_2D
    state: I64_1D
    codes: I32_1D
    working: U8_2D


@inline
def _block(ids: Array, stride: int, space: Space, y: int, x: int) -> int:
    """Give the four ids of a block, a byte each. The last row and column count twice."""
    at = y * stride + x
    right, down = int(x + 1 < space.width), stride * int(y + 1 < space.height)
    upper = byte_at(ids, at) | byte_at(ids, at + right) << 8
    return upper | byte_at(ids, at + down) << 16 | byte_at(ids, at + down + right) << 24


@inline
def _others(block: int, label: int) -> int:
    """Give a block with 255 where it has another id, and with 0 elsewhere."""
    differs = block ^ label * _EACH_BYTE
    return (((differs & _LOW_BITS) + _LOW_BITS | differs) >> 7 & _EACH_BYTE) * 255


@inline
def _row_start(space: Space, y: int) -> int:
    return (y + space.radius) * space.pitch + space.margin


@inline
def _across(ids: Array, at: int, down: int) -> int:
    """Mark those of 64 pixels that differ from their right or their lower-right neighbour."""
    return bytes_differ(ids, at, ids, at + 1) | bytes_differ(ids, at, ids, at + down + 1)


@inline
def _is_all(ids: Array, start: int, width: int, label: int) -> bool:
    """Test a row that is at least 64 wide."""
    equal = bytes_equal(ids, start + width - 64, label)
    for at in range(start, start + width - 64, 64):
        equal &= bytes_equal(ids, at, label)
    return equal == -1


@helper
def _mark_contours(ids: Array, stride: int, space: Space, side: int) -> int:
    """Return how many words have marks. The marks must start as zeros."""
    marks, words, count = space.marks[side], space.words[side], 0
    width, last, is_plain = space.width, space.width - 1 & -64, False
    # In the last word, the columns that have a right neighbour.
    inner = ~(-1 << width - 1 - last)
    for y in range(space.height):
        start, down = y * stride, stride * int(y + 1 < space.height)
        # After a row without marks this one has one id, and most often the next has it too.
        if is_plain and _is_all(ids, start + down, width, byte_at(ids, start)):
            continue
        target, before = _row_start(space, y) >> 3, count
        for x in range(0, last, 64):
            at = start + x
            bits = _across(ids, at, down) | bytes_differ(ids, at, ids, at + down)
            put_word(marks, target + (x >> 3), bits)
            words[np.uint64(count)] = y << 32 | x
            count += bits != 0
        at, bits = start + last, 0
        if at + down + 65 <= ids.size:
            bits = bytes_differ(ids, at, ids, at + down) & (inner << 1 | 1)
            bits |= _across(ids, at, down) & inner
        else:
            for bit in range(width - last):
                block = _block(ids, stride, space, y, last + bit)
                bits |= int(block != (block & 255) * _EACH_BYTE) << bit
        put_word(marks, target + (last >> 3), bits)
        words[count] = y << 32 | last
        count += bits != 0
        is_plain = count == before and width >= 64
    return count


@inline
def _find_near(
    ids: Array, stride: int, space: Space, marks: Array, y: int, x: int, label: int
) -> int:
    """Search the disc for the contour of an id. Gives y << 32 | x, or -1."""
    corner, probes = y * space.pitch + space.margin + x - space.radius, space.probes
    for probe in range(probes.shape[0]):
        bits = word_at(marks, (corner >> 3) + probes[probe, 2]) >> (corner & 7) & probes[probe, 3]
        while bits:
            bit = 63 - leading_zeros(bits)
            row, column = y + probes[probe, 0], x + probes[probe, 1] + bit
            if _others(_block(ids, stride, space, row, column), label) != LOW_HALF:
                return row << 32 | column
            bits ^= 1 << bit
    return -1


@inline
def _add(counts: Array, label: int, kind: int, amount: int) -> None:
    counts[np.uint64(label), kind] += amount


@helper
def _count_side(
    own: Array,
    other: Array,
    stride: int,
    space: Space,
    side: int,
    words: int,
    partners: Array,
    counts: Array,
) -> int:
    """Count one side, and return a digest of it. A run adds its end, and takes away its start."""
    marks, other_marks, hits = space.marks[side], space.marks[1 - side], space.hits
    digest, width = 0, space.width
    for index in range(hits.shape[0]):
        hits[index, 0, 0] = hits[index, 1, 0] = 0
    for y in range(space.height):
        at = y * stride + width - 1
        label = byte_at(own, at)
        _add(counts, label, AREA, width)
        if side == 0 and byte_at(partners, label) == byte_at(other, at):
            _add(counts, label, SHARED, width)
        digest = add_product(digest, label, edge(y << 32 | width))
    for word in space.words[side, :words]:
        y, first = word >> 32, word & LOW_HALF
        bits = word_at(marks, _row_start(space, y) + first >> 3)
        while bits:
            x = first + trailing_zeros(bits)
            bits = without_lowest_one(bits)
            block = _block(own, stride, space, y, x)
            left, right = block & 255, block >> 8 & 255
            if left != right:
                _add(counts, left, AREA, x + 1)
                _add(counts, right, AREA, -x - 1)
                digest = add_product(digest, left - right, edge(y << 32 | x + 1))
                facing, next_facing = (
                    byte_at(other, y * stride + x),
                    byte_at(other, y * stride + x + 1),
                )
                # Where both sides change, the ground truth counts it.
                if side == 0 or facing == next_facing:
                    _add(counts, left, SHARED, (x + 1) * (byte_at(partners, left) == facing))
                    _add(
                        counts, right, SHARED, (-x - 1) * (byte_at(partners, right) == next_facing)
                    )
            while block:
                label = block >> (trailing_zeros(block) & -8) & 255
                block &= _others(block, label)
                _add(counts, label, CONTOUR, 1)
                # A pixel is mostly near the same one as the last hit was, which spares the search.
                stretch, slot = np.uint64(x // STRETCH), label & 1
                near = hits[stretch, slot, 1]
                down, across = (near >> 32) - y, (near & LOW_HALF) - x
                is_near = down * down + across * across <= space.radius * space.radius
                if hits[stretch, slot, 0] != label or not is_near:
                    partner = byte_at(partners, label)
                    near = _find_near(other, stride, space, other_marks, y, x, partner)
                    if near < 0:
                        continue
                    hits[stretch, slot, 0], hits[stretch, slot, 1] = label, near
                _add(counts, label, HITS, 1)
    return digest


@helper
def _count_frame(
    gt: Array, pred: Array, stride: int, partners: Array, space: Space, counts: Array
) -> int:
    digest, counted = 0, space.word_counts
    for side in range(2):
        counted[side] = _mark_contours(pred if side else gt, stride, space, side)
    # The ground truth comes last, and leaves its digest.
    for side in range(1, -1, -1):
        own, other = (pred, gt) if side else (gt, pred)
        digest = _count_side(own, other, stride, space, side, counted[side], partners, counts[side])
    for side in range(2):
        marks = space.marks[side]
        for word in space.words[side, : counted[side]]:
            put_word(marks, _row_start(space, word >> 32) + (word & LOW_HALF) >> 3, 0)
    for label in range(IDS):
        partner = byte_at(partners, label)
        counts[0, label, SHARED] += counts[1, partner, SHARED]
        counts[1, partner, SHARED] = counts[0, label, SHARED]
    return digest


@kernel
def count_frame(
    gt: U8_1D, pred: U8_1D, partners: U8_1D, space: Out[Space], counts: Out[I64_3D]
) -> int:
    """Add to `counts[side, id]`, which starts as zeros, and return a digest of the ground truth.

    Each id is compared with `partners[id]` of the other side, and that table must be its own
    inverse. Id 0 gets no contour.
    """
    return _count_frame(gt, pred, space.width, partners, space, counts)


@helper
def _decode(file: Array, library: Libdeflate, decoder: Decoder, rows: Array, width: int) -> bool:
    """Leave the pixels in `rows`, with one other byte before each row. False if it is damaged."""
    state, size = decoder.state, rows.size - SLACK - 1
    end = join_pixel_chunks(file, library.crc32, decoder.joined)
    for index in range(state.size):
        state[index] = 0
    stage = inflate_more(decoder.joined, end, rows, size + 1, state, decoder.codes)
    if stage != DONE or state[FILLED] != size or state[BIT] > 8 * end:
        return False
    if call_c(library.adler32, 1, address_of(rows, 0), size, 0, 0, 0) & LOW_HALF != state[CHECKSUM]:
        return False
    filters, working = 0, decoder.working
    for start in range(0, size, width + 1):
        filters |= byte_at(rows, start)
    if not filters:  # As in most images with a palette.
        return True
    for x in range(working.shape[1]):
        working[0, x] = 0
    for y in range(size // (width + 1)):
        row = working[1 - (y & 1)]
        if not unfilter_row(rows, y, 1, working[y & 1], row):
            return False
        source, target = row[BEFORE:], rows[y * (width + 1) + 1 :]
        for x in range(width):
            target[x] = source[x]
    return True


@kernel
def count_png_frames(
    files: U8_1D,
    offsets: I64_1D,
    library: Libdeflate,
    decoder: Out[Decoder],
    partners: U8_1D,
    space: Out[Space],
    counts: Out[I64_4D],
    digests: Out[I64_1D],
) -> int:
    """Do as `count_frame` for many pairs of files of one byte a pixel. Gives -1 for damage.

    `files` has each ground truth and then its prediction, all of the size of `space`.
    """
    for frame in range(digests.size):
        for side in range(2):
            file = files[offsets[2 * frame + side] : offsets[2 * frame + side + 1]]
            if not _decode(file, library, decoder, decoder.rows[side], space.width):
                return -1
        gt, pred = decoder.rows[0, 1:], decoder.rows[1, 1:]
        digests[frame] = _count_frame(gt, pred, space.width + 1, partners, space, counts[frame])
    return 0
