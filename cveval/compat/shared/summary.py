"""The metrics and the lines that `COCOeval.summarize` gives."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cveval.base.aliases import Array

# Whether it is precision, the IoU threshold, the area range and the cap.
Line = tuple[bool, float | None, str, int]


def summary_lines(params: Any, first_cap: int = 100) -> list[Line]:
    """List the summary's lines. pycocotools' first one has a cap of 100 whatever the caps are."""
    if "keypoints" in params.iouType:
        return pose_lines(params.iouType, 20)
    caps, sizes = params.maxDets, ("small", "medium", "large")
    lines: list[Line] = [(True, None, "all", first_cap)]
    lines += [(True, threshold, "all", caps[2]) for threshold in (0.5, 0.75)]
    lines += [(True, None, size, caps[2]) for size in sizes]
    lines += [(False, None, "all", caps[index]) for index in range(3)]
    return lines + [(False, None, size, caps[2]) for size in sizes]


def pose_lines(iou_type: str, cap: int) -> list[Line]:
    """List the summary's lines for keypoints. CrowdPose has none for sizes."""
    views = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "medium"), (None, "large")]
    views = views[:3] if iou_type == "keypoints_crowd" else views
    return [(precision, *view, cap) for precision in (True, False) for view in views]


def line_value(
    curves: dict[str, Any], params: Any, line: Line, classes: Sequence[int] | None = None
) -> float:
    """The value of a line, over all classes or those at some indices; -1 if it is of nothing."""
    is_precision, threshold, area, cap = line
    areas = [index for index, name in enumerate(params.areaRngLbl) if name == area]
    caps = [index for index, value in enumerate(params.maxDets) if value == cap]
    values = curves["precision" if is_precision else "recall"]
    values = values if classes is None else values[..., classes, :, :]
    # A list as an index would copy the values at every threshold.
    is_one = len(areas) == len(caps) == 1
    values = values[..., areas[0], caps[0]] if is_one else values[..., areas, caps]
    return defined_mean(values, params, threshold)


def defined_mean(values: Array, params: Any, threshold: float | None) -> float:
    """The mean of what is not -1, at one IoU threshold or at all."""
    if threshold is not None:
        values = values[np.asarray(params.iouThrs) == threshold]
    values = np.ascontiguousarray(values)
    defined = values[values > -1]
    return defined.mean() if defined.size else -1


def caption(params: Any, line: Line, extra: str = "") -> str:
    """Word a line of the summary, up to its value."""
    is_precision, threshold, area, cap = line
    span = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
    span = span if threshold is None else f"{threshold:0.2f}"
    title = "Average Precision  (AP)" if is_precision else "Average Recall     (AR)"
    return f" {title} @[ IoU={span:<9} | area={area:>6s} | maxDets={cap:>3d} {extra}] = "


def print_summary(curves: dict[str, Any], params: Any, style: str = "0.3f") -> Array:
    """Print each line, and return their values."""
    stats = []
    for line in summary_lines(params):
        stats.append(line_value(curves, params, line))
        print(f"{caption(params, line)}{stats[-1]:{style}}")
    return np.array(stats, np.float64)


def frequency_groups(gt: Any, class_ids: Iterable[Any], letters: list[str]) -> list[list[int]]:
    """List the indices of the rare, the common and the frequent classes."""
    frequencies = [gt.cats[value]["frequency"] for value in class_ids]
    return [[at for at, one in enumerate(frequencies) if one == letter] for letter in letters]


def crowding_lines(evaluator: Any, cap: int, quietly: Callable[[], Any]) -> list[tuple[str, float]]:
    """CrowdPose's AP on its easy, medium and hard images, and the line that shows each.

    As in the originals, `params.imgIds` and `eval` are left as they are for the hard ones.
    """
    images, params, lines = evaluator.cocoGt.imgs, evaluator.params, []
    span = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
    for name, least, stop in ("easy", -np.inf, 0.2), ("medium", 0.2, 0.8), ("hard", 0.8, np.inf):
        params.imgIds = [key for key, one in images.items() if least <= one["crowdIndex"] < stop]
        with quietly():
            evaluator.evaluate()
            evaluator.accumulate()
        value = round(np.mean(evaluator.eval["precision"][:, :, :, 0, :]), 4)
        view = f"IoU={span:<9} | type={name:>6s} | maxDets={cap:>3d}"
        lines.append((f" Average Precision  (AP) @[ {view} ] = {value:0.3f}", value))
    return lines
