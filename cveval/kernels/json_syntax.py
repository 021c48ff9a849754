"""Steps over JSON values, and checks every byte on the way.

As in `decimals`, the text is padded with zeros, and a function returns the position after what it
read, or the bitwise complement of where it gave up.
"""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline
from cveval.jit.primitives import (
    as_branch,
    byte_at,
    bytes_below,
    bytes_equal,
    digit_bits,
    leading_zeros,
    trailing_zeros,
    without_lowest_one,
    word_at,
    wrapping_add,
)
from cveval.kernels.decimals import DOT, MINUS, NINE, ZERO, read_any_number

SPACE, TAB, LINE_FEED, RETURN = b" \t\n\r"
QUOTE, BACKSLASH, COMMA, COLON = b'"\\,:'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
TRUE, FALSE, NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
# The open brackets are kept as bits of one word.
DEEPEST = 62


@helper
def _skip_long_space(text: Array, position: int) -> int:
    while True:
        blank = bytes_equal(text, position, SPACE) | bytes_equal(text, position, LINE_FEED)
        blank |= bytes_equal(text, position, TAB) | bytes_equal(text, position, RETURN)
        position += trailing_zeros(~blank)
        if blank != -1:
            return position


@inline
def skip_space(text: Array, position: int) -> int:
    """The first position that holds no white space."""
    if as_branch(byte_at(text, position) > SPACE):
        return position
    if as_branch(byte_at(text, position) == SPACE and byte_at(text, position + 1) > SPACE):
        return position + 1
    return _skip_long_space(text, position)


@helper
def _skip_special(text: Array, position: int) -> int:
    """Step over one escape or one UTF-8 sequence in a string."""
    first, second = byte_at(text, position), byte_at(text, position + 1)
    if first == BACKSLASH:
        if second != 0x75:  # u
            known = second == QUOTE or second == BACKSLASH or second == 0x2F  # /
            letter = 0x60 < second < 0x7B and 0x144044 >> (second - 0x60) & 1  # b f n r t
            return position + 2 if known or letter else ~position
        for place in range(position + 2, position + 6):
            byte = byte_at(text, place)
            if not (ZERO <= byte <= NINE or 0x61 <= byte | 0x20 <= 0x66):
                return ~place
        return position + 6
    # These bounds leave out overlong forms, surrogates, and what lies beyond Unicode.
    lowest = 0xA0 if first == 0xE0 else 0x90 if first == 0xF0 else 0x80
    highest = 0x9F if first == 0xED else 0x8F if first == 0xF4 else 0xBF
    if not (0xC2 <= first <= 0xF4 and lowest <= second <= highest):
        return ~position
    end = position + 2 + (first >= 0xE0) + (first >= 0xF0)
    for place in range(position + 2, end):
        if byte_at(text, place) & 0xC0 != 0x80:
            return ~place
    return end


@helper
def skip_string(text: Array, position: int) -> int:
    """Step over the string whose opening quote is at `position`."""
    position += 1
    while position >= 0:
        plain = bytes_below(text, position, 0x80) & ~bytes_below(text, position, SPACE)
        plain &= ~(bytes_equal(text, position, QUOTE) | bytes_equal(text, position, BACKSLASH))
        position += trailing_zeros(~plain)
        if plain != -1:
            if byte_at(text, position) == QUOTE:
                return position + 1
            position = _skip_special(text, position)
    return position


@inline
def _skip_plain_numbers(text: Array, position: int) -> tuple[int, bool]:
    """Step over unsigned numbers without exponents, 64 bytes at a time.

    `position` is where a member of a list begins. Returns where the first member of another form
    begins, or the position of the closing bracket and True. This makes polygons cheap to skip.
    """
    while True:
        digits = digit_bits(text, position) | digit_bits(text, position + 32) << 32
        dots, commas = bytes_equal(text, position, DOT), bytes_equal(text, position, COMMA)
        blanks = bytes_equal(text, position, SPACE) | bytes_equal(text, position, LINE_FEED)
        after_digit, after_dot = digits << 1, dots << 1
        wrong = ~(digits | dots | commas | blanks)
        wrong |= (dots | commas) & ~after_digit | after_dot & ~digits | blanks & after_digit
        leading_zero = bytes_equal(text, position, ZERO) & ~(after_digit | after_dot)
        wrong |= leading_zero << 1 & digits
        # The sum carries through each fraction to the byte after it, which must not be a dot.
        wrong |= wrapping_add(after_dot, digits) & dots
        if not as_branch(wrong == 0 and commas != 0):
            break
        position += 64 - leading_zeros(commas)
    first_wrong = wrong ^ without_lowest_one(wrong)
    if first_wrong & after_digit and byte_at(text, position + trailing_zeros(wrong)) == CLOSE_LIST:
        return position + trailing_zeros(wrong), True
    return position + 64 - leading_zeros(commas & wrapping_add(first_wrong, -1)), False


@inline
def _skip_scalar(text: Array, position: int) -> int:
    byte, word = byte_at(text, position), word_at(text, position)
    if byte == MINUS or ZERO <= byte <= NINE:
        return read_any_number(text, position)[0]
    if byte == QUOTE:
        return skip_string(text, position)
    if word & 0xFFFFFFFF == TRUE or word & 0xFFFFFFFF == NULL:
        return position + 4
    return position + 5 if word & 0xFFFFFFFFFF == FALSE else ~position


@helper
def skip_value(text: Array, position: int) -> int:
    """Step over one value of any kind, and the white space before it."""
    depth, objects, finished = 0, 0, False
    while True:
        if objects & 1:
            position = skip_space(text, position)
            if byte_at(text, position) != QUOTE:
                return ~position
            position = skip_string(text, position)
            if position < 0:
                return position
            position = skip_space(text, position)
            if byte_at(text, position) != COLON:
                return ~position
            position += 1
        elif depth and byte_at(text, position) != OPEN_LIST:
            position, finished = _skip_plain_numbers(text, position)
        position = skip_space(text, position)
        byte = byte_at(text, position)
        if finished:
            finished = False
        elif byte == OPEN_LIST or byte == OPEN_OBJECT:
            position = skip_space(text, position + 1)
            # Each closing bracket comes two characters after its opening one.
            if byte_at(text, position) != byte + 2:
                if depth == DEEPEST:
                    return ~position
                depth, objects = depth + 1, objects << 1 | (byte == OPEN_OBJECT)
                continue
            position += 1
        else:
            position = _skip_scalar(text, position)
        while depth and position >= 0:
            position = skip_space(text, position)
            byte = byte_at(text, position)
            if byte == COMMA:
                break
            if byte != (CLOSE_OBJECT if objects & 1 else CLOSE_LIST):
                return ~position
            depth, objects, position = depth - 1, objects >> 1, position + 1
        if depth == 0 or position < 0:
            return position
        position += 1
