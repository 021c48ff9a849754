"""Finds the sequences of both sides, and pairs them by name."""

import os
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from cveval.base.aliases import PathLike
from cveval.base.options import ARROW_EXTENSIONS, listed
from cveval.base.threads import map_tasks
from cveval.errors import InputError, brief, some
from cveval.io.column_names import VIDEO
from cveval.io.pair_names import pair_names
from cveval.io.paths import (
    absolute,
    check_exists,
    is_file,
    is_folder,
    list_folder,
    normal,
    read_start,
)
from cveval.io.table_files import arrow_table, shards_of
from cveval.io.text import read_lines
from cveval.tracking.mot import kitti, scalabel
from cveval.tracking.mot.headers import names_columns
from cveval.tracking.mot.named_columns import by_video
from cveval.tracking.mot.reader import read_tracks, refuse_foreign
from cveval.tracking.mot.rows import RawRows
from cveval.tracking.mot.unread_columns import checked_for_videos

_ROWS_FILE = re.compile(
    r"(.+?)\.(?:txt|csv|tsv|parquet|pq|arrow|feather)(?:\.gz)?", re.IGNORECASE | re.DOTALL
)
_JSON_FILE = re.compile(r"([^.].*?)\.json(?:\.gz)?", re.IGNORECASE | re.DOTALL)
# What often lies beside sequences: hidden files, lists, notes, and what TrackEval writes.
_OTHER_FILE = re.compile(
    r"\..*|.*seqmap.*|readme|license|labels|.*_(summary|detailed)", re.IGNORECASE
)
_NUMBERS = re.compile(r"(?:(?<![^,;|\s])\"?[-+\u2212]?\d[-+\d.eE]*\"?(?:[,;|\s]+|$)){6}")
# MOTChallenge's rows: a whole frame and id, a box, and three or four numbers more.
_MOT_ROW = re.compile(rb"\d+(\.0*)?, ?-?\d+(\.0*)?(, ?[-+.\de]+){7,8}\s*")
_METRIC = re.compile(r"\b(?:HOTA|MOTA|IDF1|GT_Dets)")
_OTHER_FOLDERS = ("seqmaps", "img1", "det", "__MACOSX")
_LENGTH = re.compile(r"seqlength\s*[=:]\s*(.*)", re.IGNORECASE)
# What Spark, Dask, pyarrow and `datasets` call the parts of a table.
_SHARD = re.compile(r"(part|shard|rank|chunk)[-._]?\d|-\d+-of-\d+|=")
_DEEPEST, _LOOKED_AT = 4, 8
# The name of a sequence that is only an array.
UNNAMED = "sequence"


class SequenceInput(NamedTuple):
    """Each side is a path, or rows in memory."""

    name: str
    gt: object
    pred: object
    # The number of frames and the file that states it, if one does.
    length: tuple[int, str] | None
    # By class, from the labels.txt that CVAT writes beside gt.txt.
    class_names: dict[int, str]
    # The ground truth of its second half, if that lies beside gt.txt.
    half: str | None = None
    # Whether the frames of `length` start at 0, as in KITTI's seqmaps.
    counts_from_zero: bool = False


class _Side(NamedTuple):
    """The sequences of the ground truth or of the predictions."""

    # What messages call it.
    name: str
    # By name: a path, or rows in memory.
    sequences: Mapping[str, object]
    # Whether it was given as a single sequence.
    is_one: bool
    # Whether a column names the sequences, so that one without boxes cannot be listed.
    is_table: bool = False
    # Whether it can list such a sequence all the same, as Scalabel's JSON can.
    lists_all: bool = False

    @property
    def hides_empty(self) -> bool:
        return self.is_table and not self.lists_all


