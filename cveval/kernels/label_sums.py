"""Adds up the cells of many images: rows of (truth, prediction, pixels)."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import trailing_zeros
from cveval.jit.types import I64_1D, I64_2D, Out


@kernel
def sum_byte_cells(cells: I64_2D, table: Out[I64_1D], summed: Out[I64_2D]) -> int:
    """Write the sorted sums of cells with equal labels, and return their number.

    `table` is 256 * 256 zeros. Returns -1 if a label is not a byte.
    """
    for row in range(cells.shape[0]):
        gt, pred = cells[row, 0], cells[row, 1]
        if (gt | pred) >> 8:
            return -1
        table[gt << 8 | pred] += cells[row, 2]
    count = 0
    for pair in range(table.size):
        if table[pair]:
            summed[count, 0], summed[count, 1], summed[count, 2] = (
                pair >> 8,
                pair & 255,
                table[pair],
            )
            count += 1
    return count


@kernel
def sum_by_class(
    image: I64_1D,
    indices: I64_2D,
    pixels: I64_1D,
    void: int,
    sums: Out[I64_2D],
    seen: Out[I64_1D],
    rows: Out[I64_2D],
) -> int:
    """Write sorted rows of (image, class, hits, true pixels, predicted pixels). Returns how many.

    `image` is sorted, and `indices` has the class of each cell's truth and then of its prediction.
    `sums` has three zeros for each class, and `seen` a clear bit. The class `void` gets no row,
    and as a truth it is not scored.
    """
    count = 0
    for cell in range(image.size):
        gt, pred = indices[0, cell], indices[1, cell]
        if gt != void:
            sums[gt, 0] += pixels[cell] * (gt == pred)
            sums[gt, 1] += pixels[cell]
            sums[pred, 2] += pixels[cell]
            seen[gt >> 6] |= 1 << (gt & 63)
            seen[pred >> 6] |= 1 << (pred & 63)
        if cell + 1 < image.size and image[cell + 1] == image[cell]:
            continue
        for word in range(seen.size):
            while seen[word]:
                index = 64 * word + trailing_zeros(seen[word])
                seen[word] &= seen[word] - 1
                rows[count, 0], rows[count, 1] = image[cell], index
                for column in range(3):
                    rows[count, 2 + column], sums[index, column] = sums[index, column], 0
                count += index != void
    return count
