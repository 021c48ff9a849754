"""Stable sorting, grouping and numbering of rows."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import bits_of_float, leading_zeros, multiply_low, shift_right
from cveval.jit.types import F64_1D, I32_1D, I64_1D, Out

_WIDEST_DIGIT = 12
_SMALL_BUCKET = 20
_BUCKETS = (1 << _WIDEST_DIGIT) + 1


class SortSpace(NamedTuple):
    """Room for `sort_rows`."""

    keys: I64_1D
    spare: I64_1D

    @classmethod
    def of(cls, size: int) -> "SortSpace":
        """Enough to sort `size` rows."""
        stack = 2 * (size // _SMALL_BUCKET + 1)
        return cls(np.empty(size, np.int64), np.empty(_BUCKETS + 2 * size + stack, np.int64))


@inline
def falling_key(score: float) -> int:
    """An integer that grows as the score falls. Both zeros get the same one."""
    bits = bits_of_float(score + 0.0)
    return ~(bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF))


@helper
def sort_rows(rows: Array, space: SortSpace) -> None:
    """Sort `rows` and their keys, which are the start of `space.keys`. Equal keys keep order.

    A radix sort on the leading bits that differ leaves small buckets, and one insertion sort
    finishes them all.
    """
    size, keys = rows.size, space.keys
    counts, moved = space.spare[:_BUCKETS], space.spare[_BUCKETS:]
    stack = moved[2 * size :]
    stack[0], stack[1] = 0, size
    top = 2 if size > _SMALL_BUCKET else 0
    is_rough = top == 0
    while top:
        top -= 2
        start, stop = stack[top], stack[top + 1]
        part_keys, part_rows = keys[start:stop], rows[start:stop]
        lowest = highest = part_keys[0]
        descents = 0
        for i in range(1, part_keys.size):
            lowest, highest = min(lowest, part_keys[i]), max(highest, part_keys[i])
            descents += part_keys[i] < part_keys[i - 1]
        if descents == 0:
            continue
        width = min(65 - leading_zeros(part_keys.size), _WIDEST_DIGIT)
        shift = max(64 - leading_zeros(highest - lowest) - width, 0)
        is_rough |= shift > 0
        buckets = shift_right(highest - lowest, shift) + 1
        for bucket in range(buckets):
            counts[bucket] = 0
        for i in range(part_keys.size):
            counts[np.uint64(shift_right(part_keys[i] - lowest, shift))] += 1
        filled = 0
        for bucket in range(buckets):
            count, counts[bucket] = counts[bucket], filled
            if count > _SMALL_BUCKET and shift:
                stack[top], stack[top + 1] = start + filled, start + filled + count
                top += 2
            filled += count
        for i in range(part_keys.size):
            slot = np.uint64(shift_right(part_keys[i] - lowest, shift))
            place = counts[slot]
            counts[slot] = place + 1
            moved[np.uint64(2 * place)] = part_keys[i]
            moved[np.uint64(2 * place + 1)] = part_rows[i]
        for i in range(part_keys.size):
            part_keys[i], part_rows[i] = moved[2 * i], moved[2 * i + 1]
    for i in range(1, size if is_rough else 0):
        key, row, place = keys[i], rows[i], i
        if key < keys[i - 1]:
            while place > 0 and key < keys[place - 1]:
                keys[place], rows[place] = keys[place - 1], rows[place - 1]
                place -= 1
            keys[place], rows[place] = key, row


@kernel
def sort_groups(
    rows: Out[I32_1D], offsets: I64_1D, score: F64_1D, label: I32_1D, space: Out[SortSpace]
) -> None:
    """Sort each group of `rows` by falling `score[row]`, and then by `label[row]`.

    Both sorts are stable, so the label decides first. Pass an empty array to leave one out.
    """
    for group in range(offsets.size - 1):
        members = rows[offsets[group] : offsets[group + 1]]
        for step in range(0 if score.size else 1, 2 if label.size else 1):
            for i in range(members.size):
                row = np.uint32(members[i])
                space.keys[i] = label[row] if step else falling_key(score[row])
            sort_rows(members, space)


@kernel
def rows_in_band(rows: I32_1D, score: F64_1D, edges: F64_1D, band: int, out: Out[I32_1D]) -> int:
    """List the rows whose score is below `band` of the falling `edges`, or on the last of those.

    Returns their number. `out` has room for all rows.
    """
    first = falling_key(edges[band - 1]) if band else -(2**63)
    last = falling_key(edges[band]) - 1 if band < edges.size else 2**63 - 1
    count = 0
    for row in rows:
        key, out[np.uint64(count)] = falling_key(score[np.uint32(row)]), row
        count += (first <= key) & (key <= last)
    return count


@kernel
def group_rows(
    group: I32_1D,
    guard: I32_1D,
    limit: int,
    start: int,
    stop: int,
    cursors: Out[I64_1D],
    rows: Out[I32_1D],
) -> None:
    """Put each row from `start` to `stop` in `rows`, at its group's cursor, and move that on.

    A row is left out unless its group has a cursor, and `0 <= guard < limit`. If `rows` is empty,
    the cursors only count.
    """
    for row in range(np.uint64(start), np.uint64(stop)):
        if 0 <= group[row] < cursors.size and 0 <= guard[row] < limit:
            place = cursors[np.uint32(group[row])]
            cursors[np.uint32(group[row])] = place + 1
            if rows.size:
                rows[np.uint64(place)] = row


@kernel
def look_up(codes: I32_1D, table: I32_1D, out: Out[I32_1D]) -> None:
    """`table[codes]`, and -1 for a code that it lacks."""
    for i in range(codes.size):
        out[i] = table[np.uint32(codes[i])] if 0 <= codes[i] < table.size else -1


@kernel
def number_values(
    values: I64_1D, table: Out[I32_1D], distinct: Out[I64_1D], codes: Out[I32_1D]
) -> int:
    """Give equal values equal codes, from 0 up, and return their number; -1 if there is no room.

    `table` starts as zeros. Its size is a power of two, and larger than that of `distinct`.
    """
    count, shift = 0, leading_zeros(table.size) + 1
    for i in range(values.size):
        value = values[i]
        slot = shift_right(multiply_low(value, -0x61C8864680B583EB), shift)
        while table[slot] and distinct[table[slot] - 1] != value:
            slot = (slot + 1) & (table.size - 1)
        if table[slot] == 0:
            if count == distinct.size:
                return -1
            distinct[count] = value
            count += 1
            table[slot] = count
        codes[i] = table[slot] - 1
    return count
