"""Reads the frames of a sequence, and counts the pixels and contours of each id in them."""

import functools
import math
import threading
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from cveval.base.aliases import Array
from cveval.base.limits import IMAGE_BYTES, PIXELS
from cveval.base.threads import map_tasks
from cveval.errors import InputError, brief
from cveval.images.image import Image, array_image
from cveval.images.open import open_image, read_head
from cveval.images.png import libdeflate, shape_if_whole_bytes
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.video_masks import AREA, IDS, STRETCH, Plane, count_frame, inflate_frame

# The tolerance of F, as a share of the diagonal.
TOLERANCE = 0.008
_FRAMES_A_JOB = 16

# A path, or an array with the name that messages give it.
Frame: TypeAlias = str | tuple[str, Array]


class Counts(NamedTuple):
    """The kernel's counts, in a row for each id that either side has in each frame."""

    frame: Array
    id: Array
    # Shape (rows, sides, 4).
    values: Array
    # Of each frame's ground truth: the digest of its pixels, its height and its width.
    digests: Array

    def ids(self, side: int, frames: Array | bool = True) -> set[int]:
        """Give the ids of one side, in the rows that `frames` marks."""
        return set(self.id[(self.values[:, side, AREA] > 0) & frames].tolist())


def count_frames(
    pairs: Sequence[tuple[Frame, Frame | None]],
    swapped: tuple[int, int],
    threads: int,
    stop: threading.Event | None,
) -> Counts:
    """Count pairs of frames, in which the two `swapped` ids are compared with each other.

    A frame without a prediction is compared with itself.
    """
    partners = np.arange(IDS, dtype=np.uint8)
    partners[[*swapped]] = swapped[::-1]
    jobs = [
        range(len(pairs))[at : at + _FRAMES_A_JOB] for at in range(0, len(pairs), _FRAMES_A_JOB)
    ]
    counted = map_tasks(partial(_count, pairs, partners, stop), jobs, threads)
    return Counts(*map(np.concatenate, zip(*counted, strict=True)))


def _count(
    pairs: Sequence[tuple[Frame, Frame | None]],
    partners: Array,
    stop: threading.Event | None,
    frames: range,
) -> Counts:
    counts = np.zeros((len(frames), 2, IDS, 4), np.int64)
    gt_reader, pred_reader, digests = _Reader(), _Reader(), []
    for at, own in zip(frames, counts, strict=True):
        if stop is not None and stop.is_set():
            raise InterruptedError
        true, given = pairs[at]
        gt = pred = gt_reader.read(true)
        if given is not None:
            pred = pred_reader.read(given)
            if (pred.height, pred.width) != (gt.height, gt.width):
                raise InputError(
                    f"{_name(given)} is {pred.width} x {pred.height} pixels, but {_name(true)} is "
                    f"{gt.width} x {gt.height}. Resize the predictions by nearest neighbour, or "
                    "give the ground truth of their resolution."
                )
        height, width = gt.height, gt.width
        marks = np.empty((2, height, -(-width // 64)), np.int64)
        known = np.empty((-(-width // STRETCH), 4), np.int64)
        digest = count_frame(gt, pred, partners, _reach(height, width), marks, known, own)
        digests.append((digest, height, width))
    index, ids = np.nonzero(counts[:, 0, 1:, AREA] + counts[:, 1, 1:, AREA])
    return Counts(index + frames.start, ids + 1, counts[index, :, ids + 1], np.array(digests))


@functools.lru_cache(maxsize=64)
def _reach(height: int, width: int) -> Array:
    radius = math.ceil(TOLERANCE * math.sqrt(height**2 + width**2))
    return np.array([math.isqrt(radius**2 - dy**2) for dy in range(radius + 1)], np.int64)


def _name(frame: Frame) -> str:
    return frame if isinstance(frame, str) else frame[0]


class _Reader:
    """Reads the frames of one side. Each plane lasts until the next is read."""

    def __init__(self) -> None:
        self.rows = np.empty(0, np.uint8)

    def read(self, frame: Frame) -> Plane:
        if isinstance(frame, str) and (plane := self._read_small_png(frame)):
            return plane
        ids = read_ids(frame)
        return Plane(ids.reshape(-1), 0, ids.shape[1], *ids.shape)

    def _read_small_png(self, path: str) -> Plane | None:
        """Give None where the general reader must take over, as for damage."""
        if not (library := libdeflate()) or not (
            shape := shape_if_whole_bytes(head := read_head(path))
        ):
            return None
        height, width = shape
        if (size := height * (width + 1)) > min(PIXELS.value, IMAGE_BYTES.value):
            return None
        if len(self.rows) != size:
            self.rows = np.empty(size, np.uint8)
        file, working = np.frombuffer(head, np.uint8), np.zeros((2, width + ROW_MARGINS), np.uint8)
        if inflate_frame(file, library, np.empty_like(file), self.rows, working) < 0:
            return None
        return Plane(self.rows, 1, width + 1, height, width)


def read_ids(frame: Frame) -> Array:
    """Give the palette indices or grey values of a frame, as contiguous bytes."""
    image = open_image(frame) if isinstance(frame, str) else array_image(*frame)
    if image.lossy:
        raise InputError(
            f"{image.name}: its compression is lossy, and changes ids. Save it as PNG."
        )
    if len(image.shape) != 2 or 0 in image.shape:
        raise InputError(
            f"{image.name} has the shape {image.shape}, but a frame has a height and a width, and "
            "an object's id in each pixel. Take the argmax of scores first."
        )
    samples = _grey(image) if image.channels else image.read()
    if samples.dtype == bool:
        # Pillow's arrays hold the byte 255 for True.
        samples = samples.view(np.uint8) != 0
    with np.errstate(invalid="ignore"):
        ids = np.ascontiguousarray(samples, np.uint8)
    if samples.dtype != np.uint8 and (odd := ids != samples).any():
        raise InputError(
            f"{image.name}: {brief(samples[odd][0])} is no object id. Ids are whole numbers from 1 "
            "to 255, and 0 is background. Renumber them, or threshold scores first."
        )
    return ids


def _grey(image: Image) -> Array:
    samples = image.read()
    colour = samples[..., :-1] if image.channels in (2, 4) else samples
    grey = colour[..., 0]
    if (colour != grey[..., None]).any():
        raise InputError(
            f"{image.name}: this is a colour image, so it states no ids. Save each object's id as "
            "a grey value, or as an index of a palette."
        )
    if colour is not samples and np.ptp(samples[..., -1]) and not np.ptp(grey):
        raise InputError(
            f"{image.name}: only the alpha channel varies, so the mask seems to be in it. "
            "Save that channel as a grey image."
        )
    return grey
