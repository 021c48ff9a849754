"""`evaluate_tracking`: from files or arrays to a result."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from cveval.base.aliases import PathLike
from cveval.base.threads import map_tasks, thread_count
from cveval.errors import InputError, check_choice, some, warn
from cveval.tracking.checks import check_frames, suspicions
from cveval.tracking.matching import MatchedPart, match_part
from cveval.tracking.mot.layout import SequenceInput, paired_sequences
from cveval.tracking.mot.reader import read_tracks
from cveval.tracking.mot.rows import TrackRows, checked_rows
from cveval.tracking.protocols import PROTOCOLS, Part, TrackingProtocol, Video, parts_of, recognise
from cveval.tracking.result import TrackingResult
from cveval.tracking.scores import SUMMARY, THRESHOLDS, over_classes, pooled, scores_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Tracks: TypeAlias = "PathLike | ArrayLike | Mapping[str, PathLike | ArrayLike]"


def evaluate_tracking(
    gt: Tracks,
    pred: Tracks,
    *,
    protocol: Literal["mot15", "mot17", "mot20", "multiclass"] | None = None,
    sequences: PathLike | Iterable[str] | None = None,
    threads: int | None = None,
) -> TrackingResult:
    """Score multi-object tracking by HOTA, CLEAR and the identity metrics, as TrackEval does.

    Parameters
    ----------
    gt, pred
        A file in the MOTChallenge format, a folder of them, or MOTChallenge's tree of folders.
        Or the rows of one sequence as an array, a tensor or a data frame, or a mapping from the
        names of sequences to such rows. A row is frame, id, left, top, width and height. Then may
        come a flag (0 ignores a ground-truth box) or a score (never used), and a class. A file
        with a header, a data frame, a dict of columns or a list of dicts may hold several
        sequences, with a column such as "video" that names them.
    protocol
        "mot15" scores all boxes as one class. "mot17", which is also for MOT16 and DanceTrack, and
        "mot20" score pedestrians, and excuse predictions on distractors. "multiclass" scores each
        class by itself. By default it is the one that the ground truth shows.
    sequences
        The names of the sequences to score, or a seqmap file. By default, all of `gt`.
    threads
        By default, all the cores that this process may use.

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
    workers = thread_count(threads)
    if protocol is not None:
        check_choice("protocol", protocol, PROTOCOLS)
    inputs, warnings = paired_sequences(gt, pred, sequences, workers)
    videos = _read(inputs, workers)
    rules = recognise(videos, warnings) if protocol is None else PROTOCOLS[protocol]
    parts = parts_of(videos, rules, warnings)
    matched = _match(parts, workers)
    result = _result(matched, rules, [*warnings, *suspicions(videos, matched)])
    warn(result.warnings)
    return result


def _read(inputs: Sequence[SequenceInput], threads: int) -> list[Video]:
    def read(job: tuple[SequenceInput, str]) -> TrackRows:
        files, side = job
        name = side if len(inputs) == 1 else f"{side}[{files.name!r}]"
        raw = read_tracks(getattr(files, side), name, side == "gt", -(-threads // len(jobs)))
        if raw.videos and len(named := dict.fromkeys(raw.videos)) > 1:
            raise InputError(
                f"{raw.origin.name} is one of several sequences, but has the videos {some(named)}. "
                "Give one table with all videos, or one for each."
            )
        return checked_rows(raw, side == "gt")

    jobs = [(files, side) for files in inputs for side in ("gt", "pred")]
    sides = map_tasks(read, jobs, threads)
    videos = list(map(Video, inputs, sides[::2], sides[1::2]))
    for video in videos:
        check_frames(video)
    return videos


def _match(parts: Sequence[Part], threads: int) -> list[MatchedPart]:
    """So that all threads end together, the largest parts go first, and get threads by size."""
    sizes = [1 + len(part.gt) + len(part.pred) for part in parts]
    order, total = sorted(range(len(parts)), key=lambda at: -sizes[at]), sum(sizes)
    matched = map_tasks(
        lambda at: match_part(parts[at], -(-threads * sizes[at] // total)), order, threads
    )
    by_place = dict(zip(order, matched, strict=True))
    return [by_place[at] for at in range(len(parts))]


def _result(
    parts: Sequence[MatchedPart], rules: TrackingProtocol, warnings: list[str]
) -> TrackingResult:
    """Score any set of parts. Their order decides that of the classes, and of each class's sum."""
    by_class, by_sequence = defaultdict(list), defaultdict(list)
    switches: list[tuple[str, str, int, int, int, int]] = []
    for part in parts:
        by_class[part.label].append(part.tally)
    for part in sorted(parts, key=lambda part: part.sequence):
        by_sequence[part.sequence].append(scores_of(part.tally, is_pooled=False))
        switches += ((part.sequence, part.label, *switch) for switch in part.switches)
    classes = {name: scores_of(pooled(one), is_pooled=True) for name, one in by_class.items()}
    rows = {name: over_classes(one).figures for name, one in by_sequence.items()}
    overall = over_classes(list(classes.values()))
    if not overall.figures["gt_count"]:
        warnings.append(
            f"The ground truth has no box that counts under {rules.name}. A box counts if its "
            f"seventh column is not 0{', and its eighth is 1' * bool(rules.distractors)}."
        )
    return TrackingResult(
        summary={key: overall.figures[key] for key in SUMMARY},
        per_class={name: scores.figures for name, scores in classes.items()},
        settings={"protocol": rules.name, "sequences": list(rows)},
        warnings=tuple(warnings),
        per_sequence={name: {key: row[key] for key in SUMMARY} for name, row in rows.items()},
        per_threshold={
            round(iou, 2): {name: float(curve[level]) for name, curve in overall.curves.items()}
            for level, iou in enumerate(THRESHOLDS.tolist())
        },
        _rules=rules.label,
        _sequences=rows,
        _switches=tuple(switches),
    )
