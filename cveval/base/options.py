"""The choices of options, and the checks of their numbers.

This imports no NumPy, so that the command line can take its choices from here.
"""

import math
from collections.abc import Iterable, Iterator, ValuesView
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from cveval.errors import InputError, brief

# The names in the tables `GEOMETRIES` and `PROTOCOLS`, for type checkers and for `--help`.
IouType: TypeAlias = Literal["bbox", "segm", "boundary", "keypoints", "obb", "tracks"]
ProtocolName: TypeAlias = Literal[
    "coco",
    "lvis",
    "voc07",
    "voc12",
    "ultralytics",
    "ultralytics-8.4.175",
    "ultralytics-8.3",
    "dota",
    "openimages",
    "crowdpose",
    "ytvis",
    "ovis",
]
# The names in the table `PROTOCOLS` of tracking.
TrackingProtocolName: TypeAlias = Literal[
    "mot15", "mot17", "mot20", "multiclass", "kitti", "bdd100k"
]
BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh"]
# The direction, as seen on the screen, and the unit of the angle of an oriented box.
Angles: TypeAlias = Literal["cw-radians", "cw-degrees", "ccw-radians", "ccw-degrees"]
# Whose checks of YOLO labels apply: those of Ultralytics' current releases, or of its older ones.
ValRules: TypeAlias = Literal["current", "older"]
# What is scored of two grids that lie on one lattice.
Extent: TypeAlias = Literal["overlap", "union"]
# The names in the table `CONVENTIONS` of restoration.
SsimConvention: TypeAlias = Literal["wang", "skimage", "torchmetrics", "3dgs"]
# The names in the table `CONVENTIONS` of generation.
NeighbourConvention: TypeAlias = Literal["prdc", "torch-fidelity"]
# The axes of one image: its height, its width and its channels.
ImageLayout: TypeAlias = Literal["HW", "HWC", "CHW"]
# What becomes of an image that has ground truth and no prediction.
VideoMaskProtocol: TypeAlias = Literal["davis", "vos-benchmark"]
Missing: TypeAlias = Literal["error", "skip", "empty"]
ARROW_EXTENSIONS = (".parquet", ".pq", ".arrow", ".arrows", ".feather", ".ipc")


def number(option: str, value: object, least: float = -math.inf, most: float = math.inf) -> float:
    """A finite number from `least` to `most`."""
    if isinstance(value, Real) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    span = f" from {least:g} to {most:g}" if most < math.inf else f", {least:g} or more"
    wanted = f"a number{span}" if least > -math.inf else "a finite number"
    raise InputError(f"{option} is {brief(value)}, but must be {wanted}.")


def numbers(option: str, given: object, least: float, most: float) -> tuple[float, ...]:
    """One number or several, each from `least` to `most`."""
    try:
        values = tuple(float(value) for value in listed(given))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        values = ()
    if not values or not all(least <= value <= most for value in values):
        raise InputError(
            f"{option} is {brief(given)}, but must be numbers from {least:g} to {most:g}."
        )
    return values


def whole(option: str, value: object, least: int) -> int:
    """A whole number, `least` or more."""
    if isinstance(value, Integral) and int(value) >= least:
        return int(value)
    raise InputError(f"{option} is {brief(value)}, but must be a whole number, {least} or more.")


def listed(given: object) -> list[object]:
    """The members of an option that takes one value or several, also as an array or a tensor."""
    values = given.tolist() if hasattr(given, "tolist") else given
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def collected(given: Any) -> Any:
    """Give the members of a generator, or the rows of a lazy frame. Anything else stays."""
    kind = type(given)
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):
        return given.collect()
    if hasattr(kind, "columns") and hasattr(kind, "compute"):
        return given.compute()
    return list(given) if isinstance(given, Iterator | ValuesView) else given
