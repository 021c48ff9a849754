"""The one-to-one matching of greatest weight, with ties that fall as in SciPy.

`scipy.optimize.linear_sum_assignment` adds the rows of a dense matrix one by one, each along a
shortest augmenting path. Which of several equal optima it finds depends on every row and column,
even those that overlap nothing, and scores depend on that. So this takes the same steps, with the
same rounding, but visits only the edges. That is possible because a free column always has a price
of zero, and wins a tie against a taken one: all the zeros of a row act as one way out, to a free
column.

SciPy scans a list of the open columns, which starts in descending order, and fills the slot of a
closed column with the list's last entry. Among the nearest columns it takes the last free one, or
else the first.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, kernel
from cveval.jit.types import F64_1D, F64_2D, I32_1D, I32_2D, I64_1D, I64_2D, Out, Writes

# The rows of `AssignmentSpace.links`, and of its `prices`.
START, COLUMN_OF, ROW_OF, VIA, SLOT, IN_SLOT, AFTER, BEFORE = range(8)
HEAP, IN_HEAP, CLOSED, RAISED, IS_RAISED = range(8, 13)
ROW_PRICE, COLUMN_PRICE, DISTANCE = range(3)
# The columns of `Matrices.starts`.
ROW, COLUMN, EDGE = range(3)


class Matrices(NamedTuple):
    """Matrices that are zero but for their edges, of which no two join the same row and column."""

    # (matrices + 1, 3): the rows, columns and edges of all matrices before each.
    starts: I64_2D
    # Of each edge, within its matrix.
    row: I32_1D
    column: I32_1D
    weight: F64_1D


class Memory(NamedTuple):
    """An edge weighs `bonus` more if one with its key was chosen in the matrix before.

    A matrix without rows or without columns does not count as one.
    """

    bonus: float
    # Of each edge, or empty for no memory.
    key: I32_1D
    # By key, the step after the one that last chose it. The last element is the present step.
    steps: I64_1D


class AssignmentSpace(NamedTuple):
    """Room for one matrix."""

    links: I32_2D
    prices: F64_2D
    # The edges, row by row.
    targets: I32_1D
    costs: F64_1D

    @classmethod
    def of(cls, side: int, edges: int) -> "AssignmentSpace":
        """Enough for `edges` edges in a matrix whose longer side is `side`."""
        links, prices = np.empty((IS_RAISED + 1, side + 2), np.int32), np.empty((3, side))
        return cls(links, prices, np.empty(edges, np.int32), np.empty(edges))


@helper
def _last_free(links: Array, width: int, closed: int) -> int:
    """The free column that is last in the list. Only those below `closed` can have moved."""
    last = column = links[AFTER, width]
    while column < closed and links[AFTER, column] < width:
        column = links[AFTER, column]
        if links[SLOT, column] > links[SLOT, last]:
            last = column
    return last


@helper
def _precedes(one: int, other: int, links: Array, distance: Array) -> bool:
    """Whether SciPy would close the first of two open columns sooner."""
    if distance[one] != distance[other]:
        return distance[one] < distance[other]
    is_free = links[ROW_OF, one] < 0
    if is_free != (links[ROW_OF, other] < 0):
        return is_free
    return is_free == (links[SLOT, one] > links[SLOT, other])


@helper
def _sift(column: int, place: int, size: int, links: Array, distance: Array) -> None:
    """Put a column in the heap of those that were reached, moving it up or down from `place`."""
    while True:
        other = (place - 1) >> 1
        if place == 0 or not _precedes(column, links[HEAP, other], links, distance):
            other = 2 * place + 1
            if other + 1 < size:
                other += _precedes(links[HEAP, other + 1], links[HEAP, other], links, distance)
            if other >= size or not _precedes(links[HEAP, other], column, links, distance):
                break
        links[HEAP, place], links[IN_HEAP, links[HEAP, other]] = links[HEAP, other], place
        place = other
    links[HEAP, place], links[IN_HEAP, column] = column, place


@helper
def _search(first: int, width: int, raised: int, slack: float, space: AssignmentSpace) -> int:
    """Find the path from row `first` to a free column, change the prices, and return that column.

    Rounding can raise a price above zero, by up to `slack`, and a zero of the matrix may then lead
    to that taken column. The first `raised` of those are tried. With none to try, this changes
    nothing and returns -1 as soon as one might matter.
    """
    links, prices = space.links, space.prices
    starts, row_of, via, slot = links[START], links[ROW_OF], links[VIA], links[SLOT]
    in_slot, heap, in_heap, closed = links[IN_SLOT], links[HEAP], links[IN_HEAP], links[CLOSED]
    row_price, price, distance = prices[ROW_PRICE], prices[COLUMN_PRICE], prices[DISTANCE]
    row = exit_row = first
    reached, way_out = 0.0, math.inf
    waiting = done = 0
    sink = -1
    while True:
        own = row_price[row]
        tried = raised if reached - own < way_out else 0
        if reached - own < way_out:
            way_out, exit_row = reached - own, row
        stop = starts[row + 1]
        for edge in range(starts[row], stop + tried):
            column = space.targets[edge] if edge < stop else links[RAISED, edge - stop]
            cost = space.costs[edge] if edge < stop else 0.0
            length = reached + cost - own - price[column]
            if length < way_out and length < distance[column] and slot[column] >= 0:
                if distance[column] == math.inf:
                    in_heap[column] = waiting
                    waiting += 1
                distance[column], via[column] = length, row
                _sift(column, in_heap[column], waiting, links, distance)
        reached = min(distance[heap[0]], way_out) if waiting else way_out
        if raised == 0 and slack > 0 and reached >= way_out - slack:
            break
        if reached == way_out:
            sink = _last_free(links, width, done)
            if distance[sink] > way_out:
                via[sink] = exit_row
            break
        column = heap[0]
        if row_of[column] < 0:
            sink = column
            break
        waiting -= 1
        _sift(heap[waiting], 0, waiting, links, distance)
        closed[done] = column
        done += 1
        moved = in_slot[width - done]
        in_slot[slot[column]], slot[moved] = moved, slot[column]
        slot[column], row = -1, row_of[column]
        if moved != column and distance[moved] < math.inf:
            _sift(moved, in_heap[moved], waiting, links, distance)
    for place in range(waiting):
        distance[heap[place]] = math.inf
    for place in range(done):
        column = closed[place]
        if sink >= 0:
            row_price[row_of[column]] += reached - distance[column]
            price[column] -= reached - distance[column]
        distance[column], in_slot[width - 1 - column] = math.inf, column
        slot[column], slot[place] = width - 1 - column, width - 1 - place
    closed[done] = -1
    if sink >= 0:
        row_price[first] = reached
    return sink


@helper
def _still_raised(raised: int, space: AssignmentSpace) -> tuple[int, float]:
    """Shorten the list of columns with a price above zero; return its length and the highest."""
    kept, highest = 0, 0.0
    for place in range(raised):
        column = space.links[RAISED, place]
        price = space.prices[COLUMN_PRICE, column]
        space.links[RAISED, kept], space.links[IS_RAISED, column] = column, price > 0
        kept += price > 0
        highest = max(highest, price)
    return kept, highest


@helper
def _add_rows(height: int, width: int, space: AssignmentSpace) -> None:
    links, price = space.links, space.prices[COLUMN_PRICE]
    starts, column_of, row_of = links[START], links[COLUMN_OF], links[ROW_OF]
    # The free columns are a ring, in ascending order, whose head is `width`.
    after, before = links[AFTER], links[BEFORE]
    for column in range(width):
        row_of[column], after[column], before[column + 1] = -1, column + 1, column
    for column in range(width):
        links[SLOT, column] = links[IN_SLOT, column] = width - 1 - column
        links[IS_RAISED, column] = 0
    for column in range(width):
        price[column], space.prices[DISTANCE, column] = 0.0, math.inf
    after[width], before[0] = 0, width
    raised, slack = 0, 0.0
    for first in range(height):
        # Most rows have one nearest column, and find it free.
        lowest, second, sink = -slack, -slack, -1
        for edge in range(starts[first], starts[first + 1]):
            target = space.targets[np.uint32(edge)]
            length = space.costs[np.uint32(edge)] - price[np.uint32(target)]
            sink = target if length < lowest else sink
            lowest, second = min(lowest, length), min(second, max(lowest, length))
        if lowest < second and row_of[sink] < 0:
            space.prices[ROW_PRICE, first], row_of[sink], column_of[first] = lowest, first, sink
        else:
            space.prices[ROW_PRICE, first], column_of[first] = 0.0, -1
            sink = _search(first, width, 0, slack, space)
            if sink < 0:
                raised, slack = _still_raised(raised, space)
                sink = _search(first, width, raised, slack, space)
            for column in links[CLOSED]:
                if column < 0:
                    break
                slack = max(slack, price[column])
                if price[column] > 0 and not links[IS_RAISED, column]:
                    links[RAISED, raised], links[IS_RAISED, column] = column, 1
                    raised += 1
            column = sink
            while column >= 0:
                row = links[VIA, column]
                given_up = column_of[row]
                row_of[column], column_of[row] = row, column
                column = given_up
        after[before[sink]], before[after[sink]] = after[sink], before[sink]


@kernel
def choose_edges(
    matrices: Matrices,
    floor: float,
    memory: Annotated[Memory, Writes("steps")],
    space: Out[AssignmentSpace],
    chosen: Out[I64_1D],
    ends: Out[I64_1D],
) -> None:
    """List the edges of each matrix's heaviest matching, in their order, and where each list ends.

    No weight is negative, and one below `floor` counts as zero. `chosen` has room for every edge.
    """
    starts, weights, count = space.links[START], matrices.weight, 0
    for matrix in range(ends.size):
        first, last = matrices.starts[matrix], matrices.starts[matrix + 1]
        height, width = last[ROW] - first[ROW], last[COLUMN] - first[COLUMN]
        rows, columns = matrices.row, matrices.column
        if width < height:
            rows, columns, height, width = columns, rows, width, height
        # These loops have no branches, since which edges stay cannot be predicted.
        stop = count
        for given in range(np.uint64(first[EDGE]), np.uint64(last[EDGE])):
            chosen[np.uint64(stop)] = given
            stop += weights[given] >= floor
        edges, step = chosen[count:stop], memory.steps[-1]
        for row in range(height + 2):
            starts[row] = 0
        for signed in edges:
            edge = np.uint64(signed)
            starts[np.uint32(rows[edge] + 2)] += 1
        for row in range(height):
            starts[row + 2] += starts[row + 1]
        for signed in edges:
            edge = np.uint64(signed)
            weight, cursor = weights[edge], np.uint32(rows[edge] + 1)
            if memory.key.size:
                weight += memory.bonus * (memory.steps[np.uint32(memory.key[edge])] == step)
            place = np.uint32(starts[cursor])
            starts[cursor], space.targets[place] = place + 1, columns[edge]
            space.costs[place] = -weight
        if edges.size:
            _add_rows(height, width, space)
        begin = count
        for signed in edges:
            edge = np.uint64(signed)
            chosen[np.uint64(count)] = edge
            count += space.links[COLUMN_OF, np.uint32(rows[edge])] == columns[edge]
        for match in range(begin, count if memory.key.size else begin):
            memory.steps[memory.key[chosen[match]]] = step + 1
        memory.steps[-1] += height > 0
        ends[matrix] = count
