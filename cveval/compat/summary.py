"""The figures and the lines that `COCOeval.summarize` gives."""

from typing import Any

import numpy as np

from cveval.base.aliases import Array

# Whether it is precision, the IoU threshold, the area range and the cap.
Line = tuple[bool, float | None, str, int]


def summary_lines(params: Any) -> list[Line]:
    if params.iouType == "keypoints":
        views = [(None, "all"), (0.5, "all"), (0.75, "all"), (None, "medium"), (None, "large")]
        return [(precision, *view, 20) for precision in (True, False) for view in views]
    caps, sizes = params.maxDets, ("small", "medium", "large")
    # The first line asks for a cap of 100 whatever the caps are.
    lines: list[Line] = [(True, None, "all", 100)]
    lines += [(True, threshold, "all", caps[2]) for threshold in (0.5, 0.75)]
    lines += [(True, None, size, caps[2]) for size in sizes]
    lines += [(False, None, "all", caps[index]) for index in range(3)]
    return lines + [(False, None, size, caps[2]) for size in sizes]


def print_summary(curves: dict[str, Any], params: Any) -> Array:
    """Print each line, and return their values: -1 where there is nothing to average."""
    stats = []
    for is_precision, threshold, area, cap in summary_lines(params):
        areas = [index for index, name in enumerate(params.areaRngLbl) if name == area]
        caps = [index for index, value in enumerate(params.maxDets) if value == cap]
        values = curves["precision" if is_precision else "recall"][..., areas, caps]
        span = f"{params.iouThrs[0]:0.2f}:{params.iouThrs[-1]:0.2f}"
        if threshold is not None:
            values, span = values[np.asarray(params.iouThrs) == threshold], f"{threshold:0.2f}"
        defined = values[values > -1]
        stats.append(defined.mean() if defined.size else -1)
        title = "Average Precision  (AP)" if is_precision else "Average Recall     (AR)"
        print(
            f" {title} @[ IoU={span:<9} | area={area:>6s} | maxDets={cap:>3d} ] = {stats[-1]:0.3f}"
        )
    return np.array(stats, np.float64)
