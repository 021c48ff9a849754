"""JSON numbers to doubles, rounded exactly as `float()` rounds them.

Every function reads up to `PADDING` bytes past the number, and returns the position after it, or
the bitwise complement of where it gave up. Giving up is always safe: the general reader decides.
"""

import numpy as np

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import (
    FourFloats,
    as_branch,
    bits_of_float,
    byte_at,
    digit_bits,
    digit_groups,
    float_of_bits,
    leading_zeros,
    multiply_high,
    multiply_low,
    shift_right,
    trailing_zeros,
    unsigned_less,
    without_lowest_one,
    word_at,
    wrapping_add,
)

# Zero bytes that must follow the text. Zero is valid nowhere in JSON, so every loop stops there.
PADDING = 128
MINUS, PLUS, DOT, ZERO, NINE, LETTER_E = b"-+.09e"
LOWER_CASE = 0x20
# Python refuses very long integers. Longer numbers than this are left to it.
LONGEST_NUMBER = 400

_LOWEST_POWER, _HIGHEST_POWER = -326, 308
_SIGN = -(2**63)


def _power_of_five(exponent: int) -> tuple[int, int]:
    """The leading 128 bits of 5**exponent, rounded as the Eisel-Lemire method prescribes."""
    value = 5 ** abs(exponent)
    if exponent < 0:
        bits = value.bit_length()
        value = (1 << (bits + 127 if exponent >= -27 else 2 * bits + 128)) // value + 1
    return divmod((value << 128) >> value.bit_length(), 2**64)


