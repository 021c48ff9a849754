"""`evaluate_regression`: from files or arrays to a result."""

from typing import Literal

from cveval.base.aliases import ArraySource
from cveval.io.given import takes_files
from cveval.regression.result import RegressionResult
from cveval.regression.task import RegressionTask
from cveval.running.runner import Progress, Runner


@takes_files
def evaluate_regression(
    truth: ArraySource,
    predicted: ArraySource,
    *,
    mask: ArraySource | None = None,
    multioutput: Literal["mean", "pooled"] | None = None,
    gt_column: str | None = None,
    pred_column: str | None = None,
    id_column: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> RegressionResult:
    """MAE, MSE, RMSE, MAPE and R2, summed in float64.

    Parameters
    ----------
    truth, predicted
        Arrays, lists or tensors of one shape, with any number of axes, or paths of `.npy` or
        CSV files. Axes of length 1 are ignored; nothing is broadcast.
    mask
        True, or not 0, where a value is scored. It has that shape or broadcasts to it. Other
        values may be NaN, and so may those that a NumPy masked array hides.
    multioutput
        For two axes: R2 is the "mean" of the columns' own, or is "pooled" over all values. By
        default a table has the mean, and an image or a masked array is pooled.
    gt_column, pred_column, id_column
        The CSV columns to score and to join by, where their names do not tell.
    threads
        By default, the cores that the process may use.
    executor, progress
        A Dask client or a `concurrent.futures` executor, and a function of the blocks done and
        their total. A stack of images is cut into blocks, and a table is one.

    Returns
    -------
    RegressionResult
        Its `summary` has MAE, MSE, RMSE, MAPE and R2, and so has `per_class` for each output.

        MAPE is a fraction, and leaves out true zeros. R2 is NaN if the ground truth is constant.
        With no valid value every metric is NaN. Each of these gives a warning.

    Raises
    ------
    InputError
        If a file cannot be read, the shapes differ, or a value that is not masked is not finite.

    References
    ----------
    The metrics are those of `sklearn.metrics`, but for the cases above. RMSE is the root of MSE.

    Examples
    --------
    >>> evaluate_regression([1, 2, 5, 0], [2, 2, 3, 9], mask=[1, 1, 1, 0]).summary["MAE"]
    1.0
    """
    task = RegressionTask(multioutput, gt_column, pred_column, id_column)
    runner = Runner.of(threads, executor, progress)
    return runner.score(task, task.blocks(truth, predicted, mask, is_batch=False))
