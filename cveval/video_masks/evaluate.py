"""`evaluate_video_masks`: from folders or arrays to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from cveval.base.aliases import PathLike
from cveval.base.options import VideoMaskProtocol
from cveval.io.given import takes_files
from cveval.running.runner import Progress, Runner
from cveval.video_masks.result import VideoMaskResult
from cveval.video_masks.task import VideoMaskTask

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Video: TypeAlias = "PathLike | ArrayLike"
Videos: TypeAlias = "Video | Sequence[Video] | Mapping[str, Video]"


@takes_files
def evaluate_video_masks(
    gt: Videos,
    pred: Videos,
    *,
    protocol: VideoMaskProtocol | None = None,
    image_set: PathLike | Iterable[str] | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> VideoMaskResult:
    """Score video object segmentation by J and F, as DAVIS' semi-supervised evaluation does.

    Parameters
    ----------
    gt, pred
        A folder with a folder of PNG files for each sequence, the root of DAVIS, or one sequence's
        folder. Or a sequence as an array or a tensor of shape (frames, height, width), or as a
        list of frames; or a list or a mapping of sequences. Each pixel holds an object's id, or 0.
        The first and the last frame are not scored.
    protocol
        "davis" scores the ids up to the highest of the first frame, in every frame.
        "vos-benchmark" scores each id of the ground truth, from where either side first has it.
        By default it is "davis", but an object that the first frame lacks is an error.
    image_set
        The sequences to score: their names, a file that lists them, or the name of such a file in
        the data set's ImageSets, as in "val". By default it is all of `gt`, unless `pred` has just
        those of one such file.
    threads
        By default, all the cores that this process may use. They share a long sequence.
    executor
        A Dask client or a `concurrent.futures` executor, whose workers read and score sequences.
    progress
        Called with the sequences done and their total.

    Returns
    -------
    VideoMaskResult
        `summary` has J&F, J, F, J_recall, F_recall, J_decay and F_decay, each a mean over objects.
        `per_object` and `per_sequence` have the same keys, and the table "frames" has J and F over
        time.

    Raises
    ------
    InputError
        For a sequence or a frame without a prediction, frames of different sizes, or a predicted
        id that is no object.

    References
    ----------
    The official evaluator: https://github.com/davisvideochallenge/davis2017-evaluation

    Examples
    --------
    >>> import numpy as np
    >>> gt = np.zeros((3, 40, 60), np.uint8)
    >>> gt[:, 10:20, 10:40] = 1
    >>> result = evaluate_video_masks(gt, np.roll(gt, 10, axis=2))
    >>> result.summary["J"], result.summary["F"]
    (0.5, 0.575)
    """
    runner, task = Runner.of(threads, executor, progress), VideoMaskTask(protocol)
    return runner.score(task, task.pair(gt, pred, runner.threads, image_set))