_FIVES = np.array(
    [_power_of_five(exponent) for exponent in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.uint64
).view(np.int64)
# `plain_digits` loads 32 bytes that have the dot at this place.
_DOT_AT = 7
NO_DIGITS = 0.0, 0.0, 0.0, 0.0


def _digit_masks() -> Array:
    """For each count of digits before the dot and each length, which of those bytes to keep."""
    whole, length, byte = np.ogrid[: _DOT_AT + 1, :32, :32]
    is_digit = (byte >= _DOT_AT - whole) & (byte < _DOT_AT - whole + length) & (byte != _DOT_AT)
    return (is_digit * np.uint8(15)).reshape(-1)


_DIGIT_MASKS = _digit_masks()


@inline
def few_digits(text: Array, position: int, count: int) -> int:
    """The value of 0 to 8 digits, by three multiplications that each join neighbours."""
    # Two shifts, since one of 64 places is undefined.
    word = (word_at(text, position) & 0x0F0F0F0F0F0F0F0F) << (32 - 4 * count) << (32 - 4 * count)
    word = shift_right(multiply_low(word, 10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    word = shift_right(multiply_low(word, 100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return shift_right(multiply_low(word, 10000 << 32 | 1), 32)


@inline
def _nearest_double(digits: int, exponent: int) -> int:
    """The bits of the double nearest to unsigned `digits` * 10**exponent; -1 if not normal."""
    if digits == 0:
        return 0
    spare = leading_zeros(digits)
    digits <<= spare
    row = np.uint64(exponent - _LOWEST_POWER)
    # The second product rarely matters, but exact fractions would make a branch unpredictable.
    carried = multiply_high(digits, _FIVES[row, 1])
    low = wrapping_add(multiply_low(digits, _FIVES[row, 0]), carried)
    high = wrapping_add(multiply_high(digits, _FIVES[row, 0]), unsigned_less(low, carried))
    top = shift_right(high, 63)
    mantissa = shift_right(high, top + 9)
    power = (217706 * exponent >> 16) + 1086 + top - spare
    if (mantissa & 3 == 1) & (mantissa << (top + 9) == high) & unsigned_less(low, 2):
        mantissa -= -4 <= exponent <= 23  # Exactly halfway, which only these can be: round to even.
    # A mantissa that rounds up to the next power of two carries into the exponent by itself.
    bits = ((power - 1) << 52) + ((mantissa + 1) >> 1)
    return bits if 0 < power < 2046 else -1


@helper
def read_any_number(text: Array, position: int) -> tuple[int, int]:
    """The end and the double's bits of a number of any form, one digit at a time."""
    start = position
    negative = byte_at(text, position) == MINUS
    position += negative
    first = position
    digits = significant = exponent = 0
    dot = -1
    while True:
        byte = byte_at(text, position)
        if ZERO <= byte <= NINE:
            if significant < 19:
                digits = wrapping_add(multiply_low(digits, 10), byte - ZERO)
                exponent -= dot >= 0
            else:
                exponent += dot < 0
            significant += digits != 0
        elif byte == DOT and dot < 0:
            dot = position
        else:
            break
        position += 1
    whole = (position if dot < 0 else dot) - first
    if whole == 0 or dot == position - 1 or (whole > 1 and byte_at(text, first) == ZERO):
        return ~position, 0
    if byte | LOWER_CASE == LETTER_E:
        sign = byte_at(text, position + 1)
        position += 2 if sign == MINUS or sign == PLUS else 1
        count = trailing_zeros(~digit_bits(text, position))
        if not 0 < count <= 8:
            return ~position, 0
        written = few_digits(text, position, count)
        exponent += -written if sign == MINUS else written
        position += count
    elif dot < 0 and digits == 0:
        negative = False  # "-0" is an integer, and so has no sign.
    if position - start > LONGEST_NUMBER or not _LOWEST_POWER <= exponent <= _HIGHEST_POWER:
        return ~start, 0
    bits = _nearest_double(digits, exponent)
    # Digits past the 19th were dropped. That is harmless if rounding them up changes nothing.
    rounded_up = wrapping_add(digits, 1)
    if bits < 0 or (significant > 19 and bits != _nearest_double(rounded_up, exponent)):
        return ~start, 0
    return position, bits | _SIGN if negative else bits


@inline
def plain_digits(text: Array, position: int, others: int) -> tuple[int, FourFloats]:
    """Read up to 7 digits before a dot and 23 after it, all at once, as four groups of eight.

    `others` has a bit for each byte that is no digit. It may have been shifted, and so repeat the
    last bit that is known: a number that goes on past that then seems too long, or to end in a dot.
    The end is -1 for those and for other forms. The caller must see that no exponent follows.
    """
    length = whole = trailing_zeros(others)
    dot = position + whole
    # Of the bytes from 0x30 to 0x3F, which include the digits, none may follow a first zero.
    if not as_branch(0 < whole <= _DOT_AT <= dot and word_at(text, position) & 0xF0FF != 0x3030):
        return -1, NO_DIGITS
    if as_branch(byte_at(text, dot) == DOT):
        length = trailing_zeros(without_lowest_one(others))
        if not as_branch(unsigned_less(length - whole - 2, 23)):
            return -1, NO_DIGITS
    masks = (whole << 10) + (length << 5)
    return position + length, digit_groups(text, dot - _DOT_AT, _DIGIT_MASKS, masks)


@inline
def is_complete(text: Array, end: int) -> bool:
    """Whether `plain_digits`, which gave this end, read all of a number."""
    return end >= 0 and byte_at(text, end) | LOWER_CASE != LETTER_E


@inline
def bits_of_digits(groups: FourFloats) -> int:
    """The bits of the double that `plain_digits` read; -1 if it is too near a halfway point."""
    tenths, first, second, third = groups
    # The number is (head + tail) / 1e8. The head is exact, and so is the remainder of a quotient
    # that is cut to 33 bits and a little too small.
    head, tail = tenths * 1e7 + first, second * 1e-8 + third * 1e-16
    quotient = float_of_bits(bits_of_float(head * (1e-8 - 1e-23)) & -(2**20))
    rest = head - quotient * 1e8 + tail
    # The rest has had few roundings. If bounds on both sides of it round alike, the number does.
    low, high = quotient + rest * (1e-8 - 1e-22), quotient + rest * (1e-8 + 1e-22)
    return -1 if high > low else bits_of_float(low)


@inline
def _read_plain(text: Array, position: int) -> tuple[int, int]:
    end, groups = plain_digits(text, position, ~digit_bits(text, position))
    if not as_branch(is_complete(text, end)):
        return -1, 0
    bits = bits_of_digits(groups)
    return end if as_branch(bits >= 0) else -1, bits


@inline
def read_number(text: Array, position: int) -> tuple[int, int]:
    """Like `read_any_number`, but quick for the usual form: no sign and no exponent."""
    end, bits = _read_plain(text, position)
    return (end, bits) if as_branch(end >= 0) else _read_unusual(text, position)


@helper
def _read_unusual(text: Array, position: int) -> tuple[int, int]:
    if byte_at(text, position) == MINUS:
        end, bits = _read_plain(text, position + 1)
        if end >= 0 and bits:
            return end, bits | _SIGN
    return read_any_number(text, position)
