"""`evaluate_classification`: from files or arrays to a result."""

from collections.abc import Sequence

from cveval.base.aliases import ArraySource
from cveval.classification.result import ClassificationResult
from cveval.classification.task import AtOnce, ClassificationTask
from cveval.io.given import takes_files
from cveval.io.lists import ClassNames
from cveval.running.runner import Progress, Runner


@takes_files
def evaluate_classification(
    labels: ArraySource,
    scores: ArraySource,
    *,
    class_names: ClassNames | None = None,
    num_classes: int | None = None,
    logits: bool = False,
    threshold: float | None = None,
    top_k: int | Sequence[int] = 5,
    gt_column: str | None = None,
    pred_column: str | None = None,
    id_column: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> ClassificationResult:
    """Score a classifier that gives each sample one class.

    Parameters
    ----------
    labels
        The ground truth: integers or names of shape (samples,), or one-hot rows. Each side is
        an array, a list, a tensor, or the path of a `.npy` or CSV file.
    scores
        Shape (samples, classes); or floats of shape (samples,), the score of the second of two
        classes unless its CSV column is named for the first; or hard labels of that shape.
    class_names
        The names in the order of the columns, a mapping from numbers to names, or a file.
    num_classes
        The classes are 0 to `num_classes - 1`. By default they are the columns, or the hard
        labels that occur.
    logits
        Apply a softmax first, or a sigmoid to one score a sample. Without this, scores that are
        not probabilities give a log loss of NaN.
    threshold
        For one score a sample: a score above this is positive. By default 0.5, or 0 if a
        score is negative. With `logits` it is still a probability.
    top_k
        The k, or several, of top-k accuracy.
    gt_column, pred_column, id_column
        The CSV columns to score and to join by, where their names do not tell.
    threads
        By default, the cores that the process may use.
    executor, progress
        As for the other tasks. The samples are ranked together, so they are one job.

    Returns
    -------
    ClassificationResult
        Its `summary` has accuracy, top5_accuracy (one for each k), macro_precision, macro_recall,
        macro_specificity, macro_f1, auroc, average_precision and log_loss.

        Of equal top scores, the first column is the prediction. In top-k accuracy the later
        column ranks first, as in scikit-learn. A ratio of 0/0 is NaN, with a warning, and is
        left out of means; but a class that has samples and is never predicted counts as 0 in those
        of precision. With no samples, every metric is NaN.

    Raises
    ------
    InputError
        If a file cannot be read, the sides differ in their samples, a label is unknown, a score
        is not finite, or an option is out of range.

    References
    ----------
    The metrics are those of `sklearn.metrics`, over the classes that have samples.

    Examples
    --------
    >>> result = evaluate_classification([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.8])
    >>> result.summary["accuracy"], result.summary["auroc"]
    (0.5, 0.75)
    >>> result.confusion_matrix.tolist()
    [[1, 1], [1, 1]]
    """
    runner = Runner.of(threads, executor, progress)
    columns = {"gt_column": gt_column, "pred_column": pred_column, "id_column": id_column}
    task = ClassificationTask.from_options(
        class_names, num_classes, logits, threshold, top_k, **columns
    )
    return runner.score(AtOnce(task), task.pair(labels, scores, runner.threads))
