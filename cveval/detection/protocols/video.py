"""YouTube-VIS and OVIS: COCO's rules, with a video for an image and a track for a mask."""

from dataclasses import replace
from functools import partial

import numpy as np

from cveval.annotations.columns import Annotations, Catalog
from cveval.annotations.occlusion import WORDS
from cveval.annotations.selection import Sides
from cveval.base.aliases import Array
from cveval.detection.curves import Accumulated
from cveval.detection.protocols.base import ALL, Level, Protocol, Selection
from cveval.detection.protocols.summaries import COCO_SUMMARY, Summary
from cveval.errors import InputError, some
from cveval.results.result import Rescored

# Both ends belong to a range, as with areas.
OCCLUSION_RANGES = {"light": (0, 0.25), "medium": (0.25, 0.5), "heavy": (0.5, 1)}
# The name "medium" alone is taken by a range of area.
_SUFFIX = "_occlusion"


def occlusion_level(name: str, least: float, most: float) -> Level:
    """Make the level of the tracks whose occlusion is in a range."""
    return Level(name, partial(_outside, least, most))


def _outside(least: float, most: float, gt: Annotations) -> Array:
    occlusion = np.zeros(len(gt)) if gt.occlusion is None else gt.occlusion
    return (occlusion < least) | (occlusion > most)


def _check(gt: Annotations | None) -> None:
    if gt is None:
        return
    lacking = np.ones(len(gt), bool) if gt.occlusion is None else np.isnan(gt.occlusion)
    if (lacking := lacking & (gt.image >= 0)).any():
        raise InputError(
            f'{gt.place(int(lacking.argmax()))}: the OVIS protocol needs an "occlusion" that has, '
            f"for each frame, null or one of {some(WORDS)}. For other data, use protocol ytvis."
        )


def _with_occlusion(gt: Annotations, pred: Annotations, protocol: Protocol) -> Sides:
    _check(gt)
    return gt, pred


def _summarize(curves: Accumulated, classes: Catalog, images: int) -> Rescored:
    summary, columns = COCO_SUMMARY.read(curves, classes, images)
    return {key.removesuffix(_SUFFIX): value for key, value in summary.items()}, columns


YTVIS = Protocol(
    name="ytvis",
    iou_types=("tracks",),
    area_ranges=(
        ALL,
        ("small", 0.0, 128.0**2),
        ("medium", 128.0**2, 256.0**2),
        ("large", 256.0**2, ALL[2]),
    ),
)
_LEVELS = tuple(occlusion_level(name + _SUFFIX, *ends) for name, ends in OCCLUSION_RANGES.items())
OVIS = replace(
    YTVIS,
    name="ovis",
    area_ranges=(*YTVIS.area_ranges, *((level.name, ALL[1], ALL[2]) for level in _LEVELS)),
    selection=Selection("ovis", _with_occlusion, "all take part", _check, levels=_LEVELS),
    summary=Summary("ovis", _summarize),
)
