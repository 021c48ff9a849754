"""64-bit digests of rows and of groups of rows, by which ground truths are told apart.

They guard against mistakes, not against forgery. Stored results hold them, so they must not change.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from cveval.base.aliases import Array

# The odd multipliers of SplitMix64.
_STEP, _SPREAD = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)
_SHIFT = np.uint64(31)


def of_rows(*columns: Array) -> Array:
    """Digest each row of equally long columns of integers or floats."""
    digests = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype.kind == "f":
            # Adding 0 makes the two zeros one.
            column = (column.astype(np.float64) + 0.0).view(np.uint64)
        digests = digests * _STEP + column.astype(np.uint64)
        digests = (digests ^ digests >> _SHIFT) * _SPREAD
        digests ^= digests >> _SHIFT
    return digests


def of_texts(values: Iterable[object]) -> Array:
    """Digest each value by its text, so that 7 and "7" are alike."""
    texts = (str(value).encode(errors="replace") for value in values)
    return np.array([zlib.crc32(text) for text in texts], np.uint64)


def of_groups(digests: Array, groups: Array, count: int) -> Array:
    """Digest each group of rows, whatever their order. An empty group has 1, since 0 is unknown."""
    sums = np.ones(count, np.uint64)
    np.add.at(sums, groups, digests)
    return sums


def of_ragged(values: Array, offsets: Array) -> Array:
    """Digest each stretch of a flat array, in its order."""
    counts = np.diff(offsets)
    index = np.arange(offsets[0], offsets[-1]) - offsets[:-1].repeat(counts)
    digests = of_rows(values[offsets[0] : offsets[-1]], index)
    return np.diff(np.append(np.uint64(0), digests.cumsum())[offsets - offsets[0]])
