"""Decodes the LZW strips of a TIFF page (TIFF 6.0, section 13)."""

from cveval.base.aliases import Array
from cveval.jit.kernel import helper, inline, kernel
from cveval.jit.primitives import byte_at, put_word, word_at
from cveval.jit.types import I64_1D, I64_2D, U8_1D, Out

_CLEAR, _END, _FIRST_STRING = 256, 257, 258
# No more codes than this come between two that clear the table.
MOST_CODES = 4096
# The room that is needed after the source and after the target.
SLACK = 8


@inline
def _width(codes: int) -> int:
    return 9 + (codes >= 254) + (codes >= 766) + (codes >= 1790)


@inline
def _code(source: Array, bit: int, width: int) -> int:
    place = bit >> 3
    bits = byte_at(source, place) << 16 | byte_at(source, place + 1) << 8
    return (bits | byte_at(source, place + 2)) >> 24 - width - (bit & 7) & (1 << width) - 1


@helper
def _decode(
    source: Array, bit: int, end: int, target: Array, at: int, stop: int, starts: Array
) -> bool:
    """String n of the table is what code n wrote, from `starts[n]`, and the byte after that."""
    codes = -1
    while at < stop:
        width = _width(codes)
        if bit + width > end or codes >= MOST_CODES:
            return False
        code = _code(source, bit, width)
        bit, string = bit + width, code - _FIRST_STRING
        if code == _CLEAR:
            codes = 0
            continue
        if codes < 0 or code == _END or string >= codes:
            return False
        starts[codes], codes = at, codes + 1
        if string >= 0:
            start, size = starts[string], starts[string + 1] - starts[string]
            if at + size >= stop:
                return False
            for offset in range(0, size, 8):
                put_word(target, at + offset, word_at(target, start + offset))
            at, code = at + size, byte_at(target, start + size)
        target[at] = code
        at += 1
    return True


@kernel
def decode_strips(
    source: U8_1D, spans: I64_2D, strip_bytes: int, target: Out[U8_1D], starts: Out[I64_1D]
) -> int:
    """Fill `target` from strips, each a (start, end) in `source`. Returns 1, or 0 if one is odd."""
    for strip in range(spans.shape[0]):
        at = strip * strip_bytes
        stop = min(at + strip_bytes, target.size - SLACK)
        if not _decode(source, 8 * spans[strip, 0], 8 * spans[strip, 1], target, at, stop, starts):
            return 0
    return 1


@kernel
def has_unknown_code(source: U8_1D) -> int:
    """1 if a tile or strip, which SLACK bytes follow, uses a string before it is defined."""
    # Before TIFF 6.0, codes had their lowest bit first, and grew one code later.
    is_old = int(byte_at(source, 0) == 0 and byte_at(source, 1) & 1 == 1)
    bit, end, codes = 0, 8 * (source.size - SLACK), 0
    while bit + _width(codes - is_old) <= end:
        width = _width(codes - is_old)
        code = word_at(source, bit >> 3) >> (bit & 7) if is_old else _code(source, bit, width)
        code, bit = code & (1 << width) - 1, bit + width
        if code == _END:
            break
        # Some writers give the last code too few bits. Decoders have stopped by then.
        if code - _FIRST_STRING >= codes and (codes == 0 or bit + 8 < end):
            return 1
        codes = 0 if code == _CLEAR else codes + 1
    return 0
