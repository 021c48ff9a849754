"""Stable sorting, grouping and numbering of rows."""

from typing import NamedTuple

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import bits_of_float, leading_zeros, shift_right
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
    for i in range(1, size):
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
def group_rows(
    group: I32_1D, guard: I32_1D, limit: int, offsets: Out[I64_1D], rows: Out[I32_1D]
) -> int:
    """List the rows of each group in turn, in their order, and return how many there are.

    A row is left out unless its group is one of the `len(offsets) - 1`, and `0 <= guard < limit`.
    `offsets` starts as zeros, and ends as the start of each group in `rows`.
    """
    groups = offsets.size - 1
    cursors = offsets[1:]
    for row in range(group.size):
        if 0 <= group[row] < groups and 0 <= guard[row] < limit:
            cursors[np.uint32(group[row])] += 1
    total = 0
    for index in range(groups):
        cursors[index], total = total, total + cursors[index]
    for row in range(group.size):
        if 0 <= group[row] < groups and 0 <= guard[row] < limit:
            rows[np.uint64(cursors[np.uint32(group[row])])] = row
            cursors[np.uint32(group[row])] += 1
    return total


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
        slot = shift_right(value * -0x61C8864680B583EB, shift)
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
