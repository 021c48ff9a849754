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
from cveval.kernels.inflate import SLACK, STATE_SIZE, TABLES_SIZE
from cveval.kernels.png import ROW_MARGINS
from cveval.kernels.video_masks import (
    AREA,
    IDS,
    PROBE_BITS,
    STRETCH,
    Decoder,
    Space,
    count_frame,
    count_png_frames,
)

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

    @property
    def is_scored(self) -> Array:
        """Mark the rows of all frames but the first and the last."""
        return (self.frame > 0) & (self.frame < len(self.digests) - 1)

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
    jobs = [range(at, at + _FRAMES_A_JOB) for at in range(0, len(pairs), _FRAMES_A_JOB)]
    counted = map_tasks(partial(_count, pairs, partners, stop), jobs, threads)
    return Counts(*map(np.concatenate, zip(*counted, strict=True)))


def _count(
    pairs: Sequence[tuple[Frame, Frame | None]],
    partners: Array,
    stop: threading.Event | None,
    frames: range,
) -> Counts:
    if stop is not None and stop.is_set():
        raise InterruptedError
    own = pairs[frames.start : frames.stop]
    counts, digests = _count_small_pngs(own, partners) or _count_any(own, partners)
    index, ids = np.nonzero(counts[:, 0, 1:, AREA] + counts[:, 1, 1:, AREA])
    return Counts(index + frames.start, ids + 1, counts[index, :, ids + 1], digests)


def _count_any(pairs: Sequence[tuple[Frame, Frame | None]], partners: Array) -> tuple[Array, Array]:
    counts, digests, space = np.zeros((len(pairs), 2, IDS, 4), np.int64), [], None
    for (true, given), own in zip(pairs, counts, strict=True):
        gt = pred = read_ids(true)
        height, width = gt.shape
        if given is not None and (pred := read_ids(given)).shape != gt.shape:
            raise InputError(
                f"{frame_name(given)} is {pred.shape[1]} x {len(pred)} pixels, but "
                f"{frame_name(true)} is {width} x {height}. Resize the predictions by nearest "
                "neighbour, or give the ground truth of their resolution."
            )
        if space is None or (space.height, space.width) != gt.shape:
            space = new_space(height, width, _radius(height, width))
        digests.append((count_frame(gt.ravel(), pred.ravel(), partners, space, own), height, width))
    return counts, np.array(digests)


def _count_small_pngs(
    pairs: Sequence[tuple[Frame, Frame | None]], partners: Array
) -> tuple[Array, Array] | None:
    """Count files of one size in one call. Give None for all others, and for damage."""
    files, shape = list[bytes](), None
    for frame in (one for true, given in pairs for one in (true, given or true)):
        if not isinstance(frame, str):
            return None
        files.append(read_head(frame))
        if not (own := shape_if_whole_bytes(files[-1])) or own != (shape := shape or own):
            return None
    assert shape is not None
    height, width = shape
    size = height * (width + 1)
    if not (library := libdeflate()) or size > min(PIXELS.value, IMAGE_BYTES.value):
        return None
    decoder = Decoder(
        joined=np.empty(max(map(len, files)) + SLACK, np.uint8),
        rows=np.empty((2, size + 1 + SLACK), np.uint8),
        state=np.empty(STATE_SIZE, np.int64),
        codes=np.empty(TABLES_SIZE, np.int32),
        working=np.zeros((2, width + ROW_MARGINS), np.uint8),
    )
    data, offsets = np.frombuffer(b"".join(files), np.uint8), np.cumsum([0, *map(len, files)])
    space = new_space(height, width, _radius(height, width))
    counts, digests = np.zeros((len(pairs), 2, IDS, 4), np.int64), np.empty(len(pairs), np.int64)
    if count_png_frames(data, offsets, library, decoder, partners, space, counts, digests) < 0:
        return None
    return counts, np.array([(digest, height, width) for digest in digests.tolist()])


def _radius(height: int, width: int) -> int:
    return math.ceil(TOLERANCE * math.sqrt(height**2 + width**2))


def new_space(height: int, width: int, radius: int) -> Space:
    """Make the memory in which the kernels count frames of one size."""
    words, margin = -(-width // 64), -(-radius // 64) * 64
    pitch = 64 * words + margin
    return Space(
        *(height, width, radius, pitch, margin, _probes(radius, pitch).copy()),
        marks=np.zeros((2, (height + 2 * radius + 1) * pitch // 8), np.uint8),
        words=np.empty((2, height * words), np.int64),
        word_counts=np.empty(2, np.int64),
        hits=np.zeros((-(-width // STRETCH), 2, 2), np.int64),
    )


@functools.lru_cache(maxsize=64)
def _probes(radius: int, pitch: int) -> Array:
    """Cover the disc from below, since a hit there also serves the rows that come next."""
    probes = []
    for dy in range(radius, -radius - 1, -1):
        reach = math.isqrt(radius**2 - dy**2)
        row = (1 << 2 * reach + 1) - 1 << radius - reach
        for start in range(0, 2 * radius + 1, PROBE_BITS):
            if mask := row >> start & (1 << PROBE_BITS) - 1:
                probes.append((dy, start - radius, ((dy + radius) * pitch + start) // 8, mask))
    return np.array(probes, np.int64)


def frame_name(frame: Frame) -> str:
    """Give what messages call a frame."""
    return frame if isinstance(frame, str) else frame[0]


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
