"""The figures and the lines that `COCOeval.summarize` gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cveval.base.aliases import Array

# Whether it is precision, the IoU threshold, the area range and the cap.
Line = tuple[bool, float | None, str, int]


def summary_lines(params: Any, first_cap: int = 100) -> list[Line]:
    """pycocotools' first line asks for a cap of 100 whatever the caps are."""
    if "keypoints" in params.iouType:
        return pose_lines(params.iouType, 20)
    caps, sizes = params.maxDets, ("small", "medium", "large")
    lines: list[Line] = [(True, None, "all", first_cap)]
    lines += [(True, threshold, "all", caps[2]) for threshold in (0.5, 0.75)]
    lines += [(True, None, size, caps[2]) for size in sizes]
    lines += [(False, None, "all", caps[index]) for index in range(3)]
    return lines + [(False, None, size, caps[2]) for size in sizes]


def pose_lines(iou_type: str, cap: int) -> list[Line]:
    """CrowdPose has no lines for sizes."""
    views = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "medium"), (None, "large")]
    views = views[:3] if iou_type == "keypoints_crowd" else views
    return [(precision, *view, cap) for precision in (True, False) for view in views]


def figure(
    curves: dict[str, Any], params: Any, line: Line, classes: Sequence[int] | None = None
) -> float:
    """The value of a line, over all classes or those at some places; -1 if it is of nothing."""
    is_precision, threshold, area, cap = line
    areas = [index for index, name in enumerate(params.areaRngLbl) if name == area]
    caps = [index for index, value in enumerate(params.maxDets) if value == cap]
    values = curves["precision" if is_precision else "recall"]
    values = (values if classes is None else values[..., classes, :, :])[..., areas, caps]
    return defined_mean(values, params, threshold)


def defined_mean(values: Array, params: Any, threshold: float | None) -> float:
    """The mean of what is not -1, at one IoU threshold or at all."""
    if threshold is not None:
        values = values[np.asarray(params.iouThrs) == threshold]
    defined = values[values > -1]
    return defined.mean() if defined.size else -1


def caption(params: Any, line: Line, extra: str = "") -> str:
    """A line up to its value."""
    is_precision, threshold, area, cap = line
    span = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
    span = span if threshold is None else f"{threshold:0.2f}"
    title = "Average Precision  (AP)" if is_precision else "Average Recall     (AR)"
    return f" {title} @[ IoU={span:<9} | area={area:>6s} | maxDets={cap:>3d} {extra}] = "


def print_summary(curves: dict[str, Any], params: Any, style: str = "0.3f") -> Array:
    """Print each line, and return their values."""
    stats = []
    for line in summary_lines(params):
        stats.append(figure(curves, params, line))
        print(f"{caption(params, line)}{stats[-1]:{style}}")
    return np.array(stats, np.float64)
