"""Other readings of boxes: what their four numbers may have been meant as, and at which scale.

To find a scale, each pair of a prediction and an object of one image proposes the factor that lays
one best upon the other. Pairs that belong together agree, and the others scatter.
"""

from typing import NamedTuple

import numpy as np

from cveval.annotations.boxes import to_xyxy
from cveval.base.aliases import Array

LAYOUTS = {
    "xywh": "a corner and a size",
    "xyxy": "two corners",
    "cxcywh": "a centre and a size",
    "yxyx": "two corners, y first",
    "yxwh": "top before left, and then width and height",
    "yxhw": "top before left, and height before width",
    "xyhw": "a corner, and then height before width",
}
# For the layouts that only swap axes: the format that they stand for, and their columns in it.
_SWAPPED = {
    "yxyx": ("xyxy", [1, 0, 3, 2]),
    "yxwh": ("xywh", [1, 0, 2, 3]),
    "yxhw": ("xywh", [1, 0, 3, 2]),
    "xyhw": ("xywh", [0, 1, 3, 2]),
}
# What a coordinate may be a multiple of, apart from a pixel.
SIDES, LONGER, SHORTER, LETTERBOX = "sides", "longer side", "shorter side", "letterbox"
# How far a scaled prediction's edges may lie from an object's, as a share of its size.
_FIT = 0.15
# Proposals within this ratio of each other agree, and it takes this many.
_AGREEMENT, _FEWEST_VOTES = 0.04, 3


class BoxLayout(NamedTuple):
    """The four numbers of a box mean something else than the format says."""

    name: str

    @property
    def cause(self) -> str:
        return f"boxes are {self.name}"

    @property
    def remedy(self) -> str:
        return f"Each box holds {LAYOUTS[self.name]}. Convert it to what the format expects."

    def to_corners(self, numbers: Array) -> Array:
        """The xyxy boxes that these numbers stand for."""
        box_format, columns = _SWAPPED.get(self.name, (self.name, [0, 1, 2, 3]))
        return to_xyxy(numbers[:, columns], box_format)


class Rescaling(NamedTuple):
    """A coordinate counts `size` to each `unit`, which is a pixel if None."""

    unit: str | None
    size: float

    @property
    def cause(self) -> str:
        if self.unit is None:
            return f"coordinates are rescaled by {self.size:g}"
        if self.unit == LETTERBOX:
            return f"coordinates are of the image letterboxed to {self.size:g}"
        if self.unit != SIDES:
            return f"coordinates are of the image rescaled to a {self.unit} of {self.size:g}"
        return "coordinates are normalised" + (f" to {self.size:g}" if self.size != 1 else "")

    @property
    def remedy(self) -> str:
        if self.unit is None:
            return f"Divide the coordinates by {self.size:g}."
        if self.unit == SIDES:
            divide = f", and divide both by {self.size:g}" if self.size != 1 else ""
            return f"Multiply x by the image's width and y by its height{divide}."
        return "Map the boxes back from the model's input to the original image."

    def to_pixels(self, corners: Array, sizes: Array) -> Array:
        """Of xyxy boxes, each with the width and height of its image."""
        if self.unit is None:
            return corners / self.size
        sides = np.hstack([sizes, sizes])
        if self.unit == SIDES:
            return corners * sides / self.size
        side = (np.min if self.unit == SHORTER else np.max)(sizes, axis=1, keepdims=True)
        padding = (side - sides) / 2 if self.unit == LETTERBOX else 0
        return corners * side / self.size - padding


def estimate_scale(unit: str | None, pred: Array, gt: Array, sizes: Array) -> Rescaling | None:
    """The scale on which most of these pairs of xyxy boxes agree, if there is one."""
    pred = Rescaling(unit, 1.0).to_pixels(pred, sizes)
    sides = np.tile(gt[:, 2:] - gt[:, :2], 2)
    with np.errstate(all="ignore"):
        factors = (pred * gt).sum(axis=1) / (gt * gt).sum(axis=1)
        misfit = np.abs(pred / factors[:, None] - gt) / sides
        votes = np.sort(np.log(factors[(factors > 0) & (misfit <= _FIT).all(axis=1)]))
    if len(votes) < _FEWEST_VOTES:
        return None
    ends = np.searchsorted(votes, votes + _AGREEMENT, "right")
    start = int(np.argmax(ends - np.arange(len(votes))))
    if ends[start] - start < _FEWEST_VOTES:
        return None
    votes = votes[np.abs(votes - np.median(votes[start : ends[start]])) <= _AGREEMENT]
    # Four standard errors, and room for a detector's own bias.
    tolerance = 4 * votes.std() / np.sqrt(len(votes)) + 0.002
    return Rescaling(unit, _round(float(np.exp(np.median(votes))), tolerance, unit is None))


def estimate_stretch(pred: Array, gt: Array) -> Array | None:
    """Like `estimate_scale`, but with one factor for x and another for y."""
    # By pair, corner and axis.
    pred, gt = pred.reshape(-1, 2, 2), gt.reshape(-1, 2, 2)
    with np.errstate(all="ignore"):
        factors = (pred * gt).sum(axis=1) / (gt * gt).sum(axis=1)
        misfit = np.abs(pred / factors[:, None] - gt) / np.abs(gt[:, 1:] - gt[:, :1])
        votes = np.log(factors[(factors > 0).all(axis=1) & (misfit <= _FIT).all(axis=(1, 2))])
    cells, counts = np.unique(np.round(votes / _AGREEMENT), axis=0, return_counts=True)
    if counts.max(initial=0) < _FEWEST_VOTES:
        return None
    agreed = (np.abs(votes - cells[counts.argmax()] * _AGREEMENT) <= _AGREEMENT).all(axis=1)
    return np.exp(np.median(votes[agreed], axis=0))


def _round(value: float, tolerance: float, is_ratio: bool) -> float:
    """The roundest number that the estimate allows: people choose 0.5 or 640, not 0.5003."""

    def digits(number: float, count: int) -> float:
        return float(f"{number:.{count}g}")

    if is_ratio:
        guesses = [round(value * parts) / parts for parts in (1, 2, 4, 3, 5, 10, 8)]
        guesses += [1 / digits(1 / value, 1), digits(value, 2), 1 / digits(1 / value, 2)]
    else:
        guesses = [10.0 ** round(np.log10(value)), *(round(value / n) * n for n in (32, 100, 1))]
    close = (guess for guess in guesses if abs(guess / value - 1) <= tolerance)
    return float(next(close, digits(value, 3)))