def paired_sequences(
    gt: object,
    pred: object,
    sequences: PathLike | Iterable[str] | None,
    threads: int,
    gt_file: str | None = None,
) -> tuple[list[SequenceInput], list[str]]:
    """The sequences in the order of their names, and any warnings."""
    listed_gt = _Side(_called(gt, "gt"), *_sequences_of(gt, "gt", ()))
    if gt_file is not None:
        listed_gt = listed_gt._replace(sequences=_with_file(listed_gt, gt_file))
    listed_pred = _Side(_called(pred, "pred"), *_sequences_of(pred, "pred", listed_gt.sequences))
    gt_side, pred_side = _with_tables_split(listed_gt, listed_pred, threads)
    gts, results = dict(gt_side.sequences), dict(pred_side.sequences)
    warnings: list[str] = []
    may_lack = gt_side.hides_empty
    names, lengths = sorted(gts), kitti.read_seqmap(sequences)
    if sequences is not None:
        names = sorted(lengths or _chosen(sequences, gts, warnings))
        gts |= {name: [] for name in results if may_lack and name not in gts}
        if unknown := [name for name in names if name not in gts]:
            raise InputError(
                f"{gt_side.name} has no sequence {some(unknown)}. "
                f"Choose from {some(sorted(gts), 8)}."
            )
    facts = {name: _facts(listed_gt.sequences.get(name)) for name in names}
    # One file goes with one sequence whatever it is called, unless it is called as another.
    is_lone = (pred_side.is_one or gt_side.is_one) and len(names) == len(results) == 1
    if is_lone and pred_side.is_one and not results.keys() & gts.keys():
        results = dict(zip(names, results.values(), strict=True))
    elif is_lone and names[0] in ("gt", UNNAMED):
        (old,), (new,) = names, results
        names, gts, facts = [new], {new: gts[old]}, {new: facts[old]}
    if results and results.keys().isdisjoint(gts) and not pred_side.is_table:
        if isinstance(first := next(iter(results.values())), str):
            refuse_foreign(first)
        results = _named_as(gts, results, (gt_side.name, pred_side.name))
    extra = sorted(results.keys() - gts.keys())
    missing = [name for name in names if name not in results]
    if missing:
        warnings += _without_predictions(missing, extra, pred_side, sequences is not None)
    if extra and sequences is None and may_lack:
        raise InputError(
            f"{gt_side.name} has no rows for {some(extra)}, which either has no objects or was not "
            "labelled. List all that are to be scored in sequences (--sequences A,B)."
        )
    if extra and sequences is None and not gt_side.is_one:
        warnings.append(
            f"{pred_side.name}: {some(extra)} has no ground truth, and is not scored. To silence "
            "this, list the others in sequences (--sequences)."
        )
    found = [SequenceInput(name, gts[name], results.get(name, []), *facts[name]) for name in names]
    for at, one in enumerate(found):
        if one.name in lengths:
            found[at] = one._replace(length=lengths[one.name], counts_from_zero=True)
    return found, warnings


def _without_predictions(
    missing: list[str], extra: list[str], pred: _Side, are_chosen: bool
) -> list[str]:
    """Refuse sequences that the tracker may not have seen, as TrackEval does, or give a warning.

    They count as missed if a table has no rows at all, or cannot list them while the caller does.
    """
    if pred.is_table and (not pred.sequences or (pred.hides_empty and are_chosen and not extra)):
        return [f"{pred.name} has no rows for {some(missing)}, whose boxes count as missed."]
    remedy = "give one without predictions an empty file, or choose those to score with sequences"
    if pred.lists_all:
        remedy = (
            'list its frames even if they have no "labels", or choose those to score with sequences'
        )
    elif pred.is_table:
        remedy = "list all in which the tracker ran, even if it found nothing, in sequences"
    raise InputError(
        f"{pred.name} has no predictions for {some(missing)}; it has "
        f"{some(sorted(pred.sequences))}. Call each sequence alike on both sides, and {remedy} "
        "(--sequences A,B)."
    )


def _named_as(
    gts: Mapping[str, object], results: dict[str, object], where: tuple[str, str]
) -> dict[str, object]:
    """The results under the ground truth's names, if all differ only by a prefix or a suffix."""
    partners = pair_names(gts.keys(), results.keys(), where).partners
    is_whole = len(partners) == len(results)
    return {name: results[partner] for name, partner in partners.items()} if is_whole else results


def _with_file(gt: _Side, name: str) -> dict[str, object]:
    """Another file in place of each gt.txt."""
    paths = {
        key: os.path.split(path) for key, path in gt.sequences.items() if isinstance(path, str)
    }
    if len(paths) < len(gt.sequences) or any(file != "gt.txt" for _, file in paths.values()):
        raise InputError(
            f"gt_file (--gt-file) names a file beside each gt.txt, but {gt.name} is no folder with "
            "NAME/gt/gt.txt. Leave it out, and give the file itself."
        )
    return {key: os.path.join(folder, name) for key, (folder, _) in paths.items()}


def _is_one_table(folder: str) -> bool:
    """Whether a folder holds the shards of one table, and not a file for each sequence."""
    names = [entry.name.lower() for entry in list_folder(folder) if entry.name[0] not in "._"]
    # `datasets` saves JSON about its shards beside them.
    if not all(name.endswith((*ARROW_EXTENSIONS, ".json")) or "=" in name for name in names):
        return False
    shards = shards_of(folder)
    if not shards or all(_SHARD.search(path[len(folder) :]) for path in shards):
        return bool(shards)
    return arrow_table(shards[0], folder).find(*VIDEO) is not None


