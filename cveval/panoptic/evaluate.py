"""`evaluate_panoptic`: scores panoptic segmentation in one call."""

from collections.abc import Callable

from cveval.base.aliases import PathLike
from cveval.base.options import Missing
from cveval.io.given import takes_files
from cveval.panoptic.quality import (
    PanopticResult,
)
from cveval.panoptic.reader import PanopticSource
from cveval.panoptic.task import PanopticTask
from cveval.running.runner import Runner


@takes_files
def evaluate_panoptic(
    gt: PanopticSource,
    pred: PanopticSource,
    *,
    gt_folder: PathLike | None = None,
    pred_folder: PathLike | None = None,
    missing: Missing = "error",
    resize: bool = False,
    threads: int | None = None,
    executor: object = None,
    progress: Callable[[int, int], object] | None = None,
) -> PanopticResult:
    """Score panoptic segmentation in the COCO panoptic format, as panopticapi does.

    A class with no counted segment on either side is NaN, and is left out of the means.

    Parameters
    ----------
    gt, pred
        JSON files, or their parsed content. The prediction may be just its list of annotations.
    gt_folder, pred_folder
        The folders of the PNG files. By default, each JSON path without its suffix.
    missing
        For a ground truth with no prediction: "error", "skip" or "empty".
    resize
        Scale a prediction of another size to its ground truth, by nearest neighbour.
    threads
        By default, the cores that the process may use. The result does not depend on it.
    executor
        A `distributed.Client` or a `concurrent.futures.Executor`, whose workers read the PNG files.
    progress
        Called with the images done and their total after each one, on any of the threads.

    Returns
    -------
    PanopticResult
        `summary` has `PQ`, `SQ` and `RQ`, and each with `_things` and `_stuff`.

    Raises
    ------
    InputError
        If a file cannot be read, a category is unknown, or the segments of a PNG and of its JSON
        are not the same.

    References
    ----------
    Kirillov et al., "Panoptic Segmentation" (CVPR 2019), and its evaluator, panopticapi.

    Examples
    --------
    >>> result = evaluate_panoptic("datasets/panoptic/gt.json", "datasets/panoptic/pred.json")
    >>> result.per_class["sky"]["RQ"]
    1.0
    """
    runner = Runner.of(threads, executor, progress)
    task = PanopticTask.from_options(
        gt_folder=gt_folder, pred_folder=pred_folder, missing=missing, resize=resize
    )
    return runner.evaluate(task, gt, pred)
