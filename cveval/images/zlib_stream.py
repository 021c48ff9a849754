"""Inflates a zlib stream that is too long to hold. libdeflate cannot stop part of the way."""

from collections.abc import Iterator

import deflate
import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.inflate import (
    BIT,
    CHECKSUM,
    DONE,
    FILLED,
    HISTORY,
    SLACK,
    STAGE,
    STATE_SIZE,
    TABLES_SIZE,
    inflate_piece,
)

_SOURCE_BYTES = 1 << 18


class Inflater:
    """Gives the content of a stream, which comes in `pieces`, in parts of any length."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._state = np.zeros(STATE_SIZE, np.int64)
        self._tables = np.empty(TABLES_SIZE, np.int32)
        # The kernel may look past `_end`, at the bytes that follow or, after the last, at zeros.
        self._source = np.empty(0, np.uint8)
        self._end, self._is_last = 0, False
        # What matches may refer to. Its last `_ahead` bytes have not been given out.
        self._kept = np.empty(0, np.uint8)
        self._ahead = 0
        self._checksum = 1

    def take(self, size: int) -> Array | None:
        """The next bytes, which the caller may change. None if they are damaged or too few."""
        state, start = self._state, self._kept.size - self._ahead
        window, stop = np.empty(start + size + SLACK, np.uint8), start + size
        window[: self._kept.size], state[FILLED] = self._kept, self._kept.size
        while inflate_piece(self._source, self._end, window, stop, state, self._tables) < DONE:
            if state[FILLED] >= stop or not self._read_on():
                break
        if (filled := int(state[FILLED])) < stop:
            return None
        self._kept, self._ahead = window[max(0, filled - HISTORY) : filled].copy(), filled - stop
        self._checksum = deflate.adler32(window[start:stop], self._checksum)
        return window[start:stop]

    def ends_here(self) -> bool:
        """Whether the stream has no more bytes, and its checksum holds. Reads all the pieces."""
        if self.take(1) is not None or self._state[STAGE] != DONE:
            return False
        for _ in self._pieces:
            pass
        is_whole = not self._is_last or self._state[BIT] <= 8 * self._end
        return bool(is_whole and self._state[CHECKSUM] == self._checksum)

    def _read_on(self) -> bool:
        if self._is_last:
            return False
        used, self._state[BIT] = divmod(self._state[BIT], 8)
        source = bytearray(self._source[used:].data)
        for piece in self._pieces:
            source += piece
            if len(source) >= _SOURCE_BYTES + SLACK:
                break
        else:
            source += bytes(SLACK)
            self._is_last = True
        self._source, self._end = np.frombuffer(source, np.uint8), len(source) - SLACK
        return True
