"""Inflates a zlib stream (RFC 1950 and 1951), a piece at a time.

libdeflate cannot stop part of the way, and zlib copies a byte at a time, which is slow on the long
matches of label images. This inflater refuses what zlib refuses. The caller verifies the checksum.
"""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import (
    byte_at,
    fill_bytes,
    leading_zeros,
    put_word,
    shift_right,
    word_at,
)
from cveval.jit.types import I32_1D, I64_1D, U8_1D, Out

# The state, which starts as zeros: the next bit of the source, the next byte of the window, what
# comes next in the stream, and at the end the checksum that the stream states.
BIT, FILLED, STAGE, CHECKSUM, _IS_LAST, _STORED_LEFT = range(6)
STATE_SIZE = 6
_START, _HEADER, _STORED, _CODED, _TRAILER, DONE, DAMAGED = range(7)
# How far back a match may reach.
HISTORY = 1 << 15
# The room that is needed after the source's `end` and after the window's `stop`.
SLACK = 1024

# An entry of a table has the bits of its code and extra bits, the bits of its code alone from bit
# 8, these flags, and a value from bit 16.
_LITERAL, _LONG_CODE, _END, _INVALID = (1 << place for place in range(12, 16))
_LONGEST = 15
# The bits that each table looks up at once. Longer codes go on in a second table.
_LENGTH_BITS, _DISTANCE_BITS, _RUN_BITS = 11, 8, 7
_LENGTH_CODES, _DISTANCE_CODES, _RUN_CODES = 288, 32, 19
# The parts of `tables`. The last three serve to build the others.
_LENGTHS = 0
_DISTANCES = (1 << _LENGTH_BITS) + (_LENGTH_CODES << _LONGEST - _LENGTH_BITS)
_RUNS = _DISTANCES + (1 << _DISTANCE_BITS) + (_DISTANCE_CODES << _LONGEST - _DISTANCE_BITS)
_SIZES = _RUNS + (1 << _RUN_BITS)
_SORTED = _SIZES + _LENGTH_CODES + _DISTANCE_CODES
_ENDS = _SORTED + _LENGTH_CODES
TABLES_SIZE = _ENDS + _LONGEST + 2
_RUN_ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)


@inline
def _peek(source: Array, bit: int) -> int:
    """At least 57 bits."""
    return shift_right(word_at(source, bit >> 3), bit & 7)


@inline
def _meaning(table: int, symbol: int) -> int:
    """A symbol's entry, without the length of its code."""
    if table == _DISTANCES:
        extra = max(0, (symbol >> 1) - 1)
        base = symbol if symbol < 2 else (2 + (symbol & 1)) << extra
        return (base + 1) << 16 | extra if symbol < 30 else _INVALID
    if symbol < 256:
        return symbol << 16 | _LITERAL
    if symbol == 256 or symbol > 285:
        return _END if symbol == 256 else _INVALID
    step = symbol - 257
    extra = max(0, (step >> 2) - 1)
    base = step if step < 4 else (4 + (step & 3)) << extra
    return 258 << 16 if symbol == 285 else (base + 3) << 16 | extra


@helper
def _build(tables: Array, table: int, root: int, sizes: Array) -> bool:
    """Fill a table from the length of each symbol's code. False if they are no prefix code."""
    entries, order, ends = tables[table:], tables[_SORTED:], tables[_ENDS:]
    for size in range(_LONGEST + 2):
        ends[size] = 0
    for symbol in range(sizes.size):
        ends[sizes[symbol] + 1] += 1
    free, used = 1, sizes.size - ends[1]
    for size in range(1, _LONGEST + 1):
        free = 2 * free - ends[size + 1]
    # Only a code of no symbol, or of one with one bit, may leave room.
    if free < 0 or (free > 0 and (used > 1 or used != ends[2] or table == _RUNS)):
        return False
    for size in range(_LONGEST + 1):
        ends[size + 1] += ends[size]
    for symbol in range(sizes.size):
        order[ends[sizes[symbol]]] = symbol
        ends[sizes[symbol]] += 1
    # Codes are read from their first bit, so `code` counts with its bits reversed.
    code, prefix, second, span = 0, -1, 0, 1 << _LONGEST - root
    entries[0] = _INVALID
    for size in range(1, _LONGEST + 1):
        if size <= root:
            upper = entries[1 << size - 1 : 1 << size]
            for at in range(upper.size):
                upper[at] = entries[at]
        for place in range(ends[size - 1], ends[size]):
            entry = _meaning(table, order[place]) + size * 0x101
            if size <= root:
                entries[code] = entry
            else:
                if code & (1 << root) - 1 != prefix:
                    second = second + span if second else 1 << root
                    prefix = code & (1 << root) - 1
                    entries[prefix] = second << 16 | _LONG_CODE
                for at in range(code >> root, span, 1 << size - root):
                    entries[second + at] = entry
            carry = 1 << 63 - leading_zeros(code ^ (1 << size) - 1 | 1)
            code = code & carry - 1 | carry
    return True


