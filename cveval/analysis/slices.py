"""`slices`: the scores of groups of units, from the matches or counts of the whole."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from cveval.analysis.bootstrap import FEW_UNITS, Resampling
from cveval.analysis.groups import By, image_groups
from cveval.base.threads import thread_count
from cveval.errors import some, warn
from cveval.io.given import takes_files
from cveval.results.records import SliceScores
from cveval.results.result import Result
from cveval.running.runner import Progress

R = TypeVar("R", bound=Result)


@takes_files
def slices(result: Result, by: By, *, threads: int | None = None) -> dict[str, Any]:
    """A result for each group of images, sequences or samples, as if those were scored alone.

    Nothing is read or matched again. `bootstrap` and `compare` take each slice.

    Parameters
    ----------
    result
        Of any task, in one call or with an evaluator.
    by
        A field of the ground truth's images, "folder", a CSV file of image and group, or a
        mapping from image to group. An image with a list of groups is in each of them.
    threads
        By default, all the cores that this process may use.

    Returns
    -------
    dict
        For each group, by its name, a result with the `summary` and `per_class` keys of the whole.

    Raises
    ------
    InputError
        If `by` gives no image a group. Images without one make the slice "(none)", with a warning.

    Examples
    --------
    >>> import cveval
    >>> box = {"image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    >>> images = [{"id": 1, "time": "day"}, {"id": 2, "time": "night"}]
    >>> boxes = [box, box | {"image_id": 2}]
    >>> gt = {"images": images, "categories": [{"id": 1}], "annotations": boxes}
    >>> result = cveval.evaluate_detections(gt, [box | {"score": 0.9}])
    >>> {name: round(one.summary["AP"], 3) for name, one in slices(result, "time").items()}
    {'day': 1.0, 'night': 0.0}
    """
    groups, warnings = image_groups(result._units, by)
    warn(warnings)
    subsets = result._subsets(list(groups.values()), thread_count(threads))
    return dict(zip(groups, subsets, strict=True))


def with_slices(
    result: R,
    by: By,
    threads: int | None,
    plan: Resampling | None = None,
    progress: Progress = None,
) -> R:
    """Copy a result so that it shows its slices, with their intervals if there is a `plan`."""
    groups, warnings = image_groups(result._units, by)
    threads, kept, small = thread_count(threads), {}, []
    drawn = plan.groups(result) if plan else None
    for name, chosen in groups.items():
        own = None if drawn is None else np.unique(drawn[chosen], return_inverse=True)[1]
        count, intervals = len(chosen) if own is None else own.max() + 1, None
        if plan and count > 1:
            one = next(result._subsets([chosen], threads))
            intervals = plan.intervals(one, plan.spread(one, own, threads, per_class=False))
        small += [name] if plan and count < FEW_UNITS else []
        kept[name] = SliceScores(chosen, result._rescore(chosen)[0], intervals)
        if progress is not None:
            progress(len(kept), len(groups))
    if small:
        unit = result._unit() if drawn is None else "group"
        warnings.append(
            f"The slices {some(small)} have under {FEW_UNITS} {unit}s, so their intervals are "
            "rough."
        )
    warn(warnings)
    return replace(
        result, _slices=kept, warnings=tuple(dict.fromkeys([*result.warnings, *warnings]))
    )
