"""Label tensors reduced on their accelerator, so that only counts are copied to the host.

Nothing here words an error. Whatever is odd gives None, and takes the path of any other array.
"""

import math

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import LABEL_PAIRS
from cveval.base.tensors import (
    Tensor,
    arange,
    bare,
    cast,
    framework,
    host_type,
    on_device,
    to_host,
    widened,
)
from cveval.images.image import squeezed
from cveval.kernels.label_digest import COLUMNS, PLANES, ROWS, SCATTER
from cveval.labels.cells import Counted, image_digest
from cveval.labels.settings import MaskSettings

# Up to this many counters, a table is quicker than sorting the pixels.
_COUNTERS = 1 << 24


def labels_on_device(scores: Tensor, axis: int, one_hot: bool = False) -> Tensor | None:
    """The first class with the highest score. None for NaN, or if `one_hot` is not true of it."""
    dtype, xp = host_type(scores), framework(scores)
    if dtype is None or 0 in scores.shape or (dtype.kind == "u" and dtype.itemsize > 1):
        return None
    scores = cast(bare(scores), "uint8") if dtype.kind == "b" else bare(scores)
    scores = widened(scores) if "float8" in str(scores.dtype) else scores
    if one_hot:
        sound = (xp.amax(scores, axis) == 1).all() & (xp.count_nonzero(scores, axis) == 1).all()
        if not sound:
            return None
    elif dtype.kind == "f" and xp.isnan(scores.max()):
        return None
    return scores.argmax(axis)


def count_on_device(gt: object, pred: object, settings: MaskSettings) -> list[Counted] | None:
    """Count each image, as `count_pair` does, of two tensors or two lists of them."""
    stacks = [_stacks(gt, settings), _stacks(pred, settings)]
    if not stacks[0] or not stacks[1]:
        return None
    if len(stacks[0]) != len(stacks[1]):
        stacks = [[image[None] for stack in side for image in stack] for side in stacks]
    layouts = [[(len(s), squeezed(s.shape[1:]), str(s.device)) for s in side] for side in stacks]
    if layouts[0] != layouts[1] or framework(stacks[0][0]) is not framework(stacks[1][0]):
        return None
    sides = [[_labels(stack, settings.threshold) for stack in side] for side in stacks]
    traits = iter(to_host([trait for side in sides for _, trait in side]))
    spans = [[next(traits).tolist() for _ in side] for side in sides]
    counted = []
    for (gt_rows, _), (pred_rows, _), gt_span, pred_span in zip(*sides, *spans, strict=True):
        sizes = len(gt_rows), gt_span[1] - gt_span[0] + 1, pred_span[1] - pred_span[0] + 1
        farthest = max(map(abs, gt_span + pred_span))
        if gt_span[2] or pred_span[2] or math.prod(sizes) + farthest * sizes[2] >= 2**61:
            return None
        origin = gt_span[0], pred_span[0]
        counted.append((_count(gt_rows, pred_rows, origin, sizes), origin, sizes))
    cells: list[Array] = []
    shapes = [shape for _, shape, _ in layouts[0]]
    sums = [_weighted_sums(rows, shape) for (rows, _), shape in zip(sides[0], shapes, strict=True)]
    copied = to_host([*sums, *(table for table, _, _ in counted)])
    digests = [
        image_digest(total, shape)
        for totals, shape in zip(copied, shapes, strict=False)
        for total in totals.tolist()
    ]
    for (keys, pixels), (_, origin, sizes) in zip(copied[len(sums) :], counted, strict=True):
        image, pair = np.divmod(keys, sizes[1] * sizes[2])
        gt_value, pred_value = np.divmod(pair, sizes[2])
        rows = np.stack([gt_value + origin[0], pred_value + origin[1], pixels], axis=1)
        cells += np.split(rows, image.searchsorted(np.arange(1, sizes[0])))
    return list(map(Counted, cells, digests)) if max(map(len, cells)) <= LABEL_PAIRS.value else None


def _stacks(side: Tensor, settings: MaskSettings) -> list[Tensor]:
    """Tensors whose first axis goes over images; none if the host must read this side."""
    is_list = isinstance(side, list | tuple)
    tensors = list(side) if is_list else [side]
    for tensor in tensors:
        dtype = host_type(tensor) if on_device(tensor) else None
        if dtype is None or dtype == np.uint64 or not tensor.ndim or 0 in tensor.shape:
            return []
        may_be_colour = dtype == np.uint8 or settings.palette is not None
        if may_be_colour and tensor.ndim > 2 and tensor.shape[-1] in (3, 4):
            return []
    # A last axis of length 1 is the channel of one image, not the width of many.
    is_stack = not is_list and (side.ndim > 3 or (side.ndim == 3 and side.shape[2] != 1))
    return [bare(tensor) if is_stack else bare(tensor)[None] for tensor in tensors]


def _labels(stack: Tensor, threshold: float | None) -> tuple[Tensor, Tensor]:
    """A row of int64 for each image; and its least and greatest value, and whether any is odd."""
    dtype, xp = host_type(stack), framework(stack)
    assert dtype is not None
    values, odd = widened(stack).reshape(len(stack), -1), None
    if threshold is not None and dtype.kind == "f":
        # NumPy rounds the threshold to the type of the values.
        with np.errstate(over="ignore"):
            values, odd = values > float(dtype.type(threshold)), xp.isnan(values).any()
    elif threshold is not None and dtype.kind != "b":
        values = cast(values, "int64") > max(-(2**63), min(int(threshold // 1), 2**63 - 1))
    elif dtype.kind == "f":
        odd = (cast(values, "int64") != values).any()
    labels = cast(values, "int64")
    least, most = labels.aminmax() if hasattr(labels, "aminmax") else (labels.min(), labels.max())
    return labels, xp.stack([least, most, least * 0 if odd is None else cast(odd, "int64")])


def _weighted_sums(labels: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The sum that the host's kernels take, for each row of int64 that is an image of `shape`."""
    *planes, height, width = 1, 1, *shape
    lengths = math.prod(planes), height, width
    # The three axes share each step, since a step on a device costs more than its few numbers.
    indices = arange(max(lengths) + 1, labels) + COLUMNS * arange(4, labels)[:, None]
    spread = indices * SCATTER
    edges = (spread ^ spread >> 32) * spread * 2 + indices
    weights, sums = edges[:, 1:] - edges[:, :-1], labels.reshape(-1, *lengths)
    for first, length in zip((COLUMNS, ROWS, PLANES), lengths[::-1], strict=True):
        sums = (sums * weights[first // COLUMNS, :length]).sum(-1)
    return sums


def _count(gt: Tensor, pred: Tensor, origin: tuple[int, int], sizes: tuple[int, ...]) -> Tensor:
    """Two rows: the rising indices in a table of (image, gt, pred) that occur, and their pixels."""
    xp, (images, gt_values, pred_values) = framework(gt), sizes
    keys = gt * pred_values
    keys += pred
    firsts = arange(images, gt) * (gt_values * pred_values) - (origin[0] * pred_values + origin[1])
    keys += firsts[:, None]
    if math.prod(sizes) > _COUNTERS:
        return xp.stack(xp.unique(keys.reshape(-1), return_counts=True))
    pixels = xp.bincount(keys.reshape(-1))
    indices = xp.argwhere(pixels)[:, 0]
    return xp.stack([indices, pixels[indices]])