@helper
def _read_sizes(source: Array, bit: int, tables: Array, count: int) -> int:
    """Read the lengths of a block's own codes. Returns the next bit, or -1."""
    sizes, stated = tables[_SIZES:], 4 + (_peek(source, bit) & 15)
    for place in range(_RUN_CODES):
        sizes[_RUN_ORDER[place]] = _peek(source, bit + 4 + 3 * place) & 7 if place < stated else 0
    if not _build(tables, _RUNS, _RUN_BITS, sizes[:_RUN_CODES]):
        return -1
    bit, filled = bit + 4 + 3 * stated, 0
    while filled < count:
        bits = _peek(source, bit)
        entry = tables[_RUNS + (bits & (1 << _RUN_BITS) - 1)]
        symbol, bits, bit = entry >> 16, bits >> (entry & 63), bit + (entry & 63)
        if symbol < 16:
            sizes[filled] = symbol
            filled += 1
            continue
        extra = 7 if symbol == 18 else symbol - 14
        stop = filled + (11 if symbol == 18 else 3) + (bits & (1 << extra) - 1)
        if stop > count or (symbol == 16 and filled == 0):
            return -1
        for place in range(filled, stop):
            sizes[place] = sizes[filled - 1] if symbol == 16 else 0
        bit, filled = bit + extra, stop
    return bit if sizes[256] else -1


@helper
def _begin_block(source: Array, state: Array, tables: Array) -> int:
    bits, bit, sizes = _peek(source, state[BIT]), state[BIT] + 3, tables[_SIZES:]
    state[_IS_LAST], kind = bits & 1, bits >> 1 & 3
    lengths, distances = _LENGTH_CODES, _DISTANCE_CODES
    if kind == 0:
        bits = word_at(source, bit + 7 >> 3)
        state[BIT], state[_STORED_LEFT] = (bit + 7 & -8) + 32, bits & 0xFFFF
        return _STORED if (bits ^ bits >> 16) & 0xFFFF == 0xFFFF else DAMAGED
    if kind == 1:
        for symbol in range(lengths + distances):
            size = 9 if 144 <= symbol < 256 else 7 if 256 <= symbol < 280 else 8
            sizes[symbol] = size if symbol < lengths else 5
    else:
        lengths, distances = 257 + (bits >> 3 & 31), 1 + (bits >> 8 & 31)
        if kind == 3 or lengths > 286 or distances > 30:
            return DAMAGED
        bit = _read_sizes(source, bit + 10, tables, lengths + distances)
    if bit < 0 or not _build(tables, _LENGTHS, _LENGTH_BITS, sizes[:lengths]):
        return DAMAGED
    state[BIT] = bit
    is_sound = _build(tables, _DISTANCES, _DISTANCE_BITS, sizes[lengths : lengths + distances])
    return _CODED if is_sound else DAMAGED


@inline
def copy_32(target: Array, at: int, source: Array, start: int) -> None:
    """The compiler makes one load and one store of this."""
    first, second = word_at(source, start), word_at(source, start + 8)
    third, fourth = word_at(source, start + 16), word_at(source, start + 24)
    put_word(target, at, first)
    put_word(target, at + 8, second)
    put_word(target, at + 16, third)
    put_word(target, at + 24, fourth)


@inline
def _copy_match(window: Array, at: int, distance: int, length: int) -> None:
    """Writes up to 320 bytes: copying too much costs less than a mispredicted branch."""
    start = at - distance
    if distance >= max(length, 32):
        for offset in range(0, 96, 32):
            copy_32(window, at + offset, window, start + offset)
        if length > 96:
            for offset in range(96, 288, 32):
                copy_32(window, at + offset, window, start + offset)
    elif distance == 1:
        value = byte_at(window, start)
        for offset in range(0, 256, 64):
            fill_bytes(window, at + offset, value)
        put_word(window, at + 256, value * 0x0101)
    elif distance >= 32:
        for offset in range(0, length, 32):
            copy_32(window, at + offset, window, start + offset)
    elif distance >= 8:
        for offset in range(0, length, 8):
            put_word(window, at + offset, word_at(window, start + offset))
    else:
        word, stride = word_at(window, start) & (1 << 8 * distance) - 1, distance
        while stride < 8:
            word |= word << 8 * stride
            stride *= 2
        stride, offset = (
            8 if distance & distance - 1 == 0 else max(distance, 6 * (distance == 3)),
            0,
        )
        while offset < length:
            put_word(window, at + offset, word)
            offset += stride


