"""Ranked detections, as they would rank if each image were there several times."""

from typing import NamedTuple

import numpy as np

from cveval.jit.kernel import kernel
from cveval.jit.types import I32_1D, I64_1D, Out

# So many copies are written whether or not they are wanted, which saves a branch that no
# processor could predict. The output needs that much room to spare.
SPARE = 4


class HitRows(NamedTuple):
    """Ranked detections, class by class, with one word of their lanes."""

    offsets: I64_1D
    hit: I64_1D
    ignored: I64_1D


@kernel
def repeat_rows(
    rows: HitRows, image: I32_1D, run: I32_1D, weights: I32_1D, out: Out[HitRows]
) -> int:
    """Copy each row `weights[image[row]]` times; return the total, or -1 for want of room.

    A run is the neighbouring rows of one class, image and score, and `run` has its length at its
    first row. Ties go by image, so a run is repeated whole: a b a b, and not a a b b.
    """
    count, room = 0, out.hit.size - SPARE
    out.offsets[0] = 0
    for group in range(rows.offsets.size - 1):
        row, stop = rows.offsets[group], rows.offsets[group + 1]
        while row < stop:
            at = np.uint64(row)
            copies, length = weights[np.uint32(image[at])], run[at]
            if length == 1 and copies <= SPARE and count + SPARE <= room:
                hit, ignored, place = rows.hit[at], rows.ignored[at], np.uint64(count)
                for copy in range(SPARE):
                    out.hit[place + np.uint64(copy)] = hit
                for copy in range(SPARE):
                    out.ignored[place + np.uint64(copy)] = ignored
                count, row = count + copies, row + 1
                continue
            if count + copies * length > room:
                return -1
            for _ in range(copies):
                for member in range(row, row + length):
                    out.hit[count], out.ignored[count] = rows.hit[member], rows.ignored[member]
                    count += 1
            row += length
        out.offsets[group + 1] = count
    return count
