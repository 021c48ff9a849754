"""KITTI's label and result files, and the lists of dicts that training frameworks hold."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cveval.base import digests
from cveval.base.aliases import Array
from cveval.base.tensors import as_array
from cveval.base.text import counted
from cveval.base.threads import map_tasks
from cveval.detection3d.frames import Boxes, Frames, offsets_of
from cveval.detection3d.protocols import Options
from cveval.errors import InputError, brief, some
from cveval.io.folders import list_files
from cveval.io.paths import is_file, is_folder, is_local, reading_threads
from cveval.io.text import read_bytes, read_text
from cveval.kernels.decimals import PADDING
from cveval.kernels.kitti import ALPHA, HEIGHT, LENGTH, SCORE, WIDTH, X
from cveval.kernels.text_rows import Scanned, Words, scan_rows

FIELDS = ["truncation", "occlusion", "alpha", "x1", "y1", "x2", "y2", *"hwlxyz", "ry", "score"]
# What a detector writes for a coordinate or an angle that it does not estimate.
NO_LOCATION, _NO_ALPHA = -1000, -10
# The columns of a line that each key of a dict fills. Its dimensions are l h w.
_KEYS = {
    "truncated": [0],
    "occluded": [1],
    "alpha": [2],
    "bbox": [3, 4, 5, 6],
    "dimensions": [LENGTH, HEIGHT, WIDTH],
    "location": [10, 11, 12],
    "rotation_y": [13],
    "score": [SCORE],
}
_MOST_TYPES = 256
# Where KITTI's own tree and a submission keep the files.
_INNER_FOLDERS = ("label_2/", "training/label_2/", "data/", "final_result/data/")


def read_frames(options: Options, gt: Any, pred: Any, threads: int, is_whole: bool) -> Frames:
    """Pair the frames by name where both sides have names, and else by position."""
    (gt_names, truths), (names, results) = _listed(gt, "gt"), _listed(pred, "pred")
    are_files = all(_is_path(side) and is_file(side) for side in (gt, pred))
    if gt_names and names and not are_files:
        wanted = list(options.image_set or names)
        if not is_whole:
            given = set(wanted)
            wanted = [name for name in names if name in given]
        truths = _chosen(gt_names, truths, wanted, _called(gt, "gt"), "Check the ground truth.")
        remedy = "A frame with no detections needs an empty file."
        names, results = wanted, _chosen(names, results, wanted, _called(pred, "pred"), remedy)
    else:
        if options.image_set and gt_names:
            gt_names, wanted = list(options.image_set), gt_names
            truths = _chosen(wanted, truths, gt_names, _called(gt, "gt"), "Check the image set.")
        elif options.image_set:
            raise InputError("image_set selects by name, but gt has no frame_id. Leave it out.")
        if len(truths) != len(results):
            raise InputError(
                f"gt has {counted(len(truths), 'frame')} and pred has {len(results):,}. Give both "
                "in the same order, or a frame_id in each dict."
            )
        names = gt_names or names or [""] * len(truths)
    sides = _boxes(truths, "gt", threads), _boxes(results, "pred", threads)
    columns, count = sides[0].columns, len(names)
    rows = digests.of_rows(digests.of_texts(columns["type"].tolist()), *columns["numbers"].T)
    own = digests.of_groups(rows, sides[0].frame_of_rows(), count)
    lacks_alpha = np.zeros(count, bool)
    lacks_alpha[sides[1].frame_of_rows()[sides[1].columns["numbers"][:, ALPHA] == _NO_ALPHA]] = True
    columns = {"digest": own, "rank": np.zeros(count, np.int64), "lacks_alpha": lacks_alpha}
    return Frames(str(options.protocol), names, [""] * count, columns, *sides)


def _is_path(side: object) -> bool:
    return isinstance(side, str | os.PathLike)


def _called(side: Any, role: str) -> str:
    return os.fspath(side) if _is_path(side) else role


def _listed(side: Any, role: str) -> tuple[list[str], list[Any]]:
    """The names of the frames, if they have any, and the path or the dict of each."""
    if _is_path(side):
        return _files(os.fspath(side))
    frames = [side] if isinstance(side, Mapping) else side
    if not isinstance(frames, Sequence) or not all(isinstance(one, Mapping) for one in frames):
        raise InputError(
            f"{role} is {brief(side)}, but must be a folder of KITTI's text files, or a list with "
            "a dict for each frame."
        )
    # OpenPCDet's infos hold the frame's name beside its annotations.
    ids = [one.get("frame_id", one.get("point_cloud", {}).get("lidar_idx")) for one in frames]
    names = [] if any(one is None for one in ids) else [str(one) for one in ids]
    if len(set(names)) < len(names):
        twice = next(name for at, name in enumerate(names) if name in names[:at])
        raise InputError(f"{role} has the frame_id {twice!r} twice. Give one dict for each frame.")
    return names, [one.get("annos", one) for one in frames]


def _files(path: str) -> tuple[list[str], list[str]]:
    if path.lower().endswith((".pkl", ".pickle")):
        raise InputError(
            f"{path}: a pickle can run any code, so cveval opens none. If you trust it, load it "
            "yourself and give the list to cveval.evaluate_detections_3d."
        )
    if path.lower().endswith(".json"):
        raise InputError(
            f"{path}: KITTI's boxes are in text files. For nuScenes, the ground truth must be the "
            "folder that holds sample_annotation.json, or the one above it."
        )
    if is_file(path):
        return [os.path.splitext(os.path.basename(path))[0]], [path]
    found = list_files(path, (".txt",))
    for inner in (*_INNER_FOLDERS, ""):
        own = {stem[len(inner) :]: found[stem][0] for stem in found if stem.startswith(inner)}
        if names := sorted(name for name in own if "/" not in name):
            return names, [own[name] for name in names]
    raise InputError(
        f"{path}: there are no .txt files here. Give the folder with one for each frame."
    )


def _chosen(
    names: list[str], frames: list[Any], wanted: list[str], where: str, remedy: str
) -> list[Any]:
    by_name = dict(zip(names, frames, strict=True))
    if missing := [name for name in wanted if name not in by_name]:
        raise InputError(
            f"{where} lacks {counted(len(missing), 'frame')}: {some(missing)}. {remedy}"
        )
    return [by_name[name] for name in wanted]


def _boxes(frames: list[Any], role: str, threads: int) -> Boxes:
    width = SCORE + (role == "pred")
    if frames and isinstance(frames[0], str):
        # Small local files are read faster than threads can take turns.
        threads = 1 if is_local(frames[0]) else reading_threads(frames[0], threads)
        boxes = _scanned(map_tasks(read_bytes, frames, threads), width) or _gathered(
            map_tasks(lambda path: _of_file(path, width), frames, threads), width
        )
    else:
        read = [_of_dict(one, width, f"{role}[{at}]") for at, one in enumerate(frames)]
        boxes = _gathered(read, width)

    def where(row: int) -> str:
        frame, index = boxes.frame_of_rows()[row], boxes.indices()[row]
        if isinstance(frames[frame], str):
            return f"{frames[frame]}, line {_lines(frames[frame])[index][0]}"
        return f"{role}[{frame}], box {index}"

    _check(boxes.columns["type"], boxes.columns["numbers"], where)
    return boxes


def _gathered(frames: list[tuple[list[str], Array]], width: int) -> Boxes:
    types = np.array([name.lower() for names, _ in frames for name in names], str)
    numbers = np.concatenate([np.empty((0, width)), *(numbers for _, numbers in frames)])
    return Boxes(
        offsets_of([len(names) for names, _ in frames]), {"type": types, "numbers": numbers}
    )


def _scanned(files: list[bytes], width: int) -> Boxes | None:
    """The fast path, for files in their plainest form. It leaves all others to `_of_file`."""
    text = b"\n".join([*files, bytes(PADDING)])
    most = len(text) // (2 * width) + 1
    words = Words(
        np.zeros(2 * _MOST_TYPES, np.int32),
        np.empty((_MOST_TYPES, 2), np.int64),
        np.zeros(1, np.int64),
    )
    out = Scanned(
        np.empty(most, np.int32),
        *(np.empty(size, np.int64) for size in (most * width, most + 1, len(files))),
    )
    ends = offsets_of([len(data) + 1 for data in files])[1:]
    rows = scan_rows(np.frombuffer(text, np.uint8), ends, words, out)
    if rows < 0 or (np.diff(out.offsets[: rows + 1]) != width).any():
        return None
    names = [text[start:stop].decode().lower() for start, stop in words.spans[: words.used[0]]]
    numbers = out.bits[: rows * width].view(np.float64).reshape(rows, width)
    columns = {"type": np.array(names, str)[out.word[:rows]], "numbers": numbers}
    return Boxes(np.append(0, out.file_rows), columns)


def _check(types: Array, numbers: Array, where: Callable[[int], str]) -> None:
    for row, column in np.argwhere(~(np.abs(numbers) < 1e100))[:1]:
        raise InputError(
            f"{where(row)}: {FIELDS[column]} is {numbers[row, column]}, but must be a finite "
            "number. Mend the box, or leave it out."
        )
    sizes = numbers[:, HEIGHT : LENGTH + 1]
    # Regions, and the boxes of a 2D detector, have no place in space.
    is_placed = (types != "dontcare") & (numbers[:, X] != NO_LOCATION) & (sizes != -1).any(1)
    for row in np.flatnonzero(is_placed & (sizes <= 0).any(1))[:1]:
        raise InputError(
            f"{where(row)}: h, w and l are {sizes[row].tolist()}, but must be above 0. A box that "
            "is only 2D has the sizes -1 -1 -1 and the location -1000 -1000 -1000."
        )


def _lines(path: str) -> list[tuple[int, list[str]]]:
    lines = enumerate(map(str.split, read_text(path).split("\n")), 1)
    return [(number, words) for number, words in lines if words]


def _of_file(path: str, width: int) -> tuple[list[str], Array]:
    lines, values = _lines(path), list[float]()
    for number, words in lines:
        # Labels that a model made may have kept their scores.
        if not width < len(words) <= SCORE + 2:
            raise InputError(
                f"{path}, line {number}: there are {counted(len(words), 'value')}, but a line must "
                f"have these {width + 1}, with spaces between: type {' '.join(FIELDS[:width])}."
                + (" Is the ground truth given first?" if len(words) == width == SCORE + 1 else "")
            )
        try:
            values += map(float, words[1 : width + 1])
        except ValueError:
            column = len(values) % width
            raise InputError(
                f"{path}, line {number}: {FIELDS[column]} is {brief(words[column + 1])}, but must "
                "be a number such as 1.5."
            ) from None
    return [words[0].strip("\"'\ufeff") for _, words in lines], np.array(values).reshape(-1, width)


def _of_dict(frame: Mapping[str, Any], width: int, where: str) -> tuple[list[str], Array]:
    # The devkit reads neither the truncation nor the occlusion of a result.
    keys = [*_KEYS][2:] if width > SCORE else [*_KEYS][:-1]
    if missing := [key for key in ("name", *keys) if key not in frame]:
        raise InputError(f"{where} lacks {some(missing)}. It needs name, {', '.join(keys)}.")
    names = np.atleast_1d(np.asarray(frame["name"], object)).tolist()
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{where}: name is {brief(names)}, but must hold text such as 'Car'.")
    numbers = np.zeros((len(names), width))
    for key in keys if names else ():
        values, shape = as_array(frame[key], f"{where}[{key!r}]"), (len(names), len(_KEYS[key]))
        if values.shape != shape and (shape[1], values.shape) != (1, shape[:1]):
            raise InputError(
                f"{where}: {key} has the shape {values.shape}, but must have "
                f"{counted(shape[1], 'number')} for each of {counted(shape[0], 'name')}."
            )
        numbers[:, _KEYS[key]] = values.reshape(shape)
    return names, numbers


def first_label(path: str) -> list[str]:
    """Give the words of the first line among a folder's first few label files, if there is one."""
    try:
        files = _files(path)[1][:20] if is_folder(path) else []
        return next((words for file in files for _, words in _lines(file)), [])
    except InputError:
        return []
