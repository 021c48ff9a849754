"""The checked options of the boundary and surface metrics."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from cveval.base.options import number, numbers
from cveval.errors import InputError, brief, check_choice
from cveval.segmentation.options import OneSided, SurfaceConvention

DISTANCES = ("HD", "HD95", "ASSD", "ASD_pred_to_gt", "ASD_gt_to_pred")


@dataclass(frozen=True)
class ContourSettings:
    """What `evaluate_masks` documents. A small value that can go to another process."""

    boundary: bool = False
    surface: bool = False
    include_background: bool = False
    dilation_ratio: float = 0.02
    spacing: tuple[float, ...] | None = None
    tolerance: float = 1.0
    surface_convention: str = "monai"
    one_sided: str = "diagonal"

    @property
    def metrics(self) -> tuple[str, ...]:
        """What is measured for each class of each image, in order."""
        return ("boundary_IoU",) * self.boundary + (*DISTANCES, "surface_Dice") * self.surface

    def describe(self) -> dict[str, object]:
        """The options that are in use, as a result shows them."""
        shown = ["boundary", "surface", "include_background"] + ["dilation_ratio"] * self.boundary
        shown += ["spacing", "tolerance", "surface_convention", "one_sided"] * self.surface
        return {name: getattr(self, name) for name in shown}


def contour_settings(
    *,
    boundary: bool = False,
    surface: bool = False,
    include_background: bool = False,
    dilation_ratio: float | None = None,
    spacing: float | Iterable[float] | None = None,
    tolerance: float | None = None,
    surface_convention: str | None = None,
    one_sided: str | None = None,
) -> ContourSettings | None:
    """Check the options. None if neither kind of metric is asked for."""
    given: dict[str, Any] = {}
    if dilation_ratio is not None:
        given["dilation_ratio"] = number("dilation_ratio", dilation_ratio, 1e-9, 1)
    if spacing is not None:
        given["spacing"] = numbers("spacing", spacing, 1e-30, 1e30)
        if not 1 <= len(given["spacing"]) <= 3:
            raise InputError(f"spacing is {brief(spacing)}, but must be one, two or three numbers.")
    if tolerance is not None:
        given["tolerance"] = number("tolerance", tolerance, 0, 1e30)
    if surface_convention is not None:
        check_choice("surface_convention", surface_convention, get_args(SurfaceConvention))
        given["surface_convention"] = surface_convention
    if one_sided is not None:
        check_choice("one_sided", one_sided, get_args(OneSided))
        given["one_sided"] = one_sided
    for option in given:
        needed, is_on = ("boundary", boundary) if "dilation" in option else ("surface", surface)
        if not is_on:
            raise InputError(f"{option} has no effect without {needed} (--{needed}).")
    if boundary or surface:
        return ContourSettings(bool(boundary), bool(surface), bool(include_background), **given)
    if include_background:
        raise InputError(
            "include_background has no effect without boundary or surface: the other metrics "
            "always include class 0."
        )
    return None
