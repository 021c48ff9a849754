"""Finds the sequences of both sides, and pairs them by name."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cveval.base.aliases import PathLike
from cveval.base.options import listed
from cveval.errors import InputError, brief, some
from cveval.io.text import read_lines, unreadable

_ROWS_FILE = re.compile(r"([^.].*?)\.(?:txt|csv|tsv)(?:\.gz)?", re.IGNORECASE)
# What lies beside sequences: lists, notes, and what TrackEval writes.
_OTHER_FILE = re.compile(r".*seqmap.*|readme|license|labels|.*_(summary|detailed)", re.IGNORECASE)
_OTHER_FOLDERS = ("seqmaps", "img1", "det", "__MACOSX")
_LENGTH = re.compile(r"seqlength\s*[=:]\s*(.*)", re.IGNORECASE)
_DEEPEST = 4
# The name of a sequence that is only an array.
_UNNAMED = "sequence"


class SequenceInput(NamedTuple):
    """Each side is a path, or rows in memory."""

    name: str
    gt: object
    pred: object
    # The number of frames and the file that states it, if one does.
    length: tuple[int, str] | None
    # By class, from the labels.txt that CVAT writes beside gt.txt.
    class_names: dict[int, str]


def paired_sequences(
    gt: object, pred: object, sequences: PathLike | Iterable[str] | None
) -> tuple[list[SequenceInput], list[str]]:
    """The sequences in the order of their names, and any warnings."""
    gts, is_one_gt = _sequences_of(gt, "gt")
    results, is_one_pred = _sequences_of(pred, "pred")
    gt_name, pred_name = _called(gt, "gt"), _called(pred, "pred")
    warnings: list[str] = []
    names = sorted(gts)
    if sequences is not None:
        names = sorted(_chosen(sequences, warnings))
        if unknown := [name for name in names if name not in gts]:
            raise InputError(
                f"{gt_name} has no sequence {some(unknown)}. Choose from {some(sorted(gts), 8)}."
            )
    # One file goes with one sequence whatever it is called, unless it is called as another.
    is_lone = (is_one_pred or is_one_gt) and len(names) == len(results) == 1
    if is_lone and is_one_pred and not results.keys() & gts.keys():
        results = dict(zip(names, results.values(), strict=True))
    elif is_lone and names[0] in ("gt", _UNNAMED):
        names, gts = list(results), dict(zip(results, gts.values(), strict=True))
    if missing := [name for name in names if name not in results]:
        raise InputError(
            f"{pred_name} has no predictions for {some(missing)}; it has {some(sorted(results))}. "
            "Give each sequence a file of its name, which may be empty, or choose the sequences "
            "to score with sequences (--sequences A,B)."
        )
    if sequences is None and not is_one_gt and (extra := sorted(results.keys() - gts.keys())):
        warnings.append(
            f"{pred_name}: {some(extra)} has no ground truth, and is not scored. To silence this, "
            "list the others in sequences (--sequences)."
        )
    found = [SequenceInput(name, gts[name], results[name], *_facts(gts[name])) for name in names]
    return found, warnings


def _called(given: object, side: str) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else side


def _sequences_of(given: object, side: str) -> tuple[Mapping[str, object], bool]:
    """By name, and whether it was given as a single sequence."""
    if isinstance(given, Mapping):
        named = {str(name): rows for name, rows in given.items()}
        if not named or len(named) < len(given):
            raise InputError(f"{side} must have sequences, each under a name of its own.")
        return named, False
    if not isinstance(given, str | os.PathLike):
        return {_UNNAMED: given}, True
    path = os.fspath(given)
    if not os.path.isdir(path):
        try:
            os.stat(path)
        except OSError as error:
            raise unreadable(path, error) from None
        return {_name_of(path): path}, True
    if inside := _ground_truth_in(path):
        return {_name_of(inside): inside}, True
    if found := _in_folder(path, _DEEPEST):
        return found, False
    raise InputError(
        f"{path}: there is no sequence in this folder. It must have a file NAME.txt, or a folder "
        "with NAME/gt/gt.txt, for each sequence."
    )


def _name_of(path: str) -> str:
    """NAME.txt, or NAME/gt/gt.txt."""
    folder, file = os.path.split(os.path.abspath(path))
    name = match[1] if (match := _ROWS_FILE.fullmatch(file)) else file
    if name == "gt" and os.path.basename(folder) == "gt":
        return os.path.basename(os.path.dirname(folder)) or name
    return name


def _ground_truth_in(folder: str) -> str | None:
    path = os.path.join(folder, "gt", "gt.txt")
    return path if os.path.isfile(path) else None


def _in_folder(folder: str, depth: int) -> dict[str, str]:
    """The sequences here, or in the one folder below that has any."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise unreadable(folder, error) from None
    folders = {
        entry.name: entry.path
        for entry in entries
        if entry.is_dir() and entry.name[0] != "." and entry.name not in _OTHER_FOLDERS
    }
    found = {}
    for name, path in folders.items():
        files = (os.path.join(path, file) for file in ("gt.txt", f"{name}.txt"))
        if file := _ground_truth_in(path) or next(filter(os.path.isfile, files), None):
            found[name] = file
    if found:
        return found
    for entry in entries:
        match = _ROWS_FILE.fullmatch(entry.name)
        if not match or _OTHER_FILE.fullmatch(match[1]) or entry.is_dir():
            continue
        if found.setdefault(match[1], entry.path) != entry.path:
            raise InputError(f"{entry.path} and {found[match[1]]} are one sequence. Remove one.")
    if list(found) == ["gt"]:
        return {_name_of(found["gt"]): found["gt"]}
    if found or not depth:
        return found
    below = {path: inner for path in folders.values() if (inner := _in_folder(path, depth - 1))}
    if len(below) > 1:
        raise InputError(f"{folder}: several folders have sequences. Give one: {some(below)}.")
    return next(iter(below.values()), {})


def _chosen(sequences: PathLike | Iterable[str], warnings: list[str]) -> set[str]:
    """Names, or those of a seqmap."""
    is_file = isinstance(sequences, str) and os.path.isfile(sequences)
    if isinstance(sequences, os.PathLike) or (isinstance(sequences, str) and is_file):
        names = [line.split(",")[0].strip('" ') for _, line in read_lines(sequences)]
        if names and names[0].lower() in ("name", "names", "sequence", "seq"):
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


def _facts(gt: object) -> tuple[tuple[int, str] | None, dict[int, str]]:
    """What the files around a gt.txt say: the length of the sequence, and its classes."""
    if not isinstance(gt, str | os.PathLike):
        return None, {}
    folder, file = os.path.split(os.fspath(gt))
    if file != "gt.txt":
        return None, {}
    labels = os.path.join(folder, "labels.txt")
    names = [name for _, name in read_lines(labels)] if os.path.isfile(labels) else []
    if os.path.basename(os.path.abspath(folder)) == "gt":
        folder = os.path.normpath(os.path.join(folder, os.pardir))
    return _stated_length(os.path.join(folder, "seqinfo.ini")), dict(enumerate(names, 1))


def _stated_length(path: str) -> tuple[int, str] | None:
    for number, line in read_lines(path) if os.path.isfile(path) else ():
        if match := _LENGTH.fullmatch(line):
            if not re.fullmatch(r"[0-9]{1,18}", match[1]):
                raise InputError(
                    f"{path}, line {number}: seqLength is {brief(match[1])}, but must be the "
                    "number of frames. Correct or remove this line."
                )
            return int(match[1]), path
    return None
