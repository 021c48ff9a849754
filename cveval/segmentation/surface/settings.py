"""The checked options of the boundary and surface metrics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from cveval.base.options import number, numbers
from cveval.errors import InputError, brief, check_choice, some
from cveval.labels.settings import MaskSettings
from cveval.segmentation.options import OneSided, SurfaceConvention
from cveval.segmentation.protocols import PROTOCOLS

DISTANCES = ("HD", "HD95", "ASSD", "ASD_pred_to_gt", "ASD_gt_to_pred")


@dataclass(frozen=True)
class ContourSettings:
    """What `evaluate_masks` documents. A small value that can go to another process."""

    boundary: bool = False
    surface: bool = False
    include_background: bool = False
    dilation_ratio: float = 0.02
    spacing: tuple[float, ...] | None = None
    # One for all classes, or one for each by its name or label.
    tolerance: float | tuple[tuple[str, float], ...] = 1.0
    surface_convention: str = "monai"
    one_sided: str = "diagonal"
    # As in `MaskProtocol`.
    counts_voxels: bool = False

    @property
    def metrics(self) -> tuple[str, ...]:
        """What is measured for each class of each image, in order."""
        return ("boundary_IoU",) * self.boundary + (*DISTANCES, "surface_Dice") * self.surface

    def describe(self) -> dict[str, object]:
        """The options that are in use, as a result shows them."""
        shown = ["boundary", "surface", "include_background"] + ["dilation_ratio"] * self.boundary
        shown += ["spacing", "tolerance", "surface_convention", "one_sided"] * self.surface
        options = {name: getattr(self, name) for name in shown}
        if self.surface and isinstance(self.tolerance, tuple):
            options["tolerance"] = dict(self.tolerance)
        return options

    def tolerance_of(self, *names: str) -> float:
        """That of the class that goes by these names."""
        if not isinstance(self.tolerance, tuple):
            return self.tolerance
        for name, tolerance in self.tolerance:
            if name in names:
                return tolerance
        raise InputError(
            f"tolerance has no value for the class {brief(names[0])}. Give one for each class, or "
            "one for all."
        )


def contour_settings(
    settings: MaskSettings,
    *,
    boundary: bool = False,
    surface: bool = False,
    include_background: bool = False,
    dilation_ratio: float | None = None,
    spacing: float | Iterable[float] | None = None,
    tolerance: object = None,
    surface_convention: str | None = None,
    one_sided: str | None = None,
) -> ContourSettings | None:
    """Check the options. None if neither kind of metric is asked for."""
    given: dict[str, Any] = {}
    if dilation_ratio is not None:
        given["dilation_ratio"] = number("dilation_ratio", dilation_ratio, 1e-9, 1)
    if spacing is not None:
        given["spacing"] = checked_spacing(spacing)
    if tolerance is not None:
        has_class_0 = include_background or (
            settings.multilabel and not settings.exclude_background
        )
        given["tolerance"] = _tolerance(tolerance, settings, bool(has_class_0))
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
    if include_background and settings.exclude_background:
        raise InputError("include_background and exclude_background contradict each other.")
    if surface and (protocol := PROTOCOLS.get(settings.protocol or "")):
        given = {"one_sided": protocol.one_sided, "counts_voxels": protocol.counts_voxels} | given
    if boundary or surface:
        return ContourSettings(bool(boundary), bool(surface), bool(include_background), **given)
    if include_background and not settings.protocol:
        raise InputError(
            "include_background has no effect without boundary or surface: the other metrics "
            "include class 0 unless exclude_background is given."
        )
    return None


def checked_spacing(spacing: object) -> tuple[float, ...]:
    """The value of a `spacing=` option."""
    steps = numbers("spacing", spacing, 1e-30, 1e30)
    if len(steps) > 3:
        raise InputError(f"spacing is {brief(spacing)}, but must be one, two or three numbers.")
    return steps


def _tolerance(
    given: object, settings: MaskSettings, include_background: bool
) -> float | tuple[tuple[str, float], ...]:
    regions = [name for name, _ in settings.regions]
    if not isinstance(given, Mapping):
        values = numbers("tolerance", given, 0, 1e30)
        if len(values) == 1:
            return values[0]
        labels = settings.labels or range(len(values) + (not include_background))
        names = regions or [str(label) for label in labels if label or include_background]
        if len(names) != len(values):
            raise InputError(
                f"tolerance has {len(values)} values, but {len(names)} classes are measured: "
                f"{some(names)}. Give one for each, or one for all."
            )
        return tuple(zip(names, values, strict=True))
    known = regions or [name for _, name in settings.class_names]
    for name in map(str, given):
        if name not in known and (regions or not name.isdigit()):
            choices = some(known) if regions else ", ".join(filter(None, [some(known), "labels"]))
            raise InputError(f"tolerance names {brief(name)}, which is no class. Use {choices}.")
    return tuple((str(name), number("tolerance", value, 0, 1e30)) for name, value in given.items())
