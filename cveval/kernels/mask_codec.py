"""Between COCO's compressed strings, bitmaps and other masks."""

from cveval.jit.kernel import kernel
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Out
from cveval.kernels.instance_masks import Masks, load_edges
from cveval.kernels.runs import BOTH, EITHER, NO_ROOM, combine, copy_edges, encode_text


@kernel
def encode_bitmap(pixels: U8_1D, edges: Out[I64_1D], text: Out[U8_1D]) -> int:
    """The string of a uint8 bitmap in column order, where all but 0 is set, and its length."""
    count = 0
    for start in range(0, pixels.size, 64):
        stretch = pixels[start : start + 64]
        set_pixels = 0
        for index in range(stretch.size):
            set_pixels += stretch[index] != 0
        if set_pixels == (count & 1) * stretch.size:
            continue
        if count + 66 > edges.size:
            return NO_ROOM
        for index in range(stretch.size):
            edges[count] = start + index
            count += (stretch[index] != 0) != (count & 1)
    if count & 1:
        edges[count] = pixels.size
        count += 1
    return encode_text(edges[:count], pixels.size, text)


@kernel
def encode_run_ends(ends: I64_1D, text: Out[U8_1D]) -> int:
    """The string of one or more runs, empty ones included, from where each ends."""
    return encode_text(ends, ends[ends.size - 1], text)


@kernel
def decode_bitmap(masks: Masks, row: int, space: Out[I64_2D], pixels: Out[U8_1D]) -> int:
    """Set the pixels of one mask in a bitmap of zeros, in column order. Returns a code or 0."""
    edges = space[3]
    count = load_edges(masks, row, edges, space)
    for pair in range(count >> 1):
        run = pixels[edges[2 * pair] : edges[2 * pair + 1]]
        for index in range(run.size):
            run[index] = 1
    return min(count, 0)


@kernel
def merge_masks(
    masks: Masks, start: int, stop: int, intersect: bool, space: Out[I64_2D], text: Out[U8_1D]
) -> int:
    """The string of the union or intersection of some masks of one size, and its length."""
    merged, edges, count = space[4], space[3], 0
    for row in range(start, stop):
        added = load_edges(masks, row, edges, space)
        if added < 0:
            return added
        table = BOTH if intersect and row > start else EITHER
        count = copy_edges(
            space[0], combine(merged[:count], edges[:added], 0, table, space[0]), merged
        )
        if count < 0:
            return count
    return encode_text(merged[:count], masks.size[start, 0] * masks.size[start, 1], text)
