"""`evaluate_tracking`: from files or arrays to a result."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from cveval.base.aliases import PathLike
from cveval.base.options import TrackingProtocolName
from cveval.errors import warn
from cveval.io.given import takes_files
from cveval.running.runner import Progress, Runner
from cveval.tracking.result import TrackingResult
from cveval.tracking.task import TrackingTask

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Tracks: TypeAlias = "PathLike | ArrayLike | Mapping[str, PathLike | ArrayLike]"


@takes_files
def evaluate_tracking(
    gt: Tracks,
    pred: Tracks,
    *,
    protocol: TrackingProtocolName | None = None,
    sequences: PathLike | Iterable[str] | None = None,
    gt_file: str | None = None,
    threads: int | None = None,
    executor: object = None,
    progress: Progress = None,
) -> TrackingResult:
    """Score multi-object tracking by HOTA, CLEAR and the identity metrics, as TrackEval does.

    Parameters
    ----------
    gt, pred
        A file in the MOTChallenge format or Parquet, a folder of them, or MOTChallenge's tree.
        KITTI's text files and BDD100K's JSON are recognised too.
        Or the rows of one sequence as an array, a tensor or a data frame, or a mapping from the
        names of sequences to such rows. A row is frame, id, left, top, width and height. Then may
        come a flag (0 ignores a ground-truth box) or a score (never used), and a class. A file
        with a header, a data frame, a dict of columns or a list of dicts may hold several
        sequences, with a column such as "video" that names them.
    protocol
        "mot15" scores all boxes as one class. "mot17", which is also for MOT16 and DanceTrack, and
        "mot20" score pedestrians, and excuse predictions on distractors. "multiclass" scores each
        class by itself. "kitti" and "bdd100k" score those benchmarks' classes, and excuse
        predictions in ignored regions. By default it is the one that the ground truth shows.
    sequences
        The names of the sequences to score, or a seqmap file. By default, all of `gt`.
    gt_file
        The file to read in place of each gt.txt of a tree, such as "gt_val_half.txt".
    threads
        By default, all the cores that this process may use.
    executor
        A Dask client or a `concurrent.futures` executor. The files are read here, and the
        sequences are matched there.
    progress
        Called with the sequences matched and their total.

    Returns
    -------
    TrackingResult
        `summary` has HOTA, DetA, AssA, LocA, DetRe, DetPr, AssRe, AssPr, MOTA, MOTP, IDF1, IDP and
        IDR as fractions, and the counts IDSW, Frag, MT and ML. `per_sequence` has the same keys.
        Among equally good matchings, the order of the rows decides.

    Raises
    ------
    InputError
        For an id twice in a frame, a number that is not finite, a frame past the length in
        seqinfo.ini, or a sequence without predictions. Unless `protocol` is given, also for ground
        truth with ignored regions that no protocol knows.

    References
    ----------
    TrackEval, the official evaluator of MOTChallenge: https://github.com/JonathonLuiten/TrackEval

    Examples
    --------
    >>> gt = [[frame, 1, 10, 10, 20, 40] for frame in (1, 2, 3, 4)]
    >>> pred = [[frame, 7 if frame < 3 else 8, 10, 10, 20, 40] for frame in (1, 2, 3, 4)]
    >>> result = evaluate_tracking(gt, pred)
    >>> [result.summary[name] for name in ("DetA", "AssA", "MOTA", "IDSW", "IDF1")]
    [1.0, 0.5, 0.75, 1, 0.5]
    >>> result.table("switches")["frame"].tolist()
    [3]
    """
    runner, task = Runner.of(threads, executor, progress), TrackingTask(protocol)
    videos, warnings, _ = task.pair(gt, pred, runner.threads, sequences, gt_file)
    result = task.match(sorted(videos, key=lambda video: video.name), [*warnings], runner)
    warn(result.warnings)
    return result
