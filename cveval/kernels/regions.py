"""The connected regions of a binary ground truth, and the scores of a soft map inside them."""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import byte_at, bytes_equal, trailing_zeros
from cveval.jit.types import F32_1D, F64_1D, I64_1D, I64_2D, U8_1D, U16_1D, Out

# The columns of a run: where it starts and stops, an earlier run of its region, and the pixels of
# that region.
START, STOP, PARENT, SIZE = range(4)
# What a value of the ground truth stands for. Any other role is void.
BACKGROUND, FOREGROUND = range(2)


@inline
def _end_of_value(gt: Array, at: int, stop: int) -> int:
    value = byte_at(gt, at)
    while at < stop and at + 64 <= gt.size:
        same = bytes_equal(gt, at, value)
        if same != -1:
            return min(at + trailing_zeros(~same), stop)
        at += 64
    while at < stop and byte_at(gt, at) == value:
        at += 1
    return min(at, stop)


@inline
def _root(runs: Array, run: int) -> int:
    while runs[run, PARENT] != run:
        runs[run, PARENT] = runs[runs[run, PARENT], PARENT]
        run = int(runs[run, PARENT])
    return run


@helper
def _join_rows(runs: Array, starts: Array, row: int, earlier: int, shift: int) -> None:
    run, other = starts[row], starts[earlier]
    while run < starts[row + 1] and other < starts[earlier + 1]:
        start, stop = runs[other, START] + shift, runs[other, STOP] + shift
        if runs[run, START] <= stop and start <= runs[run, STOP]:
            a, b = _root(runs, run), _root(runs, other)
            runs[max(a, b), PARENT] = min(a, b)
        if runs[run, STOP] < stop:
            run += 1
        else:
            other += 1


@kernel
def find_regions(
    gt: U8_1D,
    height: int,
    width: int,
    margin: int,
    roles: U8_1D,
    starts: Out[I64_1D],
    runs: Out[I64_2D],
) -> int:
    """Write the runs of foreground in order, and return the number of regions.

    `gt` holds slices of `height` rows, and each row has `margin` other bytes before it. `starts`
    gets each row's first run, and then their number. Pixels that touch by a corner are of one
    region. Return -1 if `runs` is too short.
    """
    count, stride = 0, margin + width
    starts[0] = 0
    for row in range(starts.size - 1):
        at = row * stride + margin
        first, stop = count, min(at + width, gt.size)
        while at < stop:
            end = _end_of_value(gt, at, stop)
            if byte_at(roles, byte_at(gt, at)) == FOREGROUND:
                if count == first or runs[count - 1, STOP] != at:
                    if count == runs.shape[0]:
                        return -1
                    runs[count, START], runs[count, PARENT], runs[count, SIZE] = at, count, 0
                    count += 1
                runs[count - 1, STOP] = end
            at = end
        starts[row + 1] = count
        if count > first:
            y = row % height
            if y > 0:
                _join_rows(runs, starts, row, row - 1, stride)
            for step in range(-1, 2 if row >= height else -1):
                if 0 <= y + step < height:
                    _join_rows(runs, starts, row, row - height + step, (height - step) * stride)
    regions = 0
    for run in range(count):
        root = _root(runs, run)
        regions += root == run
        runs[root, SIZE] += runs[run, STOP] - runs[run, START]
    for run in range(count):
        runs[run, SIZE] = runs[_root(runs, run), SIZE]
    return regions


@kernel
def weigh_levels(pred: U8_1D | U16_1D, runs: I64_2D, extra: Out[F64_1D]) -> int:
    """Add to each level how much more its pixels weigh than those of the largest region.

    A pixel weighs one over the size of its region. Return the largest size.
    """
    largest = 1
    for run in range(runs.shape[0]):
        largest = max(largest, runs[run, SIZE])
    for run in range(runs.shape[0]):
        if runs[run, SIZE] < largest:
            more = 1 / max(runs[run, SIZE], 1) - 1 / largest
            levels = pred[runs[run, START] : runs[run, STOP]]
            for first in range(0, levels.size, 16):
                block = levels[first : first + 16]
                # Maps saturate inside a region, and sums into one level wait for each other.
                differs = 0
                for at in range(block.size):
                    differs |= block[at] ^ block[0]
                if differs == 0:
                    extra[block[0]] += more * block.size
                else:
                    for at in range(block.size):
                        extra[block[at]] += more
    return largest


@kernel
def split_scores(
    gt: U8_1D, roles: U8_1D, pred: U8_1D, background: Out[U8_1D], foreground: Out[U8_1D]
) -> None:
    """Copy the scores of each role in order. They are given as bytes, of any width."""
    at = false = true = 0
    width = pred.size // max(gt.size, 1)
    while at < gt.size:
        end, role = _end_of_value(gt, at, gt.size), byte_at(roles, byte_at(gt, at))
        scores = pred[at * width : end * width]
        if role == BACKGROUND:
            false += _copy(scores, background[false:])
        elif role == FOREGROUND:
            true += _copy(scores, foreground[true:])
        at = end


@inline
def _copy(source: Array, target: Array) -> int:
    size = min(source.size, target.size)
    for at in range(size):
        target[at] = source[at]
    return size


@kernel
def count_stretched(scores: F32_1D | F64_1D, low: float, span: float, counts: Out[I64_1D]) -> None:
    """Count the rising scores that reach each of 256 steps, once stretched as in PySODMetrics."""
    for step in range(256):
        first, last = 0, scores.size
        while first < last:
            middle = (first + last) >> 1
            if (scores[middle] - low) / span * 255 < step:
                first = middle + 1
            else:
                last = middle
        counts[step] = scores.size - first
