"""Cuts tiled or striped images into windows that threads can read side by side."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cveval.images.image import Image

# Small enough to stay in the processor's cache from decoding to counting.
_WINDOW_PIXELS = 1 << 21
_BYTES_IN_HAND = 1 << 27


class WindowPlan(NamedTuple):
    """The rows and columns of each window, and how many threads may hold one at a time."""

    windows: list[tuple[slice, slice]]
    threads: int


def plan_windows(images: Sequence[Image], threads: int) -> WindowPlan | None:
    """Windows that cover images of one shape. None unless all can be read in pieces.

    Their edges follow the tallest and the widest block. A smaller block that lies across an edge
    is decoded twice, which costs less than the memory for a common multiple would.
    """
    blocks = [image.block for image in images if image.block]
    if len(blocks) < len(images) or len({image.shape for image in images}) != 1:
        return None
    height, width = images[0].shape
    rows, columns = (max(sizes) for sizes in zip(*blocks, strict=True))
    columns = min(width, columns * max(1, math.isqrt(_WINDOW_PIXELS) // columns))
    rows = min(height, rows * max(1, _WINDOW_PIXELS // columns // rows))
    windows = [
        (slice(top, min(top + rows, height)), slice(left, min(left + columns, width)))
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]
    window_bytes = rows * columns * sum(image.pixel_bytes for image in images)
    return WindowPlan(windows, max(1, min(threads, _BYTES_IN_HAND // window_bytes)))