def shows_tracks(paths: Sequence[str]) -> bool:
    """Tell whether any of these is MOTChallenge's tree, or starts as a format of tracks does."""
    for path in paths:
        with suppress(InputError):
            if is_folder(os.path.join(path, kitti.FOLDER)):
                return True
            inside = [entry.path for entry in list_folder(path)] if is_folder(path) else []
            for member in [path, *sorted(inside)[:_LOOKED_AT]]:
                if _ground_truth_in(member):
                    return True
                if member.endswith((".txt", ".json")) and is_file(member):
                    head = read_start(member, 1 << 12)
                    row, end, _ = head.partition(b"\n")
                    is_mot = member.endswith(".txt") and _MOT_ROW.fullmatch(row + end)
                    if is_mot or kitti.shows_rows(head) or scalabel.shows_videos(head):
                        return True
    return False


def _with_tables_split(gt: _Side, pred: _Side, threads: int) -> tuple[_Side, _Side]:
    """Read a side that is one file or array, since a column of it may name several sequences."""
    sides = {"gt": gt, "pred": pred}
    lone = [role for role, side in sides.items() if len(side.sequences) == 1]

    def read(role: str) -> RawRows:
        (given,) = sides[role].sequences.values()
        return read_tracks(given, role, role == "gt", -(-threads // len(lone)))

    rows = dict(zip(lone, map_tasks(read, lone, threads), strict=True))
    rows = checked_for_videos(rows)
    videos = {role: set(names) for role, raw in rows.items() if (names := raw.video_names())}
    for role, raw in rows.items():
        side, other, named = sides[role], pred if role == "gt" else gt, videos.get(role, set())
        # One video is renamed only where the other side knows videos by such names.
        is_named = len(named) > 1 or len(videos) > 1 or named & other.sequences.keys()
        if is_named or (sides["gt"].is_table and side.is_one and not len(raw.boxes)):
            sides[role] = _Side(
                side.name, by_video(raw) if named else {}, False, True, bool(raw.listed)
            )
        else:
            sides[role] = side._replace(sequences=dict.fromkeys(side.sequences, raw))
    return sides["gt"], sides["pred"]


def _called(given: object, side: str) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else side


def _sequences_of(
    given: object, side: str, wanted: Container[str]
) -> tuple[Mapping[str, object], bool]:
    """By name, and whether it was given as a single sequence."""
    if isinstance(given, Mapping) and not (names_columns(given) or scalabel.holds_frames(given)):
        named = {str(name): rows for name, rows in given.items()}
        if not named or len(named) < len(given):
            raise InputError(f"{side} must have sequences, each under a name of its own.")
        return named, False
    if not isinstance(given, str | os.PathLike) or not getattr(given, "is_named", True):
        return {UNNAMED: given}, True
    path = os.fspath(given)
    if not is_folder(path):
        check_exists(path)
        return {_name_of(path): path}, True
    if inside := _ground_truth_in(path):
        return {_name_of(inside): inside}, True
    if _is_one_table(path):
        return {_name_of(path): path}, True
    if found := _in_folder(path, _DEEPEST, wanted):
        return found, False
    for entry in sorted(list_folder(path), key=lambda entry: entry.name)[:_LOOKED_AT]:
        refuse_foreign(entry.path)
    raise InputError(
        f"{path}: there is no sequence in this folder. It must have a file NAME.txt, or a folder "
        "with NAME/gt/gt.txt, for each sequence."
    )


def _name_of(path: str) -> str:
    """NAME.txt, or NAME/gt/gt.txt."""
    folder, file = os.path.split(absolute(path))
    name = match[1] if (match := _ROWS_FILE.fullmatch(file) or _JSON_FILE.fullmatch(file)) else file
    if name.partition("_")[0] == "gt" and os.path.basename(folder) == "gt":
        return os.path.basename(os.path.dirname(folder)) or name
    return name


def _ground_truth_in(folder: str) -> str | None:
    path = os.path.join(folder, "gt", "gt.txt")
    return path if is_file(path) else None


def _has_tracks(path: str) -> bool:
    """Whether a file starts with rows of numbers, other than a table of scores."""
    try:
        lines = [line for _, line in read_lines(path)[:5]]
    except InputError:
        return False
    return any(map(_NUMBERS.search, lines)) and not _METRIC.search(lines[0])


def _has_frames(path: str, is_wanted: bool) -> bool:
    """Tell a JSON file of a sequence from one of settings or scores."""
    if not is_file(path):
        return False
    return (
        is_wanted
        or path.endswith(".gz")
        or scalabel.has_keys(read_start(path, scalabel.HEAD_BYTES))
    )


def _in_folder(folder: str, depth: int, wanted: Container[str]) -> dict[str, str]:
    """The sequences here, or in the one folder below that has any.

    A name alone never rules a file out: one that is not `wanted` is then judged by its content.
    """
    entries = sorted(list_folder(folder), key=lambda entry: entry.name)
    # KITTI's calib/ and oxts/ have a text file for each sequence too.
    if any(entry.name == kitti.FOLDER and entry.is_dir() for entry in entries):
        return _in_folder(os.path.join(folder, kitti.FOLDER), 0, wanted)
    folders, trees = {}, {}
    for entry in (entry for entry in entries if entry.is_dir()):
        files = [os.path.join(entry.path, "gt.txt")]
        if entry.name in wanted or (entry.name[0] != "." and entry.name not in _OTHER_FOLDERS):
            folders[entry.name] = entry.path
            files.append(os.path.join(entry.path, f"{entry.name}.txt"))
        if file := _ground_truth_in(entry.path) or next(filter(is_file, files), None):
            trees[entry.name] = file
    found = dict(trees)
    for entry in entries:
        if not (match := _ROWS_FILE.fullmatch(entry.name)) or match[1] in trees or entry.is_dir():
            continue
        may_be_other = match[1] not in wanted and (trees or _OTHER_FILE.fullmatch(match[1]))
        if may_be_other and not _has_tracks(entry.path):
            continue
        if found.setdefault(match[1], entry.path) != entry.path:
            raise InputError(f"{entry.path} and {found[match[1]]} are one sequence. Remove one.")
    for entry in entries:
        match = _JSON_FILE.fullmatch(entry.name)
        if match and match[1] not in found and _has_frames(entry.path, match[1] in wanted):
            found[match[1]] = entry.path
    if list(found) == ["gt"] and not trees:
        return {_name_of(found["gt"]): found["gt"]}
    if found or not depth:
        return found
    below = {
        path: inner for path in folders.values() if (inner := _in_folder(path, depth - 1, wanted))
    }
    if len(below) > 1:
        raise InputError(f"{folder}: several folders have sequences. Give one: {some(below)}.")
    return next(iter(below.values()), {})


def _chosen(
    sequences: PathLike | Iterable[str], known: Container[str], warnings: list[str]
) -> set[str]:
    """Names, or those of a seqmap."""
    if isinstance(sequences, os.PathLike) or (isinstance(sequences, str) and is_file(sequences)):
        names = [line.split(",")[0].strip('" ') for _, line in read_lines(sequences)]
        if (
            names
            and names[0].lower() in ("name", "names", "sequence", "seq")
            and (names[0] not in known or names[0] in names[1:])
        ):
            del names[0]
        elif names:
            warnings.append(
                f"{os.fspath(sequences)}: its first line, {brief(names[0])}, is scored, where "
                "TrackEval drops it. Start the file with a line that says 'name'."
            )
    else:
        names = list(map(str, listed(sequences)))
    if not any(names):
        raise InputError("sequences names no sequence. Name one, or leave it out to score all.")
    return set(filter(None, names))


def _facts(gt: object) -> tuple[tuple[int, str] | None, dict[int, str], str | None]:
    """What the files around a gt.txt say: its length, its classes, and where its half is."""
    if not isinstance(gt, str | os.PathLike):
        return None, {}, None
    folder, file = os.path.split(os.fspath(gt))
    if file != "gt.txt":
        return None, {}, None
    half = os.path.join(folder, "gt_val_half.txt")
    labels = os.path.join(folder, "labels.txt")
    names = [name for _, name in read_lines(labels)] if is_file(labels) else []
    if os.path.basename(absolute(folder)) == "gt":
        folder = normal(os.path.join(folder, os.pardir))
    length = _stated_length(os.path.join(folder, "seqinfo.ini"))
    return length, dict(enumerate(names, 1)), half if is_file(half) else None


def _stated_length(path: str) -> tuple[int, str] | None:
    for number, line in read_lines(path) if is_file(path) else ():
        if match := _LENGTH.fullmatch(line):
            if not re.fullmatch(r"[0-9]{1,18}", match[1]):
                raise InputError(
                    f"{path}, line {number}: seqLength is {brief(match[1])}, but must be the "
                    "number of frames. Correct or remove this line."
                )
            return int(match[1]), path
    return None
