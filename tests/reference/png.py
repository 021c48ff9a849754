"""The twin of `cveval.kernels.png`, and its inverse."""

import numpy as np

from cveval.base.aliases import Array


def _prediction(plain: list[list[int]], y: int, x: int, method: int, step: int) -> int:
    a = plain[y][x - step] if x >= step else 0
    b = plain[y - 1][x] if y else 0
    c = plain[y - 1][x - step] if y and x >= step else 0
    nearest = min((a, b, c), key=lambda neighbour: abs(a + b - c - neighbour))
    return (0, a, b, (a + b) // 2, nearest)[method]


def unfilter_rows(filtered: Array, step: int) -> Array:
    """Plain rows from rows that are each led by their filter byte."""
    plain = filtered[:, 1:].tolist()
    for y, method in enumerate(filtered[:, 0].tolist()):
        for x in range(len(plain[y])):
            plain[y][x] = (plain[y][x] + _prediction(plain, y, x, method, step)) % 256
    return np.array(plain, np.uint8)


def filter_rows(rows: Array, methods: list[int], step: int) -> Array:
    """Filter each row by its method, and put that method before it."""
    plain = rows.tolist()
    filtered = [
        [method, *((v - _prediction(plain, y, x, method, step)) % 256 for x, v in enumerate(row))]
        for y, (row, method) in enumerate(zip(plain, methods, strict=True))
    ]
    return np.array(filtered, np.uint8)
