"""Machine operations that Numba has no spelling for.

Every word is an int64, because Numba turns a mix of signed and unsigned into floats. The bodies
here define the operations; in a kernel each becomes a few instructions (`cveval.jit.lowering`).
Those that read an array check their bounds only under NUMBA_BOUNDSCHECK=1, and never wrap a
negative position.
"""

import ctypes
import struct

from cveval.jit.types import U8_1D, Bool_1D, Out

FourFloats = tuple[float, float, float, float]
_MASK = 2**64 - 1


def _signed(value: int) -> int:
    return (value + 2**63 & _MASK) - 2**63


def _bits(flags: Bool_1D) -> int:
    return _signed(sum(1 << index for index, flag in enumerate(flags) if flag))


def byte_at(data: U8_1D, position: int) -> int:
    """Return one byte of a uint8 array."""
    return int(data[position])


def word_at(data: U8_1D, position: int) -> int:
    """Return eight bytes of a uint8 array, the first in the lowest bits."""
    return struct.unpack_from("<q", data.data, position)[0]


def put_word(data: Out[U8_1D], position: int, word: int) -> None:
    """Store eight bytes in a uint8 array, the lowest bits first."""
    struct.pack_into("<q", data.data, position, word)


def bytes_equal(data: U8_1D, position: int, value: int) -> int:
    """Bit i says whether byte `position + i` equals `value`, for 64 bytes."""
    return _bits(data[position : position + 64] == value)


def bytes_below(data: U8_1D, position: int, value: int) -> int:
    """Bit i says whether byte `position + i` is less than `value`, for 64 bytes."""
    return _bits(data[position : position + 64] < value)


def digit_bits(data: U8_1D, position: int) -> int:
    """Bit i says whether byte `position + i` is an ASCII digit, for 32 bytes."""
    return _bits(data[position : position + 32] - 48 < 10)


def digit_groups(data: U8_1D, position: int, masks: U8_1D, start: int) -> FourFloats:
    """Mask 32 bytes down to values below 10, and read each eight as the digits of a number."""
    digits = data[position : position + 32] & masks[start : start + 32]
    a, b, c, d = (float("".join(map(str, eight))) for eight in digits.reshape(4, 8))
    return a, b, c, d


def bytes_differ(first: U8_1D, first_position: int, second: U8_1D, second_position: int) -> int:
    """Bit i says whether two stretches of 64 bytes differ in their byte i."""
    return _bits(first[first_position:][:64] != second[second_position:][:64])


def fill_bytes(data: Out[U8_1D], position: int, value: int) -> None:
    """Set 64 bytes to `value`."""
    data[position : position + 64] = value


def add_bytes(target: Out[U8_1D], base: U8_1D, position: int, other: U8_1D, start: int) -> None:
    """Set 64 bytes of `target` to those of `base` plus those of `other` from `start`, mod 256."""
    target[position : position + 64] = base[position : position + 64] + other[start : start + 64]


def as_branch(condition: bool) -> bool:
    """Return the condition, which the compiler must now jump on.

    A jump that the processor predicts lets it run ahead; a conditional move makes it wait.
    """
    return condition


def trailing_zeros(word: int) -> int:
    """Return the index of the lowest set bit, or 64."""
    return (word & -word).bit_length() - 1 if word else 64


def leading_zeros(word: int) -> int:
    """Return the number of clear bits above the highest set one."""
    return 64 - (word & _MASK).bit_length()


def count_ones(word: int) -> int:
    """Return the number of set bits."""
    return (word & _MASK).bit_count()


def shift_right(word: int, bits: int) -> int:
    """Shift zeros in from the top, by 0 to 63 bits."""
    return _signed((word & _MASK) >> bits)


def unsigned_less(a: int, b: int) -> bool:
    """Compare two words as unsigned numbers."""
    return a & _MASK < b & _MASK


def without_lowest_one(word: int) -> int:
    """Return `word & (word - 1)`, which overflows if only the top bit is set."""
    return _signed(word & word - 1)


def wrapping_add(a: int, b: int) -> int:
    """Return the lower 64 bits of a sum."""
    return _signed(a + b)


def multiply_low(a: int, b: int) -> int:
    """Return the lower 64 bits of a product."""
    return _signed(a * b)


def multiply_high(a: int, b: int) -> int:
    """Return the upper half of the 128-bit product of two unsigned words."""
    return _signed((a & _MASK) * (b & _MASK) >> 64)


def bits_of_float(value: float) -> int:
    """Return the IEEE 754 bits of a double."""
    return struct.unpack("<q", struct.pack("<d", value))[0]


def float_of_bits(word: int) -> float:
    """Return the double with these IEEE 754 bits."""
    return struct.unpack("<d", struct.pack("<q", word))[0]


def address_of(data: U8_1D, position: int) -> int:
    """Return where one byte of a uint8 array is in memory."""
    return int(data[position:].ctypes.data)


def call_c(function: int, a: int, b: int, c: int, d: int, e: int, f: int) -> int:
    """Call the C function at an address. It ignores the words that it does not take."""
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 7)(function)(a, b, c, d, e, f)
