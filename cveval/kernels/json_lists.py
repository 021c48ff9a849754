"""Finds the members of JSON lists whose syntax is already checked."""

from cveval.jit.kernel import kernel
from cveval.jit.primitives import byte_at
from cveval.jit.types import I64_1D, U8_1D, Out
from cveval.kernels.json_syntax import CLOSE_LIST, COMMA, OPEN_LIST, skip_space, skip_value


@kernel
def find_members(
    text: U8_1D, starts: I64_1D, counts: Out[I64_1D], ends: Out[I64_1D], members: Out[I64_1D]
) -> int:
    """For the list at each start that is not -1: its length, its end, and where each member starts.

    `members` has room for half as many values as the text has bytes. Returns the number of all
    members, or -1 if a value is no list.
    """
    total = 0
    for row in range(starts.size):
        position, before = starts[row], total
        if position >= 0:
            if byte_at(text, position) != OPEN_LIST:
                return -1
            position = skip_space(text, position + 1)
            while byte_at(text, position) != CLOSE_LIST:
                members[total] = position
                total += 1
                position = skip_value(text, position)
                if position < 0:
                    return -1
                position = skip_space(text, position)
                position = skip_space(text, position + (byte_at(text, position) == COMMA))
        counts[row], ends[row] = total - before, position + 1
    return total
