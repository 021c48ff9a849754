"""Finds the pairs of boxes that touch, without looking at every pair."""

from collections.abc import Iterator

import numpy as np

from cveval.base.aliases import Array
from cveval.kernels.box_tree import search_tree

# So many neighbours may stand in any order.
_LEAF = 8


def touching(queries: Array, boxes: Array, most_pairs: int) -> Iterator[tuple[Array, Array]]:
    """Give the index of the query and of the box of each pair that shares a point, in order.

    Both are xyxy, and a box with NaN touches nothing. The pairs come in parts of about
    `most_pairs`, and those of one query are never split.
    """
    nodes, members = _tree(boxes)
    out, start = np.zeros(most_pairs + len(members) + 1, np.int64), 0
    while start < len(queries):
        start = search_tree(nodes, members, np.ascontiguousarray(queries), start, out)
        pairs = np.sort(out[1 : 1 + out[0]])
        yield (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _tree(boxes: Array) -> tuple[Array, Array]:
    """Halve the boxes again and again by their rank, so that a stray one slows no other search."""
    size = 1 << max(len(boxes) - 1, 1).bit_length()
    x, y = (np.resize(np.nan_to_num(boxes[:, axis]) / 4, size) for axis in (0, 1))
    members, width = np.arange(size, dtype=np.int64), size
    while width > _LEAF:
        groups = members.reshape(-1, width)
        across, down = x[groups], y[groups]
        keys = np.where((np.ptp(across, axis=1) >= np.ptp(down, axis=1))[:, None], across, down)
        width //= 2
        members = np.take_along_axis(groups, keys.argpartition(width, axis=1), 1).reshape(-1)
    nodes = np.full((2 * size, 4), np.nan)
    is_real = members < len(boxes)
    nodes[size:][is_real] = boxes[members[is_real]]
    while size > 1:
        first, second = nodes[size : 2 * size : 2], nodes[size + 1 : 2 * size : 2]
        nodes[size // 2 : size, :2] = np.fmin(first[:, :2], second[:, :2])
        nodes[size // 2 : size, 2:] = np.fmax(first[:, 2:], second[:, 2:])
        size //= 2
    return nodes, members