@inline
def _look_up(tables: Array, table: int, root: int, bits: int) -> int:
    entry = tables[table + (bits & (1 << root) - 1)]
    if entry & _LONG_CODE:
        entry = tables[table + (entry >> 16 & 0x7FFF) + (bits >> root & (1 << _LONGEST - root) - 1)]
    return entry


@inline
def _value(entry: int, bits: int) -> int:
    return (entry >> 16) + shift_right(bits & (1 << (entry & 63)) - 1, entry >> 8 & 15)


@helper
def _decode(source: Array, end: int, window: Array, stop: int, state: Array, tables: Array) -> int:
    """Go on in a block of codes. `bits` holds `held` bits that come before the byte `ahead`.

    A match takes at most 48 of a full word's bits, so the next code can be looked up before the
    copy. A mispredicted branch in the copy then does not delay it.
    """
    at, stage = state[FILLED], _CODED
    bits, ahead, held = _peek(source, state[BIT]), (state[BIT] >> 3) + 7, 56 - (state[BIT] & 7)
    entry = _look_up(tables, _LENGTHS, _LENGTH_BITS, bits)
    while at < stop and ahead < end + 16:
        bits |= word_at(source, ahead) << held
        ahead, held = ahead + (63 - held >> 3), held | 56
        before, bits, held = bits, shift_right(bits, entry & 63), held - (entry & 63)
        if entry & _LITERAL:
            put_word(window, at, entry >> 16)
            at += 1
            entry = _look_up(tables, _LENGTHS, _LENGTH_BITS, bits)
            continue
        if entry & (_END | _INVALID):
            stage = _HEADER if entry & _END else DAMAGED
            break
        length = _value(entry, before)
        entry = _look_up(tables, _DISTANCES, _DISTANCE_BITS, bits)
        distance = _value(entry, bits)
        bits, held = shift_right(bits, entry & 63), held - (entry & 63)
        if entry & _INVALID or distance > at:
            stage = DAMAGED
            break
        entry = _look_up(tables, _LENGTHS, _LENGTH_BITS, bits)
        _copy_match(window, at, distance, length)
        at += length
    state[BIT], state[FILLED] = 8 * ahead - held, at
    return stage


@helper
def inflate_more(
    source: Array, end: int, window: Array, stop: int, state: Array, tables: Array
) -> int:
    """`inflate_piece`, for other kernels."""
    stage = state[STAGE]
    while stage < DONE and state[BIT] < 8 * end and state[FILLED] < stop:
        at = state[BIT] + 7 >> 3
        if stage == _CODED:
            stage = _decode(source, end, window, stop, state, tables)
        elif stage == _HEADER:
            stage = _TRAILER if state[_IS_LAST] else _begin_block(source, state, tables)
        elif stage == _STORED:
            size = min(state[_STORED_LEFT], end - at, stop - state[FILLED])
            for offset in range(0, size, 32):
                copy_32(window, state[FILLED] + offset, source, at + offset)
            state[BIT], state[FILLED] = 8 * (at + size), state[FILLED] + size
            state[_STORED_LEFT] -= size
            stage = _STORED if state[_STORED_LEFT] else _HEADER
        elif stage == _START:
            header, state[BIT] = byte_at(source, at) << 8 | byte_at(source, at + 1), 8 * at + 16
            # Deflate, with a window of at most 32 KiB and no dictionary.
            stage = _HEADER if header & 0x8F20 == 0x0800 and header % 31 == 0 else DAMAGED
        else:
            for offset in range(4):
                state[CHECKSUM] = state[CHECKSUM] << 8 | byte_at(source, at + offset)
            state[BIT], stage = 8 * (at + 4), DONE
    state[STAGE] = stage
    return stage


@kernel
def inflate_piece(
    source: U8_1D, end: int, window: Out[U8_1D], stop: int, state: Out[I64_1D], tables: Out[I32_1D]
) -> int:
    """Go on until the source's `end` or the window's `stop` is reached, and return the stage.

    Either may be passed by less than SLACK. Between calls the caller may move what is left of the
    source, and the last HISTORY bytes of the window, if it changes BIT and FILLED to match.
    """
    return inflate_more(source, end, window, stop, state, tables)
